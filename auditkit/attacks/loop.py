"""The one attack loop, which audits, `perturb` and `Transfer` all run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import torch
from torch import Tensor

from auditkit.attacks.ball import Ball
from auditkit.attacks.curves import WorstResults
from auditkit.attacks.gradients import Evaluation, Evaluator
from auditkit.attacks.pacing import pace
from auditkit.losses import Rows


@dataclass(frozen=True, eq=False)
class AttackState(Rows):
    """The state of an attack on N samples. Each tensor in it has a row for each, so that samples can drop out."""

    ball: Ball
    point: Tensor  # N×C×H×W, the next images to evaluate
    steps: int

    uses_gradient: ClassVar[bool] = True
    keeps_best: ClassVar[bool] = False  # whether `best_point` may be other than the last one

    def advance(self, step: int, loss: Tensor, gradient: Tensor | None) -> Self:
        """The state after step number `step`, from 0, given the loss and its gradient at `point`."""
        raise NotImplementedError

    def best_point(self, loss: Tensor) -> Tensor:
        """The images to end on, given the loss at `point`."""
        return self.point

    def can_stop_early(self, step: int, evaluator: Evaluator, result: Evaluation) -> Tensor | bool:
        """Which samples need no more steps, though they are not broken."""
        return False


@dataclass(frozen=True, eq=False)
class GradientAscent(AttackState):
    """Projected gradient ascent, with each step size a share of the budget."""

    step_sizes: Sequence[float]

    def advance(self, step: int, loss: Tensor, gradient: Tensor | None) -> Self:
        assert gradient is not None
        return replace(self, point=self.ball.step(self.point, gradient, self.step_sizes[step]))


@dataclass(frozen=True, eq=False)
class Recorder(Rows):
    """Where an audit keeps what the loop finds."""

    results: WorstResults
    rows: Tensor  # N positions among the samples of `results`
    level: Tensor  # N positions among its budgets
    repeats: bool = False  # whether a sample may come more than once, at other budgets or from other starts

    def record(self, result: Evaluation) -> None:
        self.results.update(self.rows, self.level, result, self.repeats)

    def broken(self) -> Tensor:
        return self.results.margin[self.level, self.rows] > 0


@dataclass(frozen=True, eq=False)
class LoopEnd:
    """The M samples that were not dropped."""

    points: Tensor  # M×C×H×W, their final images as floats in [0, 1]
    positions: Tensor  # M, among the samples at the start
    state: AttackState  # from which another run can go on


def attack_loop(
    state: AttackState,
    evaluator: Evaluator,
    recorder: Recorder | None = None,
    *,
    stop_when_broken: bool = False,
) -> LoopEnd:
    """Evaluate the model and take a step, `state.steps` times.

    Args:
        state: The attack at its start, on N samples.
        evaluator: The model and the loss on those samples.
        recorder: Receives every evaluation, the last point's included.
        stop_when_broken: Drop the samples that the `recorder` has as broken, or that can stop early, at the steps
            that the device's pace allows. Only this makes the host wait for a GPU.
    """
    positions = torch.arange(len(state.point), device=state.point.device)
    for step in range(state.steps):
        result = evaluator.evaluate(state.point, gradient=state.uses_gradient)
        if recorder is not None:
            recorder.record(result)
        if (
            recorder is not None
            and stop_when_broken
            and pace(state.point).drops_samples_at(step, state.steps)
        ):
            done = recorder.broken() | state.can_stop_early(step, evaluator, result)
            active = (~done).nonzero()[:, 0]
            if not len(active):
                return LoopEnd(state.point[active], active, state[active])
            if len(active) < len(done):
                state, evaluator, result = state[active], evaluator[active], result[active]
                recorder, positions = recorder[active], positions[active]
        state = state.advance(step, result.loss, result.gradient)
    if recorder is None and not state.keeps_best:
        return LoopEnd(state.point, positions, state)  # nothing would read the last evaluation
    result = evaluator.evaluate(state.point)
    if recorder is not None:
        recorder.record(result)
    return LoopEnd(state.best_point(result.loss), positions, state)
