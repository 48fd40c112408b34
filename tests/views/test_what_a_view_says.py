"""A screen says which samples, condition and metric it is about, and why something is missing."""

import io
import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import auditkit as ak
from auditkit.checks.summary import summarise
from auditkit.synthetic import draw_faces
from auditkit.views import choices, palette
from auditkit.views.cells import by_cell
from auditkit.views.figures.grid import face_grid
from auditkit.views.figures.stress import PERTURBED
from auditkit.views.figures.threshold import stops
from auditkit.views.page import page
from auditkit.views.panel import drawn
from auditkit.views.queries import ask, metric_rows
from auditkit.views.sections import panels
from auditkit.views.selection import of_group, selection, within
from auditkit.views.view import UNPERTURBED, View, condition_key
from auditkit_dash import app
from auditkit_dash.screen import located
from auditkit_dash.table import sample_table
from tests import planted
from tests.report.test_findings import FRAME, WHO, two_cameras
from tests.views.audits import (
    NAMED,
    SIZE,
    TASKS,
    aimed,
    audit,
    checked,
    comparison,
    five_samples,
    renewed,
    stored_predictions,
    viewed,
)
from tests.views.test_optimistic_displays import marks, names, panel

DARK = condition_key("low_light", 3)
GLASSES = of_group({"glasses": "yes"})


def road(report, model="linear"):
    return report.samples[(report.samples["dataset"] == "road") & (report.samples["model"] == model)]


@cache
def few_people():
    """Six people in images of 4:3."""
    faces = draw_faces(6, 20, size=SIZE, seed=6)
    data = ak.Dataset(
        faces.images[:, :24], faces.drowsy, subjects=faces.subjects, ids=[f"{n}.png" for n in range(120)]
    )
    auditor = ak.Auditor(lambda images: images.mean(axis=(1, 2, 3)) - 120, ak.Drowsiness(), name="linear")
    return auditor.run({"road": data}, attacks=[], corruptions=["low_light"], progress=False), faces.images[
        :, :24
    ]


