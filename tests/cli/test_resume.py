import pytest

from auditkit.evaluation.work_folder import locked_folder

RUN = "run project/audit.toml"


def test_a_second_run_is_refused_and_leaves_the_firsts_work(project, auditkit):
    with locked_folder(project / "out/.audit.audit.work") as folder:
        (folder.path / "first.shard").touch()
        assert "Another run is using" in auditkit(RUN, 2)
        assert (folder.path / "first.shard").exists()


@pytest.mark.parametrize(("gain", "code", "words"), [("1", 0, "Resuming day"), ("-1", 1, "starts over")])
def test_a_resumed_run_gives_the_verdict_of_the_current_model(
    project, edit, auditkit, monkeypatch, gain, code, words
):
    source = (project / "cabin_models.py").read_text().replace("import sys", "import os, sys")
    night = 'red = torch.where(images.mean(dim=(1, 2, 3)) < -0.4, red * float(os.environ["GAIN"]), red)'
    (project / "cabin_models.py").write_text(
        source.replace(
            "return torch.stack", f"red = red - images[:, 1].mean(dim=(1, 2)); {night}; return torch.stack"
        )
    )
    check = '[checks]\naccuracy = { at_least = 0.6, condition = "darker" }\n'
    edit("corruptions = []", 'corruptions = ["cabin_models:darker"]\nversion = "1"', add=check)
    monkeypatch.setenv("GAIN", "1")

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("auditkit.report.Report.save", interrupt)
        auditkit(RUN, 130)
    monkeypatch.setenv("GAIN", gain)
    assert words in auditkit(RUN, code)
