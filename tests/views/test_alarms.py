import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import auditkit as ak
from auditkit.views import choices
from auditkit.views.alarm_results import Setting, Split, grouping_of, trade_offs
from auditkit.views.evidence import choices_for
from auditkit.views.page import page
from auditkit.views.sections import panels
from auditkit.views.view import UNPERTURBED, View
from auditkit_dash.screen import located, offered, screen
from tests.alarms.drives import audit, irregular, regular, values
from tests.views.drives import FACELESS, NOISY, RULE, WORST, log, logged


def shown(report, query=""):
    view, section = located(report, View(live=True), f"section=alarms&{query}")
    return panels(report, view, section)


def facts(report, body, query=""):
    return next(panel.facts for panel in shown(report, query) if panel.body == body)


def tiles(report, query=""):
    return {
        tile["line"].row["metric"]: tile["line"].row["value"]
        for tile in facts(report, "tiles", query)["tiles"]
    }


def stretches(path, seconds=60):
    """The start and the end of each of a path's level lines, in seconds."""
    return [[round(int(x) * seconds / 1000) for x in ends] for ends in re.findall(r"M(\d+) 0H(\d+)", path)]


def test_the_worst_clips_come_first_and_their_marks_lie_where_things_happened():
    worst, noisy, faceless, sound, *_ = facts(logged(), "timelines")["rows"]
    assert [row.name for row in (worst, noisy, faceless)] == [
        f"Clip {name}" for name in (WORST, NOISY, FACELESS)
    ]
    assert (worst.faults, noisy.faults, sound.faults) == (["3 missed"], ["2 false alarms"], [])
    episodes = [[8, 12], [28, 32], [48, 52]]
    assert stretches(worst.drawing.missed) == stretches(sound.drawing.detected) == episodes
    assert worst.drawing.alarm == worst.drawing.detected == sound.drawing.missed == ""
    assert [end for _, end in stretches(sound.drawing.alarm)] == [12, 32, 52]
    assert len(stretches(noisy.drawing.false_alarms)) == 2
    assert stretches(faceless.drawing.no_face) == [[20, 25]]
    assert faceless.drawing.score.count("M") == 2


def test_every_clip_can_be_reached_and_a_selection_keeps_its_own():
    pages = [facts(logged(), "timelines", f"clips={skip}")["rows"] for skip in (0, 8, 800)]
    assert len({row.name for row in pages[0] + pages[1]}) == 12
    assert pages[2] == pages[1]
    rows = facts(logged(), "timelines", 'select=group:{"glasses": "yes"}')["rows"]
    assert len(rows) == 6
    assert all("glasses: yes" in row.about for row in rows)


@pytest.mark.parametrize(
    ("query", "changes"),
    [
        ("", {}),
        ("threshold=0.2", {"threshold": 0.2}),
        ("rule=sustained,5", {"alarm": ak.alarms.Sustained(5)}),
        ("rule=perclos,10,0.05&threshold=0.8", {"alarm": ak.alarms.Perclos(10, 0.05), "threshold": 0.8}),
        ("rule=perclos,10,7", {}),
        ("rule=sustained,nan&clips=-1", {}),
    ],
)
def test_the_address_decides_the_alarm_and_anything_but_the_audited_one_is_exploratory(query, changes):
    expected = values(logged(), **changes)
    assert tiles(logged(), query) == {name: expected[name] for name in tiles(logged(), query)}
    assert any("Exploratory" in panel.caption for panel in shown(logged(), query)) == bool(changes)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_lines_of_the_trade_off_are_the_reports_own_figures(seed):
    report, split = audit(irregular(seed), ak.alarms.Sustained(0.2), min_episode=0.3), Split("light")
    lines = trade_offs(report, Setting("log", "data", UNPERTURBED, None, None), split)
    codes = {label["light"]: code for code, label in enumerate(grouping_of(report, split).labels)}
    rows = report.alarm_curve("light", thresholds=list(lines)[::4]).query("metric != 'false_alarm_time'")
    assert rows["value"].gt(0).any()
    for row in rows.itertuples():
        assert getattr(lines[row.threshold][codes[row.light]], row.metric) == pytest.approx(row.value)


