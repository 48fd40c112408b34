"""Findings on a comparison: how each later model differs from the first, and a release from the one before."""

from collections.abc import Iterator

from auditkit.core.caveats import Code, has_caveat
from auditkit.core.conditions import CLEAN
from auditkit.report.evidence import Quantity
from auditkit.report.finding import (
    CRITICAL_HARM,
    Finding,
    gap_text,
    on,
    provisional,
    quoting,
    severity_for,
)
from auditkit.report.findings.clean import overall
from auditkit.report.findings.gaps import episodes_first, first_of_each, harms
from auditkit.report.findings.problems import Symptom
from auditkit.report.results import Results
from auditkit.report.schema import Row

CORRECTION = (
    "The interval excludes zero, but one of so many comparisons may do that by chance, and the test allows for "
    "their number."
)


def excludes_zero(row: Row) -> bool:
    return row["low"] > 0 or row["high"] < 0


def against_first_model(report: Results, model: str) -> Iterator[Symptom]:
    """On each dataset: the headline if it is worse, or else the error rate that worsens most, or else the gain."""
    gaps, headline = report.model_gaps(model=model, condition=CLEAN), report.task.headline
    rates = {
        each.name
        for each in report.task.metrics
        if (each.events or each.over_time) and not each.higher_is_better
    }
    shown = harms(report, gaps.assign(class_mix=False))
    for dataset, own in gaps.groupby("dataset", sort=False):
        changes = [row for row in shown if row["dataset"] == dataset]
        lead = [row for row in changes if row["metric"] == headline]
        worse = [row for row in episodes_first(report, changes) if row["metric"] in rates and row["harm"] > 0]
        if lead and lead[0]["harm"] > 0:
            worse = [
                row for row in worse if report.definitions[row["metric"]].over_time and row is not lead[0]
            ]
        for row in [*lead, *worse[:1]]:
            yield _change(report, row, report.models[0])
        for row in [] if lead or worse else own[own["metric"] == headline].to_dict("records"):
            if not has_caveat(row, Code.UNDETECTED_FACES):
                yield _no_change(report, row)


def against_previous_release(report: Results, model: str) -> Iterator[Symptom]:
    """A gain on the first release can hide a loss on the one that is in use."""
    if len(report.models) < 3 or report.current_models != [model]:
        return
    previous = report.models[-2]
    gaps = report.model_gaps(model=model, condition=CLEAN, baseline=previous)
    shown = episodes_first(report, harms(report, gaps.assign(class_mix=False)))
    for row in first_of_each([row for row in shown if row["harm"] > 0], "dataset"):
        finding = _change(report, row, previous).finding
        yield Symptom(finding.but(keys=finding.keys | {"baseline": previous}), ("last change",))


def _change(report: Results, row: Row, first: str) -> Symptom:
    metric, harm = report.definitions[row["metric"]], row["harm"]
    word = "worse" if harm > 0 else "better"
    text = (
        f"On {row['dataset']}, the {metric.label} is {word} than that of {first} by "
        f"{gap_text(metric, row['difference'], row['low'], row['high'])}: {metric.text(row['value'])}, against "
        f"{metric.text(row['other'])}.{provisional(row)}"
    )
    finding = Finding(
        text,
        "model gap",
        severity_for(harm) if harm > 0 else "note",
        {"dataset": row["dataset"], "metric": metric.name},
        weight=abs(harm) + metric.over_time,
        title=f"{word.capitalize()} {metric.label} than {first}{on(report, row['dataset'])}",
        next_step=(
            f"Keep {first} until the cause is found; start from the samples that changed."
            if harm > 0
            else "Check that no group or condition lost what the rest gained."
        ),
        **quoting(metric, row, Quantity.REGRESSION),
    )
    return Symptom(
        finding, ("regression",), None, (overall(row["dataset"]),) if harm >= CRITICAL_HARM else ()
    )


def _no_change(report: Results, row: Row) -> Symptom:
    metric, first = report.definitions[row["metric"]], report.models[0]
    quoted = quoting(metric, row, Quantity.REGRESSION)
    text = f"On {row['dataset']}, no difference from {first} is shown: the {quoted['figure']}."
    finding = Finding(
        f"{text} {CORRECTION}" if excludes_zero(row) else text,
        "no change",
        "note",
        {"dataset": row["dataset"], "metric": metric.name},
        weight=2,
        title=f"No change from {first} is shown{on(report, row['dataset'])}",
        **quoted,
    )
    return Symptom(finding)
