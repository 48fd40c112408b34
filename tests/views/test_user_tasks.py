"""A task and a metric from outside the package, in the sections, the grid, the table and the page."""

import json
from dataclasses import dataclass
from functools import cache
from urllib.parse import urlencode

import numpy as np
import pytest

import auditkit as ak
from auditkit.synthetic import draw_faces
from auditkit.views import choices
from auditkit.views.figures.grid import face_grid
from auditkit.views.page import page
from auditkit.views.sections import panels
from auditkit.views.selection import of_group
from auditkit.views.view import View
from auditkit_dash.screen import located, offered, screen
from auditkit_dash.table import sample_table
from tests.views.audits import NAMED, viewed

FACES = draw_faces(60, 4, size=24)


def brightness(images):
    return images.mean(axis=(1, 2, 3))


@dataclass(frozen=True)
class LightMeter(ak.Task):
    calibration: str = "/home/okoro/lamp.csv"

    name = "light meter"
    metrics = (
        ak.Metric(
            "error_size", lambda true, given: abs(given - true).ravel(), unit="lux", bounds=(0, np.inf)
        ),
        ak.Metric("bias", lambda true, given: (given - true).ravel(), unit="lux"),
        ak.Metric("headroom", lambda true, given: 300 - given.ravel(), unit="lux", higher_is_better=True),
    )

    def decode(self, outputs, input_map):
        return outputs.astype(float).ravel()

    def fails(self, targets, predictions):
        return abs(predictions - targets) > 30


@cache
def report():
    """The model reads a quarter too little."""
    data = ak.Dataset(
        FACES.images, brightness(FACES.images), subjects=FACES.subjects, attributes=FACES.attributes
    )
    auditor = ak.Auditor(lambda images: 0.75 * brightness(images), LightMeter(), name="meter")
    return auditor.run({"road": data}, attacks=[], corruptions=["low_light"], progress=False)


def test_every_option_of_every_menu_gives_a_screen():
    both = ak.compare(report(), report())
    for section in offered(both):
        view, _ = located(
            both,
            View(section.name, live=True),
            urlencode({"select": of_group({"glasses": "yes"}), "sample": 1}),
        )
        for menu in section.controls:
            for query in choices.control(both, view, menu).options:
                json.dumps(screen(both, located(both, view, query)[0], section), allow_nan=False)


def test_the_table_holds_the_targets_and_each_metrics_scores():
    table = sample_table(report(), viewed(report(), "samples")).sort_index()
    assert table["truth"].tolist() == pytest.approx(brightness(FACES.images))
    assert table["bias"].tolist() == pytest.approx(-0.25 * brightness(FACES.images), rel=1e-4)


def test_the_distribution_is_drawn_in_the_metrics_unit():
    spread = panels(report(), viewed(report(), "datasets"), NAMED["datasets"])[1]
    assert spread.figure["layout"]["xaxis"]["title"]["text"] == "Error size (lux)"


@pytest.mark.parametrize("metric", ["error_size", "bias", "headroom"])
def test_the_grids_colours_span_a_metric_of_any_range(metric):
    heat = face_grid(report(), viewed(report(), "faces", metric=metric))["data"][0]
    values = np.array(heat["z"], float)
    assert heat["zmin"] < np.nanmedian(values) < heat["zmax"]
    assert "(lux)" in heat["colorbar"]["title"]["text"]


def test_a_negative_value_lies_inside_its_scale():
    every = panels(report(), viewed(report(), "datasets"), NAMED["datasets"])[0]
    [mark] = next(part["marks"] for part in every.facts["parts"] if part["heading"].startswith("Bias"))
    assert 0 <= mark["places"]["low"] < mark["places"]["value"] < mark["places"]["high"]
    assert mark["span"].startswith("-")


def test_a_signed_metric_has_no_ratio_between_groups():
    [row] = report().disparities("glasses", metric="bias", condition="clean").to_dict("records")
    assert row["difference"] > 0
    assert np.isnan([row["ratio"], row["gini"]]).all()


def test_the_page_shows_the_unit_and_not_the_tasks_own_text():
    text = page(report())
    assert "Error size (lux)" in text
    assert "okoro" not in text
