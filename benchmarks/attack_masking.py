"""Models that fool naive attacks: each must be broken like its plain twin, or be marked unreliable.

python -m benchmarks.attack_masking [--device cuda] [--synthetic]

Accuracy is the worst case of the standard attacks; "naive" is ten-step PGD under cross-entropy.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from auditkit import attacks
from benchmarks.attack_networks import WORST, Case, accuracies, arguments, curve, named, sweep


def odds(net: nn.Module, pixels: Tensor) -> Tensor:
    return net(pixels).diff(dim=1)


def disguises(plain: Case, other: Case) -> dict[str, Case]:
    """The plain network's decisions, or nearly, behind each kind of gradient masking."""

    def stray(pixels: Tensor) -> Tensor:
        change = other.net(pixels.flip(2))
        return change - change.detach()

    return {
        "one logit": plain.through(odds),
        "logits × 100": plain.through(lambda net, x: 100 * net(x)),
        "softmax": plain.through(lambda net, x: net(x).softmax(dim=1), output="probabilities"),
        "saturated sigmoid": plain.through(
            lambda net, x: (20 * odds(net, x)).sigmoid(), output="probabilities"
        ),
        "rounded input": plain.through(lambda net, x: net((x * 255).round() / 255)),
        "detached branch": plain.through(
            lambda net, x: 0.3 * net(x) + 0.7 * net(x).detach() + 0.3 * stray(x)
        ),
        "no_grad inside": plain.through(lambda net, x: torch.no_grad()(net)(x)),
        "random noise": plain.through(lambda net, x: net(x + 0.02 * torch.randn_like(x))),
        "rippled input": plain.through(lambda net, x: net(x + 1e-3 * (2e4 * x).sin())),
        "flat outputs": plain.flattened(),
    }


def naive(case: Case, eps: float, pixels: Tensor, labels: Tensor) -> Tensor:
    def loss(outputs: Tensor) -> Tensor:
        return functional.cross_entropy(outputs, labels.clamp(max=outputs.shape[1] - 1))

    return attacks.PGD(eps).perturb(case.net, pixels, loss)


def main() -> None:
    settings = arguments(__doc__, samples=300).parse_args()
    plain, other, capsules = (named("drowsiness", name, settings) for name in ("resnet", "cnn", "capsnet"))
    twins = {"plain": plain, "plain CNN": other, "robust": named("drowsiness", "robust", settings)}
    # The twin of a capsule network reads the difference of the same two lengths as a logit.
    twins["capsule twin"] = capsules.through(lambda net, x: 10 * net(x), output="logits")
    results = {}
    for name, case in (twins | disguises(plain, other) | {"capsule lengths": capsules}).items():
        report = case.audit(None)
        results[name], rows = accuracies(report, WORST), curve(report, WORST, "accuracy")
        reason = "" if rows["reliable"].all() else rows["reason"].iloc[0]
        above = max(
            results[name]
            - results["capsule twin" if "capsule" in name else name if name in twins else "plain"]
        )
        passed = not reason if name in twins else bool(reason) or above <= 2
        fooled = sweep(case, lambda *batch, case=case: naive(case, *batch), [8 / 255])[0]
        verdict = f"{'pass' if passed else 'FAIL'} {results[name]} {above:+.1f}"
        print(f"{name:18} {verdict}, naive at 8/255 {fooled}  {reason[:70]}", flush=True)


if __name__ == "__main__":
    main()
