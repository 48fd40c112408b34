"""Step 1, the plan: all that an audit will do, checked before any model runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from auditkit import attacks as attack_kinds
from auditkit.analyses import Analysis
from auditkit.analyses.features import Encoder
from auditkit.analyses.leakage import Training
from auditkit.analyses.traits import measurable_traits
from auditkit.attacks import Attack, HideEpisodes
from auditkit.attacks.plan import conditions as attack_conditions
from auditkit.core.caveats import Caveat, Code, caveat
from auditkit.core.conditions import CLEAN, Condition, ConditionKind
from auditkit.core.errors import InputError
from auditkit.core.record import Settings
from auditkit.corruptions import OVER_TIME, Builtin, Corruption
from auditkit.corruptions import resolve as resolve_corruptions
from auditkit.datasets import Dataset
from auditkit.models.predictor import Predictor
from auditkit.report.schema import TIME_COLUMNS, attribute_name
from auditkit.tasks import Task


@dataclass(frozen=True, eq=False)
class Plan:
    """What `Auditor.plan` returns. The run and the command's validation of its checks both read it."""

    name: str  # of the model
    predictor: Predictor
    datasets: Mapping[str, Dataset]  # with targets that the task has checked
    reference: str
    attacks: Sequence[Attack]
    corruptions: Sequence[Corruption]
    skipped: Sequence[Caveat]  # the perturbations that cannot be run on this model
    settings: Settings
    tags: Mapping[str, str]
    analyses: frozenset[Analysis]
    encoder: Encoder
    layouts: Sequence[str] | None
    train: Sequence[Dataset]
    trained_on: Training | None  # what the model itself records of its training data
    pool: Dataset | None
    may_cut: frozenset[str] = (
        frozenset()
    )  # the stages left at their defaults, which take fewer samples if slow
    fewest_people: int = 1  # whose clips are perturbed, where clips must stay whole

    @property
    def task(self) -> Task:
        return self.predictor.task

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        return {name: dataset.fingerprint() for name, dataset in self.datasets.items()}

    @cached_property
    def conditions(self) -> list[Condition]:
        """Each dataset's conditions. `Condition.attacks_behind` gives the members of a worst case among them.

        The run adds what depends on the data: a search's `event`, and whether a corruption is `headline`.
        """
        corrupted = [
            Condition(corruption.name, float(level), ConditionKind.CORRUPTION)
            for corruption in self.corruptions
            for level in corruption.levels
        ]
        return [Condition(), *corrupted, *attack_conditions(self.attacks)]

    @property
    def measured_attributes(self) -> list[str]:
        """What the analyses add to each sample, whose groups are known only after the run."""
        names = ["weak_region"] if Analysis.WEAK_REGIONS in self.analyses else []
        if Analysis.TRAITS in self.analyses:
            names += measurable_traits(self.datasets.values())
        if Analysis.COVERAGE in self.analyses and self.train:
            names.append("coverage")
        if any(dataset.times is not None for dataset in self.datasets.values()):
            names += TIME_COLUMNS
        return names

    @property
    def samples(self) -> pd.DataFrame:
        """The columns of `Report.samples` that are known before the run."""
        parts = []
        for name, dataset in self.datasets.items():
            target = {"target": dataset.targets} if np.ndim(dataset.targets) == 1 else {}
            attributes = dataset.attributes.rename(columns=attribute_name)
            parts.append(attributes.assign(dataset=name, subject=dataset.subjects, **target))
        return pd.concat(parts, ignore_index=True)


def chosen_attacks(predictor: Predictor, attacks: Any) -> tuple[list[Attack], list[Caveat]]:
    """The attacks that can run, and a caveat for those that cannot."""
    if not predictor.reads_pixels:
        _refuse_if_any(attacks)
        return [], [caveat(Code.STORED_NOT_PERTURBED)]
    chosen, skipped = attack_kinds.resolve(attacks, predictor.model, predictor.task.needs_whole_clips)
    if predictor.preprocessing.views > 1:  # the model sees nothing but the eyes
        chosen = [replace(each, mask=(0, 0, 1, 1)) if each.mask == "eyes" else each for each in chosen]
    for attack in chosen:
        attack.check(predictor.task)
    return chosen, skipped


def chosen_corruptions(predictor: Predictor, corruptions: Any, attacks: Sequence[Attack]) -> list[Corruption]:
    if not predictor.reads_pixels:
        _refuse_if_any(corruptions)
        return []
    chosen = resolve_corruptions(corruptions, predictor.task.needs_whole_clips)
    taken = {each.name for each in chosen} & {CLEAN, *(attack.name for attack in attacks)}
    if taken:
        raise InputError(f"Two conditions are called {min(taken)!r}; give the corruption another name.")
    return chosen


def check_times(
    datasets: Mapping[str, Dataset], attacks: Sequence[Attack], corruptions: Sequence[Corruption]
) -> None:
    """Refuse a condition that exists only in time, if no dataset has any."""
    names = [each.name for each in corruptions if isinstance(each, Builtin) and each.name in OVER_TIME]
    names += [each.name for each in attacks if isinstance(each, HideEpisodes)]
    if names and all(dataset.times is None for dataset in datasets.values()):
        raise InputError(
            f"{names[0]} needs the time of each frame, and no dataset has any; leave it out, or give Dataset clips= "
            "and times=, a table with a time column, video, or numbered frames with rate=."
        )


def _refuse_if_any(perturbations: Any) -> None:
    if perturbations:
        raise InputError(
            "Stored predictions cannot be attacked or corrupted; leave out attacks and corruptions."
        )
