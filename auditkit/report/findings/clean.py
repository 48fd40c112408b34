"""Findings on the clean results as a whole, and against the first model of a comparison."""

from collections.abc import Iterator

from auditkit.core.conditions import CLEAN
from auditkit.report.finding import (
    CRITICAL_HARM,
    HIDES,
    Finding,
    gap_text,
    provisional,
    severity_for,
    with_interval,
)
from auditkit.report.findings.gaps import first_of_each, harms
from auditkit.report.results import Results
from auditkit.report.schema import Row


def headlines(report: Results, model: str) -> Iterator[Finding]:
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
                yield Finding(text, "no face", severity_for(row["value"]), keys, weight=row["value"])
            continue
        text = f"On {row['dataset']}, the {metric.label} is {with_interval(metric, row)}"
        if metric.baseline is None:
            if task.shows_skill(clean[row["dataset"]].trials):
                yield Finding(f"{text}.{provisional(row)}", "headline", "note", keys, weight=1)
            else:
                text += f", and the model is not shown to do better than {task.trivial}.{provisional(row)}"
                yield Finding(text, "baseline", "critical", keys, weight=0.9)
            continue
        trivial = f"{metric.text(row['baseline'])} for {task.trivial}"
        if metric.beats_baseline(clean[row["dataset"]].trials):
            mostly_wrong = metric.percent and (row["value"] < 0.5) == metric.higher_is_better
            text += f", against {trivial}.{provisional(row)}"
            yield Finding(text, "headline", "critical" if mostly_wrong else "note", keys, weight=1)
        else:
            text += f", which is not shown to be better than the {trivial}.{provisional(row)}"
            yield Finding(text, "baseline", "critical", keys, weight=0.9)


def _other_rates(report: Results) -> list[str]:
    """The rates of errors that the headline metric may hide."""
    return [
        metric.name
        for metric in report.task.metrics
        if metric.events and not metric.higher_is_better and metric.name != report.task.headline
    ]


def rare_classes(report: Results, model: str) -> Iterator[Finding]:
    """Where few faces are drowsy, a model can miss most of them and still be accurate."""
    headline = report.definitions[report.task.headline]
    if not headline.mixes_classes:
        return
    overall = report.metrics(model=model, condition=CLEAN, metric=headline.name).set_index("dataset")["value"]
    for row in report.metrics(model=model, condition=CLEAN, metric=_other_rates(report)).to_dict("records"):
        metric, right = report.definitions[row["metric"]], overall[row["dataset"]]
        if row["value"] >= CRITICAL_HARM and row["value"] > HIDES * (1 - right):
            text = (
                f"On {row['dataset']}, the {headline.label} of {headline.text(right)} hides a {metric.label} of "
                f"{with_interval(metric, row)}, as that class is rare.{provisional(row)}"
            )
            keys = {"dataset": row["dataset"], "metric": metric.name}
            yield Finding(text, "rare class", severity_for(row["low"]), keys, weight=row["value"])


def _model_gaps(report: Results, model: str, names: list[str]) -> list[Row]:
    gaps = report.model_gaps(model=model, condition=CLEAN, metric=names)
    return harms(report, gaps.assign(class_mix=False))


def against_first_model(report: Results, model: str) -> Iterator[Finding]:
    """The headline metric and, where that is no worse, the rate that worsens most."""
    leads = _model_gaps(report, model, [report.task.headline])
    worse = {row["dataset"] for row in leads if row["harm"] > 0}
    hidden = [
        row
        for row in _model_gaps(report, model, _other_rates(report))
        if row["harm"] > 0 and row["dataset"] not in worse
    ]
    for row in leads + first_of_each(hidden, "dataset"):
        metric, weight = report.definitions[row["metric"]], row["harm"]
        text = (
            f"On {row['dataset']}, the {metric.label} is {'worse' if weight > 0 else 'better'} than that of "
            f"{report.models[0]} by {gap_text(metric, row['difference'], row['low'], row['high'])}.{provisional(row)}"
        )
        keys = {"dataset": row["dataset"], "metric": metric.name}
        yield Finding(
            text, "model gap", severity_for(weight) if weight > 0 else "note", keys, weight=abs(weight)
        )
