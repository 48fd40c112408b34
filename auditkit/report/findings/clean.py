"""Findings on the clean results as a whole: the headline, each kind of error, and outliers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from auditkit.core.conditions import CLEAN
from auditkit.report.blocks import Block
from auditkit.report.finding import (
    CRITICAL_HARM,
    HIDES,
    Finding,
    higher,
    on,
    provisional,
    quoting,
    severity_for,
    with_interval,
)
from auditkit.report.findings.contrasts import Contrast, losses, samples_of, within_dataset
from auditkit.report.findings.problems import Symptom
from auditkit.report.metrics import metric_row
from auditkit.report.results import Results
from auditkit.report.schema import Row
from auditkit.tasks import Metric, Task
from auditkit.tasks.alarm_metrics import RANDOM_ALARM

OUTLIER = 6  # times the median error
FEW = 3  # outliers, or one image in a hundred; more are a kind of face that fails


def overall(dataset: str) -> tuple[str, str]:
    """The cause of a poor result on a dataset as a whole, for which another symptom may account."""
    return "overall", dataset


def clean_blocks(report: Results, model: str) -> list[Block]:
    return [block for block in report.blocks if (block.model, block.kind) == (model, CLEAN)]


def has_alarm(block: Block) -> bool:
    """Whether the audit was given an alarm rule, and this dataset the clips that it needs."""
    return block.trials.alarms is not None and any(metric.over_time for metric in block.task.metrics)


def _judged_by_episodes(block: Block, metric: Metric) -> bool:
    """An alarm may catch every episode and still miss many frames, as those of a blink are."""
    return not metric.over_time and any(
        each.over_time and each.true_class == metric.true_class and measured(block, each)
        for each in block.metrics()
    )


def measured(block: Block, metric: Metric) -> Row | None:
    row = metric_row(block, metric) if block.metrics([metric.name]) else None
    return None if row is None or np.isnan(row["value"]) else row


def whole_dataset(report: Results, block: Block, metric: Metric, tolerated: float | None = None) -> Contrast:
    own = samples_of(report, block.model, block.dataset)
    return Contrast(losses(report, block.model, metric), own, tolerated=tolerated)


def headlines(report: Results, model: str) -> Iterator[Symptom]:
    task = report.tasks[model]
    metric = report.definitions[task.headline]
    for block in clean_blocks(report, model):
        if (row := measured(block, metric)) is None:
            continue
        text = f"On {block.dataset}, the {metric.label} is {with_interval(metric, row)}"
        if metric.baseline is None:
            beaten = task.shows_skill(block.trials)
            text += "" if beaten else f", and the model is not shown to do better than {task.trivial}"
        else:
            beaten = metric.beats_baseline(block.trials)
            rival = RANDOM_ALARM if metric.over_time else task.trivial
            trivial = f"{metric.text(metric.baseline(block.trials))} for {rival}"
            text += (
                f", against {trivial}" if beaten else f", which is not shown to be better than the {trivial}"
            )
        keys, text = {"dataset": block.dataset, "metric": metric.name}, f"{text}.{provisional(row)}"
        if beaten:
            title = f"Overall result{on(report, block.dataset)}"
            yield Symptom(
                Finding(text, "headline", "note", keys, weight=1, title=title, **quoting(metric, row))
            )
            continue
        # Where one class is rare, a model with real skill may still not beat the commoner class.
        severity = "warning" if task.shows_skill(block.trials) else "critical"
        finding = Finding(text, "baseline", severity, keys, weight=1, **quoting(metric, row))
        contrast = whole_dataset(report, block, metric, CRITICAL_HARM) if metric.percent else None
        yield Symptom(finding, (overall(block.dataset), "baseline"), contrast)


def no_face(report: Results, model: str) -> Iterator[Symptom]:
    metric = report.definitions["no_face_rate"]
    for block in clean_blocks(report, model):
        row = measured(block, metric)
        if row is None or not row["value"]:
            continue
        text = (
            f"On {block.dataset}, the model finds no face in {with_interval(metric, row)} of the images. "
            f"Each counts as a failure.{provisional(row)}"
        )
        keys, grave = {"dataset": block.dataset, "metric": metric.name}, row["value"] >= CRITICAL_HARM
        weight = 2 + row["value"] if grave else row["value"]  # no threshold or training mends these errors
        finding = Finding(
            text, "no face", severity_for(row["value"]), keys, weight=weight, **quoting(metric, row)
        )
        accounts_for = (overall(block.dataset),) if grave else ()
        yield Symptom(finding, ("no face",), whole_dataset(report, block, metric), accounts_for)


def error_metrics(task: Task) -> list[Metric]:
    """The rate of each kind of error: the two that a threshold trades, or else that of any error."""
    traded = [each for name in task.trade_off_metrics for each in task.metrics if each.name == name]
    return traded or [each for each in task.metrics if each.percent and "error" in each.events][:1]


@dataclass(frozen=True)
class _ErrorRate:
    metric: Metric
    row: Row

    @property
    def share(self) -> float:
        return 1 - self.row["value"] if self.metric.higher_is_better else self.row["value"]

    @property
    def least(self) -> float:
        return 1 - self.row["high"] if self.metric.higher_is_better else self.row["low"]


@dataclass(frozen=True)
class BalancedThreshold:
    threshold: float
    error: float  # the greater of the two error rates there
    mends: bool  # whether that is under half of the greater one now


def balanced_threshold(block: Block) -> BalancedThreshold | None:
    """Where the greater of the two errors is least, if the task has a threshold and the samples give a curve."""
    task = block.task
    curve = task.trade_off(block.trials) if block.trials.labelled else {}
    if not curve:
        return None
    greater = np.maximum(*(curve[name] for name in task.trade_off_metrics))
    best = int(np.argmin(greater))
    now = max((row["value"] for each in error_metrics(task) if (row := measured(block, each))), default=0)
    # A threshold that was set to meet a limit on one error is as the user wants it.
    mends = bool(greater[best] < now / 2) and task.calibrated_metric() is None
    return BalancedThreshold(float(curve["threshold"][best]), float(greater[best]), mends)


def error_rates(report: Results, model: str) -> Iterator[Symptom]:
    """The commoner kind of error on each dataset, if it befalls one sample in ten. It is critical if that is sure."""
    for block in clean_blocks(report, model):
        rows = ((metric, measured(block, metric)) for metric in error_metrics(block.task))
        rates = sorted((_ErrorRate(metric, row) for metric, row in rows if row), key=lambda each: -each.share)
        if rates and rates[0].share >= CRITICAL_HARM:
            metric = rates[0].metric
            causes = overall(block.dataset), ("error rate", metric.name)
            contrast = whole_dataset(report, block, metric, CRITICAL_HARM)
            yield Symptom(_error_rate(report, block, rates[0], rates[1:]), causes, contrast)


def _error_rate(report: Results, block: Block, worst: _ErrorRate, others: list[_ErrorRate]) -> Finding:
    metric, headline = worst.metric, report.definitions[block.task.headline]
    kind, title = "error rate", f"{higher(metric, 'High', 'Low')} {metric.label}{on(report, block.dataset)}"
    text = f"On {block.dataset}, the {metric.label} is {with_interval(metric, worst.row)}"
    next_step = "Train on more data of this kind, and check that the images are prepared as in training."
    weight = worst.share
    total = measured(block, headline) if headline.mixes_classes and headline.higher_is_better else None
    if total and worst.share > HIDES * (1 - total["value"]):
        kind = "rare class"
        text = (
            f"On {block.dataset}, the {headline.label} of {headline.text(total['value'])} hides a {metric.label} of "
            f"{with_interval(metric, worst.row)}, as that class is rare"
        )
    text += "".join(f". The {each.metric.label} is {each.metric.text(each.row['value'])}" for each in others)
    if by_episodes := _judged_by_episodes(block, metric):
        next_step = ""  # a threshold that suits the frames may ruin the alarm
    elif best := balanced_threshold(block):
        if best.mends:
            kind = "threshold" if kind == "error rate" else kind
            title, weight = f"{title} at this threshold", 1 + weight
            next_step = (
                f"Move the threshold: at {best.threshold:.3g}, neither error is over "
                f"{metric.text(best.error)} on these samples. To keep to a limit on new people, choose it with "
                "auditkit threshold, report.choose_threshold or the dashboard."
            )
        else:
            next_step = f"No threshold gets both errors under {metric.text(best.error)}. {next_step}"
    return Finding(
        f"{text}.{provisional(worst.row)}",
        kind,
        "note" if by_episodes else severity_for(worst.least),
        {"dataset": block.dataset, "metric": metric.name},
        weight=weight,
        title=title,
        next_step=next_step,
        **quoting(metric, worst.row),
    )


def outliers(report: Results, model: str) -> Iterator[Symptom]:
    """A few huge errors, as where the wrong face was found, would be blamed on whatever group they fall in."""
    column = report.tasks[model].region_column
    if column is None or column.name not in report.definitions:
        return
    metric = report.definitions[column.name]
    loss = losses(report, model, metric)
    for block in clean_blocks(report, model):
        own = samples_of(report, model, block.dataset) & np.isfinite(loss)
        if not own.any() or (row := measured(block, metric)) is None:
            continue
        typical = np.median(loss[own])
        far = own & (loss > OUTLIER * typical) & report.samples["error"].eq(True).fillna(False).to_numpy(bool)
        if not 0 < far.sum() <= max(FEW, own.sum() / 100):
            continue
        worst = report.samples.iloc[np.flatnonzero(far)[np.argsort(-loss[far])[:FEW]]]
        count = "One image is" if far.sum() == 1 else f"{far.sum()} images are"
        named, anonymous = (
            f"On {block.dataset}, {count.lower()} far off, with a {metric.label} of up to "
            f"{metric.text(loss[far].max())} where {metric.text(typical)} is typical: {', '.join(names)}. The mean "
            f"is {metric.text(row['value'])}, and would be {metric.text(loss[own & ~far].mean())} for the rest."
            for names in (worst["id"].astype(str), [f"Image {number + 1}" for number in worst["row"]])
        )
        keys = {"dataset": block.dataset, "metric": metric.name}
        finding = Finding(
            named, "outlier", "warning", keys, anonymous, title=f"{count} far off", **quoting(metric, row)
        )
        yield Symptom(finding, ("outlier",), within_dataset(report, model, block.dataset, loss, far))
