import errno
import json

import pytest

import auditkit as ak
from auditkit.checks import kept_gate

RUN, REPORT = "run project/audit.toml", "project/out/audit.audit"


@pytest.fixture
def never_runs(monkeypatch):
    monkeypatch.setattr("auditkit.auditor.evaluate.clean_pass", lambda *_: pytest.fail("the audit started"))


def test_a_run_reads_and_writes_beside_its_file_and_says_what_it_found(project, edit, auditkit):
    edit("html = false")
    said = auditkit(RUN)
    assert ak.load_report(REPORT).metrics(metric="accuracy")["value"].tolist() == [pytest.approx(0.85)]
    assert (project / "out/audit.html").read_text().lower().startswith("<!doctype html")
    assert all(
        part in said
        for part in ("85.0%", "Leakage and coverage were not checked", f"auditkit serve {REPORT}")
    )


@pytest.mark.parametrize(
    ("limit", "code", "verdict"), [(0.6, 0, "pass"), (0.85, 3, "too little evidence"), (0.99, 1, "fail")]
)
def test_the_exit_code_is_the_verdict_and_the_report_keeps_it(project, edit, auditkit, limit, code, verdict):
    edit(add=f"[checks]\naccuracy = {{ at_least = {limit} }}")
    auditkit(f"{RUN} --json c.json", code)
    assert kept_gate(ak.load_report(REPORT)).verdict == verdict
    assert json.loads((project.parent / "c.json").read_text())["verdict"] == verdict
    auditkit(f"check {REPORT}", code)


def test_attacks_and_corruptions_take_their_own_arguments(edit, auditkit):
    edit("attacks = []", 'attacks = ["FGSM", { type = "PGD", eps = ["2/255", 0.25], steps = 3 }]')
    edit("corruptions = []", 'corruptions = [{ type = "jpeg", levels = [2] }, "cabin_models:darker"]')
    edit(
        'faces = "none"',
        'faces = "none"\nmax_perturbed = "all"\nseed = 3\nlayouts = ["greedy"]\npool = "day"',
    )
    edit(add='[checks.accuracy]\ncondition = ["PGD", "worst"]\nlevel = "2/255"\nat_least = "60%"')
    auditkit(RUN)
    report = ak.load_report(REPORT)
    levels = report.conditions.groupby("condition")["level"].agg(list)
    assert (levels["PGD"], levels["jpeg"], levels["darker"]) == ([2 / 255, 0.25], [2], [1])
    assert report.metrics(condition="PGD", level=0.25, metric="accuracy")["value"].tolist() == [0]
    assert "greedy" in set(report.tables["layouts"]["layout"])


