"""The selection's metrics and faces, and one sample in full."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from auditkit.core.conditions import CLEAN, NOT_ATTACKS
from auditkit.report import Report
from auditkit.tasks import Task
from auditkit.views import wording
from auditkit.views.choices import condition_of, conditions
from auditkit.views.intervals import Line, fixed_range, scale
from auditkit.views.panel import Panel
from auditkit.views.pictures import blend_note, blurred, picture, stored
from auditkit.views.queries import block, cached, positions
from auditkit.views.selection import chosen_samples, selection, split
from auditkit.views.view import View

FACES = 12


def answer(task: Task, value: Any) -> str:
    """A target or a prediction as text. Points have none; they are drawn."""
    if np.ndim(value):
        return "" if task.locates else ", ".join(map(cell_text, np.ravel(value).tolist()))
    if pd.isna(value):
        return "no face"
    return value if isinstance(value, str) else task.class_names.get(value) or cell_text(value)


def _points(task: Task, value: Any) -> list[list[float]]:
    if not task.locates or not np.ndim(value):
        return []
    return (100 * np.reshape(value, (-1, 2)).astype(float)).round(1).tolist()


def _error_text(task: Task, sample: dict[Any, Any]) -> str:
    """The size of a sample's clean error, for a task that measures one."""
    column = task.region_column
    if column is None or pd.isna(sample.get(column.name)):
        return ""
    return f"{column.label} {sample[column.name]:.3g} {column.unit}".strip()


@cached
def outcomes(report: Report, model: str, dataset: str, condition: str) -> np.ndarray:
    """For each sample of the report: 1 if the model errs under this condition, 0 if not, -1 if it was not scored."""
    when = View(model=model, dataset=dataset, condition=condition).when
    scores, found = block(report, **when), np.full(len(report.samples), -1, "i1")
    if scores.kind in NOT_ATTACKS:
        found[scores.trials["sample"]] = 0
        found[scores.trials["sample"][scores.trials["error"]]] = 1
    else:
        # An aimed attack spares some samples, and an impersonation succeeds without being an `error`.
        budgets = report.breaking_budgets(**when).dropna()
        found[positions(report, model, dataset)[budgets["row"].to_numpy(int)]] = np.isfinite(
            budgets["budget"]
        )
    return found


def _card(report: Report, view: View, position: int, sample: dict[Any, Any]) -> dict[str, Any]:
    outcome = outcomes(report, **view.where, condition=view.condition)[position]
    task = report.tasks[view.model]
    truth, said = (answer(task, sample.get(name, [])) for name in ("target", "prediction"))
    # The best match can be the right person and still fall short of the threshold.
    said = "no face" if sample["no_face"] else "no match" if said and said == truth else said
    clean = view.when["condition"] == CLEAN
    error = _error_text(task, sample) if clean and outcome >= 0 and not sample["no_face"] else ""
    points = zip(_points(task, sample.get("target")), _points(task, sample.get("prediction")), strict=False)
    return {
        "picture": picture(report, view, "face", sample["row"]),
        "outcome": ("right", "wrong", "unscored")[outcome],
        "id": sample["id"],
        "truth": error or truth,
        "said": said if clean and outcome > 0 and not error else "",
        "points": [[*target, *guess] for target, guess in points if np.isfinite([*target, *guess]).all()],
        "go": {"sample": str(position)},
    }


