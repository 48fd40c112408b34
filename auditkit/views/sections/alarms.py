"""Whether the alarm warns in time, how often it is false, for whom, and the tables that protocols ask for."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np
import pandas as pd

from auditkit.alarms.rules import Perclos, StoredRule, Sustained
from auditkit.core.conditions import CLEAN
from auditkit.report import Report
from auditkit.report.alarm_events import hours_text
from auditkit.report.required_groups import group_hours, held_by_group
from auditkit.tasks.alarm_metrics import EPISODE_MISS_RATE
from auditkit.views import wording
from auditkit.views.alarm_results import (
    WITHIN,
    Setting,
    Split,
    group_name,
    group_rows,
    grouping_of,
    overview,
    thresholds,
)
from auditkit.views.conditions import condition_of
from auditkit.views.figures import plotting
from auditkit.views.figures.alarms import trade_off_figure
from auditkit.views.figures.threshold import audited_threshold
from auditkit.views.intervals import Line, extent, scale, tone_of
from auditkit.views.panel import Panel
from auditkit.views.queries import Row, ask, cached, paired_with
from auditkit.views.rules import rule_name, timed_conditions
from auditkit.views.sections.headlines import tile
from auditkit.views.selection import of_group, split_name
from auditkit.views.view import View

STOPS = 99
UNFOLDED = 10
PEOPLE_IN_A_PAGE, PEOPLE_IN_THE_DASHBOARD = 40, 200
FIELDS = {
    "seconds": "Drowsy for (s)",
    "forgive": "Forgive breaks of (s)",
    "hold": "Hold for (s)",
    "window": "In the last (s)",
    "above": "Drowsy for over (share)",
}
SHARE = EPISODE_MISS_RATE.text


def has_clips(report: Report, view: View) -> bool:
    return bool(timed_conditions(report, **view.where))


def controls(report: Report, view: View) -> Iterator[Panel]:
    rule, threshold = Setting.of(view).in_force(report)
    if not view.live or not isinstance(rule, Sustained | Perclos):
        return
    stops = thresholds(report, view.model, view.dataset, STOPS)
    facts = {
        "kind": type(rule).__name__.lower(),
        "fields": [(name, FIELDS[name], f"{value:.15g}") for name, value in asdict(rule).items()],
        "stops": stops,
        "stop": int(np.abs(np.subtract(stops, threshold)).argmin()),
        "value": view.threshold or threshold,
        "audited": audited_threshold(report, **view.where),
    }
    yield Panel(body="rule", facts=facts, area="top")


def _terms(report: Report, view: View) -> str:
    """What the figures were counted by, and whether they are the audit's."""
    setting = Setting.of(view)
    truth = overview(report, setting).events.truth
    length = f"of {truth.min_episode:g} s or more " if truth.min_episode else ""
    text = (
        "This footage has no labels, so it shows how often the alarm sounds, and not whether it is right."
        if truth.drowsy is None
        else f"An episode is a stretch {length}that is labelled drowsy. It is detected if the alarm is on in it, or "
        f"within {truth.grace:g} s of its end."
    )
    if truth.drowsy is not None and not len(truth.episodes):
        text += " These clips hold none, so nothing shows that the alarm would catch one."
    if isinstance(setting.in_force(report)[0], StoredRule):
        text += " The report holds this rule's answers, which no threshold changes."
    if not setting.audited:
        return f"{text} Exploratory: this is not the audited alarm, so confirm it on other data."
    if not any(metric.over_time for metric in report.tasks[view.model].metrics):
        text += " The audit was given no alarm rule, so its findings keep to frames."
    return text


