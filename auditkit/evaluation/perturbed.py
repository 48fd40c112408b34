"""Corruptions and attacks on a seeded sample of a dataset."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from auditkit.attacks import Attack
from auditkit.core.conditions import Condition, ConditionKind
from auditkit.corruptions import Builtin, Corruption
from auditkit.evaluation import shards
from auditkit.evaluation.corrupted import (
    MOST_IMAGES,
    corrupted,
    corrupted_in_order,
    is_camera_fault,
    levels_of,
    under_fault,
)
from auditkit.evaluation.reading import chunk_size
from auditkit.evaluation.results import CleanResult, ConditionResult
from auditkit.evaluation.runner import Job, ShardRunner
from auditkit.evaluation.shards import PerturbedShard, Predicted, attack_shard_size, cut_shards
from auditkit.evaluation.workload import usable_stride
from auditkit.report.blocks import failure_column
from auditkit.tasks import Scores, trial_rows
from auditkit.tasks.score_table import DROPPED

PERTURBED_PAIRS = 20_000


def perturbed_rows(clean: CleanResult, most: int | None, whole_clips: bool, people: int) -> np.ndarray:
    """At most `most` scored rows, evenly spaced through the classes and subjects, so each keeps its share.

    Or else `whole_clips`, from so many `people` at least.
    """
    if whole_clips:
        return clean.whole_clips(most, people)
    rows = np.flatnonzero(clean.scorer.scored)
    if most is not None and most <= len(clean.analysed):
        # These are themselves a random sample, and can show weak regions under perturbation.
        rows = clean.analysed
    if most is None or len(rows) <= most:
        return rows
    ordered = _stratified(clean, rows)
    start = np.random.default_rng(clean.seed).random()
    return np.sort(ordered[((np.arange(most) + start) * len(rows) / most).astype(int)])


def thinned(clean: CleanResult, rows: np.ndarray, stride: int, whole_clips: bool) -> np.ndarray:
    """One of every `stride` of these rows or of their clips, so that classes and subjects keep their shares."""
    ordered, clips = _stratified(clean, rows), clean.dataset.clips
    numbers = pd.factorize(clips[ordered])[0] if whole_clips and clips is not None else np.arange(len(rows))
    return np.sort(ordered[numbers % usable_stride(len(rows), stride) == 0])


def _stratified(clean: CleanResult, rows: np.ndarray) -> np.ndarray:
    """The rows by class, then by person, and then at random."""
    targets = clean.dataset.targets
    classes = pd.factorize(targets[rows], sort=True)[0] if targets.ndim == 1 else np.zeros(len(rows))
    # A person's place is their least key, so that the sample follows neither the rows' order nor the names'.
    people = pd.Series(clean.keys[rows]).groupby(clean.units[rows]).transform("min").to_numpy()
    return rows[np.lexsort([clean.keys[rows], people, classes])]


def corruption_pass(
    runner: ShardRunner, clean: CleanResult, rows: np.ndarray, corruptions: Sequence[Corruption]
) -> Iterator[ConditionResult]:
    """Start the work; the results are gathered when they are first asked for."""
    predictor, pixels, frames = runner.predictor, clean.most_pixels(rows), clean.frames
    in_order = predictor.needs_whole_clips
    run = [each for each in corruptions if in_order or not is_camera_fault(each)]
    parts = cut_shards(predictor, clean.dataset, rows, chunk_size(pixels, MOST_IMAGES)) if run else []
    work = corrupted_in_order if in_order else corrupted
    jobs = [
        Job.spot_checked(work, part, (clean.keys[part], frames[part], run, pixels), predictor, frames)
        for part in parts
    ]
    running = runner.run(clean.name, "corruptions", clean.dataset, jobs) if jobs else iter(())
    faults = [] if in_order else list(filter(is_camera_fault, corruptions))
    return chain(_gathered(clean, jobs, running), _from_clean_answers(clean, rows, faults))


def _from_clean_answers(
    clean: CleanResult, rows: np.ndarray, faults: Sequence[Corruption]
) -> Iterator[ConditionResult]:
    """A model of single images need not run under a camera's fault, as it has answered every picture already."""
    frames = clean.frames[rows]
    for fault, level in levels_of(faults):
        assert isinstance(fault, Builtin)
        shown = frames.shown(fault, level, clean.keys[rows])
        answers = Predicted(np.arange(len(rows)), clean.clean.predictions[rows[shown]])
        result = under_fault((fault, level), shown, [answers])
        yield ConditionResult(result.condition, [_score(clean, rows, result, PERTURBED_PAIRS)], [], {})


