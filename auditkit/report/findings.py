"""All findings of a report, in order, and those about the run and its clean results."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from auditkit.core.conditions import CLEAN
from auditkit.report import findings_gaps, findings_regions, findings_stress, findings_thin
from auditkit.report.finding import (
    GRAVE,
    HIDES,
    SEVERITIES,
    Finding,
    among,
    gap_text,
    gravity,
    provisional,
    with_interval,
)
from auditkit.report.groups import group
from auditkit.report.population import Population

if TYPE_CHECKING:
    from auditkit.report.core import Report


def notes(report: "Report", model: str) -> Iterator[Finding]:
    for note in report.notes:
        if note.model != model:
            continue
        caveat, where = note.caveat, f"On {note.dataset}, " if note.dataset else ""
        keys = {
            key: value for key, value in (("dataset", note.dataset), ("condition", note.condition)) if value
        }
        weight = float(caveat.severity == "critical")  # these put every other result in doubt
        yield Finding(
            where + caveat.text, caveat.kind, caveat.severity, keys, where + caveat.anonymous, weight
        )


def doubts(report: "Report", model: str) -> Iterator[Finding]:
    for block in report.blocks:
        if (block.model, block.kind) == (model, CLEAN):
            for doubt in block.task.doubts(block.trials):
                yield Finding(f"On {block.dataset}, {doubt}", "setup", "critical", block.keys, weight=2)


def headlines(report: "Report", model: str) -> Iterator[Finding]:
    task = report.tasks[model]
    clean = {block.dataset: block for block in report.blocks if (block.model, block.kind) == (model, CLEAN)}
    rows = report.metrics(model=model, condition=CLEAN, metric=[task.headline, "no_face_rate"])
    for row in rows.dropna(subset="value").to_dict("records"):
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
        if metric.beats_baseline(clean[row["dataset"]].trials):
            mostly_wrong = metric.percent and (row["value"] < 0.5) == metric.higher_is_better
            text += f", against {trivial}.{provisional(row)}"
            yield Finding(text, "headline", "critical" if mostly_wrong else "note", keys, weight=1)
        else:
            text += f", which is not shown to be better than the {trivial}.{provisional(row)}"
            yield Finding(text, "baseline", "critical", keys, weight=0.9)


def tainted_groups(report: "Report", model: str) -> Iterator[Finding]:
    """Leakage or damage that is slight in a dataset, and yet takes much of one group or class."""
    headline = report.definitions[report.task.headline]
    for block in report.blocks:
        population = block.population
        if (block.model, block.kind) != (model, CLEAN) or not len(population.samples):
            continue
        parts: list[tuple[dict[str, Any], Population]] = [({}, population)]
        for by in report.attributes:
            grouping = group(report.samples, by)
            codes = grouping.codes[population.samples]
            parts += [
                ({"by": by, "group": grouping.labels[code][by]}, population.where(codes == code))
                for code in np.unique(codes)
            ]
        shares = [part.leaked_share(headline) + part.unscored_share(headline) for _, part in parts]
        # The dataset's own notes speak for a fault that is spread evenly.
        worst = int(np.argmax(shares)) if max(shares) > 2 * shares[0] else 0
        keys, reasons = parts[worst][0], [each.text for each in parts[worst][1].caveats(headline)]
        if reasons and (keys or not block.caveats):
            where = f", {among(keys['by'], keys['group'])}" if keys else ""
            text = f"On {block.dataset}{where}, {' and '.join(reasons)}, so those figures are provisional."
            yield Finding(text, "tainted group", "warning", {"dataset": block.dataset, **keys}, weight=0.5)


def _other_rates(report: "Report") -> list[str]:
    """The rates of errors that the headline figure may hide."""
    return [
        metric.name
        for metric in report.task.metrics
        if metric.events and not metric.higher_is_better and metric.name != report.task.headline
    ]


def rare_classes(report: "Report", model: str) -> Iterator[Finding]:
    """Where few faces are drowsy, a model can miss most of them and still be accurate."""
    headline = report.definitions[report.task.headline]
    if not headline.mixes_classes:
        return
    overall = report.metrics(model=model, condition=CLEAN, metric=headline.name).set_index("dataset")["value"]
    for row in report.metrics(model=model, condition=CLEAN, metric=_other_rates(report)).to_dict("records"):
        metric, right = report.definitions[row["metric"]], overall[row["dataset"]]
        if row["value"] >= GRAVE and row["value"] > HIDES * (1 - right):
            text = (
                f"On {row['dataset']}, the {headline.label} of {headline.text(right)} hides a {metric.label} of "
                f"{with_interval(metric, row)}, as that class is rare.{provisional(row)}"
            )
            keys = {"dataset": row["dataset"], "metric": metric.name}
            yield Finding(text, "rare class", gravity(row["low"]), keys, weight=row["value"])


def _model_gaps(report: "Report", model: str, names: list[str]) -> list[findings_gaps.Row]:
    gaps = report.model_gaps(model=model, condition=CLEAN, metric=names)
    return findings_gaps.harms(report, gaps.assign(class_mix=False))


def against_first_model(report: "Report", model: str) -> Iterator[Finding]:
    """The headline figure and, where that is no worse, the rate that worsens most."""
    leads = _model_gaps(report, model, [report.task.headline])
    worse = {row["dataset"] for row in leads if row["harm"] > 0}
    hidden = [
        row
        for row in _model_gaps(report, model, _other_rates(report))
        if row["harm"] > 0 and row["dataset"] not in worse
    ]
    for row in leads + findings_gaps.first_of_each(hidden, "dataset"):
        metric, weight = report.definitions[row["metric"]], row["harm"]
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
    rare_classes,
    tainted_groups,
    findings_gaps.between_datasets,
    findings_gaps.between_groups,
    findings_thin.thin_groups,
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
