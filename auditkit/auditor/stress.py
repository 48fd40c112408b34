"""Corruptions and attacks on a seeded sample of a dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from auditkit.attacks import Attack
from auditkit.auditor import shards
from auditkit.auditor.clean import Study
from auditkit.auditor.geometry import eyes_of
from auditkit.auditor.ledger import Ledger
from auditkit.auditor.pipeline import Pipeline
from auditkit.auditor.reading import chunks
from auditkit.auditor.workshop import Job, Workshop
from auditkit.core.caveats import Caveat, Code, caveat
from auditkit.core.conditions import Condition
from auditkit.corruptions import Corruption
from auditkit.report.blocks import failure_column
from auditkit.tasks import Scores, trial_rows

SHARD_PIXELS = 16_000_000
PERTURBED_PAIRS = 20_000


def perturbed_rows(study: Study, most: int | None) -> np.ndarray:
    """At most `most` scored rows, evenly spaced through the classes and subjects, so each keeps its share."""
    # Those that are mapped are themselves a random sample, and can show weak regions under stress.
    rows = (
        study.mapped
        if most is not None and most <= len(study.mapped)
        else np.flatnonzero(study.scorer.scored)
    )
    if most is None or len(rows) <= most:
        return rows
    targets = study.dataset.targets
    classes = pd.factorize(targets[rows], sort=True)[0] if targets.ndim == 1 else np.zeros(len(rows))
    # A person's place is their least key, so that the sample follows neither the rows' order nor the names'.
    people = pd.Series(study.keys[rows]).groupby(study.units[rows]).transform("min").to_numpy()
    ordered = rows[np.lexsort([study.keys[rows], people, classes])]
    start = np.random.default_rng(study.seed).random()
    return np.sort(ordered[((np.arange(most) + start) * len(rows) / most).astype(int)])


@dataclass
class _Outcome:
    """One condition at one level."""

    about: dict[str, Any]
    shards: list[Scores] = field(default_factory=list)
    doubts: dict[str, Caveat] = field(default_factory=dict)


def _scored(study: Study, rows: np.ndarray, entry: dict[str, Any], most_pairs: int) -> Scores:
    like, event = study.clean.predictions, entry["about"].get("event")
    count = len(rows if entry["about"]["kind"] == "corruption" else trial_rows(study.scorer, rows))
    predictions = np.full((count, *like.shape[1:]), np.nan, like.dtype)
    for found, values in entry.get("predictions", []):
        predictions[found] = values
    scores = study.scorer.score(rows, predictions, most_pairs)
    if "broken" in entry:
        # The attack's own verdict stands where rounding puts a sample a hair on the safe side.
        column = failure_column(event)
        scores.columns[column] = scores.columns[column] | np.isin(
            np.arange(count), np.concatenate(entry["broken"])
        )
    # A search stops at its one event, so its pairs mean nothing.
    return Scores(scores.columns) if event else scores


@dataclass
class Stress:
    """One dataset under every perturbation."""

    pipeline: Pipeline
    study: Study
    attacks: Sequence[Attack]
    corruptions: Sequence[Corruption]
    outcomes: dict[tuple[str, float], _Outcome] = field(default_factory=dict)
    # Perturbed inputs of a few samples: (condition, level, row) to uint8 C×H×W.
    examples: dict[tuple[str, float, int], np.ndarray] = field(default_factory=dict)

    def run(self, rows: np.ndarray, workshop: Workshop) -> None:
        study, keys = self.study, self.study.keys
        source = int(study.clean.sizes[rows].prod(axis=1).max())
        if self.corruptions:
            parts = chunks(rows, source, most=256)
            jobs = [Job(shards.corrupted, part, (keys[part], self.corruptions)) for part in parts]
            self._gather(workshop, "corruptions", jobs, len(rows))
        if self.attacks:
            # A probe is attacked once for each of its listed pairs, and goes with the first of them.
            trials, seen = (
                trial_rows(study.scorer, rows),
                int(np.prod(self.pipeline.preprocessing.size or source)),
            )
            lasts = [some[-1] for some in chunks(trials, seen, budget=SHARD_PIXELS)]
            parts = np.split(rows, np.unique(np.searchsorted(rows, lasts, "right"))[:-1])
            jobs = [
                Job(shards.attacked, part, (keys[part], self.attacks, source, study.scorer, part))
                for part in parts
            ]
            self._gather(workshop, "attacks", jobs, len(rows))

    def _gather(self, workshop: Workshop, stage: str, jobs: list[Job], total: int) -> None:
        study = self.study
        scores: dict[tuple[str, float], dict[int, Scores]] = {}
        # Shards finish in any order, and the report must not show which.
        finished: dict[int, list[dict[str, Any]]] = {}
        for number, entries in workshop.run(study.name, stage, study.dataset, jobs):
            rows = jobs[number].rows
            for entry in entries:
                own = scores.setdefault((entry["condition"], entry["level"]), {})
                own[number] = _scored(study, rows, entry, PERTURBED_PAIRS * len(rows) // total)
            finished[number] = [
                entry | {"predictions": [], "examples": entry["examples"] * (number == 0)}
                for entry in entries
            ]
        for number, entries in sorted(finished.items()):
            for entry in entries:
                when = entry["condition"], entry["level"]
                self.outcomes.setdefault(when, _Outcome(entry["about"])).doubts |= {
                    row["code"]: Caveat.from_row(row) for row in entry.get("doubts", [])
                }
                self.examples |= {
                    (*when, int(jobs[number].rows[row])): image for row, image in entry["examples"]
                }
        for when, own in scores.items():
            outcome = self.outcomes[when]
            # A shard in which crop= found no face at all gave an attack nothing to work on.
            lost = {"about": outcome.about}
            outcome.shards = [own.get(n) or _scored(study, job.rows, lost, 0) for n, job in enumerate(jobs)]

    def record(self, ledger: Ledger, reasons: list[Caveat]) -> None:
        doubted: dict[str, dict[str, None]] = {}
        indirect = {attack.name for attack in self.attacks if not attack.direct}
        for (condition, level), outcome in self.outcomes.items():
            doubts = [*outcome.doubts.values()][:1]
            keys = {"condition": condition, "level": level, "direct": condition not in indirect}
            ledger.block(
                self.study.name, Condition.from_row(outcome.about | keys), outcome.shards, doubts + reasons
            )
            for doubt in doubts:
                doubted.setdefault(doubt.text, {})[condition] = None
        guessed = [attack.name for attack in self.attacks if attack.mask == "eyes"]
        if guessed and eyes_of(self.study.dataset) is None:
            ledger.note(caveat(Code.MASK_GUESSED, attacks=", ".join(guessed)), self.study.name, guessed[0])
        for reason, names in doubted.items():
            unreliable = caveat(Code.ATTACK_UNRELIABLE, attacks=", ".join(names), reason=reason)
            ledger.note(unreliable, self.study.name, next(iter(names)))
