"""Early stopping for the budget search."""

from dataclasses import dataclass

from torch import Tensor

from auditkit.attacks.ball import dot, per_image
from auditkit.attacks.gradients import Evaluation, Evaluator
from auditkit.attacks.loop import GradientAscent


@dataclass(frozen=True, eq=False)
class EarlyStoppingAscent(GradientAscent):
    """An ascent that leaves a sample once it has survived something stronger than the remaining steps.

    The gradient says how much any other point within the budget could add, and how much enlarging the present
    perturbation would. The perturbation is enlarged, beyond the budget, until it is worth several times the
    former, and tried. The enlargement is a ratio of slopes and the verdict is the model's own, so outputs that
    are flat far from the threshold cannot pass for safety. An attack that has not converged is never cut short.
    """

    def can_stop_early(self, step: int, evaluator: Evaluator, result: Evaluation) -> Tensor:
        assert result.gradient is not None
        perturbation = self.point - self.ball.centre
        gain = dot(result.gradient, perturbation)
        gain_left = dot(result.gradient, self.ball.corner(result.gradient) - self.point).clamp(min=0)
        enlargement = 0.1 + 3 * 0.06 ** (step / self.steps) * gain_left / gain
        converged = (gain > 0) & (enlargement < 1) & (result.margin <= 0)
        if evaluator.loss_is_margin:
            converged &= result.margin + enlargement * gain < 0  # saves a trial that would probably fail
        rows = converged.nonzero()[:, 0]
        if len(rows):
            # These images lie outside the budget, so they are never recorded.
            enlarged = self.point[rows] + per_image(enlargement[rows]) * perturbation[rows]
            converged[rows] = evaluator[rows].evaluate(enlarged.clamp_(0, 1)).margin <= 0
        return converged
