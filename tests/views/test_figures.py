import statistics
from dataclasses import replace

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pytest

import auditkit as ak
from auditkit.core.caveats import Code
from auditkit.synthetic import draw_faces
from auditkit.views import choices
from auditkit.views.evidence import choices_for
from auditkit.views.figures import grid, spread, stress
from auditkit.views.sections import SECTIONS, panels
from auditkit.views.sections.groups import false_matches
from auditkit.views.selection import of_group
from auditkit.views.view import UNPERTURBED, View
from tests.views.audits import NAMED, TASKS, audit, comparison, renewed, viewed


def road(report, model="linear"):
    return report.samples[(report.samples["dataset"] == "road") & (report.samples["model"] == model)]


def by_cell(report, values, layout="pca"):
    """The mean of `values` in each cell, with the bottom row first."""
    cells = report.tables["layouts"].query("dataset == 'road' and model == 'linear' and layout == @layout")
    cells = cells.assign(value=np.asarray(values, float)[cells["row"]])
    return cells.pivot_table("value", "cell_y", "cell_x").to_numpy()


@pytest.mark.parametrize("task", TASKS)
def test_every_figure_is_valid_plotly(task):
    report, found = audit(task), 0
    for section in SECTIONS:
        if section.applies(report, view := viewed(report, section.name)):
            found += sum(
                len(go.Figure(panel.figure).data) > 0
                for panel in panels(report, view, section)
                if panel.figure
            )
    assert found >= 7


@pytest.mark.parametrize("layout", ["pca", "weak"])
def test_a_cells_colour_is_the_accuracy_of_its_own_samples(layout):
    report = audit("drowsiness")
    heat = grid.face_grid(report, viewed(report, "faces", layout=layout))["data"][0]
    np.testing.assert_allclose(heat["z"], by_cell(report, ~road(report)["error"], layout), atol=1e-4)


def test_the_difference_between_models_is_the_second_minus_the_first():
    report = comparison()
    heat = grid.face_grid(report, viewed(report, "faces", model="smoother", overlay="models"))["data"][0]
    gain = road(report)["error"].to_numpy(int) - road(report, "smoother")["error"].to_numpy(int)
    assert gain.any()
    np.testing.assert_allclose(heat["z"], by_cell(report, gain), atol=1e-4)


def test_cells_with_few_people_are_hatched_and_others_are_not():
    report = audit("drowsiness")
    alone = renewed(report, samples=report.samples.assign(unit="one driver"))
    for each, cells in ((report, 0), (alone, 16)):
        traces = grid.face_grid(each, viewed(each, "faces"))["data"]
        assert sum(trace["x"].count(None) for trace in traces if "fillpattern" in trace) == cells


def test_a_curve_and_its_band_are_the_reports_figures_for_the_selection():
    report = audit("drowsiness")
    tone = road(report)["skin_tone"].iloc[0]
    view = viewed(report, "attacks", select=of_group({"skin_tone": tone}))
    band, line = stress.attack_curves(report, view, ("PGD",), "accuracy")["data"]
    rows = report.metrics("skin_tone", dataset="road", condition="PGD", metric="accuracy").query(
        "skin_tone == @tone"
    )
    attacked = road(report).iloc[
        report.tables["scores"].query("dataset == 'road' and condition == 'PGD'")["row"].unique()
    ]
    clean = 1 - attacked.loc[attacked["skin_tone"] == tone, "error"].mean()
    assert line["y"] == pytest.approx([clean, *rows["value"]])
    assert band["y"][1:-1] == [*rows["high"], *rows["low"][::-1]]


def test_an_unreliable_attack_is_dashed_named_and_explained():
    report = audit("drowsiness")
    conditions = report.conditions.copy()
    # Any words will do, as a view goes by the code.
    conditions.loc[conditions["condition"] == "PGD", ["reason", "caveats"]] = (
        "its gradients are zero",
        str(Code.ZERO_GRADIENTS),
    )
    report = renewed(report, conditions=conditions)
    panel = panels(report, viewed(report, "attacks"), NAMED["attacks"])[0]
    lines = {trace["name"]: trace["line"].get("dash") for trace in panel.figure["data"] if "name" in trace}
    assert (lines["PGD (unreliable)"], lines["FGSM"]) == ("dash", None)
    assert panel.unreliable == "its gradients are zero"


def test_the_heat_map_marks_a_condition_that_hides_the_eyes_and_does_not_colour_it():
    report = audit("drowsiness")
    figure = stress.condition_map(report, viewed(report, "conditions"))
    (heat, grey), names = figure["data"], figure["layout"]["yaxis"]["ticktext"]
    dark, hidden = names.index("Low light"), names.index("Sunglasses")
    assert (heat["z"][hidden][-1], grey["text"][hidden][-1][-1]) == (None, "†")
    scores = report.tables["scores"].query("dataset == 'road' and condition == 'low_light' and level == 5")
    assert heat["text"][dark][-1] == f"{1 - scores['error'].mean():.1%}"


