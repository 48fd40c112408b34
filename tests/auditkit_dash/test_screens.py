import json
from functools import partial
from pathlib import Path

import pytest

import auditkit as ak
from auditkit.views import choices
from auditkit.views.panel import page_header
from auditkit.views.view import View
from auditkit_dash.screen import located, offered, screen
from auditkit_dash.table import sample_table
from tests.views import audits

STORED = Path(__file__).parents[1] / "report/stored"
REPORTS = {
    "undetected faces": audits.night_blind,
    "an aimed attack": partial(audits.aimed, "drowsiness", "miss"),
    "a closed set": partial(audits.recogniser, "scores"),
    "listed pairs": partial(audits.recogniser, "pairs"),
    "stored predictions": audits.stored_predictions,
    "five samples": audits.five_samples,
    "unlike runs": lambda: ak.compare(audits.stored_predictions(), audits.five_samples()),
} | {path.name: partial(ak.load_report, path) for path in sorted(STORED.glob("*.audit"))}


@pytest.mark.parametrize("name", REPORTS)
def test_each_menus_last_option_gives_a_screen_that_a_browser_can_read(name):
    report = REPORTS[name]()
    for section in offered(report):
        for start in ("", "select=cells:0:0.0&sample=1"):
            view, _ = located(report, View(section.name, live=True), start)
            json.dumps(screen(report, view, section), allow_nan=False)
            for menu in section.controls:
                query = next(reversed(choices.control(report, view, menu).options), "")
                view, _ = located(report, view, query)
                json.dumps(screen(report, view, section), allow_nan=False)


def test_a_probe_in_two_listed_pairs_is_not_given_the_score_of_one():
    report = audits.recogniser("pairs")
    scores = report.tables["scores"]
    scores = scores.assign(row=scores["row"].mask(scores["row"] == 2, 1))
    report = audits.renewed(report, scores=scores, conditions=report.conditions.head(1))
    table = sample_table(report, audits.viewed(report, "samples"))
    assert table.loc[[1, 3], "score"].isna().tolist() == [True, False]


def test_many_models_get_a_short_title():
    report = ak.compare(*[audits.stored_predictions()] * 32)
    assert page_header(report)["title"] == "predictions (32) and 31 earlier releases"
