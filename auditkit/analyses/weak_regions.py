"""The search for regions of similar faces on which the model errs, under each condition."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from auditkit import similarity, stats
from auditkit.analyses.features import Features
from auditkit.analyses.result import AnalysisResult
from auditkit.core.caveats import Caveat, Code, Note, caveat
from auditkit.core.conditions import CLEAN, Condition
from auditkit.evaluation.results import CleanResult, DatasetResult
from auditkit.report.attributes import comparable_attributes
from auditkit.report.blocks import evidence_columns
from auditkit.report.regions import describe
from auditkit.tasks import Scores, ScoreTable, Task

# An audit's 5% chance of a false region is spent on these two families, evenly within each.
CLEAN_ALPHA = 0.04
PERTURBED_ALPHA = 0.01
MOST_UNDETECTED = 0.05


@dataclass(frozen=True, eq=False)
class RowErrors:
    """One condition's results as a number for each row of a dataset; NaN where there is none."""

    condition: Condition
    error: np.ndarray
    no_face: np.ndarray
    size: np.ndarray | None  # the task's `region_column`, if it has one
    caveats: Sequence[Caveat]

    @property
    def searched(self) -> np.ndarray:
        """What the search reads. Where errors have sizes, a face that was not found has the largest."""
        if self.size is None:
            return self.error
        undetected = (self.no_face > 0) & np.isfinite(self.error)
        return np.where(undetected, np.nan_to_num(self.size).max() or 1, self.size)

    def beyond(self, clean: "RowErrors") -> "RowErrors":
        """Only the error that a perturbation adds, or it would find each clean region over again."""
        size = None if self.size is None or clean.size is None else np.maximum(self.size - clean.size, 0)
        return replace(self, error=np.where(clean.error > 0, np.nan, self.error), size=size)


@dataclass(frozen=True, eq=False)
class MeasuredRegion:
    condition: Condition
    number: int  # from 1, within its condition
    rows: np.ndarray  # the most typical first
    measures: dict[str, Any]  # its other columns in the `regions` table
    traits: pd.DataFrame  # what sets it apart

    @property
    def keys(self) -> dict[str, Any]:
        return {"condition": self.condition.name, "level": self.condition.level, "region": self.number}


@dataclass(frozen=True, eq=False)
class WeakRegions:
    regions: Sequence[MeasuredRegion]
    plane: np.ndarray | None  # of the "weak" layout, for the rows that have features
    numbers: np.ndarray  # of each sample's clean region; 0 for none
    notes: Sequence[Note]

    @classmethod
    def switched_off(cls, result: CleanResult) -> "WeakRegions":
        note = Note(caveat(Code.REGIONS_OFF), result.name)
        return cls([], None, np.zeros(len(result.dataset), int), [note])

    @property
    def result(self) -> AnalysisResult:
        tables = {}
        if self.regions:
            tables = {
                "regions": pd.DataFrame([each.keys | each.measures for each in self.regions]),
                "region_rows": pd.concat(
                    pd.DataFrame(each.keys | {"row": each.rows}) for each in self.regions
                ),
                "region_traits": pd.DataFrame(
                    [each.keys | row for each in self.regions for row in each.traits.to_dict("records")]
                ),
            }
        return AnalysisResult(tables, {"weak_region": self.numbers}, self.notes)


def row_errors(
    task: Task,
    result: CleanResult,
    condition: Condition,
    shards: Sequence[Scores],
    caveats: Sequence[Caveat] = (),
) -> RowErrors:
    rows = np.concatenate([shard.columns["row"] for shard in shards])

    def mean(name: str) -> np.ndarray:
        return _row_means(
            rows, np.concatenate([shard.columns[name] for shard in shards]), len(result.dataset)
        )

    size = None if task.region_column is None else mean(task.region_column.name)
    return RowErrors(condition, mean("error"), mean("no_face"), size, caveats)


