"""Any attack of the torchattacks package, on a classifier with any form of output."""

import inspect
import threading
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from auditkit.attacks.base import Attack, Budgets
from auditkit.attacks.curves import WorstResults
from auditkit.attacks.problem import AttackProblem
from auditkit.core.caveats import Caveat, Code, caveat
from auditkit.core.conditions import ConditionKind
from auditkit.core.errors import InputError, first_line, require, unknown
from auditkit.losses import objective_type
from auditkit.tasks import Task

EUCLIDEAN = ("CW", "DeepFool", "PGDL2", "PGDRSL2")  # they have no `norm` argument to say so
SPARSE = ("EADEN", "EADL1", "JSMA", "OnePixel", "Pixle", "SparseFool")
GRADIENT_FREE = ("GN", "OnePixel", "Pixle", "SPSA", "Square", "VANILA")
_GLOBAL_GENERATOR = threading.Lock()  # shards may run on several threads


class _Classifier(torch.nn.Module):
    """Logits as torchattacks expects them: at least four, and too close for a softmax to saturate."""

    def __init__(self, problem: AttackProblem, scale: float) -> None:
        super().__init__()
        self.problem, self.scale = problem, scale
        # torchattacks finds the device from a parameter.
        self.anchor = torch.nn.Parameter(torch.zeros(1, device=problem.pixels.device), requires_grad=False)

    def forward(self, pixels: Tensor) -> Tensor:
        problem = self.problem
        logits = problem.objective.classes(problem.gradient_model(pixels))[0] / self.scale
        # A model that detaches its output would stop torchattacks; this gives it a gradient of zero.
        logits = logits + 0 * pixels.flatten(1)[:, :1]
        never = -1e3 - torch.arange(max(4 - logits.shape[1], 0), device=logits.device)
        return torch.cat([logits, never.expand(len(logits), -1)], dim=1)


@dataclass(frozen=True, init=False)
class TorchAttack(Attack):
    """A torchattacks attack, by name or class, with its own arguments as keywords.

    Its `eps` is set to each budget, and an `alpha` that is not given keeps its usual share of that. What it
    returns is projected into the budget, so attacks without one, such as DeepFool, give a curve too.

    Args:
        method: The attack's name in torchattacks, or its class.
        eps: One budget or several, in pixels from 0 to 1. By default `BUDGETS`, or `L2_BUDGETS` in L2.
        norm: "Linf" or "L2". By default "L2" for attacks that are known to use it, such as CW.
        options: The attack's own arguments.
        **more: The same, as keywords.
    """

    method: Any
    eps: Budgets | None
    norm: str = "Linf"
    options: dict[str, Any] = field(default_factory=dict, hash=False)

    def __init__(
        self,
        method: Any,
        eps: Budgets | None = None,
        *,
        norm: str | None = None,
        name: str = "",
        aim: str | None = None,
        mask: Any = None,
        options: dict[str, Any] | None = None,
        **more: Any,
    ) -> None:
        package = require("torchattacks", "torchattacks")
        known = {key: value for key, value in vars(package).items() if inspect.isclass(value)}
        if isinstance(method, str) and method not in known:
            raise unknown("torchattacks attack", method, known)
        method = known[method] if isinstance(method, str) else method
        if not inspect.isclass(method):
            raise InputError('Give TorchAttack the name or class of an attack, as in TorchAttack("MIFGSM").')
        options = (options or {}) | more
        accepted = [key for key in inspect.signature(method).parameters if key != "model"]
        if odd := [key for key in options if key not in accepted]:
            raise unknown(f"{method.__name__} argument", odd[0], accepted)
        norm = norm or ("L2" if method.__name__ in EUCLIDEAN else "Linf")
        vars(self).update(method=method, eps=eps, norm=norm, name=name, aim=aim, mask=mask, options=options)
        self.__post_init__()

    @property
    def title(self) -> str:
        return f"torchattacks {self.method.__name__}"

    @property
    def access(self) -> ConditionKind:  # type: ignore[override]
        return (
            ConditionKind.GRADIENT_FREE if self.method.__name__ in GRADIENT_FREE else ConditionKind.GRADIENT
        )

    @property
    def direct(self) -> bool:
        return self.method.__name__ not in (*SPARSE, "TPGD")

    @property
    def limitation(self) -> Caveat | None:
        sparse = self.method.__name__ in SPARSE and self.norm == "Linf" and self.levels[0] < 1
        return caveat(Code.SPARSE_ATTACK_CLIPPED) if sparse else None

    def _arguments(self, budget: float, classes: int) -> dict[str, Any]:
        usual = inspect.signature(self.method).parameters
        ours: dict[str, Any] = {"eps": budget, "norm": self.norm, "n_classes": classes}
        if "alpha" in usual and "eps" in usual:
            ours["alpha"] = budget * usual["alpha"].default / usual["eps"].default
        return {key: value for key, value in ours.items() if key in usual} | self.options

    def check(self, task: Task) -> None:
        super().check(task)
        if not (kind := objective_type(task)).classifies:
            raise InputError(
                f"TorchAttack needs a classifier, not a model for {kind.task_name}; use PGD or APGD."
            )

    def attack_block(self, block: AttackProblem, results: WorstResults) -> None:
        logits = block.objective.classes(block.clean)[0]
        scale = max(float(logits.topk(2).values.diff().abs().max()) / 10, 1)
        bounded = "eps" in inspect.signature(self.method).parameters
        levels = results.attacked_levels
        for run in [[level] for level in levels] if bounded else [list(levels)]:
            for batch in block[results.survived(block.rows) > run[0]].batches():
                attack = self.method(
                    _Classifier(batch, scale), **self._arguments(results.levels[run[-1]], logits.shape[1])
                )
                # torchattacks draws from the global generator, and some of its attacks seed it.
                with (
                    _GLOBAL_GENERATOR,
                    torch.random.fork_rng([batch.keys.device] if batch.keys.is_cuda else []),
                    torch.enable_grad(),
                ):
                    torch.manual_seed(int(batch.keys.min()))
                    points = self._points(attack, batch)
                for level in run:
                    ball = batch.ball(self.norm, results.radii[level])
                    results.update(batch.rows, level, batch.evaluate(ball.project(points.nan_to_num())))

    def _points(self, attack: Any, batch: AttackProblem) -> Tensor:
        try:
            return attack(batch.pixels / 255, batch.objective.classes(batch.clean)[1]).detach()
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            raise InputError(
                f"{self.title} failed on images of shape {tuple(batch.pixels.shape[1:])} ({first_line(error)}); "
                "some of its attacks need three channels or a least size, so choose another."
            ) from error
