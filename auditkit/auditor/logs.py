"""The audit of stored outputs without images. It works a column at a time, and needs neither shards nor torch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import union_categoricals

from auditkit.auditor.alarms import time_columns, with_alarm_column
from auditkit.auditor.provenance import now, versions
from auditkit.core.caveats import Caveat, Code, caveat, caveat_columns
from auditkit.core.conditions import CLEAN, Condition
from auditkit.core.errors import InputError
from auditkit.core.record import AuditRecord, DatasetRecord, Settings
from auditkit.datasets import Dataset, match_keys
from auditkit.datasets.keys import ABSENT, spelt_alike
from auditkit.datasets.logs import categories
from auditkit.datasets.predictions import Predictions
from auditkit.datasets.tables.table import header_key
from auditkit.report import Report
from auditkit.report.groups import one_type
from auditkit.report.population import TOLERATED
from auditkit.report.schema import TIME_COLUMNS, attribute_name, plain
from auditkit.tasks import Clean, InputMap, Scorer, Task, task_record
from auditkit.tasks.score_table import UNLABELLED

CHUNK = 250_000  # rows that are decoded at once
TRIED = 2_000  # rows on which the task checks the outputs

Columns = dict[str, Any]


@dataclass(frozen=True, eq=False)
class LogPlan:
    """What `Auditor.plan` returns for datasets without images. It answers the command's validation as `Plan` does."""

    name: str  # of the model
    task: Task
    stored: Predictions
    datasets: Mapping[str, Dataset]  # with targets that the task has checked
    reference: str
    settings: Settings
    tags: Mapping[str, str]
    train: Sequence[Dataset]

    @property
    def conditions(self) -> list[Condition]:
        return [Condition()]

    @property
    def measured_attributes(self) -> list[str]:
        return list(TIME_COLUMNS) if any(each.times is not None for each in self.datasets.values()) else []

    @property
    def samples(self) -> pd.DataFrame:
        """The columns of `Report.samples` that are known before the run."""
        parts = []
        for name, dataset in self.datasets.items():
            known = {"dataset": _constant(name, len(dataset)), "subject": _subjects(dataset)}
            target = {"target": dataset.targets} if np.ndim(dataset.targets) == 1 else {}
            parts.append(self.attributes(dataset) | known | target)
        return _stacked(parts)

    def attributes(self, dataset: Dataset) -> Columns:
        """A table may hold labels and outputs together, and an output is no group of people."""
        outputs = {*map(header_key, self.stored.columns)}
        return {
            attribute_name(name): values.array if isinstance(values.dtype, pd.CategoricalDtype) else values
            for name, values in dataset.attributes.items()
            if header_key(name) not in outputs
        }


def check_logs(
    model: object, task: Task, datasets: Mapping[str, Dataset], needing_images: Mapping[str, Any]
) -> None:
    """Refuse what cannot be done without images. `needing_images` are such arguments of the run, by name."""
    bare = next(name for name, dataset in datasets.items() if not dataset.has_images)
    if not isinstance(model, Predictions):
        raise InputError(
            f"{bare!r} has no images to run a model on; give its outputs, as ak.Predictions(table)."
        )
    if others := [name for name, dataset in datasets.items() if dataset.has_images]:
        raise InputError(f"{others[0]!r} has images and {bare!r} has none; audit them in separate runs.")
    if task.locates:
        raise InputError(
            f"{bare!r} has no images, whose sizes the task {task.name!r} needs; give their paths."
        )
    if given := [name for name, value in needing_images.items() if value]:
        raise InputError(f"{bare!r} has no images, which {given[0]} needs; leave it out.")
    model.check(list(datasets))