def test_a_split_keeps_people_apart_and_a_filter_narrows(edit, auditkit):
    part = (
        'path = "day/labels.csv"\nfilter = {{ glasses = "no" }}\nsplit = {{ fraction = 0.25, part = "{}" }}\n'
    )
    edit('path = "day/labels.csv"', part.format("held_out"), "[train.day]\n" + part.format("rest"))
    edit(add='[checks.accuracy]\nby = "weak_region"\nat_least = 0.1')
    said = auditkit(RUN, 3)
    samples = ak.load_report(REPORT).samples
    assert (len(samples), set(samples["glasses"]), samples["leaked"].any()) == (28, {"no"}, False)
    assert "search for weak regions did not cover" in said  # seven people are too few


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[run]", "[runs]", "did you mean 'run'"),
        ("color =", "colour =", "[model]: Unknown key 'colour'; did you mean 'color'"),
        ("drowsy =", "drowsey =", "did you mean 'drowsy'"),
        ("path =", "pth =", "[datasets.day]: Unknown key 'pth'; did you mean 'path'"),
        ("faces =", "face =", "did you mean 'faces'"),
        ('"drowsiness"', '"drowsyness"', "did you mean 'drowsiness'"),
        ("attacks = []", 'attacks = ["PDG"]', "did you mean 'PGD'"),
        ("attacks = []", 'attacks = [{ type = "PGD", stepss = 3 }]', "did you mean 'steps'"),
        ("attacks = []", 'attacks = [{ type = "PGD", eps = "8/0" }]', "give a number"),
        ("attacks = []", 'attacks = [{ type = "PGD", eps = 8/255 }]', 'as in "8/255"'),
        ("corruptions = []", 'corruptions = ["glair"]', "did you mean 'glare'"),
        ("size = [16, 16]", 'size = "16x16"', "a list of 2"),
        ("drowsy = 0", "drowsy = false", "a whole number"),
        ("day/labels.csv", "night", "no file or folder"),
        ("day/labels.csv", r"day\new.csv", "write paths with /"),
        ("day/labels.csv", r"day\labels.csv", "write paths with /"),
        ("cabin_models:network", "cabin_models:netwrok", "netwrok"),
        ("[task]", 'path = "a.onnx"\n[task]', "give one of"),
        ("html = false", 'html = "day"', "is a folder"),
        ("html = false", 'html = "audit.toml/page.html"', "Cannot write"),
        ("html = false", 'report = "day/labels.csv"', "named like an input"),
        ("html = false", 'report = "labels.xlsm"', "named like an input"),
        ("html = false", 'report = "a.html"', "Two outputs"),
        ("html = false", 'junit = "a.xml"', "add [checks]"),
    ],
)
def test_bad_input_gets_one_sentence_before_the_audit(edit, auditkit, never_runs, old, new, message):
    edit(old, new)
    said = auditkit(RUN, 2)
    assert message in said
    assert said.startswith("Error: ")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('metric = "nme"', "Unknown metric"),
        ('dataset = "dya"', "did you mean 'day'"),
        ('by = "glases"', "did you mean 'glasses'"),
        ('by = "yaw"', "Unknown attribute"),
        ('by = "glasses"\ngroup = "yess"', "did you mean 'yes'"),
        ('condition = "PGD"', "does not run PGD"),
        ('condition = "FGSM"\nlevel = "3/255"', "at 2/255, and not at 3/255"),
        ("max_regression = 0.1", "needs a report"),
        ("at_mots = 0.9", "did you mean 'at_most'"),
    ],
)
def test_a_check_that_names_nothing_is_refused_before_the_audit(edit, auditkit, never_runs, keys, message):
    edit(
        "attacks = []",
        'attacks = [{ type = "FGSM", eps = "2/255" }]',
        f"[checks.accuracy]\nat_least = 0.5\n{keys}",
    )
    assert message in auditkit(RUN, 2)


def test_a_file_saved_on_windows_gives_the_same_result(project, auditkit):
    text = (project / "audit.toml").read_text().replace('"day/labels.csv"', r"'day\labels.csv'")
    (project / "audit.toml").write_text(text, "utf-8-sig", newline="\r\n")
    assert "85.0%" in auditkit(RUN)
    (project / "audit.toml").write_text(text, "utf-16")
    assert "save it as UTF-8" in auditkit(RUN, 2)


def test_a_crash_is_no_verdict_and_leaves_the_report_as_it_was(project, edit, auditkit, monkeypatch):
    auditkit(RUN)
    before = (project.parent / REPORT).read_bytes()
    monkeypatch.setattr("pandas.DataFrame.to_parquet", lambda *_, **__: 1 / 0)
    assert "no verdict" in auditkit(RUN, 70)
    edit("network", "broken")  # it calls sys.exit(0)
    assert "no verdict" in auditkit(RUN, 70)
    assert (project.parent / REPORT).read_bytes() == before


def test_verdicts_replace_earlier_verdicts_but_not_labels(project, edit, auditkit):
    edit(add="[checks]\naccuracy = { at_least = 0.5 }")
    labels = project / "_annotations.coco.json"
    labels.write_text('{"images": [], "annotations": []}')
    assert "may be labels" in auditkit(f"{RUN} --json project/{labels.name}", 2)
    assert "annotations" in labels.read_text()
    auditkit(f"{RUN} --json verdicts.json")
    auditkit(f"check {REPORT} --json verdicts.json")


