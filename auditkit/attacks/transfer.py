"""Perturbations made on another model, and tried on the audited one."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from auditkit.attacks.base import Attack, Budgets, check_steps
from auditkit.attacks.curves import WorstResults
from auditkit.attacks.pgd import PGD, PGDL2
from auditkit.attacks.problem import AttackProblem
from auditkit.core.conditions import ConditionKind
from auditkit.core.errors import InputError
from auditkit.losses import surrogate_loss
from auditkit.models.graphs.graph import NoGradient
from auditkit.models.predictor import HasPredictor, LivePredictor, Predictor, live_predictor
from auditkit.similarity.faces import LUMA
from auditkit.tasks import Task


@dataclass(frozen=True)
class Transfer(Attack):
    """PGD on a surrogate model, evaluated on the audited one.

    The surrogate is shown the audited model's input, at its own size and in its own colours.

    Args:
        surrogate: An `Auditor` of a model with gradients, for the same task.
        eps: One budget or several, in pixels from 0 to 1. By default `BUDGETS`, or `L2_BUDGETS` in L2.
        steps: The number of PGD iterations at each budget.
        norm: "Linf" or "L2".
    """

    surrogate: HasPredictor | Predictor
    eps: Budgets | None = None
    steps: int = 10
    norm: str = "Linf"

    access = ConditionKind.TRANSFER
    stops_when_broken = False

    def __post_init__(self) -> None:
        check_steps(self.steps)
        super().__post_init__()
        predictor = live_predictor(self.surrogate)
        if predictor is None or not predictor.differentiable:
            raise InputError(
                "Give Transfer an Auditor of a model with gradients, as in Transfer(Auditor(net, task))."
            )
        if self.aim == "impersonation":
            raise InputError(
                "A surrogate does not know the gallery, so it cannot impersonate; leave out aim=."
            )

    @property
    def _predictor(self) -> LivePredictor:
        predictor = live_predictor(self.surrogate)
        assert predictor is not None
        return predictor

    def check(self, task: Task) -> None:
        super().check(task)
        if (own := self._predictor.task.name) != task.name:
            raise InputError(f"Found a surrogate for {own}; give Transfer one for {task.name}.")
        model, preprocessing = self._predictor.model, self._predictor.preprocessing
        if model.borrows_gradients and preprocessing.size:
            height, width = preprocessing.size
            blank = torch.zeros(4, 1 if preprocessing.color == "gray" else 3, height, width * model.views)
            try:
                with model.evaluating(), torch.enable_grad():
                    model.gradient_model(blank.requires_grad_())
            except NoGradient as error:
                raise InputError(
                    f"The surrogate gives no gradients, as {error}; give Transfer another."
                ) from error

    def _outputs(self, pixels: Tensor) -> Tensor:
        model, preprocessing = self._predictor.model.gradient_model, self._predictor.preprocessing
        seen = pixels.expand(-1, 3, -1, -1)
        if preprocessing.color == "gray":
            seen = (seen * seen.new_tensor(LUMA)[:, None, None]).sum(dim=1, keepdim=True)
        if preprocessing.size and tuple(preprocessing.size) != seen.shape[2:]:
            seen = functional.interpolate(seen, tuple(preprocessing.size), mode="bilinear", antialias=True)
        return model(seen.to(model.device)).to(pixels.device)

    def attack_block(self, block: AttackProblem, results: WorstResults) -> None:
        with self._predictor.model.evaluating():
            for batch in block.batches():
                clean = self._outputs(batch.pixels / 255)
                loss = surrogate_loss(self._predictor.task, batch.objective, clean)
                for level in results.attacked_levels:
                    pgd = (PGD if self.norm == "Linf" else PGDL2)(results.levels[level], self.steps)
                    points = pgd.maximise(
                        self._outputs, batch.ball(self.norm, results.radii[level]), loss, batch.keys
                    )
                    results.update(batch.rows, level, batch.evaluate(points))
