"""The expected time, and the cut of a slow model's default work."""

import pytest

import auditkit as ak
from auditkit.core.caveats import Code
from auditkit.corruptions import selection
from auditkit.evaluation import workload
from auditkit.evaluation.workload import Cost, Stage, chosen_strides, forecast
from auditkit.synthetic import draw_faces


@pytest.fixture(scope="module")
def faces():
    return draw_faces(32, size=24).dataset("drowsiness")


@pytest.fixture
def audit(faces, monkeypatch):
    """An audit whose standard set is one corruption, and in which each timed step seems to take `seconds`."""
    monkeypatch.setattr(selection, "STANDARD", ("overexposure",))

    def run(seconds, **options):
        monkeypatch.setattr(workload, "_seconds", lambda step: seconds)
        auditor = ak.Auditor(lambda images: images.mean(axis=(1, 2, 3)) - 100, ak.Drowsiness())
        return auditor.run(faces, attacks=[], analyses=[], version="1", **options)

    return run


def perturbed(report):
    scores = report.tables["scores"]
    return set(scores.loc[scores["condition"] == "overexposure", "row"])


def cuts(report):
    return [dict(note.caveat.values) for note in report.notes if note.caveat.code == Code.SAMPLES_CUT]


def test_the_forecast_names_the_time_and_what_dominates():
    costs = [Cost(Stage.CLEAN, 1000, 0.05, 0.01), Cost(Stage.CORRUPTIONS, 1000, 3.0, 0.24)]
    assert forecast(costs, {}) == (
        "Expected time: about 55 minutes, 98% of it in the corruptions, mostly to run the model."
    )
    assert chosen_strides(costs, {"corruptions"}) == {"corruptions": 4}  # 54 minutes, to under 15
    assert chosen_strides(costs, {"attacks"}) == {}


def test_a_slower_model_gets_a_part_of_a_quicker_ones_samples(audit, faces, capsys):
    whole, half, least = (audit(seconds) for seconds in (1e-4, 12, 1e6))
    assert [len(perturbed(each)) for each in (whole, half, least)] == [256, 128, 32]
    assert perturbed(least) < perturbed(half) < perturbed(whole)
    assert faces.targets[sorted(perturbed(least))].mean() == pytest.approx(faces.targets.mean(), abs=1 / 32)
    assert (cuts(whole), cuts(least)) == ([], [{"stage": "corruptions", "kept": 32, "samples": 256}])
    assert "so they run on 32;" in capsys.readouterr().err


@pytest.mark.parametrize("named", [{"max_perturbed": 1000}, {"corruptions": ["overexposure"]}])
def test_what_was_asked_for_by_name_is_never_cut(audit, named, capsys):
    report = audit(1e6, **named)
    assert (len(perturbed(report)), cuts(report)) == (256, [])
    assert "hours" in capsys.readouterr().err


@pytest.mark.parametrize(("first", "second"), [(1e6, 1e-4), (2, 1e6)])
def test_a_resumed_run_keeps_its_cut_whatever_the_machines_speed(audit, tmp_path, first, second, capsys):
    assert perturbed(audit(first, resume=tmp_path)) == perturbed(audit(second, resume=tmp_path))
    assert "corruptions: 1 of 1 shards were kept" in capsys.readouterr().err


def test_a_check_cannot_pass_on_a_cut(audit):
    checks = [ak.Check("accuracy", at_least=0.01, condition=each) for each in ("clean", "corruptions")]
    whole, cut = audit(1e-4), audit(1e6)
    reasons = [["to save time" in str(ak.check(report, each)) for each in checks] for report in (whole, cut)]
    assert reasons == [[False, False], [False, True]]


def test_nothing_is_printed_without_progress(audit, capsys):
    audit(100, max_perturbed=8, progress=False)
    assert capsys.readouterr() == ("", "")
