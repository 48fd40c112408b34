"""Capsule routing against the textbook layer, forward and backward: python benchmarks/routing.py"""

import statistics
import time
from functools import partial

import torch

from auditkit_models.networks import Routing, squash

# Batch, input capsules and output capsules of each paper's network.
SHAPES = {"Sabour, MNIST": (32, 1152, 10), "Hollósi, 48 px": (16, 8192, 15), "Haq, 30 px": (16, 1568, 42)}
VOTES = {
    "matmul": lambda weight, capsules: (weight @ capsules[:, :, None, :, None]).squeeze(-1),
    "einsum": lambda weight, capsules: torch.einsum("ijed,nid->nije", weight, capsules),
}


def textbook(form, weight, capsules, iterations=3):
    """Sabour's Procedure 1, on stored N×I×J×E votes."""
    votes = VOTES[form](weight, capsules)
    logits = votes.new_zeros(votes.shape[:3])
    for iteration in range(iterations):
        outputs = squash((logits.softmax(2)[..., None] * votes).sum(1))
        if iteration < iterations - 1:
            logits = logits + (votes * outputs[:, None]).sum(-1)
    return outputs


def seconds(layer, weight, capsules):
    """Wall and CPU seconds of one forward and backward pass."""
    wall, cpu = time.perf_counter(), time.process_time()
    gradients = torch.autograd.grad(layer(capsules).square().sum(), [weight, capsules])
    gradients[1][0, 0, 0].item()  # waits for a GPU
    return time.perf_counter() - wall, time.process_time() - cpu


def compare(batch, inputs, outputs, device, rounds=5):
    capsules = squash(torch.randn(batch, inputs, 8, device=device)).requires_grad_()
    dynamic, uniform = (Routing(inputs, outputs, iterations=count).to(device) for count in (3, 1))
    uniform.weight = dynamic.weight
    weight = dynamic.weight.detach().permute(3, 0, 1, 2).contiguous().requires_grad_()
    with torch.no_grad():
        for layer in (dynamic, uniform):
            difference = layer(capsules) - textbook("einsum", weight, capsules, layer.iterations)
            print(f"  largest difference with {layer.iterations} iterations: {difference.abs().max():.1e}")
    layers = {f"textbook, {form}": (partial(textbook, form, weight), weight) for form in VOTES}
    layers |= {"dynamic": (dynamic, dynamic.weight), "uniform": (uniform, uniform.weight)}
    runs = [{name: seconds(*layer, capsules) for name, layer in layers.items()} for _ in range(rounds + 1)][
        1:
    ]
    wall, cpu = ({name: statistics.median(run[name][i] for run in runs) for name in layers} for i in (0, 1))
    clock = cpu if device == "cpu" and torch.get_num_threads() == 1 else wall
    fastest = min(clock[f"textbook, {form}"] for form in VOTES)
    for name in layers:
        print(f"  {name:17} {wall[name]:8.4f} s wall {cpu[name]:8.4f} s CPU {fastest / clock[name]:6.1f}×")


if __name__ == "__main__":
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    for name, shape in SHAPES.items():
        print(f"{name}: batch {shape[0]}, {shape[1]} to {shape[2]} capsules, on {device}")
        compare(*shape, device)
