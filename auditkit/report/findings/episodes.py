"""Findings on an alarm: the episodes that it misses, and how often it sounds for nothing."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from auditkit.core.conditions import CLEAN
from auditkit.report.alarm_events import alarms_of, hours_text
from auditkit.report.blocks import Block
from auditkit.report.finding import (
    CRITICAL_HARM,
    Finding,
    among,
    on,
    provisional,
    quoting,
    severity_for,
    with_interval,
)
from auditkit.report.findings.clean import clean_blocks, has_alarm, measured, overall
from auditkit.report.findings.problems import Symptom
from auditkit.report.population import TOLERATED
from auditkit.report.required_groups import group_hours
from auditkit.report.results import Results
from auditkit.report.schema import Row
from auditkit.tasks import Metric
from auditkit.tasks.alarm_metrics import HOUR, RANDOM_ALARM

ALARM_ERRORS = ("episode_miss_rate", "false_alarms_per_hour")
# False alarms an hour: a warning from the first, and critical if surely over the second.
NUISANCE, INTOLERABLE = 1, 6
TRY_RULES = "the Alarms section tries that without running the model"
FEW_MISSES = 0.01  # a warning if surely more episodes than this share are missed


def leading_metrics(block: Block) -> list[Metric]:
    """What to read first on a clean block: its alarm's two errors, or else the task's headline."""
    names = ALARM_ERRORS if block.trials.labelled else ("alarms_per_hour", "no_face_time")
    return block.metrics(names if has_alarm(block) else [block.task.headline])


def alarms(report: Results, model: str) -> Iterator[Symptom]:
    for block in filter(has_alarm, clean_blocks(report, model)):
        yield from _dropouts(report, block)
        yield from _missed(report, block)
        yield from _false_alarms(report, block)
        if not block.trials.labelled:
            yield from _unlabelled(report, block)
    yield from _absent_groups(report, model)


def _absent_groups(report: Results, model: str) -> Iterator[Symptom]:
    required = report.audits[model].settings.required_groups
    blocks = [block for block in clean_blocks(report, model) if block.trials.alarms is not None]
    hours: dict[tuple[str, Any], float] = {}
    for row in (row for block in blocks for row in group_hours(block, report.samples, required)):
        key = row["attribute"], row["group"]
        hours[key] = hours.get(key, 0) + row["hours"]
    if absent := [among(*key) for key, held in hours.items() if not held]:
        text = f"No dataset has a recording {', or '.join(absent)}, which you require."
        yield Symptom(Finding(text, "absent group", "warning"), ("absent group",))


def _symptom(
    report: Results,
    block: Block,
    metric: Metric,
    row: Row,
    kind: str,
    severity: str,
    title: str,
    next_step: str = "",
    counts: str = "",
) -> Symptom:
    """It has no contrast, so no group's gap stands in for it: the other drivers' alarm may be bad enough."""
    text = (
        f"On {block.dataset}, the {metric.label} is {with_interval(metric, row)}{counts}.{provisional(row)}"
    )
    finding = Finding(
        text + _weakest_group(report, block, metric),
        "alarm" if severity == "note" else kind,
        severity,
        {"dataset": block.dataset, "metric": metric.name},
        # A miss before a false alarm, and both before the frames.
        weight=2 if metric.true_class == 1 else 1.5,
        title=(metric.label.capitalize() if severity == "note" else title) + on(report, block.dataset),
        next_step="" if severity == "note" else next_step,
        **quoting(metric, row),
    )
    return Symptom(finding, ((kind, block.dataset),), accounts_for=(overall(block.dataset),))


def _weakest_group(report: Results, block: Block, metric: Metric) -> str:
    """The group that most surely does worse than the rest, if its own interval says so, and how sure that is."""
    tables = {
        by: report.gaps(by, model=block.model, dataset=block.dataset, condition=CLEAN)
        for by in report.attributes
    }
    worse = [
        (row, by)
        for by, gaps in tables.items()
        for row in gaps[(gaps["metric"] == metric.name) & (gaps["low"] > 0)].to_dict("records")
    ]
    if not worse:
        return ""
    row, by = max(worse, key=lambda each: each[0]["low"])
    text = f" It is {metric.text(row['value'])} {among(by, row[by])}, against {metric.text(row['other'])} for the rest"
    return text + ("." if row["significant"] else "; among so many comparisons, that could be chance.")


def _dropouts(report: Results, block: Block) -> Iterator[Symptom]:
    """Many logs have no row where no face was found, which is just where episodes are missed."""
    timeline = alarms_of(block).truth.timeline
    if timeline.dropouts > TOLERATED * (whole := timeline.dropouts + timeline.clock[-1]):
        text = (
            f"On {block.dataset}, gaps of under a minute take {timeline.dropouts / whole:.1%} of the clips' time "
            f"({hours_text(timeline.dropouts / HOUR)}). No episode or false alarm in them is counted, so if they are "
            "frames without a face, the alarm misses more than is shown."
        )
        finding = Finding(text, "missing time", "warning", {"dataset": block.dataset})
        yield Symptom(finding, (("missing time", block.dataset),))


def _missed(report: Results, block: Block) -> Iterator[Symptom]:
    metric = report.definitions["episode_miss_rate"]
    if row := measured(block, metric):
        matters = row["value"] >= CRITICAL_HARM or row["low"] >= FEW_MISSES
        severity = severity_for(row["low"]) if matters else "note"
        counts = f": {round(row['value'] * row['n']):,} of {row['n']:,} episodes got no alarm"
        if np.isfinite(chance := alarms_of(block).random_miss_rate):
            counts += f", where {RANDOM_ALARM} would miss {metric.text(chance)}"
        step = (
            f"Loosen the rule or the threshold; {TRY_RULES}. If false alarms forbid that, improve the model."
        )
        title = "The alarm misses episodes"
        yield _symptom(report, block, metric, row, "missed episodes", severity, title, step, counts)


def _false_alarms(report: Results, block: Block) -> Iterator[Symptom]:
    """An alarm that never stops comes on only once, so its time counts as well."""
    hourly, time = (report.definitions[name] for name in ("false_alarms_per_hour", "false_alarm_time"))
    step = f"Tighten the rule or the threshold; {TRY_RULES}. If misses forbid that, improve the model."
    share, rate = measured(block, time), measured(block, hourly)
    if share and share["value"] >= CRITICAL_HARM and not (rate and rate["low"] >= INTOLERABLE):
        title = "The alarm stays on for alert drivers"
        yield _symptom(report, block, time, share, "false alarms", severity_for(share["low"]), title, step)
    elif rate:
        severity = (
            "critical" if rate["low"] >= INTOLERABLE else "warning" if rate["value"] >= NUISANCE else "note"
        )
        hours = alarms_of(block).totals.alert_seconds.sum() / HOUR
        counts = f", from {round(rate['value'] * hours):,} in {hours_text(hours)} of alert time"
        if share and share["value"] >= CRITICAL_HARM:
            counts += f", and the alarm is on for {time.text(share['value'])} of that time"
        title = "Frequent false alarms"
        if rate["low"] < NUISANCE:
            title, step = (
                "False alarms may be frequent",
                "Record more hours of alert driving, to tell how frequent.",
            )
        yield _symptom(report, block, hourly, rate, "false alarms", severity, title, step, counts)


def _unlabelled(report: Results, block: Block) -> Iterator[Symptom]:
    metric = report.definitions["alarms_per_hour"]
    if row := measured(block, metric):
        alarms = alarms_of(block)
        seconds, sounding = alarms.totals.seconds.sum(), alarms.truth.timeline.seconds(alarms.trace.on).sum()
        counts = (
            f", from {round(row['value'] * seconds / HOUR):,} in {hours_text(seconds / HOUR)}, "
            f"and the alarm is on for {sounding / seconds:.1%} of the time"
        )
        yield _symptom(report, block, metric, row, "alarm", "note", "", counts=counts)
