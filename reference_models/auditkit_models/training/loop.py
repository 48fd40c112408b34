"""The one training loop."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from auditkit import attacks
from auditkit.core.errors import InputError, unknown
from auditkit.core.writing import replacing
from auditkit.losses import kl_divergence

from .examples import Examples
from .losses import Loss
from .recipes import Recipe

Progress = Callable[[int, float], None]  # the epochs done, and the last one's mean loss

SCHEDULES: dict[str, Callable[[int, int], float]] = {
    "constant": lambda step, steps: 1.0,
    "exponential": lambda step, steps: 0.96 ** (step / 2000),
    "cosine": lambda step, steps: (
        min(1, 20 * (step + 1) / steps) * (1 + math.cos(math.pi * step / steps)) / 2
    ),
}
_SECONDS_BETWEEN_CHECKPOINTS = 20


@dataclass(frozen=True)
class Checkpoint:
    """Where an unfinished run is kept. `run` names its recipe, data and seed."""

    path: Path
    run: str

    def save(self, epochs: int, learner: nn.Module, optimiser: torch.optim.Optimizer) -> None:
        with replacing(self.path) as draft:
            torch.save((self.run, epochs, learner.state_dict(), optimiser.state_dict()), draft)

    def restore(self, learner: nn.Module, optimiser: torch.optim.Optimizer) -> int:
        """The number of epochs already done."""
        if not self.path.exists():
            return 0
        try:
            run, epochs, weights, moments = torch.load(self.path, "cpu", weights_only=True)
        except Exception as error:
            raise InputError(f"{self.path} is not a checkpoint; delete it to start again.") from error
        if run != self.run:
            raise InputError(
                f"{self.path} is the checkpoint of another recipe, data or seed; "
                "repeat that command to finish it, or delete the file to start again."
            )
        learner.load_state_dict(weights)
        optimiser.load_state_dict(moments)
        return epochs


def training_attack(recipe: Recipe) -> Any:
    """The recipe's attack at its budget, or None."""
    if recipe.attack is None:
        return None
    known: dict[str, Any] = {
        attack.name: type(attack) for attack in (*attacks.PAPER, attacks.APGD(), attacks.Square())
    }
    name = next((name for name in known if name.lower() == recipe.attack.lower()), None)
    if name is None:
        raise unknown("attack", recipe.attack, known)
    budget = {"GN": 0.1, "PGDL2": 1.0}.get(name, 8 / 255) if recipe.budget is None else recipe.budget
    classes = {"divergence": _binary_divergence} if name == "TPGD" and recipe.goal == "drowsiness" else {}
    return known[name](budget, **classes)


def _binary_divergence(logits: Tensor, clean: Tensor) -> Tensor:
    return kl_divergence(F.pad(logits, (1, 0)), F.pad(clean, (1, 0)))


def mixes_precision(device: torch.device) -> bool:
    """Whether to train in bfloat16: on a GPU, and on a CPU that has instructions for it."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities: Any = getattr(torch.cpu, "get_capabilities", dict)()  # older releases of torch cannot say
    return device.type == "cpu" and capabilities.get("avx512_bf16", False)


def fit(
    network: nn.Module,
    loss: Loss,
    examples: Examples,
    recipe: Recipe,
    seed: int,
    checkpoint: Checkpoint | None = None,
    progress: Progress | None = None,
) -> None:
    """Train `network` in place. The last epoch's weights stand: no data chooses among them."""
    if recipe.schedule not in SCHEDULES:
        raise unknown("schedule", recipe.schedule, SCHEDULES)
    device, attack = examples.targets.device, training_attack(recipe)
    learner = nn.ModuleList(part for part in (network, loss) if isinstance(part, nn.Module)).to(device)
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
    learnt = [weights for weights in learner.parameters() if weights.requires_grad]
    groups: list[dict[str, Any]] = [
        {"params": [weights for weights in learnt if weights.ndim > 1], "weight_decay": recipe.weight_decay},
        {"params": [weights for weights in learnt if weights.ndim <= 1], "weight_decay": 0.0},
    ]
    optimiser = torch.optim.AdamW(groups)

    mixed = mixes_precision(device)

    def forward(pixels: Tensor) -> Tensor:
        with torch.autocast(device.type, torch.bfloat16, enabled=mixed):
            return network(pixels).float()

    steps, saved = examples.steps(recipe), -math.inf
    for epoch in range(checkpoint.restore(learner, optimiser) if checkpoint else 0, recipe.epochs):
        # Each epoch has its own seed, so a resumed run draws what an unbroken one would.
        torch.manual_seed(int(np.random.SeedSequence([seed, epoch]).generate_state(1)[0]))
        learner.train()
        losses = []
        for step, (pixels, targets) in enumerate(examples.batches(recipe), epoch * steps):
            if attack:
                network.eval()
                pixels = attack.perturb(forward, pixels, lambda outputs, truth=targets: loss(outputs, truth))
                network.train()
            for group in optimiser.param_groups:
                group["lr"] = recipe.learning_rate * SCHEDULES[recipe.schedule](step, recipe.epochs * steps)
            error = loss(forward(pixels), targets).mean()
            optimiser.zero_grad()
            error.backward()
            optimiser.step()
            losses.append(error.detach())
        mean = torch.stack(losses).mean().item()
        if not math.isfinite(mean):
            raise InputError(f"The loss became {mean} in epoch {epoch + 1}; lower the learning rate.")
        # A GPU would not repeat the last epochs bit for bit, and a next stage's checkpoint names these weights.
        last = epoch + 1 == recipe.epochs
        if checkpoint and (last or time.monotonic() > saved + _SECONDS_BETWEEN_CHECKPOINTS):
            checkpoint.save(epoch + 1, learner, optimiser)
            saved = time.monotonic()
        if progress:
            progress(epoch + 1, mean)
