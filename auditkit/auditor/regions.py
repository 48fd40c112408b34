"""The search for weak regions under each condition, and the measuring of what it finds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from auditkit import similarity, stats
from auditkit.auditor.ledger import Ledger
from auditkit.core.caveats import Caveat
from auditkit.core.conditions import CLEAN
from auditkit.report.blocks import evidence_columns
from auditkit.report.regions import describe
from auditkit.tasks import Scores, ScoreTable, Task

# An audit's 5% chance of a false region is spent on these two families, evenly within each.
CLEAN_ALPHA = 0.04
PERTURBED_ALPHA = 0.01

# By task, the names of the codes that `true_classes` gives.
CLASS_NAMES = {"drowsiness": {0: "alert", 1: "drowsy"}, "recognition": {0: "unmated", 1: "mated"}}


@dataclass(frozen=True, eq=False)
class Outcome:
    """One condition's results as a number for each row of a dataset; NaN where there is none."""

    condition: str
    level: float
    error: np.ndarray
    no_face: np.ndarray
    nme: np.ndarray | None
    reason: Sequence[Caveat] = ()

    @property
    def metric(self) -> str:
        names = ("error_rate", "nme") if self.condition == CLEAN else ("broken_rate", "added_nme")
        return names[self.nme is not None]

    @property
    def harm(self) -> np.ndarray:
        """What is searched. Landmark errors are sizes, and a face that was not found has the largest."""
        if self.nme is None:
            return self.error
        return np.where(
            (self.no_face > 0) & np.isfinite(self.error), np.nan_to_num(self.nme).max() or 1, self.nme
        )

    def beyond(self, clean: "Outcome") -> "Outcome":
        """Only the damage that a perturbation adds, or it would find each clean region over again."""
        error = np.where(clean.error > 0, np.nan, self.error)
        nme = None if self.nme is None or clean.nme is None else np.maximum(self.nme - clean.nme, 0)
        return Outcome(self.condition, self.level, error, self.no_face, nme, self.reason)


def outcome(
    condition: str, level: float, shards: Sequence[Scores], count: int, reason: Sequence[Caveat]
) -> Outcome:
    rows = np.concatenate([shard.columns["row"] for shard in shards])

    def mean(name: str) -> np.ndarray:
        return _row_means(rows, np.concatenate([shard.columns[name] for shard in shards]), count)

    nme = mean("nme") if "nme" in shards[0].columns else None
    return Outcome(condition, float(level), mean("error"), mean("no_face"), nme, reason)


def true_classes(task: Task, scores: Scores, count: int) -> np.ndarray:
    """A code for each row. A probe that is in both genuine and impostor pairs is a class of its own."""
    classes = task.classes(ScoreTable({**scores.columns, "person": scores.columns["row"]}))
    if classes is None:
        return np.zeros(count, int)
    means = _row_means(scores.columns["row"], classes, count)
    return np.where(means % 1 == 0, means, -1).astype(int)


@dataclass(frozen=True, eq=False)
class Survey:
    """What is known of each row of one dataset, apart from its results."""

    dataset: str
    classes: np.ndarray
    class_names: Mapping[int, str]
    people: np.ndarray  # codes
    table: pd.DataFrame  # traits and attributes

    def record(
        self,
        ledger: Ledger,
        result: Outcome,
        rows: np.ndarray,
        regions: Sequence[similarity.Region],
        stake: float,
    ) -> list[np.ndarray]:
        """Write down regions that were found among `rows` with a `stake` of the audit's alpha; give their rows."""
        found = [rows[region.rows] for region in regions]
        for number, (members, region) in enumerate(zip(found, regions, strict=True), 1):
            keys = {"condition": result.condition, "level": result.level, "region": number}
            searched = rows[np.isfinite(result.harm[rows])]
            inside = np.isin(searched, members)
            traits = similarity.distinguishing(
                self.table.iloc[searched], np.flatnonzero(inside), self.classes[searched]
            )
            ledger.enter(
                "regions",
                self.dataset,
                **keys,
                **self._measured(result, searched, inside) | {"n": len(members)},
                share=float(inside.mean()),
                p=min(region.p / stake, 1),
                no_face_rate=float(result.no_face[members].mean()),
                true_class=self._sole_class(members, searched),
                description=describe(traits),
            )
            ledger.add("region_rows", self.dataset, keys | {"row": members})
            ledger.add("region_traits", self.dataset, keys | dict(traits.items()))
        return found

    def _sole_class(self, members: np.ndarray, searched: np.ndarray) -> str:
        inside, everywhere = set(self.classes[members].tolist()), set(self.classes[searched].tolist())
        return self.class_names.get(inside.pop(), "") if len(inside) == 1 < len(everywhere) else ""

    def _measured(self, result: Outcome, rows: np.ndarray, inside: np.ndarray) -> dict[str, Any]:
        metric, people = result.metric, self.people[rows]
        # An NME leaves out the faces that were not found, and would flatter a region that is made of them.
        if result.nme is not None and result.no_face[rows[inside]].mean() < 0.05:
            sizes = result.nme[rows]
            known = np.isfinite(sizes)
            ours, rest = (stats.mean(sizes[side & known], people[side & known]) for side in (inside, ~inside))
        else:
            metric = "error_rate" if result.condition == CLEAN else "broken_rate"
            errors, weights = result.error[rows], similarity.matched_rest(inside, self.classes[rows])
            known = np.isfinite(errors)
            errors = errors > 0 if np.isin(errors[known], (0, 1)).all() else errors
            ours = stats.rate(errors[inside & known], people[inside & known])
            others = known & (weights > 0)
            rest = stats.rate(errors[others], people[others], weights[others] / weights.max())
        assert ours is not None
        assert rest is not None
        gap = stats.difference(ours, rest)
        sides = {
            "metric": metric,
            "value": ours.value,
            "low": ours.low,
            "high": ours.high,
            "other": rest.value,
        }
        ends = {"difference": gap.value, "difference_low": gap.low, "difference_high": gap.high}
        return sides | ends | evidence_columns(ours, result.reason)


def _row_means(rows: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    trials = np.bincount(rows, minlength=count)
    return np.bincount(rows, values, count) / np.where(trials, trials, np.nan)