def test_regression_is_judged_against_a_baseline_that_is_never_overwritten(edit, auditkit):
    auditkit(f"{RUN} -o project/released.audit")
    edit(add='[checks]\nbaseline = "released.audit"\naccuracy = { max_regression = 0.1 }')
    auditkit(RUN)
    assert "is an input" in auditkit(f"{RUN} -o project/released.audit", 2)
    edit("drowsy = 0", "drowsy = 1")
    assert "from the baseline is -70.0 points" in auditkit(RUN, 1)


@pytest.mark.parametrize(
    ("crop", "misses"),
    [
        ('"cabin_models:some_faces"', True),
        ('{ type = "detector", find = "cabin_models:some_faces", margin = "10%" }', True),
        ('{ type = "eyes", landmarks = "cabin_models:five_points", points = "celeba5" }', False),
    ],
)
def test_crops_can_be_set_in_the_config(edit, auditkit, crop, misses):
    edit("[task]", f"crop = {crop}\n[task]")
    auditkit(RUN)
    report = ak.load_report(REPORT)
    assert report.audits[report.models[0]].settings.crop
    assert report.samples["no_face"].any() == misses


def test_a_second_model_serves_as_surrogate_and_its_attack_cannot_pass(edit, auditkit):
    twin = '{ factory = "cabin_models:network", size = [16, 16], color = "bgr", mean = 0.5, std = 0.5 }'
    edit(
        "attacks = []",
        f'attacks = [{{ type = "Transfer", surrogate = {twin}, eps = "1/255" }}]\nfeatures = {twin}',
    )
    edit(add='[checks.accuracy]\ncondition = "attacks"\nat_least = 0.1')
    assert "without the model's gradients" in auditkit(RUN, 3)


def test_after_a_full_disk_the_run_goes_on_from_its_finished_work(project, auditkit, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("auditkit.report.Report.save", full)
        said = auditkit(RUN, 2)
    assert "The disk is full" in said
    assert "Finished work is kept" in said
    assert (project / "out/.audit.audit.work").stat().st_mode & 0o077 == 0
    monkeypatch.setattr(
        "auditkit.evaluation.cache.ShardCache.save", lambda *_: pytest.fail("work was done again")
    )
    assert "85.0%" in auditkit(RUN)
    assert [path.name for path in (project / "out").iterdir()] == ["audit.audit"]


def test_a_model_that_cannot_be_hashed_runs_without_resuming_until_it_has_a_version(edit, auditkit):
    edit("network", "blind")
    edit("mean = 0.5\nstd = 0.5")
    assert "cannot be resumed" in auditkit(RUN)
    edit("[run]", '[run]\nversion = "1"')
    assert "cannot be resumed" not in auditkit(RUN)


def test_a_cluster_runs_a_model_whose_module_it_lacks(project, auditkit, monkeypatch):
    distributed = pytest.importorskip("distributed")
    local = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**local) as cluster:
        address = cluster.scheduler_address
        assert "85.0%" in auditkit(f"{RUN} --cluster {address}")
        assert cluster.scheduler.n_tasks
    monkeypatch.setattr("auditkit.cli.work.PATIENCE", 0.2)
    assert "No Dask scheduler answers" in auditkit(f"{RUN} --cluster {address}", 2)


def test_attributes_are_made_public_by_a_list_of_their_names(edit, auditkit):
    edit("[run]", '[run]\npublic = ["glases"]')
    assert "did you mean 'glasses'" in auditkit(RUN, 2)
    edit("glases", "glasses")
    assert "85.0%" in auditkit(RUN)


def test_held_out_is_refused_for_a_model_that_cannot_say_what_it_learnt_from(edit, auditkit):
    edit("[run]", "held_out = true\n[run]")
    assert "needs a bundled model" in auditkit(RUN, 2)