def test_the_threshold_moves_each_groups_miss_rate_as_its_scores_say():
    report = audit("drowsiness")
    view = viewed(report, "threshold", by="glasses", threshold="0.7")
    misses = next(panel for panel in panels(report, view, NAMED["threshold"]) if panel.body == "intervals")
    marks = misses.facts["parts"][0]["marks"]
    drowsy = road(report).query("target == 1")
    missed = (drowsy["score"] < 0.7).groupby(drowsy["glasses"].astype(str)).mean()
    assert {mark["line"].label: mark["line"].row["value"] for mark in marks} == pytest.approx(
        missed.to_dict() | {"Everyone": (drowsy["score"] < 0.7).mean()}
    )


def test_tags_in_a_name_stay_text_in_a_figure():
    report = audit("drowsiness")
    view = viewed(report, "groups")
    report = renewed(
        report, samples=report.samples.assign(subject="<a href='x'>" + report.samples["subject"])
    )
    hovers = spread.people_figure(report, replace(view, live=False))["data"][0]["hovertext"]
    assert all(text.startswith("&lt;a href='x'&gt;") for text in hovers)


@pytest.mark.parametrize(
    "query",
    [
        "model=gone&dataset=gone&condition=PGD@x&metric=gone&by=id&cross=gone&layout=gone&overlay=gone",
        "select=cells:99:1.1&sample=99999999999999999999999&threshold=nan",
        "select=group:[1]&sample=-1&threshold=1e999",
        'select=group:{"gone":"1"}',
        "select=region:99&overlay=loss",
        'select=changed:["linear","road","clean@0.0","broken"]&overlay=models',
    ],
)
def test_a_stale_or_mistyped_address_falls_back_to_the_defaults(query):
    report = audit("drowsiness")
    for name in ("faces", "groups", "threshold", "attacks"):
        view = choices.with_defaults(report, View(live=True).changed(query), NAMED[name])
        assert (view.model, view.metric, view.select, view.sample) == ("linear", "accuracy", "", "")
        assert panels(report, view, NAMED[name])


def test_a_cells_breaking_budget_is_where_half_of_its_samples_have_broken():
    report = audit("drowsiness")
    view = viewed(report, "faces", condition=f"PGD@{1 / 255}", overlay="budget")
    scores = report.tables["scores"].query("dataset == 'road' and condition == 'PGD'")
    survived = (~scores["error"]).groupby(scores["row"]).sum() + ~road(report).set_index("row")["error"]
    cells = (
        report.tables["layouts"]
        .query("dataset == 'road' and layout == 'pca'")
        .join(survived.rename("steps"), on="row")
    )
    wanted = cells.dropna().pivot_table("steps", "cell_y", "cell_x", aggfunc=statistics.median_low)
    assert grid.face_grid(report, view)["data"][0]["z"] == wanted.to_numpy().tolist()


@pytest.mark.parametrize("task", TASKS)
def test_each_finding_leads_to_the_figures_that_it_names(task):
    report = audit(task)
    for finding in report.findings:
        if not (go := choices_for(report, own := finding.evidence)):
            continue
        view = choices.with_defaults(report, View(**go, live=True), NAMED[go["section"]])
        assert (view.dataset, view.when["condition"], view.when["level"]) == (
            own.dataset,
            own.condition,
            own.level,
        )
        assert view.evidence
        assert view.select or not (own.group or own.region)


def test_the_heat_map_of_false_matches_has_probes_in_rows_and_the_gallery_in_columns():
    """Everyone in the group b looks the same, and like nobody in a."""
    subjects = np.repeat(np.arange(40), 3)
    embeddings = np.eye(40)[np.where(subjects < 10, 0, subjects)]
    pixels = np.random.default_rng(0).integers(0, 256, (120, 8, 8), np.uint8)
    band = {"band": np.where(subjects < 10, "b", "a")}
    data = ak.Dataset(pixels, subjects.astype(str), subjects=subjects, attributes=band)
    stored = ak.Predictions(pd.DataFrame(embeddings).add_prefix("e").assign(id=data.ids))
    report = ak.Auditor(stored, ak.Recognition(threshold=0.5)).run(data, faces="none")
    view = View("groups", report.models[0], "data", UNPERTURBED, "fnmr")
    [panel] = false_matches(report, view)
    assert panel.figure["layout"]["xaxis"]["ticktext"] == ["a", "b"]
    assert panel.figure["data"][0]["z"] == [[0, 0], [0, 1]]
    assert any({"metric": "fmr", "group": "b"}.items() <= each.keys.items() for each in report.findings)


def test_the_point_that_a_model_misplaces_leads_the_errors_by_point_and_by_part():
    faces = draw_faces(12, 2, size=32)
    truth = {image.tobytes(): points for image, points in zip(faces.images, faces.keypoints, strict=True)}
    data = faces.dataset("keypoints")
    shift = np.where(np.array(data.points.names) == "nose_tip", 3.0, 0.1)[:, None]
    auditor = ak.Auditor(
        lambda images: np.stack([truth.get(image.tobytes(), faces.keypoints[0]) for image in images]) + shift,
        ak.Keypoints(),
    )
    report = auditor.run({"road": data}, attacks=[], corruptions=[], progress=False)
    found = {panel.title: panel for panel in panels(report, viewed(report, "datasets"), NAMED["datasets"])}
    firsts = [
        found[title].facts["parts"][0]["marks"][0]["line"].label
        for title in ("By point", "By part of the face")
    ]
    assert firsts == ["Nose tip", "Nose"]
