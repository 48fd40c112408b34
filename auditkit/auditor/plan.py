"""Step 1, the plan: all that an audit will do, checked before any model runs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from auditkit import attacks as attack_kinds
from auditkit.analyses import Analysis
from auditkit.analyses.features import Encoder
from auditkit.analyses.leakage import Training
from auditkit.analyses.pictures import FACES
from auditkit.analyses.traits import measurable_traits
from auditkit.attacks import Attack
from auditkit.attacks.plan import WORST
from auditkit.core.caveats import Caveat, Code, caveat
from auditkit.core.conditions import CLEAN, POOLED, Condition, ConditionKind
from auditkit.core.errors import InputError, unknown
from auditkit.core.record import Settings
from auditkit.corruptions import Corruption
from auditkit.corruptions import resolve as resolve_corruptions
from auditkit.datasets import Dataset
from auditkit.models.predictor import Predictor
from auditkit.report.schema import TIME_COLUMNS, attribute_name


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
        attacked = [condition for attack in self.attacks for condition in _conditions_of(attack)]
        return [Condition(), *corrupted, *attacked, *_worst_cases(attacked)]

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


def _conditions_of(attack: Attack) -> Iterator[Condition]:
    for level in attack.levels:
        yield Condition(
            attack.name,
            float(level),
            ConditionKind(attack.kind),
            attack.norm or "",
            event="impersonation" if attack.aim == "impersonation" else "",
            white_box=attack.access == "gradient",
            direct=attack.direct,
        )


def _worst_cases(attacked: Sequence[Condition]) -> Iterator[Condition]:
    for norm, name in WORST.items():
        members = [each for each in attacked if each.norm == norm and each.kind in POOLED]
        white_box = any(each.white_box for each in members)
        for level in sorted({each.level for each in members}):
            yield Condition(name, level, ConditionKind.WORST, norm, white_box=white_box)


def named_datasets(datasets: Any, argument: str) -> dict[str, Dataset]:
    if isinstance(datasets, Dataset):
        datasets = {"data": datasets}
    elif argument == "train" and isinstance(datasets, list | tuple):
        datasets = {str(position): dataset for position, dataset in enumerate(datasets)}
    if not isinstance(datasets, Mapping) or not datasets:
        raise InputError(
            f'Found no dataset in {argument}; give a dict such as {{"night": load_dataset(path)}}.'
        )
    for name, dataset in datasets.items():
        if not isinstance(name, str) or not name or not isinstance(dataset, Dataset):
            found = f"{name!r}: {type(dataset).__name__}"
            raise InputError(
                f"Found {found} in {argument}; give each Dataset a name, and read paths with load_dataset."
            )
    if all(dataset.times is None for dataset in datasets.values()):
        return dict(datasets)
    return {name: _without_time_attributes(dataset) for name, dataset in datasets.items()}


def _without_time_attributes(dataset: Dataset) -> Dataset:
    """Beside data with times, `clip` and `time` are the report's own columns."""
    renamed = {name: f"{name}_attribute" for name in TIME_COLUMNS if name in dataset.attributes}
    return dataset.replace(attributes=dataset.attributes.rename(columns=renamed)) if renamed else dataset


def whole_number(name: str, value: Any, least: int) -> int:
    if not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"Found {name}={value!r}; give a whole number of {least} or more.")
    return int(value)


def checked_faces(faces: str) -> str:
    if faces not in FACES:
        raise unknown("faces setting", faces, FACES)
    return faces


def checked_tags(tags: Any) -> dict[str, str]:
    if tags is None:
        return {}
    if not isinstance(tags, Mapping) or not all(isinstance(each, str) for each in (*tags, *tags.values())):
        raise InputError(f'Found tags={tags!r}; give text for each name and value, as in {{"build": "41"}}.')
    return dict(tags)


def checked_pool(pool: Any) -> Dataset | None:
    if pool is not None and not isinstance(pool, Dataset):
        raise InputError(
            f"Found a pool of type {type(pool).__name__}; give a Dataset, as from load_dataset(path)."
        )
    return pool


def chosen_analyses(analyses: str | Sequence[str] | None) -> frozenset[Analysis]:
    known = [str(each) for each in Analysis]
    if analyses is None:
        return frozenset(Analysis)
    names = [analyses] if isinstance(analyses, str) else list(analyses)
    for name in names:
        if name not in known:
            raise unknown("analysis", name, known)
    return frozenset(map(Analysis, names))


def chosen_attacks(predictor: Predictor, attacks: Any) -> tuple[list[Attack], list[Caveat]]:
    """The attacks that can run, and a caveat for those that cannot."""
    if not predictor.reads_pixels:
        _refuse_if_any(attacks)
        return [], [caveat(Code.STORED_NOT_PERTURBED)]
    chosen, skipped = attack_kinds.resolve(attacks, predictor.model)
    if predictor.preprocessing.views > 1:  # the model sees nothing but the eyes
        chosen = [replace(each, mask=(0, 0, 1, 1)) if each.mask == "eyes" else each for each in chosen]
    for attack in chosen:
        attack.check(predictor.task)
    return chosen, skipped


def chosen_corruptions(predictor: Predictor, corruptions: Any, attacks: Sequence[Attack]) -> list[Corruption]:
    if not predictor.reads_pixels:
        _refuse_if_any(corruptions)
        return []
    chosen = resolve_corruptions(corruptions)
    taken = {each.name for each in chosen} & {CLEAN, *(attack.name for attack in attacks)}
    if taken:
        raise InputError(f"Two conditions are called {min(taken)!r}; give the corruption another name.")
    return chosen


def _refuse_if_any(perturbations: Any) -> None:
    if perturbations:
        raise InputError(
            "Stored predictions cannot be attacked or corrupted; leave out attacks and corruptions."
        )
