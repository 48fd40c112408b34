"""Findings on an alarm: the episodes that it misses, and how often it sounds for nothing."""

from collections.abc import Iterator

from auditkit.report.blocks import Block
from auditkit.report.finding import (
    CRITICAL_HARM,
    Finding,
    on,
    provisional,
    quoting,
    severity_for,
    with_interval,
)
from auditkit.report.findings.clean import clean_blocks, has_alarm, measured, overall, whole_dataset
from auditkit.report.findings.problems import Symptom
from auditkit.report.results import Results
from auditkit.report.schema import Row
from auditkit.tasks import Metric

# False alarms an hour: a warning from the first, and critical if surely over the second.
NUISANCE, INTOLERABLE = 1, 6
TRY_RULES = "report.metrics(alarm=..., threshold=...) tries that without running the model"


def alarms(report: Results, model: str) -> Iterator[Symptom]:
    for block in filter(has_alarm, clean_blocks(report, model)):
        yield from _missed(report, block)
        yield from _false_alarms(report, block)
        if not block.trials.labelled:
            yield from _unlabelled(report, block)


def _symptom(
    report: Results,
    block: Block,
    metric: Metric,
    row: Row,
    kind: str,
    severity: str,
    title: str,
    next_step: str = "",
) -> Symptom:
    finding = Finding(
        f"On {block.dataset}, the {metric.label} is {with_interval(metric, row)}.{provisional(row)}",
        "alarm" if severity == "note" else kind,
        severity,
        {"dataset": block.dataset, "metric": metric.name},
        weight=2
        if metric.true_class == 1
        else 1.5,  # a miss before a false alarm, and both before the frames
        title=(metric.label.capitalize() if severity == "note" else title) + on(report, block.dataset),
        next_step="" if severity == "note" else next_step,
        **quoting(metric, row),
    )
    return Symptom(finding, (kind,), whole_dataset(report, block, metric), (overall(block.dataset),))


def _missed(report: Results, block: Block) -> Iterator[Symptom]:
    metric = report.definitions["episode_miss_rate"]
    if row := measured(block, metric):
        severity = severity_for(row["low"]) if row["value"] >= CRITICAL_HARM else "note"
        step = (
            f"Loosen the rule or the threshold; {TRY_RULES}. If false alarms forbid that, improve the model."
        )
        yield _symptom(
            report, block, metric, row, "missed episodes", severity, "The alarm misses episodes", step
        )


def _false_alarms(report: Results, block: Block) -> Iterator[Symptom]:
    """An alarm that never stops comes on only once, so its time counts as well."""
    hourly, time = (report.definitions[name] for name in ("false_alarms_per_hour", "false_alarm_time"))
    step = f"Tighten the rule or the threshold; {TRY_RULES}. If misses forbid that, improve the model."
    share, rate = measured(block, time), measured(block, hourly)
    if rate and rate["low"] >= INTOLERABLE:
        yield _symptom(report, block, hourly, rate, "false alarms", "critical", "Frequent false alarms", step)
    elif share and share["value"] >= CRITICAL_HARM:
        title = "The alarm stays on for alert drivers"
        yield _symptom(report, block, time, share, "false alarms", severity_for(share["low"]), title, step)
    elif rate:
        severity = "warning" if rate["value"] >= NUISANCE else "note"
        yield _symptom(report, block, hourly, rate, "false alarms", severity, "Frequent false alarms", step)


def _unlabelled(report: Results, block: Block) -> Iterator[Symptom]:
    metric = report.definitions["alarms_per_hour"]
    if row := measured(block, metric):
        yield _symptom(report, block, metric, row, "alarm", "note", "")
