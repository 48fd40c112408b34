"""The attack on whole episodes: which frames it aims at, its work on a shard, and its result for each clip."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby

import numpy as np
import pandas as pd
import torch

from auditkit.alarms.results import AlarmTrace, Truth
from auditkit.alarms.rules import Perclos, Rule, Sustained
from auditkit.alarms.timeline import Runs, Timeline
from auditkit.attacks import Curve, HideEpisodes, conditions, run_attacks
from auditkit.core.caveats import Code, caveat
from auditkit.core.progress import Advance
from auditkit.datasets import Dataset
from auditkit.evaluation.clips import ClipFrames, read_in_order
from auditkit.evaluation.playback import Recent, of_one_size
from auditkit.evaluation.reading import chunk_size, chunks
from auditkit.evaluation.results import CleanResult, ConditionResult
from auditkit.evaluation.runner import Job, ShardRunner
from auditkit.evaluation.shards import PerturbedShard, Predicted, attack_shard_size, cut_shards
from auditkit.losses import DrowsyMargin
from auditkit.models.inputs import Inputs, by_shape
from auditkit.models.predictor import LivePredictor
from auditkit.tasks import Drowsiness, ScoreTable, Task

BLOCK_FRAMES = 512  # of a clip model, which are attacked together; earlier ones are then fixed


@dataclass(frozen=True, eq=False)
class _Episodes:
    """The episodes in some whole clips, whose scored `rows` rise."""

    task: Task
    clean: CleanResult
    rows: np.ndarray

    @cached_property
    def truth(self) -> Truth:
        clean, data = self.clean, self.clean.dataset
        timeline = Timeline.of(
            pd.factorize(np.asarray(data.clips))[0], np.asarray(data.times), ~clean.clean.duplicate
        )
        truth = self.task.alarm_truth(timeline, clean.people, data.targets, clean.scorer.scored)
        assert truth is not None
        return truth

    def trace(self, predictions: np.ndarray) -> AlarmTrace:
        columns = self.clean.scorer.score(self.rows, predictions, 0).columns
        trials = ScoreTable(columns | {"person": self.clean.people[self.rows]}, {})
        alarms = self.task.with_alarm(trials, self.truth).alarms
        assert alarms is not None
        return alarms.trace

    def missed(self, predictions: np.ndarray) -> np.ndarray:
        """How many episodes each segment of `ClipFrames` hides."""
        segments = self.clean.frames.segments
        own = segments[self.truth.timeline.rows[self.truth.episodes.first]]
        return np.bincount(own, np.isnan(self.trace(predictions).delays), segments.max() + 1)

    def aimed(self, rule: Rule) -> np.ndarray:
        """A mask of the rows whose answers can bear on the alarm in an episode or its grace."""
        timeline, windows = self.truth.timeline, self.truth.windows
        starts = timeline.segment_start(windows.first)
        earliest = np.searchsorted(timeline.clock, timeline.clock[windows.first] - _memory(rule)) - 1
        frames = Runs(np.maximum(earliest, starts), windows.stop).mask(len(timeline))
        return np.isin(self.rows, timeline.rows[frames])


def _memory(rule: Rule) -> float:
    """The seconds for which a rule looks back."""
    if isinstance(rule, Sustained):
        return rule.seconds + rule.forgive + rule.hold
    return rule.window if isinstance(rule, Perclos) else np.inf


def episode_pass(
    runner: ShardRunner, clean: CleanResult, rows: np.ndarray, attack: HideEpisodes
) -> Iterator[ConditionResult]:
    """Whole clips under the attack. Each keeps the most harmful video within a budget, which may be the clean one."""
    predictor, episodes = runner.predictor, _Episodes(runner.predictor.task, clean, rows)
    best = clean.clean.predictions[rows]
    rule, segments = episodes.trace(best).rule, clean.frames.segments[rows]
    aimed = episodes.aimed(rule)
    # A window reaches back to frames that are not aimed at, and on to later ones.
    given = np.isin(segments, segments[aimed]) if predictor.needs_whole_clips else aimed
    pixels = clean.most_pixels(rows)
    parts = cut_shards(predictor, clean.dataset, rows[given], attack_shard_size(predictor, pixels))
    jobs = [
        Job(
            hidden,
            part,
            (clean.keys[part], clean.frames[part], aimed[np.searchsorted(rows, part)], attack, pixels),
        )
        for part in parts
    ]
    finished = dict(runner.run(clean.name, "episodes", clean.dataset, jobs))
    for level, condition in enumerate(conditions([attack])):
        shards = [finished[number][level] for number in range(len(jobs))]
        found, bound = (clean.clean.predictions[rows] for _ in range(2))
        for part, shard in zip(parts, shards, strict=True):
            for predictions, changed in ((found, shard.predictions), (bound, shard.bound)):
                for each in changed:
                    predictions[np.searchsorted(rows, part[each.positions])] = each.values
        best = np.where((episodes.missed(found) >= episodes.missed(best))[segments, None], found, best)
        caveats = list({each.code: each for shard in shards for each in shard.caveats}.values())
        if not attack.gradients:
            caveats = caveats or [caveat(Code.ATTACK_WITHOUT_GRADIENTS)]
        if not isinstance(rule, Sustained | Perclos):
            caveats.append(caveat(Code.OWN_RULE_NOT_ATTACKED))
        elif (episodes.missed(bound) > episodes.missed(best)).any():
            caveats.append(caveat(Code.WINDOWS_HIDE_MORE))
        yield ConditionResult(condition, [clean.scorer.score(rows, best, 0)], caveats, {})


def hidden(
    predictor: LivePredictor,
    data: Dataset,
    advance: Advance,
    keys: np.ndarray,
    frames: ClipFrames,
    aimed: np.ndarray,
    attack: HideEpisodes,
    pixels: int,
) -> list[PerturbedShard]:
    """A result for each level, with the predictions that the attack changed."""
    results = [PerturbedShard(condition) for condition in conditions([attack])]
    if predictor.model.window is not None:
        for rows in frames.by_segment():
            clip = _ClipAttack(predictor, attack, results, predictor.model.window.length)
            for block in _blocks(predictor, data, rows, pixels):
                clip.attack_block(block, frames.places[block.rows], keys[block.rows], aimed[block.rows])
            advance(len(rows) / len(data))
        return results
    # Answers that share no pixels are each turned alone, and that is the best that an attacker can do.
    reads = read_in_order(data, chunks(frames.order, pixels, most=256), again=True)
    for part in by_shape([part for rows, images in reads for part in predictor.inputs(data, rows, images)]):
        curve = _turn_each(predictor, attack, part.pixels, keys[part.rows])
        for result, outputs in zip(results, curve.outputs, strict=True):
            result.predictions.append(Predicted(part.rows, predictor.task.decode(outputs, part.input_map)))
            result.caveats.extend([curve.caveat] if curve.caveat else [])
    advance(1)
    return results


def _toward_alert(task: Task, count: int) -> DrowsyMargin:
    """A margin that is positive where the model says alert, whatever the label."""
    assert isinstance(task, Drowsiness)
    return DrowsyMargin(torch.ones(count, dtype=torch.long), task)


def _turn_each(
    predictor: LivePredictor, attack: HideEpisodes, pixels: torch.Tensor, keys: np.ndarray
) -> Curve:
    """The worst case of these inputs, each attacked by itself."""
    loss = _toward_alert(predictor.task, len(pixels))
    run = partial(run_attacks, attack.on_single_answers(), predictor.model, pixels, loss, keys)
    return predictor.retry_smaller(pixels, lambda size: run(batch_size=size)[-1])


def _blocks(predictor: LivePredictor, data: Dataset, rows: np.ndarray, pixels: int) -> Iterator[Inputs]:
    """One segment's frames that have a face, in as long runs as an attack has room for."""
    size = min(BLOCK_FRAMES, attack_shard_size(predictor, pixels))
    blocks = chunks(rows, 1, size)
    numbered = [(number, part) for number, block in enumerate(blocks) for part in chunks(block, pixels)]
    reads = read_in_order(data, [part for _, part in numbered], again=True)
    for _, own in groupby(zip(numbered, reads, strict=True), lambda each: each[0][0]):
        if parts := [part for _, read in own for part in predictor.inputs(data, *read)]:
            yield of_one_size(parts)


