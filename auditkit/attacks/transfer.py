"""Perturbations made on another model, and tried on the audited one."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

from auditkit.attacks.base import Attack, Budgets, check_steps
from auditkit.attacks.curves import Record
from auditkit.attacks.paper import PGD, PGDL2
from auditkit.attacks.problem import Victim
from auditkit.core.errors import InputError
from auditkit.losses import surrogate_loss
from auditkit.models.predictor import HasPredictor, LivePredictor, Predictor, live_predictor
from auditkit.similarity.faces import LUMA
from auditkit.tasks import Task


@dataclass(frozen=True)
class Transfer(Attack):
    """PGD on `surrogate`, an `Auditor` of a model with gradients for the same task.

    The surrogate is shown the audited model's input, at its own size and in its own colours.
    """

    surrogate: HasPredictor | Predictor
    eps: Budgets | None = None
    steps: int = 10
    norm: str = "Linf"

    access = "transfer"
    stops = False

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

    def _outputs(self, pixels: Tensor) -> Tensor:
        model, preprocessing = self._predictor.model, self._predictor.preprocessing
        seen = pixels.expand(-1, 3, -1, -1)
        if preprocessing.color == "gray":
            seen = (seen * seen.new_tensor(LUMA)[:, None, None]).sum(dim=1, keepdim=True)
        if preprocessing.size and tuple(preprocessing.size) != seen.shape[2:]:
            seen = functional.interpolate(seen, tuple(preprocessing.size), mode="bilinear", antialias=True)
        return model(seen.to(model.device)).to(pixels.device)

    def attack(self, block: Victim, record: Record) -> None:
        with self._predictor.model.evaluating():
            for batch in block.batches():
                clean = self._outputs(batch.pixels / 255)
                loss = surrogate_loss(self._predictor.task, batch.objective, clean)
                for level in range(record.first, len(record.levels)):
                    pgd = (PGD if self.norm == "Linf" else PGDL2)(record.levels[level], self.steps)
                    points = pgd.finish(
                        self._outputs, batch.ball(self.norm, record.radii[level]), loss, batch.keys
                    )
                    record.note(batch.rows, level, batch.ask(points))
