"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
import torch
from typer.testing import CliRunner

import auditkit as ak
from auditkit.cli import app
from auditkit.synthetic import draw_faces
from docs import make_api

ROOT = Path(__file__).parents[1]
# The examples of the other pages need files of their own, and are run beside their packages' tests.
SELF_CONTAINED = ["docs/extending.md", "docs/reports.md", "docs/scale.md", "docs/tasks.md"]


def run_examples(page, **names):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)
    assert examples
    for code in examples:
        exec(code, names)


@pytest.mark.parametrize("page", SELF_CONTAINED)
def test_a_pages_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page)


@pytest.mark.parametrize(
    "page",
    ["docs/corruptions.md", "docs/weak-regions.md", "docs/dashboard.md", "docs/attacks.md", "README.md"],
)
def test_examples_that_go_on_from_an_audit_run(page, tmp_path, monkeypatch):
    pytest.importorskip("albumentations")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("dash.Dash.run", lambda app: None)
    fleet, training_set, footage = (
        draw_faces(12, 2, size=24, seed=seed).dataset("drowsiness") for seed in range(3)
    )
    monkeypatch.setattr(ak, "load_dataset", lambda path: footage, raising=False)
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(576, 2))
    auditor = ak.Auditor(net, ak.Drowsiness(), color="gray")
    auditor.run(fleet, attacks=[], corruptions=[]).save("model.audit")
    batch = {"pixels": torch.rand(2, 1, 24, 24), "labels": torch.arange(2), "functional": torch.nn.functional}
    run_examples(
        page,
        ak=ak,
        net=net,
        similar_net=net,
        **batch,
        auditor=auditor,
        datasets=fleet,
        fleet=fleet,
        training_set=training_set,
    )


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_tutorial_leads_from_a_model_file_to_each_verdict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config, codes = Path("audit.toml"), []
    for language, code in re.findall(
        r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text("utf-8"), re.S
    ):
        if language == "python":
            exec(code, {})
        elif language == "toml":
            before = "" if code.startswith("[model]") else config.read_text()
            config.write_text(f"{before}\n{code}")
        else:
            result = CliRunner().invoke(app, shlex.split(code, comments=True)[1:])
            stated = re.search(r"# exits (\d)", code)
            assert result.exit_code == (int(stated[1]) if stated else 0), result.output
            codes.append(result.exit_code)
    assert {*codes} == {0, 1}
    assert "<failure" in Path("out/checks.xml").read_text()


def test_the_api_reference_is_current():
    assert make_api.PAGE.read_text("utf-8") == make_api.page(), "run `make docs`"


def test_every_public_name_documents_each_of_its_parameters():
    objects = {name: value for module in make_api.MODULES for name, value in make_api.public_objects(module)}
    lacking = {
        name: make_api.undocumented(value, objects.get(name.rpartition(".")[0]))
        for name, value in objects.items()
    }
    assert {name: missing for name, missing in lacking.items() if missing} == {}
    assert [name for name, value in objects.items() if not value.__doc__] == []


def test_a_parameter_that_the_docstring_leaves_out_is_found():
    def resize(image, size, smooth):
        """Resize `image`, and smooth it.

        Parameters
        ----------
        size : int
            In pixels.
        """

    assert make_api.undocumented(resize) == ["smooth"]