def overall(report: Report, view: View) -> Iterator[Panel]:
    setting, about = Setting.of(view), condition_of(report, view)
    rule, threshold = setting.in_force(report)
    rows = overview(report, setting).rows
    title = f"Alarm on {view.dataset}" if view.live and len(report.datasets) > 1 else "Alarm"
    title += f": {rule_name(rule)}"
    title += "" if isinstance(rule, StoredRule) else f", at a threshold of {threshold:g}"
    title += "" if about["kind"] == CLEAN else f" · {wording.condition_name(about)}"
    tiles = [
        tile(metric, Line(wording.capital(metric.label), row)) | {"metric": metric.unit}
        for row in rows
        for metric in [report.definitions[row["metric"]]]
    ]
    reasons = wording.unreliability(rows)
    yield Panel(
        title, _terms(report, view), "tiles", {"tiles": tiles}, unreliable=reasons, area="top", style="bare"
    )


def _by(report: Report, view: View) -> str:
    return f" by {whom}" if (whom := split_name(report, view)) else ""


def trade_off(report: Report, view: View) -> Iterator[Panel]:
    setting = Setting.of(view)
    if figure := trade_off_figure(report, setting, Split.of(view)):
        caption = "Nearer the lower left is better. A dot is this alarm, in its 95% intervals."
        if not isinstance(setting.in_force(report)[0], StoredRule):
            caption += " Its dotted line follows the threshold, as far as the alarm is off for most of the alert time."
        yield Panel(
            f"Missed episodes against false alarms{',' if _by(report, view) else ''}{_by(report, view)}",
            caption + plotting.note_on_many(figure),
            figure=figure,
            unreliable=wording.unreliability(group_rows(report, setting, Split.of(view))),
            style="half" if Split.of(view) != Split() else "",
        )


def by_group(report: Report, view: View) -> Iterator[Panel]:
    setting, split = Setting.of(view), Split.of(view)
    if split == Split():
        return
    rows, grouping = group_rows(report, setting, split), grouping_of(report, split)
    # Only the audited alarm's gaps were tested.
    planned = {row["metric"] for row in rows} <= {metric.name for metric in report.tasks[view.model].metrics}
    tested = planned and setting.audited and split.by in report.attributes and view.when["condition"] == CLEAN
    gaps = ask(report, "gaps", split.by, model=view.model, condition=CLEAN) if tested else []
    lines: dict[str, list[Line]] = {}
    for row, gap in paired_with(rows, gaps, "dataset", "metric", *grouping.columns):
        go = {"select": of_group({split.by: row[split.by]}), "clips": ""} if split.by else {}
        note = "worse than the rest" if tone_of(report.definitions[row["metric"]], gap) == "bad" else ""
        lines.setdefault(row["metric"], []).append(Line(group_name(grouping, row), row, gap, go, note=note))
    parts = [
        scale(wording.titled(metric), metric, own, extent(metric, (line.row for line in own), baseline=False))
        for name, own in lines.items()
        for metric in [report.definitions[name]]
    ]
    caption = "Only a gap too large to be chance is marked." if gaps else "These gaps have not been tested."
    caption += " Click a group for its timelines." if view.live and split.by else ""
    if parts:
        yield Panel(
            f"The alarm{_by(report, view)}",
            caption,
            "intervals",
            {"parts": parts, "gap": ""},
            unreliable=wording.unreliability(rows),
            style="half" if "false_alarms_per_hour" in lines else "",
        )


def _table(title: str, caption: str, columns: list[str], rows: list[list[str]]) -> Panel:
    return Panel(title, caption, "table", {"columns": columns, "rows": rows, "words": 1}, style="half")


def deadlines(report: Report, view: View) -> Iterator[Panel]:
    found = overview(report, Setting.of(view))
    if not len(found.events.counted):
        return
    rows = [
        [
            f"{row['closure']:g} s or more",
            f"{row['deadline']:g} s",
            SHARE(row["value"]) + ("" if row["reliable"] else " ?") if row["n"] else "none so long",
            wording.span(EPISODE_MISS_RATE, row) if row["n"] else "",
            f"{row['n']:,}",
            f"{row['subjects']:,}",
        ]
        for row in found.deadlines
    ]
    caption = (
        f"Of the episodes this long, the share whose alarm came within {WITHIN} s of their reaching that length. "
        "Like the other protocol tables, it is evidence and no verdict."
    )
    if any(row["n"] and not row["reliable"] for row in found.deadlines):
        caption += " A ? marks too little evidence, or an unreliable value."
    columns = ["Closure", "Deadline", "In time", "95% interval", "Episodes", "People"]
    if any(row["n"] for row in found.deadlines):
        yield _table("Detection within a deadline", caption, columns, rows)


