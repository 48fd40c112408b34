"""One sample in full, under the view's condition."""

from collections.abc import Iterator

import numpy as np

from auditkit.core.conditions import CLEAN
from auditkit.report import Report
from auditkit.views import wording
from auditkit.views.conditions import condition_of, conditions
from auditkit.views.outcomes import answer, cell_text, outcomes, predictions
from auditkit.views.panel import Panel
from auditkit.views.pictures import blend_note, blurred, picture, withheld
from auditkit.views.queries import Row, block
from auditkit.views.sections.samples import card_of
from auditkit.views.view import View


def _first_failures(report: Report, view: View, position: int) -> list[tuple[str, str]]:
    failures: dict[str, tuple[str, str]] = {}
    for key, about in conditions(report, **view.where).items():
        name = about["condition"]
        if name not in (CLEAN, *failures) and outcomes(report, **view.where, condition=key)[position] > 0:
            failures[name] = wording.condition_name(about), key
    return list(failures.values())


def _results(report: Report, view: View, position: int, sample: Row) -> dict[str, str]:
    """What the model gave, each labelled with the condition that it is from."""
    task, scores = report.tasks[view.model], block(report, **view.when)
    facts = {"Truth": answer(task, sample.get("target", []))}
    if sample["scored"] and "prediction" in sample:
        facts["Prediction, clean"] = answer(task, predictions(report, **view.where)[position])
    own = np.flatnonzero(scores.trials["sample"] == position)
    for column in task.columns:
        # A search stops at its one event, so its scores say nothing.
        if scores.kind != CLEAN and not scores.event and column.name in scores.trials.columns:
            values = scores.trials[column.name][own].tolist()
            name = wording.condition_name(condition_of(report, view))
            facts[f"{column.title}: {name}"] = ", ".join(map(cell_text, values))
        if column.name in sample:
            facts[f"{column.title}, clean"] = cell_text(sample[column.name])
    return facts


def _pictures(report: Report, view: View, row: int) -> dict[str, str]:
    if withheld(report, **view.where):
        return {}
    blended = " (stand-in)" if blurred(report, view) else ""
    name = wording.condition_name(condition_of(report, view))
    return {
        name + blended: picture(report, view, "perturbed", row, view.condition),
        "Difference" + blended: picture(report, view, "difference", row, view.condition),
        "Saliency, clean" + blended: picture(report, view, "saliency", row),
    }


def inspected(report: Report, view: View) -> Iterator[Panel]:
    if not view.sample:
        return
    position, about = int(view.sample), condition_of(report, view)
    [sample] = report.samples.iloc[[position]].to_dict("records")
    facts = _results(report, view, position, sample) | {
        wording.capital(wording.spaced(name)): cell_text(sample[name])
        for name in ("subject", *report.attributes, *report.traits)
    }
    pictures, card = _pictures(report, view, sample["row"]), card_of(report, view, position, sample)
    outcome = ("right", "wrong", "not scored")[
        outcomes(report, **view.where, condition=view.condition)[position]
    ]
    caption = f"{wording.condition_name(about)}: {outcome}.{blend_note(report, view)}"
    if about["kind"] != CLEAN and not next(iter(pictures.values()), ""):
        caption += " The report keeps perturbed pictures of only a few samples, and none of this one."
    body = {
        "card": card | {"outcome": ""},
        "pictures": pictures,
        "facts": {name: value for name, value in facts.items() if value},
        "failures": [] if sample["error"] else _first_failures(report, view, position),
    }
    yield Panel(sample["id"], caption, "sample", body, area="drawer")