def test_an_alarm_that_never_stops_is_not_drawn_as_a_good_trade_off():
    frames = regular(people=6)
    frames["score"] = np.where(frames["glasses"] == "yes", 1.0, frames["score"])
    [figure] = [panel.figure for panel in shown(audit(frames, RULE)) if panel.figure]
    drawn = {(trace["name"], trace["mode"]): trace["x"] for trace in figure["data"]}
    assert drawn["yes (on most of the time)", "lines+markers"] == []
    assert drawn["no (thin)", "lines+markers"]


def test_a_long_clip_is_drawn_as_briefly_as_a_short_one_and_keeps_a_single_frames_peak():
    frames = regular(people=1, seconds=20_000).assign(label=0, score=np.tile([0.1, 0.2], 100_000))
    frames.loc[150_000, "score"] = 0.9
    [row] = facts(audit(frames, ak.alarms.Sustained(0)), "timelines")["rows"]
    assert len(row.drawing.score) < 3500
    assert row.drawing.score.count("V0") == 1
    assert row.drawing.false_alarms == "M750 0H753"


def test_a_page_names_no_clip_driver_or_date():
    text = page(audit(log().assign(time=lambda frames: frames["time"] + 1_717_192_890), RULE))
    assert "Clip no. 12" in text
    assert not re.search("Zelda|Quist|to work|Driver 4|17171928|19874 days", text)


@pytest.mark.parametrize("kind", ["labelled", "unlabelled", "own rule", "no rule or episode", "compared"])
def test_a_log_shows_every_section_and_metric_without_an_empty_card(kind):
    report = logged(kind)
    assert {section.name for section in offered(report)} & {"alarms", "faces"} == {"alarms"}
    for section in offered(report):
        view = located(report, View(live=True), f"section={section.name}")[0]
        for query in (
            choices.control(report, view, "metric").options if "metric" in section.controls else [""]
        ):
            own = choices.with_defaults(report, replace(view.changed(query), sample="90"), section)
            for panel in screen(report, own, section)["panels"]:
                assert panel["figure"] or re.sub(r"<[^>]+>|\s", "", panel["body"]) or "<p>" in panel["head"]


def test_footage_without_labels_claims_no_miss_or_false_alarm():
    report = logged("unlabelled")
    assert tiles(report) == pytest.approx({"alarms_per_hour": 35 / 0.2, "no_face_time": 5 / 720})
    assert facts(report, "timelines")["rows"][0].name == f"Clip {NOISY}"
    assert "threshold" not in [section.name for section in offered(report)]
    assert 'class="lane false_alarms"' not in page(report)


def test_unlabelled_footage_that_is_drowsy_throughout_says_so_and_casts_no_doubt_on_the_logits():
    drives = ak.Dataset(None, subjects=["a"] * 100, times=np.arange(100) / 10)
    stored = ak.Predictions(pd.DataFrame({"id": drives.ids, "logit": np.linspace(2, 4, 100)}))
    findings = ak.Auditor(stored, ak.Drowsiness(alarm=RULE)).run(drives).findings
    assert "from 1 in 10 s, and the alarm is on for 95.0% of the time" in findings[0]
    assert {each.severity for each in findings} == {"note"}


def test_the_findings_lead_with_the_alarm_and_their_evidence_opens_it_as_audited():
    frames = regular(people=40, seconds=100)
    blind, jumpy = (frames["glasses"] == side for side in ("yes", "no"))
    frames.loc[blind & (frames["time"] > 20), "score"] = 0.0
    frames.loc[jumpy & (frames["time"] % 20).between(16, 17), "score"] = 1.0
    report = audit(frames, RULE)
    first = [each for each in report.findings if each.severity != "note"][:4]
    assert {(each.evidence.metric, each.evidence.group) for each in first} == {
        ("episode_miss_rate", ""),
        ("episode_miss_rate", "yes"),
        ("false_alarms_per_hour", ""),
        ("false_alarms_per_hour", "no"),
    }
    assert "80 of 200 episodes" in first[0]
    for finding in first:
        go = choices_for(report, finding.evidence)
        assert (go["section"], go["rule"], go["threshold"]) == ("alarms", "", "")