@cached
def _held(report: Report, setting: Setting, split: Split) -> list[Row]:
    grouping, scores = grouping_of(report, split), setting.stored(report)
    names = [group_name(grouping, label) for label in grouping.labels]
    return [row for row in held_by_group(scores, grouping, names) if row["people"] != 0]


@cached
def _required(report: Report, setting: Setting) -> list[Row]:
    rows = group_hours(
        setting.stored(report), report.samples, report.audits[setting.model].settings.required_groups
    )
    return [row | {"group": f"{wording.spaced(row['attribute'])}: {row['group']}"} for row in rows]


def hours(report: Report, view: View) -> Iterator[Panel]:
    setting, split = Setting.of(view).as_audited, Split.of(view)
    width = 5 if setting.stored(report).trials.labelled else 3

    def table(title: str, caption: str, heading: str, held: list[Row]) -> Panel:
        rows = [
            [
                row["group"],
                "unknown" if np.isnan(row["people"]) else f"{row['people']:,}",
                hours_text(row["hours"]),
                hours_text(row["alert_hours"]),
                f"{row['episodes']:,}",
            ][:width]
            for row in held
        ]
        return _table(title, caption, [heading, "People", "Time", "Alert time", "Episodes"][:width], rows)

    if required := _required(report, setting):
        yield table("People and hours in the required groups", "", "Group", required)
    if split != Split():
        heading = wording.capital(split.by and wording.spaced(split.by))
        caption = "A group that is not listed has no data here."
        yield table(f"People and hours{_by(report, view)}", caption, heading, _held(report, setting, split))


def participants(report: Report, view: View) -> Iterator[Panel]:
    found = overview(report, Setting.of(view))
    if found.events.truth.drowsy is None:
        return
    most = PEOPLE_IN_THE_DASHBOARD if view.live else PEOPLE_IN_A_PAGE
    people = found.participants.sort_values(["sensitivity", "false_alarms"], ascending=[True, False]).head(
        most
    )
    samples = report.samples.iloc[found.events.samples(people["frame"].to_numpy(int))]
    rows = [
        [
            f"Clip {clip}" if pd.isna(subject) else str(subject),
            hours_text(row["hours"]),
            f"{row['detected']:,} of {row['episodes']:,}",
            SHARE(row["sensitivity"]) if row["episodes"] else "–",
            f"{row['false_alarms']:,}",
        ]
        for subject, clip, row in zip(
            samples["subject"], samples["clip"], people.to_dict("records"), strict=True
        )
    ]
    first, caption = found.sensitivities[0], ""
    if first["participants"]:
        bounds = " and ".join(
            f"{SHARE(row['low'])} at {row['confidence']:.0%}" for row in found.sensitivities
        )
        caption = (
            f"The mean over {wording.counted(first['participants'], 'participant')} with an episode is "
            f"{SHARE(first['mean'])}. The lower end of its two-sided interval is {bounds} confidence."
        )
        if np.isfinite(first["baseline"]):
            caption += (
                f" A random alarm of the same rate would detect {SHARE(first['baseline'])} of the episodes."
            )
    if len(found.participants) > most:
        caption += f" These are the {most} least sensitive of {len(found.participants):,}."
    columns = ["Participant", "Time", "Episodes detected", "Sensitivity", "False alarms"]
    facts = {"columns": columns, "rows": rows, "words": 1, "first": UNFOLDED}
    yield Panel(
        "Sensitivity for each participant",
        caption,
        "folded_table",
        facts,
        unreliable=wording.unreliability([first]),
    )
