"""Ways in which a right table could still be shown so that a model looks better than it is, or is taken for another."""

import numpy as np
import pytest

import auditkit as ak
from auditkit.core.caveats import Code
from auditkit.views.outcomes import outcomes
from auditkit.views.panel import drawn
from auditkit.views.sections import panels
from auditkit.views.selection import of_group, selection
from auditkit.views.view import condition_key
from tests.views.audits import (
    NAMED,
    aimed,
    audit,
    comparison,
    datasets,
    night_blind,
    recogniser,
    renewed,
    run,
    viewed,
    without_gradients,
)

WORST, TRIED = "Worst case (L∞)", "Strongest tried (L∞)"


def panel(report, section, title, **chosen):
    found = panels(report, viewed(report, section, **chosen), NAMED[section])
    return next(each for each in found if title in (each.title or each.body))


def marks(found):
    return {mark["line"].label: mark for part in found.facts["parts"] for mark in part["marks"]}


def names(found):
    return [trace["name"] for trace in found.figure["data"] if "name" in trace]


def test_a_group_whose_faces_are_never_found_is_shown_and_is_the_weakest():
    report = night_blind()
    groups = marks(panel(report, "groups", "by group"))
    assert (groups["night"]["value"], groups["night"]["flag"]) == ("unknown", "undetected faces")
    assert "Cabin: night" in marks(panel(report, "summary", "For whom"))
    [dots] = panel(report, "groups", "Each person").figure["data"]
    assert dots["marker"]["symbol"] == ["x"] + ["circle"] * 39
    assert dots["y"][0] == max(dots["y"])


def test_an_error_that_leaves_out_undetected_faces_stands_beside_their_share():
    tile = panel(night_blind(), "summary", "tiles").facts["tiles"][0]
    assert tile["evidence"].endswith("no face in 2.5%")


@pytest.mark.parametrize(("metric", "text"), [("", "100.0%"), ("nme", "no face ?")])
def test_a_corruption_that_takes_every_face_tops_the_heat_map(metric, text):
    figure = panel(night_blind(), "conditions", "under each condition", metric=metric).figure
    assert figure["layout"]["yaxis"]["ticktext"][-1] == "Darkness"
    assert "".join(layer["text"][-1][0] for layer in figure["data"]) == text


def test_a_cell_that_loses_faces_is_hatched():
    report = night_blind()
    cells = report.grid(metric="no_face_rate")
    traces = panel(report, "faces", "Similar faces").figure["data"]
    hatched = sum(trace["x"].count(None) for trace in traces if "fillpattern" in trace)
    assert hatched == (cells["value"] > 0.05).sum() > 0


def test_a_result_without_gradients_says_so_wherever_it_stands():
    report, condition = without_gradients(), condition_key(TRIED, 4 / 255)
    assert "(no gradients)" in panel(report, "summary", "tiles").facts["tiles"][-1]["line"].label
    assert f"{TRIED} (no gradients) (unreliable)" in names(panel(report, "attacks", "every pixel"))
    assert all(
        "‡" in cell for row in panel(report, "attacks", "each budget").facts["rows"] for cell in row[1:]
    )
    for section in ("attacks", "groups", "faces"):
        assert panel(report, section, "(no gradients)", condition=condition)


def test_a_worst_case_is_marked_at_budgets_that_only_an_indirect_attack_tried():
    attacks = [ak.attacks.TPGD(eps=[1 / 255, 8 / 255], steps=2), ak.attacks.FGSM(eps=1 / 255)]
    report = run("drowsiness", {"road": datasets("drowsiness")["lab"]}, attacks=attacks, corruptions=[])
    assert names(panel(report, "attacks", "every pixel")) == [
        "TPGD (indirect)",
        "FGSM",
        f"{WORST} (indirect at some levels)",
    ]
    worst = panel(report, "attacks", "each budget").facts["rows"][0]
    assert ["‡" in cell for cell in worst[1:]] == [False, True]


def test_a_model_attacked_without_gradients_is_not_ranked_against_one_attacked_with_them():
    report = ak.compare(audit("drowsiness"), without_gradients())
    chosen = {"model": "sealed", "condition": condition_key(TRIED, 4 / 255)}
    [only] = panels(report, viewed(report, "models", **chosen), NAMED["models"])
    assert "not ranked" in only.caption
    assert viewed(report, "faces", overlay="models", **chosen).overlay != "models"


def test_an_unreliable_result_is_never_called_better():
    both = comparison()
    scores = both.tables["scores"]
    scores = scores.assign(error=scores["error"] & ~scores.eval("model == 'smoother' and condition == 'PGD'"))
    for code, tone in (("", "good"), (str(Code.ZERO_GRADIENTS), "")):
        report = renewed(both, scores=scores, conditions=both.conditions.assign(reason=code, caveats=code))
        found = panel(report, "models", "against", condition=condition_key("PGD", 4 / 255))
        assert found.facts["parts"][0]["marks"][1]["tone"] == tone