class _ClipAttack:
    """The attack on one segment for a clip model, block after block. It adds to `results`.

    Each window is first attacked alone, which no video can realise, as windows share frames. That bounds the harm,
    runs the gradient-masking checks, and shows which answers are worth the frames' budget.
    """

    def __init__(
        self, predictor: LivePredictor, attack: HideEpisodes, results: list[PerturbedShard], length: int
    ) -> None:
        self._predictor, self._attack, self._results = predictor, attack, results
        self._clean = Recent.empty(length)
        self._perturbed = [Recent.empty(length) for _ in results]

    def attack_block(self, block: Inputs, places: np.ndarray, keys: np.ndarray, aimed: np.ndarray) -> None:
        predictor, model = self._predictor, self._predictor.model
        turnable = self._turnable(block, places, keys, aimed)
        floats, size = block.pixels.to(model.device) / 255, predictor.batch_size_for(block.pixels)
        for level, result in enumerate(self._results):
            recent = self._perturbed[level].extended(floats, places)
            if turnable[level].any():
                slots, fixed = (
                    recent.slots(places[turnable[level]]).to(model.device),
                    len(recent.places) - len(places),
                )
                alert = _toward_alert(predictor.task, len(slots)).to(model.device)
                budget = result.condition.level
                pixels = self._attack.on_shared_frames(
                    model, recent.pixels, fixed, slots, alert, budget, size
                )
                recent = replace(recent, pixels=pixels)
            # Every answer that sees a changed frame is worked out again, whether it was aimed at or not.
            changed = (recent.pixels != self._clean.pixels.to(model.device) / 255).flatten(1).any(dim=1).cpu()
            for batch in chunks(np.flatnonzero(changed[recent.slots(places)].any(dim=1)), 1, size):
                with torch.no_grad():
                    outputs = model(recent.windows(places[batch])).cpu().numpy()
                values = predictor.task.decode(outputs, block.input_map[batch])
                result.predictions.append(Predicted(block.rows[batch], values))
            self._perturbed[level] = recent.trimmed()

    def _turnable(self, block: Inputs, places: np.ndarray, keys: np.ndarray, aimed: np.ndarray) -> np.ndarray:
        """Levels×N: the windows that are aimed at, and are alert when each is attacked alone."""
        self._clean = self._clean.extended(block.pixels, places)
        turnable = np.zeros((len(self._results), len(places)), bool)
        size = chunk_size(self._clean.length * block.pixels[0, 0].numel())
        for batch in chunks(np.flatnonzero(aimed), 1, size):
            curve = _turn_each(self._predictor, self._attack, self._clean.windows(places[batch]), keys[batch])
            turnable[:, batch] = curve.broken
            for result, outputs in zip(self._results, curve.outputs, strict=True):
                values = self._predictor.task.decode(outputs, block.input_map[batch])
                result.bound.append(Predicted(block.rows[batch], values))
                result.caveats.extend([curve.caveat] if curve.caveat else [])
        return turnable