def gallery(report: Report, view: View, chosen: np.ndarray) -> list[dict[str, Any]]:
    """Cards for some of these samples: errors first, but with room for right answers to compare them with."""
    own = positions(report, **view.where)
    if not view.originals:
        chosen = chosen[np.isin(chosen, own[[row for _, row in stored(report, **view.where, kind="face")]])]
    found = outcomes(report, **view.where, condition=view.condition)[chosen]
    # Neighbouring rows are often one person's frames, so the cards are taken evenly through them.
    shown: list[int] = []
    for outcome, room in ((1, max(FACES * 2 // 3, FACES - (found == 0).sum())), (0, FACES), (-1, FACES)):
        own, count = chosen[found == outcome], min(room - len(shown), (found == outcome).sum())
        shown += own[np.linspace(0, len(own) - 1, count).astype(int)].tolist()
    samples = report.samples.iloc[shown].to_dict("records")
    return [_card(report, view, position, sample) for position, sample in zip(shown, samples, strict=True)]


def selected_faces(report: Report, view: View) -> Iterator[Panel]:
    if chosen := selection(report, view.select):
        samples = chosen_samples(report, view)
        cards, results = (
            gallery(report, view, samples),
            outcomes(report, **view.where, condition=view.condition)[samples],
        )
        caption = f"{wording.counted((results > 0).sum(), 'error')} among {(results >= 0).sum():,} scored. "
        shown = f"Errors come first in the {len(cards)} shown.{blend_note(report, view)}"
        caption += shown if cards else "The report holds no picture of these; serve it with --images."
        yield Panel(
            chosen.label, caption, "gallery", {"cards": cards, "go": {"section": "samples"}}, area="side"
        )


def selected_results(report: Report, view: View) -> Iterator[Panel]:
    if not (chosen := selection(report, view.select)):
        return
    errors = [metric.name for metric in report.task.metrics if metric.events and not metric.higher_is_better]
    names = tuple(dict.fromkeys([view.metric, *errors]))[:3]
    found, parts = split(report, view, "metrics", **view.when, metric=names), []
    for metric in (report.definitions[name] for name in names):
        if lines := [
            Line(label, row) for label, rows in found.items() for row in rows if row["metric"] == metric.name
        ]:
            parts.append(scale(wording.titled(metric), metric, lines, fixed_range(metric)))
    caption = (
        "Exploratory: chosen after seeing the results, so its intervals confirm nothing."
        if chosen.exploratory
        else ""
    )
    reasons = wording.unreliability(row for rows in found.values() for row in rows)
    yield Panel(
        "Against the rest", caption, "intervals", {"parts": parts, "gap": ""}, unreliable=reasons, area="side"
    )


def _first_failures(report: Report, view: View, position: int) -> list[tuple[str, str]]:
    failures: dict[str, tuple[str, str]] = {}
    for key, about in conditions(report, **view.where).items():
        name = about["condition"]
        if name not in (CLEAN, *failures) and outcomes(report, **view.where, condition=key)[position] > 0:
            failures[name] = wording.condition_name(about), key
    return list(failures.values())


def cell_text(value: Any) -> str:
    if pd.isna(value) or value == np.inf:
        return "–"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def inspected(report: Report, view: View) -> Iterator[Panel]:
    if not view.sample:
        return
    position = int(view.sample)
    [sample] = report.samples.iloc[[position]].to_dict("records")
    row, about = sample["row"], condition_of(report, view)
    shown = [key for key, own in stored(report, **view.where, kind="perturbed") if own == row]
    key = view.condition if view.condition in shown or not shown else shown[-1]
    blended = " (stand-in)" if blurred(report, view) else ""
    pictures = {
        "Saliency" + blended: picture(report, view, "saliency", row),
        wording.condition_name(conditions(report, **view.where)[key]) + blended: picture(
            report, view, "perturbed", row, key
        ),
        "Difference" + blended: picture(report, view, "difference", row, key),
    }
    task = report.tasks[view.model]
    facts = {
        "Truth": answer(task, sample.get("target", [])),
        "Prediction, clean": answer(task, sample.get("prediction", [])) if sample["scored"] else "",
    }
    names = {column.name: column.title for column in task.columns} | {
        name: wording.capital(wording.spaced(name))
        for name in ("subject", *report.attributes, *report.traits)
    }
    facts |= {label: cell_text(sample[name]) for name, label in names.items() if name in sample}
    facts = {name: value for name, value in facts.items() if value}
    card = _card(report, view, position, sample)
    failures = [] if sample["error"] else _first_failures(report, view, position)
    body = {"card": card, "pictures": pictures, "facts": facts, "failures": failures}
    yield Panel(
        sample["id"],
        f"{wording.condition_name(about)}: {card['outcome']}.{blend_note(report, view)}",
        "sample",
        body,
        area="drawer",
    )