def test_a_condition_that_hides_the_eyes_is_not_the_default_and_says_so_when_chosen():
    report = renewed(audit("drowsiness"))
    assert "hides" not in panel(report, "conditions", "severity").title
    for section in ("conditions", "groups", "faces"):
        assert panel(report, section, "hides the evidence", condition="sunglasses@5.0")


def test_without_a_finding_the_most_harmful_condition_opens():
    report = night_blind()
    darkness_first = renewed(report, conditions=report.conditions.iloc[[0, -1, 1, 2, 3]])
    assert viewed(darkness_first, "conditions").condition == "darkness@1.0"


def test_one_groups_trivial_model_is_not_drawn_for_all():
    report = audit("drowsiness")
    mostly_drowsy = (report.samples["target"] == 1) | (report.samples["row"] % 5 == 0)
    report = renewed(report, samples=report.samples.assign(glasses=mostly_drowsy))
    assert not panel(report, "attacks", "by glasses", by="glasses").figure["layout"]["shapes"]
    assert panel(report, "attacks", "every pixel").figure["layout"]["shapes"]


def test_no_cell_of_a_failing_keypoint_model_has_the_palest_colour():
    heat = panel(night_blind(), "faces", "Similar faces").figure["data"][0]
    assert heat["zmin"] < ak.Keypoints().failure < np.min(heat["z"])


def test_samples_that_an_aimed_attack_spares_do_not_count_as_survivors():
    report, condition = aimed("drowsiness", "miss"), condition_key("aimed", 8 / 255)
    assert (outcomes(report, "linear", "road", condition)[report.samples["target"] == 0] == -1).all()
    assert report.metrics(condition="aimed", level=8 / 255, metric="miss_rate")["value"].item() == 1
    heat = panel(report, "faces", "Similar faces", condition=condition, overlay="budget").figure["data"][0]
    assert np.nanmax(np.array(heat["z"], float)) < heat["zmax"]


def test_a_probe_that_gets_in_as_someone_else_is_not_shown_as_right():
    report = aimed("recognition", "impersonation")
    found = outcomes(report, "linear", "road", condition_key("aimed", 8 / 255))
    rate = report.metrics(condition="aimed", level=8 / 255, metric="impersonation_rate")["value"].item()
    assert found[found >= 0].mean() == pytest.approx(rate)


def test_the_false_non_match_rate_stands_beside_the_false_match_rate():
    report = recogniser("pairs")
    rate = report.metrics(condition="clean", metric="fmr")["value"].item()
    assert f"false match rate of {rate:.1%}" in panel(report, "summary", "tiles").facts["tiles"][0]["beside"]


def test_distances_are_drawn_in_the_units_of_their_threshold():
    report = recogniser("distance")
    figure = panel(report, "datasets", "spread").figure
    x, y = (np.array(figure["data"][0][axis]) for axis in "xy")
    rate = report.metrics(condition="clean", metric="fnmr")["value"].item()
    assert y[x > figure["layout"]["shapes"][0]["x0"]].sum() == pytest.approx(rate, abs=0.03)


def test_a_closed_sets_match_curve_starts_at_its_rank_one_rate():
    report = recogniser("scores")
    [curve] = panel(report, "datasets", "spread").figure["data"]
    assert (curve["x"][0], curve["y"][0]) == pytest.approx((1, 1 - report.samples["error"].mean()), abs=1e-4)


def test_each_models_scores_are_drawn_against_its_own_threshold():
    report = ak.compare(recogniser("distance"), recogniser("pairs"))
    assert panel(report, "datasets", "spread: linear (2)").figure["layout"]["shapes"][0]["x0"] == 0.5


def test_what_leaked_for_one_model_is_not_selected_for_another():
    both = comparison()
    leaked = (both.samples["model"] == "linear") & (both.samples["row"] < 10)
    report = renewed(both, samples=both.samples.assign(leaked=leaked))
    assert selection(report, of_group({"leaked": True})).mask.tolist() == leaked.tolist()


def test_a_group_of_few_people_is_marked_on_the_threshold_curves():
    report = audit("drowsiness")
    few = report.samples["row"] < 16
    report = renewed(report, samples=report.samples.assign(glasses=np.where(few, "few", "many")))
    for title in ("Errors over", "DET"):
        assert {*names(panel(report, "threshold", title, by="glasses"))} == {"few (thin)", "many"}


def test_a_gallery_image_is_not_said_to_have_no_face():
    report = recogniser("distance")
    view = viewed(report, "faces", sample=str(np.argmin(report.samples["scored"])))
    assert "no face" not in drawn(panels(report, view, NAMED["faces"]), view)[-1]["body"]
