"""The selection's metrics and faces."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from auditkit.core.conditions import CLEAN
from auditkit.report import Report
from auditkit.views import wording
from auditkit.views.intervals import Line, fixed_range, scale
from auditkit.views.outcomes import Standing, answer, predictions, standing
from auditkit.views.panel import Panel
from auditkit.views.pictures import blend_note, blurred, picture, stored
from auditkit.views.queries import Row, positions
from auditkit.views.selection import against_rest, chosen_samples, selection
from auditkit.views.view import View

FACES = 12


def _standing(report: Report, view: View) -> Standing:
    return standing(report, **view.where, condition=view.condition, name=view.metric)


def _height(report: Report, view: View, sample: Row) -> float:
    """Of a sample's picture, for a width of 100. A report keeps the whole image as a square, or else a crop."""
    whole = view.originals or not blurred(report, view) or report.tasks[view.model].locates
    known = sample.get("width", 0) > 0 and sample.get("height", 0) > 0
    return round(100 * sample["height"] / sample["width"], 1) if whole and known else 100


def _points(report: Report, view: View, sample: Row, height: float) -> list[list[float]]:
    """Each labelled point and its prediction, as x, y, x, y."""
    both: list[Any] = [sample.get(name) for name in ("target", "prediction")]
    if not report.tasks[view.model].locates or not all(np.ndim(each) for each in both):
        return []
    points = np.hstack([np.reshape(each, (-1, 2)).astype(float) * [100, height] for each in both])
    return points[np.isfinite(points).all(axis=1)].round(1).tolist()


def card_of(report: Report, view: View, position: int, sample: Row) -> dict[str, Any]:
    """One sample, marked by the view's metric under the view's condition."""
    task, found = report.tasks[view.model], _standing(report, view)
    harm, height = found.harm[position], _height(report, view, sample)
    outcome = "not counted" if np.isnan(harm) else "wrong" if harm > 0 else "right"
    label, said = answer(task, sample.get("target", [])), ""
    if found.metric and found.values is not None:
        # A mean has no right and wrong, so a card gives its own value.
        value = (
            "no face"
            if np.isinf(harm)
            else f"{found.metric.text(found.values[position])} {found.metric.unit}"
        )
        outcome, label = "", "not scored" if np.isnan(harm) else value.strip()
    elif outcome == "wrong" and view.when["condition"] == CLEAN and "prediction" in sample:
        said = "no face" if sample["no_face"] else answer(task, predictions(report, **view.where)[position])
    return {
        "picture": picture(report, view, "face", sample["row"]),
        "height": height,
        "outcome": outcome,
        "id": sample["id"],
        "truth": label,
        "said": "" if said == label else said,
        "points": _points(report, view, sample, height),
        "go": {"sample": str(position)},
    }


def gallery(report: Report, view: View, chosen: np.ndarray) -> list[dict[str, Any]]:
    """Cards for some of these samples: the worst first, but with room for good ones to compare them with."""
    pictured = positions(report, **view.where)[[row for _, row in stored(report, **view.where, kind="face")]]
    if len(pictured) and not view.originals:
        chosen = chosen[np.isin(chosen, pictured)]
    found = _standing(report, view)
    harm = found.harm[chosen]
    if found.values is None:
        bad, good = chosen[harm > 0], chosen[harm == 0]
    else:
        ranked = chosen[np.argsort(-harm, kind="stable")][: np.count_nonzero(~np.isnan(harm))]
        bad, good = np.split(ranked, [FACES * 2 // 3])
    shown: list[int] = []
    for own, room in (
        (bad, max(FACES * 2 // 3, FACES - len(good))),
        (good, FACES),
        (chosen[np.isnan(harm)], FACES),
    ):
        # Neighbouring rows are often one person's frames, so the cards are taken evenly through them.
        shown += own[np.linspace(0, len(own) - 1, min(room - len(shown), len(own))).astype(int)].tolist()
    samples = report.samples.iloc[shown].to_dict("records")
    return [card_of(report, view, position, sample) for position, sample in zip(shown, samples, strict=True)]


def listing(view: View, select: str) -> dict[str, str]:
    """The choices that list some samples as this view has them."""
    return view.where | {"section": "samples", "condition": view.condition, "select": select, "sample": ""}


def selected_faces(report: Report, view: View) -> Iterator[Panel]:
    if not (chosen := selection(report, view.select)):
        return
    samples, found = chosen_samples(report, view), _standing(report, view)
    cards, harm = gallery(report, view, samples), found.harm[samples]
    if found.metric and found.values is not None:
        caption = f"Each face with its {found.metric.label}, the worst first."
    else:
        errors = wording.counted((harm > 0).sum(), "error")
        by = f"By the {found.metric.label}, " if found.metric else ""
        caption = f"{by}{errors} among {(harm >= 0).sum():,} scored. Errors come first."
    if cards:
        caption += blend_note(report, view)
    else:
        caption += " The report holds no picture of these; serve it with --images."
    yield Panel(
        chosen.label, caption, "gallery", {"cards": cards, "go": listing(view, view.select)}, area="side"
    )


def selected_results(report: Report, view: View) -> Iterator[Panel]:
    if not (chosen := selection(report, view.select)):
        return
    errors = [metric.name for metric in report.task.metrics if metric.events and not metric.higher_is_better]
    names = tuple(dict.fromkeys([view.metric, *errors]))[:3]
    found, parts = against_rest(report, view, "metrics", **view.when, metric=names), []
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