def attack_pass(
    runner: ShardRunner, clean: CleanResult, rows: np.ndarray, attacks: Sequence[Attack]
) -> Iterator[ConditionResult]:
    """As `corruption_pass`."""
    source = clean.most_pixels(rows)
    size = attack_shard_size(runner.predictor, source)
    # A probe is attacked once for each of its listed pairs.
    trials = np.bincount(np.searchsorted(rows, trial_rows(clean.scorer, rows)), minlength=len(rows))
    parts = cut_shards(runner.predictor, clean.dataset, rows, size, trials)
    jobs = [
        Job(
            shards.attacked, part, (clean.keys[part], clean.frames[part], attacks, source, clean.scorer, part)
        )
        for part in parts
    ]
    return _gathered(clean, jobs, runner.run(clean.name, "attacks", clean.dataset, jobs))


def _gathered(
    clean: CleanResult, jobs: list[Job], running: Iterator[tuple[int, list[PerturbedShard]]]
) -> Iterator[ConditionResult]:
    """Score each shard as it finishes, and join them in their own order, which is all that a report may show."""
    total = sum(len(job.rows) for job in jobs)
    scores: dict[tuple[str, float, int], Scores] = {}
    finished: dict[int, list[PerturbedShard]] = {}
    for number, results in running:
        rows = jobs[number].rows
        for shard in results:
            key = shard.condition.name, shard.condition.level, number
            scores[key] = _score(clean, rows, shard, PERTURBED_PAIRS * len(rows) // total)
        finished[number] = [
            replace(shard, predictions=[], examples=shard.examples if number == 0 else [])
            for shard in results
        ]
    by_level: dict[tuple[str, float], list[PerturbedShard]] = defaultdict(list)
    for number in sorted(finished):
        for shard in finished[number]:
            by_level[shard.condition.name, shard.condition.level].append(shard)

    def scores_under(condition: Condition) -> list[Scores]:
        # A shard in which crop= found no face at all gave an attack nothing to work on.
        return [
            scores.get((condition.name, condition.level, number))
            or _score(clean, job.rows, PerturbedShard(condition), 0)
            for number, job in enumerate(jobs)
        ]

    for parts in by_level.values():
        yield ConditionResult(
            parts[0].condition,
            _in_row_order(scores_under(parts[0].condition)),
            list({each.code: each for part in parts for each in part.caveats}.values()),
            {int(jobs[0].rows[example.row]): example.pixels for example in parts[0].examples},
        )


def _in_row_order(parts: list[Scores]) -> list[Scores]:
    """A report's trials rise by row, but shards of whole clips take their rows from all over a shuffled dataset."""
    rows = np.concatenate([part.columns["row"] for part in parts])
    if (np.diff(rows) >= 0).all():
        return parts
    order, names = np.argsort(rows, kind="stable"), {name: None for part in parts for name in part.columns}
    columns = {
        name: np.concatenate(
            [part.columns.get(name, np.full(len(part.columns["row"]), np.nan)) for part in parts]
        )[order]
        for name in names
    }
    firsts = np.cumsum([0, *(len(part.columns["row"]) for part in parts)])
    paired = [
        part.pairs | {"trial": part.pairs["trial"] + first}
        for part, first in zip(parts, firsts, strict=False)
        if part.pairs
    ]
    if not paired:
        return [Scores(columns)]
    pairs = {name: np.concatenate([each[name] for each in paired]) for name in paired[0]}
    return [Scores(columns, pairs | {"trial": np.argsort(order)[pairs["trial"]]})]


def _score(clean: CleanResult, rows: np.ndarray, shard: PerturbedShard, most_pairs: int) -> Scores:
    like, event = clean.clean.predictions, shard.condition.event
    by_trial = shard.condition.kind != ConditionKind.CORRUPTION
    count = len(trial_rows(clean.scorer, rows) if by_trial else rows)
    predictions = np.full((count, *like.shape[1:]), np.nan, like.dtype)
    for part in shard.predictions:
        predictions[part.positions] = part.values
    scores = clean.scorer.score(rows, predictions, most_pairs)
    if shard.broken:
        # The attack's own verdict stands where rounding puts a sample just on the safe side.
        column, broken = failure_column(event), np.isin(np.arange(count), np.concatenate(shard.broken))
        scores.columns[column] = scores.columns[column] | broken
    if shard.dropped:
        scores.columns[DROPPED] = np.isin(scores.columns["row"], rows[np.concatenate(shard.dropped)]).astype(
            float
        )
    # A search stops at its one event, so its pairs mean nothing.
    return Scores(scores.columns) if event else scores
