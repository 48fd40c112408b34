"""Findings on the run itself: its caveats, a doubtful set-up, and leaked or damaged groups."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from auditkit.core.caveats import Code
from auditkit.core.conditions import CLEAN
from auditkit.report.finding import (
    Finding,
    among,
)
from auditkit.report.findings.clean import balanced_threshold, overall
from auditkit.report.findings.problems import Symptom
from auditkit.report.groups import group
from auditkit.report.population import Population
from auditkit.report.results import Results


def notes(report: Results, model: str) -> Iterator[Symptom]:
    for note in report.notes:
        if note.model != model:
            continue
        caveat, where = note.caveat, f"On {note.dataset}, " if note.dataset else ""
        keys = {
            key: value for key, value in (("dataset", note.dataset), ("condition", note.condition)) if value
        }
        weight = float(caveat.severity == "critical")  # these put every other result in doubt
        follows: tuple[Any, ...] = ()
        if caveat.code == Code.WRONG_FRAMING:  # it is measured, so it leads the doubts that it explains
            weight, follows = 3, ("setup", "baseline", overall(note.dataset), Code.STRETCHED)
        finding = Finding(
            where + caveat.text, caveat.kind, caveat.severity, keys, where + caveat.anonymous, weight
        )
        # One that is about the whole run may share its code with another, and still say something else.
        yield Symptom(finding, (caveat.code,) if note.dataset else (), accounts_for=follows)


def doubts(report: Results, model: str) -> Iterator[Symptom]:
    for block in report.blocks:
        if (block.model, block.kind) == (model, CLEAN):
            for doubt in block.task.doubts(block.trials):
                best = balanced_threshold(block)
                title = "The threshold does not fit the model's outputs" if best and best.mends else ""
                finding = Finding(
                    f"On {block.dataset}, {doubt.text}",
                    "setup",
                    "critical",
                    block.keys,
                    weight=2,
                    title=title,
                )
                yield Symptom(finding, ("setup",), accounts_for=(overall(block.dataset), "baseline"))


def tainted_groups(report: Results, model: str) -> Iterator[Symptom]:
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
            text = f"On {block.dataset}{where}, {' and '.join(reasons)}, so those results are provisional."
            finding = Finding(text, "tainted group", "warning", {"dataset": block.dataset, **keys}, weight=-1)
            leaked = parts[worst][1].leaked_share(headline) > parts[worst][1].unscored_share(headline)
            yield Symptom(finding, (Code.LEAKAGE if leaked else Code.DAMAGED_IMAGES,))
