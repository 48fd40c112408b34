"""A default audit of a drowsiness model as a script of other libraries, for `default_audit`.

It skips what a careful author would: an iterative attack leaves out the images that a smaller budget broke, and APGD
also those that FGSM or PGD broke. It has no gradient-masking checks, and none of an audit's analyses.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import albumentations
import numpy as np
import torch
import torchattacks
from fairlearn.metrics import MetricFrame, false_negative_rate, false_positive_rate
from sklearn.metrics import accuracy_score
from torch import Tensor

from auditkit.attacks import BUDGETS
from benchmarks.attack_networks import Case, tensors
from benchmarks.attack_speed import Perturb
from benchmarks.breadth.corruptions import _likenesses

METRICS = {"accuracy": accuracy_score, "miss": false_negative_rate, "false_alarm": false_positive_rate}
RESAMPLES = 100


def _decisions(case: Case, pixels: Tensor, labels: Tensor, perturb: Callable[..., Tensor]) -> Tensor:
    if not len(pixels):
        return labels
    batches = zip(pixels.split(case.batch_size), labels.split(case.batch_size), strict=True)
    return torch.cat([case.net(perturb(*batch).detach()).argmax(dim=1) for batch in batches])


def attacked(case: Case, pgd: Perturb) -> list[Tensor]:
    """The decisions when clean, under FGSM and PGD at each budget, and last in the worst case at each."""
    pixels, labels = tensors(case.data, case.device)
    clean = _decisions(case, pixels, labels, lambda images, _: images)

    def on_survivors(decisions: Tensor, perturb: Callable[..., Tensor]) -> Tensor:
        right = decisions == labels
        return decisions.index_put((right,), _decisions(case, pixels[right], labels[right], perturb))

    single, iterated, worst = [], [clean], [clean]
    for eps in BUDGETS:
        single.append(_decisions(case, pixels, labels, torchattacks.FGSM(case.net, eps)))
        iterated.append(on_survivors(iterated[-1], partial(pgd, eps)))
        pooled = worst[-1].where((single[-1] == labels) & (iterated[-1] == labels), 1 - labels)
        worst.append(on_survivors(pooled, torchattacks.APGD(case.net, eps=eps, steps=50)))
    return [*single, *iterated, *worst[1:]]


def corrupted(case: Case, names: Sequence[str]) -> list[Tensor]:
    """The decisions under the nearest effect to each name. Erasing, among the cheapest, stands in for the rest."""
    labels, images = tensors(case.data, case.device)[1], case.data.read()
    side, _, channels = images[0].shape
    effects, found = _likenesses(max(side, 40)), []
    for name in names:
        steps = [
            getattr(albumentations, kind)(p=1, **how) for kind, how in effects.get(name, effects["occlusion"])
        ]
        transform = albumentations.Compose(steps)
        # Some effects take only three channels.
        repeats = (
            3 // channels if name in ("glare", "hard_shadow", "dirty_lens", "colour_cast", "infrared") else 1
        )
        changed = np.stack(
            [transform(image=image.repeat(repeats, 2))["image"][..., :channels] for image in images]
        )
        pixels = torch.from_numpy(changed).to(case.device).permute(0, 3, 1, 2).contiguous() / 255
        found.append(_decisions(case, pixels, labels, lambda images, _: images))
    return found


def by_group(case: Case, decisions: Tensor, groups: np.ndarray, intervals: bool = False) -> MetricFrame:
    bootstrap: dict[str, Any] = {"n_boot": RESAMPLES, "ci_quantiles": [0.025, 0.975]} if intervals else {}
    return MetricFrame(
        metrics=METRICS,
        y_true=np.asarray(case.data.targets, int),
        y_pred=decisions.cpu().numpy(),
        sensitive_features=groups,
        **bootstrap,
    )


def audit(case: Case, pgd: Perturb, corruptions: Sequence[str], groups: np.ndarray) -> list[MetricFrame]:
    """A table for each condition. The last six are the worst case."""
    return [by_group(case, each, groups) for each in (*corrupted(case, corruptions), *attacked(case, pgd))]