def run_logs(plan: LogPlan) -> Report:
    """Score every row, and build the report."""
    pa.default_memory_pool().release_unused()  # it would keep all that reading the tables took
    cleans = {name: _decoded(plan, name, dataset) for name, dataset in plan.datasets.items()}
    scorers = plan.task.scorers(cleans, plan.reference, plan.settings.seed)
    subjects = {name: _subjects(dataset) for name, dataset in plan.datasets.items()}
    spellings = spelt_alike({name: values.categories.to_numpy(str) for name, values in subjects.items()})
    parts: dict[str, list[Columns]] = {"samples": [], "scores": [], "pairs": []}
    conditions, records, attributes = [], {}, dict[str, None]()
    notes = [("", each) for each in _run_notes(plan)]
    for name, dataset in plan.datasets.items():
        units = _units(name, dataset, subjects[name], spellings[name])
        leaked = _leaked(plan, subjects[name])
        scored = _scored(plan, cleans.pop(name), scorers[name])
        scored["samples"] |= {"subject": subjects[name], "unit": units, "leaked": leaked}
        scored["samples"] |= time_columns(dataset, plan.task, scored["samples"]["duplicate"])
        own = {
            key: values for key, values in plan.attributes(dataset).items() if key not in scored["samples"]
        }
        scored["samples"] |= own
        attributes |= dict.fromkeys(own)
        for table, columns in scored.items():
            parts[table].append(_keyed(plan.name, name, columns, table != "samples"))
        caveats = [caveat(Code.NO_SUBJECT_IDS)] if dataset.subjects is None else []
        conditions.append({"model": plan.name, "dataset": name} | Condition().row | caveat_columns(caveats))
        notes += [(name, each) for each in _dataset_notes(dataset, scorers[name], subjects[name], leaked)]
        facts = {key: plain(value) for key, value in scorers[name].facts.items() if key != "notes"}
        people = None if dataset.subjects is None else len(units.categories)
        records[name] = DatasetRecord(dataset.fingerprint(), len(dataset), people, facts)
    tables = {name: _stacked(columns) for name, columns in parts.items() if columns}
    tables["conditions"] = pd.DataFrame(conditions)
    tables["notes"] = pd.DataFrame(
        [{"model": plan.name, "dataset": name, "condition": "", **each.row} for name, each in notes]
    )
    record = AuditRecord(
        task=task_record(plan.task),
        reference=plan.reference,
        datasets=records,
        fingerprint=plan.stored.fingerprint,
        attributes=tuple(attributes),
        settings=plan.settings,
        tags=plan.tags,
        versions=versions(),
        created=now(),
    )
    return Report({plan.name: record}, with_alarm_column(tables, plan.task))


def _decoded(plan: LogPlan, name: str, dataset: Dataset) -> Clean:
    outputs, count = plan.stored.outputs_of(name, dataset), len(dataset)
    unmoved = InputMap(np.broadcast_to(np.eye(2, 3), (count, 2, 3)), (1, 1))
    tried = np.sort(np.random.default_rng(0).choice(count, min(count, TRIED), replace=False))
    plan.task.check(outputs[tried], unmoved[tried], dataset.select(tried))
    predictions = np.empty((count, *plan.task.decode(outputs[:1], unmoved[:1]).shape[1:]), order="F")
    for start in range(0, count, CHUNK):
        rows = slice(start, start + CHUNK)
        predictions[rows] = plan.task.decode(outputs[rows], unmoved[rows])
    return Clean(dataset, predictions, np.broadcast_to(np.int8(-1), (count, 2)))


def _scored(plan: LogPlan, clean: Clean, scorer: Scorer) -> dict[str, Columns]:
    """One dataset's columns of `samples`, `scores` and any `pairs`. Tables share an array wherever they can."""
    count = len(clean.dataset)
    every = np.arange(count, dtype=np.int32)
    rows = every if scorer.scored.all() else every[scorer.scored]
    scores = scorer.score(rows, clean.predictions if rows is every else clean.predictions[rows], 1_000_000)
    # A view of one column would keep all the predictions alive.
    columns = {name: np.require(values, requirements="O") for name, values in scores.columns.items()}
    samples = {"row": every, "id": clean.dataset.ids} | scorer.describe(clean.predictions, scores)
    if columns.get("target", np.empty(0)).dtype.kind == "i" and abs(columns["target"]).max() < 100:
        columns["target"], samples["target"] = (each["target"].astype(np.int8) for each in (columns, samples))
    for name in ("error", "no_face", *(each.name for each in plan.task.columns if each.name in columns)):
        samples[name] = _by_sample(columns["row"], columns[name], count)
    nothing = np.zeros(count, bool)
    samples |= {"scored": scorer.scored, "duplicate": nothing, "damaged": nothing}
    return {"samples": samples, "scores": columns} | ({"pairs": dict(scores.pairs)} if scores.pairs else {})


