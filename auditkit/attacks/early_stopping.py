"""Early stopping for the budget search."""

from dataclasses import dataclass

from torch import Tensor

from auditkit.attacks.ball import dot, per_image
from auditkit.attacks.gradients import Evaluation, Evaluator
from auditkit.attacks.loop import AttackState, GradientAscent
from auditkit.attacks.pacing import pace


def out_of_reach(
    state: AttackState,
    evaluator: Evaluator,
    result: Evaluation,
    least: float,
    caution: float,
    trend: Tensor | float = 0,
) -> Tensor:
    """Which samples survive something stronger than the remaining steps.

    The gradient says how much any other point within the budget could add, and how much enlarging the present
    perturbation would. The perturbation is enlarged, beyond the budget, by the share `least`, and further until
    it is worth `caution` times the former plus `trend`, the gain that recent steps promise. Then it is tried. The
    enlargement is a ratio of slopes and the verdict is the model's own, so outputs that are flat far from the
    threshold cannot pass for safety. An attack that has not converged is never cut short.
    """
    assert result.gradient is not None
    point, ball = state.point, state.ball
    perturbation = point - ball.centre
    gain = dot(result.gradient, perturbation)
    gain_left = dot(result.gradient, ball.corner(result.gradient) - point).clamp(min=0)
    enlargement = least + (caution * gain_left + trend) / gain
    converged = (gain > 0) & (enlargement < 1) & (result.margin <= 0)
    if evaluator.loss_is_margin:
        converged &= result.margin + enlargement * gain < 0  # saves a trial that would probably fail
    rows = slice(None) if pace(point).stacked else converged.nonzero()[:, 0]
    enlargement = enlargement.where(converged, 0)[rows]
    if len(enlargement):
        # These images lie outside the budget, so they are never recorded.
        enlarged = point[rows].addcmul(per_image(enlargement), perturbation[rows]).clamp_(0, 1)
        converged[rows] &= evaluator[rows].evaluate(enlarged).margin <= 0
    return converged


@dataclass(frozen=True, eq=False)
class EarlyStoppingAscent(GradientAscent):
    """An ascent that leaves a sample once it is out of reach."""

    def can_stop_early(self, step: int, evaluator: Evaluator, result: Evaluation) -> Tensor:
        return out_of_reach(self, evaluator, result, 0.1, 3 * 0.06 ** (step / self.steps))
