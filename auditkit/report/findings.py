"""All findings of a report, in order, and those about the run and its clean results."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pandas as pd

from auditkit.report import findings_gaps, findings_regions, findings_stress
from auditkit.report.blocks import CLEAN
from auditkit.report.finding import SEVERITIES, Finding, gap_text, gravity, harm, provisional, with_interval

if TYPE_CHECKING:
    from auditkit.report.core import Report


def notes(report: "Report", model: str) -> Iterator[Finding]:
    rows = report.tables["notes"]
    for note in rows[rows["model"] == model].to_dict("records"):
        keys = {key: note[key] for key in ("dataset", "condition") if note[key]}
        weight = float(note["severity"] == "critical")  # these put every other figure in doubt
        yield Finding(note["text"], note["kind"], note["severity"], keys, note["anonymous"], weight)


def doubts(report: "Report", model: str) -> Iterator[Finding]:
    for block in report.blocks:
        if (block.model, block.kind) == (model, CLEAN):
            for doubt in block.task.doubts(block.trials):
                yield Finding(f"On {block.dataset}, {doubt}", "setup", "critical", block.keys, weight=2)


def headlines(report: "Report", model: str) -> Iterator[Finding]:
    task = report.tasks[model]
    for row in report.metrics(model=model, condition=CLEAN, metric=[task.headline, "no_face_rate"]).to_dict(
        "records"
    ):
        metric, keys = report.definitions[row["metric"]], {"dataset": row["dataset"], "metric": row["metric"]}
        if metric.name != task.headline:
            if row["value"]:
                text = (
                    f"On {row['dataset']}, the model finds no face in {with_interval(metric, row)} of the images. "
                    "Each counts as a failure."
                )
                yield Finding(text, "no face", gravity(row["value"]), keys, weight=row["value"])
            continue
        text = f"On {row['dataset']}, the {metric.label} is {with_interval(metric, row)}"
        trivial = f"{metric.text(row['baseline'])} for {task.trivial}"
        if row["low"] > row["baseline"] if metric.higher_is_better else row["high"] < row["baseline"]:
            poor = (
                metric.percent and (row["value"] < 0.5) == metric.higher_is_better
            )  # wrong more often than not
            text += f", against {trivial}.{provisional(row)}"
            yield Finding(text, "headline", "critical" if poor else "note", keys, weight=1)
        else:
            text += f", which is not shown to be better than the {trivial}.{provisional(row)}"
            yield Finding(text, "baseline", "critical", keys, weight=0.9)


def against_first_model(report: "Report", model: str) -> Iterator[Finding]:
    gaps: pd.DataFrame = report.model_gaps(model=model, condition=CLEAN, metric=report.task.headline)
    for row in gaps[gaps["significant"]].to_dict("records"):
        metric = report.definitions[row["metric"]]
        weight = harm(metric, row["difference"], row["other"])
        text = (
            f"On {row['dataset']}, the {metric.label} is {'worse' if weight > 0 else 'better'} than that of "
            f"{report.models[0]} by {gap_text(metric, row['difference'], row['low'], row['high'])}.{provisional(row)}"
        )
        keys = {"dataset": row["dataset"], "metric": metric.name}
        yield Finding(text, "model gap", gravity(weight) if weight > 0 else "note", keys, weight=abs(weight))


RULES = (
    notes,
    doubts,
    headlines,
    findings_gaps.between_datasets,
    findings_gaps.between_groups,
    findings_gaps.thin_groups,
    findings_gaps.not_compared,
    findings_regions.weak_regions,
    findings_regions.holes,
    findings_regions.collecting,
    findings_stress.attacks,
    findings_stress.corruptions,
    findings_stress.widened_gaps,
    against_first_model,
)


def find(report: "Report") -> list[Finding]:
    found = []
    for model in report.models:
        named = f"{model}: " if len(report.models) > 1 else ""
        for finding in (finding for rule in RULES for finding in rule(report, model)):
            record: dict[str, Any] = finding.record | {"keys": {"model": model, **finding.keys}}
            found.append(Finding(**record | {key: named + record[key] for key in ("text", "anonymous")}))
    return sorted(found, key=lambda finding: (SEVERITIES.index(finding.severity), -finding.weight))