def _by_sample(rows: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """A flag holds if it does in any of a sample's trials, and a number only if there is just one."""
    if len(rows) == count and (rows[1:] > rows[:-1]).all():
        return values
    totals = np.bincount(rows, values, count)
    return (
        totals > 0 if values.dtype == bool else np.where(np.bincount(rows, None, count) == 1, totals, np.nan)
    )


def _subjects(dataset: Dataset) -> pd.Categorical:
    if dataset.subjects is None:
        return pd.Categorical.from_codes(np.full(len(dataset), -1, np.int8), pd.Index([], dtype=str))
    return categories(dataset.subjects)


def _units(name: str, dataset: Dataset, subjects: pd.Categorical, spellings: Any) -> pd.Categorical:
    """The subject or, without one, the clip or else the row."""
    if dataset.subjects is not None:
        codes, names = pd.factorize(spellings)
        return pd.Categorical.from_codes(codes.astype(subjects.codes.dtype)[subjects.codes], names)
    groups = categories(dataset.ids if dataset.clips is None else dataset.clips)
    return groups.rename_categories([f"{name}~{number}" for number in range(len(groups.categories))])


def _leaked(plan: LogPlan, subjects: pd.Categorical) -> np.ndarray:
    people = [] if plan.task.shares_people else map(plan.task.people, plan.train)
    seen = {name for names in people if names is not None for name in pd.unique(names).tolist()}
    return np.append(match_keys(subjects.categories, seen) != ABSENT, False)[subjects.codes]


def _run_notes(plan: LogPlan) -> Iterator[Caveat]:
    yield caveat(Code.STORED_NOT_PERTURBED)
    yield from (caveat(Code.MODEL_NOTE, text=text) for text in plan.stored.notes)
    if not plan.train:
        yield caveat(Code.NO_TRAINING_DATA, unchecked="Leakage was")
    elif not plan.task.shares_people and any(plan.task.people(each) is None for each in plan.train):
        yield caveat(Code.TRAINING_PEOPLE_UNKNOWN)
    kept = {name for dataset in plan.datasets.values() for name in plan.attributes(dataset)}
    for name in dict.fromkeys(name for dataset in plan.datasets.values() for name in dataset.attributes):
        if attribute_name(name) != name and attribute_name(name) in kept:
            yield caveat(Code.ATTRIBUTE_RENAMED, name=name, new=attribute_name(name))


def _dataset_notes(
    dataset: Dataset, scorer: Scorer, subjects: pd.Categorical, leaked: np.ndarray
) -> Iterator[Caveat]:
    yield caveat(Code.NO_IMAGES)
    if dataset.subjects is None:
        yield caveat(Code.SUBJECTS_UNKNOWN)
    if np.array_equal(dataset.targets[:1], [UNLABELLED]):
        yield caveat(Code.NO_LABELS)
    if leaked.any():
        people = len(np.unique(subjects.codes[leaked]))
        found = f"{leaked.sum():,} show subjects who are in the training data ({people} of them)"
        severity = "critical" if leaked.mean() > TOLERATED else "warning"
        yield caveat(Code.LEAKAGE, images=len(dataset), found=found, severity=severity)
    yield from (caveat(Code.READER_NOTE, note=text) for text in dataset.notes)
    yield from (caveat(Code.UNSCORED_SAMPLES, text=text) for text in scorer.facts.get("notes", []))


def _constant(text: str, count: int) -> pd.Categorical:
    return pd.Categorical.from_codes(np.zeros(count, np.int8), pd.Index([text]))


def _keyed(model: str, dataset: str, columns: Columns, conditioned: bool) -> Columns:
    count = len(next(iter(columns.values())))
    keys: Columns = {"model": _constant(model, count), "dataset": _constant(dataset, count)}
    if conditioned:
        keys |= {"condition": _constant(CLEAN, count), "level": np.broadcast_to(0.0, count)}
    return keys | columns


def _stacked(parts: Sequence[Columns]) -> pd.DataFrame:
    """The datasets' columns end to end, with categories kept as such. One dataset's are not copied."""
    columns = {}
    for name in dict.fromkeys(name for part in parts for name in part):
        pieces = [part.get(name) for part in parts]
        lengths = [len(part["dataset"]) for part in parts]
        columns[name] = pieces[0] if len(parts) == 1 else _end_to_end(pieces, lengths)
        if getattr(columns[name], "dtype", None) == np.dtype(object) and name not in ("target", "prediction"):
            columns[name] = one_type(pd.Series(columns[name]))
    return pd.DataFrame(columns, copy=False)


def _end_to_end(pieces: Sequence[Any], lengths: Sequence[int]) -> Any:
    """A piece is None where its dataset lacks the column."""
    given = [piece for piece in pieces if piece is not None]
    coded = all(isinstance(piece, pd.Categorical) for piece in given)
    coded = coded and len({piece.categories.dtype for piece in given}) == 1
    filled = []
    for piece, length in zip(pieces, lengths, strict=True):
        if piece is None and coded:
            piece = pd.Categorical.from_codes(np.full(length, -1, np.int8), given[0].categories)
        filled.append(np.full(length, np.nan) if piece is None else piece)
    if coded:
        return union_categoricals(filled, sort_categories=True)
    return pd.concat([pd.Series(piece) for piece in filled], ignore_index=True)
