"""Step 5, the report: results and analyses as the tables of `report/schema.py`, and the audit's record."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from auditkit.analyses.collection import Pool, rank_pool, weak_datasets
from auditkit.auditor.alarms import time_columns, with_alarm_column
from auditkit.auditor.analyse import DatasetAnalyses
from auditkit.auditor.plan import Plan
from auditkit.auditor.provenance import now, versions
from auditkit.core.caveats import Code, Note, caveat, caveat_columns
from auditkit.core.conditions import Condition
from auditkit.core.record import AuditRecord, DatasetRecord
from auditkit.evaluation.results import CleanResult, ConditionResult, DatasetResult
from auditkit.report import Report, shared_samples
from auditkit.report.groups import one_type
from auditkit.report.schema import attribute_name, plain
from auditkit.similarity import TRAITS
from auditkit.tasks import Task, task_record

Columns = dict[str, Any]  # some rows of a table, by column; a single value stands for all of them


def build_report(
    plan: Plan,
    results: Sequence[DatasetResult],
    analyses: Sequence[DatasetAnalyses],
    notes: Sequence[Note],
    pool: Pool | None,
) -> Report:
    """`notes` are those of the steps before the evaluation."""
    samples, attributes, traits = _samples(plan, results, analyses)
    tables = {
        **_score_tables(plan.name, results, analyses),
        **_analysis_tables(plan.name, results, analyses),
        "samples": samples,
        shared_samples.TABLE: _digests(plan.name, results),
    }
    rows = [
        {"model": plan.name, "dataset": note.dataset, "condition": note.condition, **note.caveat.row}
        for note in (*map(Note, plan.skipped), *notes, *_later_notes(plan, results, analyses))
    ]
    if rows:
        tables["notes"] = pd.DataFrame(rows)
    audits = {plan.name: _record(plan, results, attributes, traits)}
    tables = with_alarm_column(tables, plan.predictor.task)
    if pool is not None:
        # Which datasets are weak is a question of significant gaps, which a report of the scores answers.
        weak = weak_datasets(Report(audits, tables))
        audited = [each.audited for each in analyses if each.audited]
        seen = np.concatenate([result.clean.hashes for result in results])
        tables["pool"] = rank_pool(plan.name, pool, audited, weak, seen, plan.settings.seed)
    return Report(audits, tables)


def _digests(model: str, results: Sequence[DatasetResult]) -> pd.DataFrame:
    cleans = [result.clean for result in results]
    return _joined(
        [
            {"model": model, "dataset": each.name} | shared_samples.digest_columns(each.dataset, each.digests)
            for each in cleans
        ]
    )


def _score_tables(
    model: str, results: Sequence[DatasetResult], analyses: Sequence[DatasetAnalyses]
) -> dict[str, pd.DataFrame]:
    """`conditions`, `scores` and, if the task has them, `pairs`."""
    conditions, scores, pairs = [], [], []
    for result, analysed in zip(results, analyses, strict=True):
        where = {"model": model, "dataset": result.clean.name}
        caveats = [*result.caveats, *(each for analysis in analysed.results for each in analysis.caveats)]
        for each in (ConditionResult(Condition(), [result.clean.scores], [], {}), *result.perturbed):
            conditions.append(where | each.condition.row | caveat_columns([*each.caveats[:1], *caveats]))
            keys = where | {"condition": each.condition.name, "level": each.condition.level}
            first = 0
            for shard in each.shards:
                scores.append(keys | shard.columns)
                if shard.pairs:
                    trial, other = shard.pairs["trial"] + first, shard.pairs["other"]
                    pairs.append(
                        keys | shard.pairs | {"trial": trial.astype("i4"), "other": other.astype("i4")}
                    )
                first += len(shard.columns["row"])
    # Pairs come by the million, so their keys stay codes.
    tables = {
        "conditions": pd.DataFrame(conditions),
        "scores": _joined(scores),
        "pairs": _joined(pairs, True),
    }
    return {name: table for name, table in tables.items() if len(table)}


def _analysis_tables(
    model: str, results: Sequence[DatasetResult], analyses: Sequence[DatasetAnalyses]
) -> dict[str, pd.DataFrame]:
    parts = defaultdict(list)
    for result, analysed in zip(results, analyses, strict=True):
        for analysis in analysed.results:
            for name, table in analysis.tables.items():
                if len(table):
                    labelled = table.assign(model=model, dataset=result.clean.name)
                    parts[name].append(labelled[["model", "dataset", *table]])
    return {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items()}


def _later_notes(
    plan: Plan, results: Sequence[DatasetResult], analyses: Sequence[DatasetAnalyses]
) -> Iterator[Note]:
    for result, analysed in zip(results, analyses, strict=True):
        yield from (note for analysis in analysed.results for note in analysis.notes)
        yield from result.notes
    for name in dict.fromkeys(str(name) for dataset in plan.datasets.values() for name in dataset.attributes):
        if attribute_name(name) != name:
            yield Note(caveat(Code.ATTRIBUTE_RENAMED, name=name, new=attribute_name(name)))


def _samples(
    plan: Plan, results: Sequence[DatasetResult], analyses: Sequence[DatasetAnalyses]
) -> tuple[pd.DataFrame, list[str], list[str]]:
    """The `samples` table, and the names of the attributes and of the traits in it."""
    parts = []
    for result, analysed in zip(results, analyses, strict=True):
        columns = {"model": plan.name, "dataset": result.clean.name}
        added = {name: values for each in analysed.results for name, values in each.columns.items()}
        parts.append(columns | _sample_columns(plan.predictor.task, result.clean) | added)
    samples = _joined(parts)
    given = [each.attributes.rename(columns=attribute_name).astype(object) for each in plan.datasets.values()]
    attributes = pd.concat(given, ignore_index=True)
    for name, values in attributes.items():
        attributes[name] = one_type(values)
    # A user's attribute takes the place of a measured trait of its name; the task's `role` is already theirs.
    traits = [name for name in TRAITS if name in samples and name not in attributes]
    traits = [name for name in traits if samples[name].notna().any()]
    samples = samples.drop(columns=attributes.columns.drop("role", errors="ignore"), errors="ignore")
    attributes = attributes.drop(columns=samples.columns, errors="ignore")
    return pd.concat([samples, attributes], axis=1), list(attributes), traits


def _sample_columns(task: Task, result: CleanResult) -> Columns:
    """`error` and `no_face` are false for a sample that is not `scored`, such as one in the gallery."""
    dataset, clean, scores, count = result.dataset, result.clean, result.scores.columns, len(result.dataset)
    columns: Columns = {"row": np.arange(count), "id": dataset.ids}
    columns["subject"] = pd.array([None] * count if dataset.subjects is None else dataset.subjects, "string")
    columns |= result.scorer.describe(clean.predictions, result.scores) | {"scored": result.scorer.scored}
    for name in ("error", "no_face"):
        columns[name] = np.bincount(scores["row"], scores[name], count) > 0
    single = np.bincount(scores["row"])[scores["row"]] == 1  # a probe in several pairs has no one score
    for name in (column.name for column in task.columns if column.name in scores):
        columns[name] = np.full(count, np.nan)
        columns[name][scores["row"][single]] = scores[name][single]
    width, height = clean.sizes.T
    columns |= {"duplicate": clean.duplicate, "damaged": ~clean.readable}
    columns |= time_columns(dataset, task, clean.duplicate)
    return columns | {"width": width, "height": height, "unit": result.units}


def _record(
    plan: Plan, results: Sequence[DatasetResult], attributes: list[str], traits: list[str]
) -> AuditRecord:
    predictor = plan.predictor
    return AuditRecord(
        task=task_record(predictor.task),
        reference=plan.reference,
        datasets={each.clean.name: _dataset_record(each.clean, plan.fingerprints) for each in results},
        fingerprint=predictor.model.fingerprint,
        attributes=tuple(attributes),
        traits=tuple(traits),
        settings=plan.settings,
        attack_steps={attack.name: plain(getattr(attack, "steps", None)) for attack in plan.attacks},
        pool=len(plan.pool) if plan.pool else 0,
        tags=plan.tags,
        device=str(predictor.device) if predictor.reads_pixels else "none",
        versions=versions(),
        created=now(),
    )


def _dataset_record(result: CleanResult, fingerprints: Mapping[str, str]) -> DatasetRecord:
    facts = {key: plain(value) for key, value in result.scorer.facts.items() if key != "notes"}
    people = None if result.dataset.subjects is None else len(set(result.units.tolist()))
    return DatasetRecord(fingerprints[result.name], len(result.dataset), people, facts)


def _length(columns: Mapping[str, Any]) -> int:
    return next(len(values) for values in columns.values() if not np.isscalar(values))


def _joined(parts: list[Columns], coded: bool = False) -> pd.DataFrame:
    """One DataFrame from many small parts, a column at a time, which is far quicker than a part at a time."""
    parts = [part for part in parts if _length(part)]
    lengths, columns = [_length(part) for part in parts], {}
    for name in dict.fromkeys(name for part in parts for name in part):
        pieces = [part.get(name, np.nan) for part in parts]
        if all(isinstance(piece, str) for piece in pieces):
            columns[name] = (pd.Categorical if coded else pd.Index)(pieces).repeat(lengths)
        elif all(np.isscalar(piece) or isinstance(piece, np.ndarray) for piece in pieces):
            columns[name] = np.concatenate(
                [np.broadcast_to(*each) for each in zip(pieces, lengths, strict=True)]
            )
        else:
            sized = zip(pieces, lengths, strict=True)
            series = [pd.Series(getattr(piece, "array", piece), range(length)) for piece, length in sized]
            columns[name] = pd.concat(series, ignore_index=True)
    return pd.DataFrame(columns)