def test_the_slider_takes_small_steps_where_the_scores_crowd_near_zero():
    drowsy, rng = np.arange(2000) % 2, np.random.default_rng(0)
    scores = 10 ** rng.normal(-7 + 2 * drowsy).clip(None, -0.01)
    data = ak.Dataset(rng.integers(0, 256, (2000, 8, 8), np.uint8), drowsy, subjects=np.arange(2000) // 10)
    stored = ak.Predictions(pd.DataFrame({"id": data.ids, "probability": scores}))
    report = ak.Auditor(stored, ak.Drowsiness(output="probabilities")).run({"road": data}, progress=False)
    misses = [
        (scores[drowsy == 1] < stop).mean() for stop in stops(report, report.models[0], "road", UNPERTURBED)
    ]
    assert (misses[0], misses[-1]) == pytest.approx((0, 1), abs=0.002)
    assert np.diff(misses).max() < 0.025


def test_the_trivial_model_follows_the_threshold():
    report = audit("recognition")
    tick = marks(panel(report, "threshold", "reject", threshold="0.1"))["Everyone"]["line"].row["baseline"]
    assert tick == pytest.approx(
        1 - marks(panel(report, "threshold", "match rate", threshold="0.1"))["Everyone"]["line"].row["value"]
    )


def test_the_threshold_shows_a_selected_group_among_its_kind_and_names_the_condition():
    report = audit("drowsiness")
    found = panel(report, "threshold", "Miss rate", select=GLASSES, condition=DARK)
    assert list(marks(found)) == ["Everyone", "no", "yes"]
    assert found.title.endswith("by glasses: Low light, severity 3")
    assert {"Selection", "frontal"} <= {
        *marks(panel(report, "threshold", "Miss rate", select=GLASSES, by="pose"))
    }
    for query in choices.control(report, view := viewed(report, "threshold"), "condition").options:
        assert panel(report, "threshold", "DET", condition=view.changed(query).condition).figure["data"]


def test_a_selected_groups_changed_samples_are_listed_and_exported_alone():
    report = comparison()
    scores = report.tables["scores"].query("dataset == 'road' and condition == 'low_light' and level == 3")
    wrong = scores.pivot_table("error", "row", "model", observed=True).astype(bool)
    broken = road(report).iloc[wrong.index[wrong["smoother"] & ~wrong["linear"]]]
    wanted = broken.loc[broken["glasses"] == "yes", "id"]
    assert 0 < len(wanted) < len(broken)
    go = panel(report, "models", "broken", select=GLASSES, condition=DARK).facts["go"]
    exported = app(report).server.test_client().get("/samples.csv", query_string=go).data
    assert sorted(pd.read_csv(io.BytesIO(exported), dtype=str)["id"]) == sorted(wanted)
    assert (
        selection(report, go["select"]).label == "Broken by smoother · Low light, severity 3 · Glasses: yes"
    )


def test_a_sample_opened_under_a_condition_has_that_conditions_score():
    report = audit("drowsiness")
    scored = (
        report.tables["scores"].query("dataset == 'road' and condition == 'low_light' and level == 3").iloc[5]
    )
    sample = road(report).iloc[scored["row"]]
    view = viewed(report, "samples", condition=DARK, sample=str(sample.name))
    drawer = panels(report, view, NAMED["samples"])[-1]
    given = {
        name: value
        for name, value in drawer.facts["facts"].items()
        if name.startswith(report.task.columns[0].title)
    }
    assert {name.endswith("severity 3"): value for name, value in given.items()} == {
        True: f"{scored['score']:.4g}",
        False: f"{sample['score']:.4g}",
    }


def test_a_probe_that_matched_nobody_is_no_match():
    report = audit("recognition")
    scores = report.tables["scores"].query("dataset == 'road' and condition == 'clean'")
    threshold = report.audits["linear"].datasets["road"].facts["threshold"]
    nobody = np.maximum(scores["score"], scores["best_impostor"]) < threshold
    assert (nobody & (scores["rank"] > 1)).any()
    said = sample_table(report, viewed(report, "samples")).sort_index()["prediction"].iloc[scores["row"]]
    assert (said == "no match").tolist() == nobody.tolist()


def test_a_selections_faces_are_marked_and_sorted_by_the_metric():
    report = audit("recognition")
    cards = panel(report, "groups", "Glasses: yes", select=GLASSES, metric="rank1").facts["cards"]
    ranks = report.samples["rank"].iloc[[int(card["go"]["sample"]) for card in cards]]
    assert [card["outcome"] for card in cards] == np.where(ranks > 1, "wrong", "right").tolist()
    assert (cards[0]["outcome"], cards[-1]["outcome"]) == ("wrong", "right")
    report = audit("keypoints")
    cards = panel(report, "groups", "Glasses: yes", select=GLASSES, metric="nme").facts["cards"]
    worst = road(report).query("glasses == 'yes'")["nme"].nlargest(8)
    assert [card["truth"] for card in cards[:8]] == [f"{value:.3f}" for value in worst]


def test_a_groups_false_matches_count_its_own_people():
    report = audit("recognition")
    found = marks(panel(report, "groups", "by group", metric="fmr", by="glasses"))
    people = road(report).groupby("glasses")["subject"].nunique()
    assert {label: found[label]["line"].row["subjects"] for label in people.index} == people.to_dict()


def test_of_groups_that_tie_none_is_the_worst():
    report = audit("drowsiness")
    report = renewed(report, scores=report.tables["scores"].assign(error=False))
    assert {row[2] for row in panel(report, "groups", "Disparities").facts["rows"]} == {"none: they tie"}
    assert list(marks(panel(report, "summary", "For whom"))) == ["Everyone"]


def test_a_comparison_says_what_the_first_model_lacks():
    report = ak.compare(audit("drowsiness"), aimed("drowsiness", "miss"))
    assert (
        "not audited under this condition"
        in panel(report, "models", "against", condition=condition_key("aimed", 8 / 255)).caption
    )
    report = ak.compare(stored_predictions(), five_samples())
    assert "not audited on a dataset called tiny, but on road" in panel(report, "models", "against").caption


def test_the_clean_point_of_a_curve_changes_nothing():
    line = panel(audit("drowsiness"), "conditions", "by ").figure["data"][-1]
    assert [bool(click) for click in line["customdata"]] == [False, *[True] * 3]


@pytest.mark.parametrize(("section", "title"), [("conditions", "by glasses"), ("threshold", "DET")])
def test_of_thirteen_groups_no_two_share_a_colour(section, title):
    report = audit("drowsiness")
    report = renewed(report, samples=report.samples.assign(glasses=report.samples["row"] // 8 % 13))
    found = panel(report, section, title, by="glasses")
    colours = [trace["line"]["color"] for trace in found.figure["data"] if "line" in trace]
    assert sorted(colours) == sorted([*palette.SERIES[:4], *[palette.FAINT] * 9])
    assert sum("fill" in trace for trace in found.figure["data"]) <= 1
    assert "9 others" in names(found)


def test_with_few_people_the_grid_says_why_it_has_no_faces_and_gives_its_values():
    report, _ = few_people()
    grid = panel(report, "faces", "Similar faces")
    assert "Pictures are withheld" in grid.caption
    assert not grid.figure["layout"]["images"]
    assert f"{grid.figure['data'][0]['z'][0][0]:.1%}" in grid.figure["data"][0]["text"][0][0]
    examples = panel(report, "conditions", "Low light, severity 3", condition=DARK)
    assert "synthetic face" in examples.caption
    assert all(examples.facts["strips"][0].values())


def test_with_images_a_few_peoples_own_faces_are_shown_in_their_own_shape(tmp_path):
    report, images = few_people()
    for number, image in enumerate(images):
        Image.fromarray(image).save(tmp_path / f"{number}.png")
    client = app(report, images=tmp_path).server.test_client()
    shown = client.get("/screen", query_string={"section": "faces", "select": of_group({"target": 1})}).json[
        "panels"
    ]
    [source] = (
        image["source"] for each in shown if each["figure"] for image in each["figure"]["layout"]["images"]
    )
    assert Image.open(io.BytesIO(client.get(source).data)).convert("RGB").entropy() > 4
    assert any("aspect-ratio:100/75.0" in each["body"] for each in shown)
    assert "original/" in client.get("/screen?section=conditions").json["panels"][-1]["body"]


def test_each_attack_has_an_example_or_the_reason():
    report = audit("drowsiness")
    report = renewed(report, pictures=report.tables["pictures"].query("condition != 'PGD'"))
    assert (
        "No example was kept"
        in panel(report, "attacks", "PGD, 4/255", condition=condition_key("PGD", 4 / 255)).caption
    )


def test_the_address_drops_what_the_screen_cannot_honour_and_keeps_the_rest():
    query = f"section=attacks&condition={DARK}&layout=weak&select=cells:99:0.0&threshold=0.25&evidence=[1"
    view, _ = located(audit("drowsiness"), View(live=True), query)
    assert view.address == "section=attacks&layout=weak&threshold=0.25"


def test_a_check_lists_all_its_figures():
    report = checked("drowsiness")
    [body] = (each["body"] for each in drawn([panel(report, "summary", "Checks")], View()))
    assert body.count('role="img"') == len(report.tables["checks"])


def test_a_pass_is_not_green_over_a_critical_finding_that_no_check_covers():
    report = audit("drowsiness")
    report = ak.Report(report.audits, report.tables, report.findings)
    ak.check(report, ak.Check("no_face_rate", at_most=0.9)).keep_with(report)
    facts = panel(report, "summary", "verdict").facts
    assert facts["tone"] == "warning"
    assert next(each.title for each in report.findings if each.severity == "critical") in facts["caution"]


@pytest.mark.parametrize("task", TASKS)
def test_the_glossary_explains_each_metric_and_says_which_way_is_better(task):
    report = audit(task)
    terms = panel(report, "glossary", "What is measured").facts["facts"]
    for name in report.metrics()["metric"].unique():
        metric = report.definitions[name]
        meaning = terms[metric.label[0].upper() + metric.label[1:]]
        assert meaning.endswith(f". {'Higher' if metric.higher_is_better else 'Lower'} is better.")
    assert ("drowsy" in " ".join(terms.values())) == (task == "drowsiness")


def test_a_small_dataset_does_not_open_on_a_grid_of_one_cell():
    report = audit("drowsiness")
    view = choices.with_defaults(report, View(dataset="lab"), NAMED["faces"])
    assert np.size(face_grid(report, view)["data"][0]["z"]) > 1


@pytest.mark.parametrize("metric", ["fmr", "eer"])
def test_a_cell_of_the_grid_keeps_its_probes_impostors_in_the_whole_gallery(metric):
    report = audit("recognition")
    view = viewed(report, "faces", layout="pca", metric=metric)
    shown = {row["cell"]: row for row in metric_rows(report, view, by_cell(report, view), metric=metric)}
    cells = report.grid("pca", dataset="road", metric=metric).to_dict("records")
    assert len(cells) > 4
    for cell in cells:
        row = shown[f"{cell['cell_x']}.{cell['cell_y']}"]
        assert (row["value"], row["n"], row["reason"]) == (
            pytest.approx(cell["value"]),
            cell["n"],
            cell["reason"],
        )


@pytest.mark.parametrize("by", ["glasses", "subject"])
def test_a_selected_group_has_the_false_match_rate_of_its_row(by):
    report = audit("recognition")
    expected = report.metrics(by, dataset="road", condition="clean", metric="fmr").iloc[0]
    view = viewed(report, "groups", select=of_group({by: expected[by]}))
    [row] = within(report, view, "metrics", **view.when, metric="fmr")
    assert (row["value"], row["n"], row["reason"]) == tuple(expected[["value", "n", "reason"]])


def test_a_groups_curve_of_false_matches_starts_from_its_clean_rate_on_the_same_pairs():
    report = audit("recognition")
    keys = {"dataset": "road", "metric": "fmr"}
    expected = report.degradation("glasses", condition="low_light", level=1, **keys)
    rows = ask(report, "metrics", "glasses", PERTURBED, condition="clean", **keys)
    starts = [row for row in rows if row[PERTURBED.name]]
    assert [row["value"] for row in starts] == pytest.approx(expected["clean"].tolist())
    assert [row["reason"] for row in starts] == ["", ""]


@pytest.mark.parametrize("task", TASKS)
def test_rows_that_are_measured_once_are_those_of_the_report_in_any_order_of_asking(task):
    report = renewed(audit(task))
    keys = {"condition": ("clean", "PGD")}
    ask(report, "metrics", "glasses", "pose", metric=report.task.metrics[-1].name, **keys)
    found = pd.DataFrame(ask(report, "metrics", "glasses", "pose", **keys))
    expected = report.metrics(["glasses", "pose"], **keys)
    pd.testing.assert_frame_equal(found[expected.columns], expected)


@pytest.mark.parametrize("scope", [{}, {"by": "subject"}, {"by": "age", "bins": {"age": [40]}}])
def test_a_regression_against_another_file_leads_to_both_of_its_sides(scope, tmp_path):
    who, frame = np.divmod(np.arange(400), 20)
    data = planted.drivers(frame < 2, frame % 2, [f"Ann Lee {n}" for n in who], age=30.0 + who)

    def worse(images):
        score = planted.drowsy_probability(images)
        return np.where(score < 0.5, score, score - 0.2)

    planted.audit(data, analyses=[]).save(tmp_path / "old.audit")
    report = planted.audit(data, worse, analyses=[])
    check = ak.Check("miss_rate", max_regression=0.01, **scope)
    ak.check(report, check, baseline=tmp_path / "old.audit").keep_with(report)
    report.save(tmp_path / "new.audit")
    report = ak.load_report(tmp_path / "new.audit")
    html = page(report)
    assert "Against the baseline" in html
    assert "Ann Lee" not in html
    now = report.metrics(scope.get("by"), bins=scope.get("bins"), metric="miss_rate")["value"]
    assert all(f"{value:.1%} against 10.0%" in html for value in now)
    figures = summarise(report).checks[0].figures
    links = re.findall(r'href="#(evidence-\w+)"', html.partition("findings checks")[2].partition("</ol>")[0])
    assert len(links) == len(figures) == len(now)
    assert all(f'role="row" id="{link}"' in html for link in links)
    for each in summarise(report, names=True).checks[0].figures:
        assert each.evidence.row(report)["figure"] == each.figure.value


def test_a_gap_that_the_scores_confirm_is_marked_among_the_groups_too():
    report = two_cameras(25, (WHO < 3) & (FRAME < 6))
    rows = {
        metric: marks(panel(report, "groups", title, metric=metric))
        for metric, title in (("accuracy", "Accuracy"), ("miss_rate", "Miss rate"))
    }
    assert rows["accuracy"]["new"]["line"].note == "gap in miss rate"
    assert [rows["miss_rate"][camera]["tone"] for camera in ("new", "old")] == ["bad", ""]


@pytest.mark.parametrize(("scattered", "visible"), [(False, True), (True, "legendonly")])
def test_a_region_is_outlined_only_where_the_layout_gathers_it(scattered, visible):
    report = audit("keypoints")
    layouts = report.tables["layouts"].copy()
    own = (layouts["dataset"] == "road") & (layouts["layout"] == "pca")
    region = next(each for each in report.weak_regions() if (each.dataset, each.region) == ("road", 1))
    inside = layouts.loc[own, "row"].isin(region.rows)
    layouts.loc[own, "cell_x"] = (inside.groupby(inside).cumcount() % 20 if scattered else inside).astype(
        layouts["cell_x"].dtype
    )
    layouts.loc[own, "cell_y"] = 0
    report = renewed(report, layouts=layouts)
    traces = face_grid(report, viewed(report, "faces", layout="pca"))["data"]
    [outline] = (trace for trace in traces if trace.get("name", "").startswith("Weak region 1"))
    assert (outline["visible"], "of it" in outline["name"]) == (visible, scattered)