class RegionFinder:
    """The search in one dataset. Making one does the costly part, which needs no errors."""

    def __init__(self, task: Task, result: DatasetResult, features: Features) -> None:
        self.task, self.features, self.clean, self.perturbed = task, features, result.clean, result.perturbed
        self.classes = _true_classes(task, self.clean.scores, len(self.clean.dataset))
        self.search = self._search(features.values, features.rows)

    def find(self, traits: pd.DataFrame, caveats: Sequence[Caveat], datasets: int) -> WeakRegions:
        """`caveats` apply to every region, and the audit's chance of a false one is shared by its `datasets`."""
        rows, described = self.features.rows, _describing(traits, self.clean.dataset.attributes)
        errors = row_errors(self.task, self.clean, Condition(), [self.clean.scores], caveats)
        alpha = CLEAN_ALPHA / datasets
        found = self.search.find(errors.searched[rows], alpha)
        regions = list(self._measured(errors, rows, found, alpha, described))
        numbers = np.zeros(len(self.clean.dataset), int)
        for region in regions:
            numbers[region.rows] = region.number
        regions += self._under_perturbation(errors, PERTURBED_ALPHA / datasets, described)
        notes = [Note(each, self.clean.name) for each in self._limits()]
        return WeakRegions(regions, self.search.axes(errors.searched[rows], found), numbers, notes)

    def _search(self, features: np.ndarray, rows: np.ndarray) -> similarity.RegionSearch:
        return similarity.RegionSearch(features, self.classes[rows], self.clean.people[rows], self.clean.seed)

    def _limits(self) -> Iterator[Caveat]:
        people = len(np.unique(self.clean.people[self.features.rows]))
        left_out = len(self.clean.analysed) - len(self.features.rows)
        if people < similarity.FEWEST_PEOPLE:
            found = "is 1" if people == 1 else f"are {people}"
            yield caveat(Code.REGIONS_NEED_PEOPLE, needed=similarity.FEWEST_PEOPLE, found=found)
        elif left_out:
            yield caveat(Code.REGIONS_LACK_FACES, images=left_out)

    def _under_perturbation(
        self, clean: RowErrors, alpha: float, described: pd.DataFrame
    ) -> Iterator[MeasuredRegion]:
        """Search under each perturbation, by how the faces look when clean."""
        conditions = [
            row_errors(self.task, self.clean, each.condition, each.shards, [*each.caveats, *clean.caveats])
            for each in self.perturbed
            if each.condition.event in ("", "error", "non_match")
        ]
        if not conditions:
            return
        rows, search = self.features.rows, self.search
        perturbed = np.isfinite(conditions[0].error[rows])
        if not perturbed.all():
            rows = rows[perturbed]
            search = self._search(self.features.values[perturbed], rows)
        alpha /= len(conditions)
        # The worst case often repeats an attack's results.
        found: dict[bytes, list[similarity.FoundRegion]] = {}
        for errors in (each.beyond(clean) for each in conditions):
            searched = errors.searched[rows]
            key = searched.tobytes()
            if key not in found:
                found[key] = search.find(searched, alpha)
            yield from self._measured(errors, rows, found[key], alpha, described)

    def _measured(
        self,
        errors: RowErrors,
        rows: np.ndarray,
        regions: Sequence[similarity.FoundRegion],
        alpha: float,
        described: pd.DataFrame,
    ) -> Iterator[MeasuredRegion]:
        """Regions that were found among `rows` at `alpha`, with p-values adjusted for the whole audit."""
        for number, region in enumerate(regions, 1):
            members, searched = rows[region.rows], rows[np.isfinite(errors.searched[rows])]
            inside = np.isin(searched, members)
            traits = similarity.distinguishing(
                described.iloc[searched], np.flatnonzero(inside), self.classes[searched]
            )
            measures = self._against_the_rest(errors, searched, inside) | {
                "n": len(members),
                "share": float(inside.mean()),
                "p": min(region.p / (alpha / (CLEAN_ALPHA + PERTURBED_ALPHA)), 1),
                "no_face_rate": float(errors.no_face[members].mean()),
                "true_class": self._sole_class(members, searched),
                "description": describe(traits),
            }
            yield MeasuredRegion(errors.condition, number, members, measures, traits)

    def _sole_class(self, members: np.ndarray, searched: np.ndarray) -> str:
        inside, everywhere = set(self.classes[members].tolist()), set(self.classes[searched].tolist())
        return self.task.class_names.get(inside.pop(), "") if len(inside) == 1 < len(everywhere) else ""

    def _against_the_rest(self, errors: RowErrors, rows: np.ndarray, inside: np.ndarray) -> dict[str, Any]:
        people, column, clean = (
            self.clean.people[rows],
            self.task.region_column,
            errors.condition.name == CLEAN,
        )
        # A mean size leaves out the faces that were not found, and is optimistic for a region made of them.
        if column and errors.size is not None and errors.no_face[rows[inside]].mean() < MOST_UNDETECTED:
            metric, sizes = column.name if clean else f"added_{column.name}", errors.size[rows]
            known = np.isfinite(sizes)
            ours, rest = (stats.mean(sizes[side & known], people[side & known]) for side in (inside, ~inside))
        else:
            metric = "error_rate" if clean else "broken_rate"
            wrong, weights = errors.error[rows], similarity.matched_rest(inside, self.classes[rows])
            known = np.isfinite(wrong)
            wrong = wrong > 0 if np.isin(wrong[known], (0, 1)).all() else wrong
            ours = stats.rate(wrong[inside & known], people[inside & known])
            others = known & (weights > 0)
            rest = stats.rate(wrong[others], people[others], weights[others] / weights.max())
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
        return sides | ends | evidence_columns(ours, errors.caveats)


def _describing(traits: pd.DataFrame, attributes: pd.DataFrame) -> pd.DataFrame:
    """The traits and attributes in which a region may be described."""
    return traits.dropna(axis=1, how="all").assign(
        **attributes[comparable_attributes(attributes, list(attributes))]
    )


def _true_classes(task: Task, scores: Scores, count: int) -> np.ndarray:
    """A code for each row. A probe that is in both genuine and impostor pairs is a class of its own."""
    classes = task.classes(ScoreTable({**scores.columns, "person": scores.columns["row"]}))
    if classes is None:
        return np.zeros(count, int)
    means = _row_means(scores.columns["row"], classes, count)
    return np.where(means % 1 == 0, means, -1).astype(int)


def _row_means(rows: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    trials = np.bincount(rows, minlength=count)
    return np.bincount(rows, values, count) / np.where(trials, trials, np.nan)
