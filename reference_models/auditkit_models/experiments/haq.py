"""Haq and others: CapsNet-FR and its baselines, under resolution, pose, occlusion, lighting, rotation and blur."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from auditkit.auditor import Auditor
from auditkit.core.errors import InputError, unknown
from auditkit.corruptions import Builtin
from auditkit.datasets import BOX, Dataset
from auditkit.models import Aligner, Box, Preprocessing
from auditkit.report import Report
from auditkit.tasks import Recognition

from ..baselines import FusedViews, NearestMean, Scorer, boosted_lda, eigenfaces, pal
from ..model import load
from ..training import RECIPES, Recipe, split
from ..training.examples import prepared_chunks
from .trials import Experiment, Train, Trial, with_intervals

SIZES = (128, 40, 30)
TURNED, PLAIN = "CapsNet-FR 40, trained on turns", "plain CapsNet"
MODELS = (
    *(f"CapsNet-FR {size}" for size in SIZES),
    TURNED,
    PLAIN,
    "CNN embedding",
    "MM-DFR",
    "Eigenfaces",
    "boosted LDA",
    "PAL",
)
TURNS = ("turn_90", "turn_180", "turn_270")
CORRUPTIONS = [
    *(
        Builtin(name, [3])
        for name in ("occlusion", "sunglasses", "mask", "low_light", "side_light", "defocus")
    ),
    *map(Builtin, TURNS),
]


def haq(
    name: str,
    dataset: Dataset,
    *,
    by: str | None = None,
    hold_out: str | None = None,
    align: str = "landmarks5-cnn",
    centre: float = 1.0,
    paper: bool = False,
    seed: int = 0,
    device: str | None = None,
    **audit: Any,
) -> Experiment:
    """Ten closed-set recognisers, tested on a fifth of each person's images or on `hold_out`, as "series=2".

    Faces are aligned first and corrupted afterwards, or alignment would undo the rotations. Plain CapsNet sees
    the dataset's face boxes or, without them, the central share `centre` of each image. With `align="none"`, for
    faces that come aligned, all see that.
    """
    if by is not None and by not in dataset.attributes:
        raise unknown("attribute", by, dataset.attributes)
    capsnet = RECIPES["recognition-capsnet-paper" if paper else "recognition-capsnet"]
    held = _held_out(capsnet, dataset, hold_out, seed)
    boxed = _with_square_boxes(dataset, centre)
    plain = aligned = _cut(boxed, Box())
    if align != "none":
        landmarks = load(align).auditor(device=device, crop=Box(margin=0.25))
        aligned = _cut(boxed, Aligner(landmarks, margin=capsnet.margin))

    def at(size: int, recipe: Recipe = capsnet) -> Recipe:
        # The slim stems halve even a small input.
        slim = {"side": min(size // 2, 32)} if "widths" in recipe.options else {}
        return replace(recipe.with_options(**slim), crop=None, size=size)

    capsnet = at(40)
    turning = replace(capsnet.augmentation, quarter_turns=0.5, blur=max(capsnet.augmentation.blur, 0.015))
    embedding = replace(at(40, RECIPES["recognition-cnn"]), epochs=capsnet.epochs)
    views = replace(
        embedding, goal="identities", architecture="multiview", options={}, loss="softmax_of_each_view"
    )
    audit = {"corruptions": CORRUPTIONS, **audit}

    def trial(title: str, recipe: Recipe, faces: Dataset = aligned, **own: Any) -> Trial:
        return Trial(
            title, recipe, {name: faces.select(~held)}, {name: faces.select(held)}, audit, seed, **own
        )

    trials = [
        *(trial(f"CapsNet-FR {size}", at(size)) for size in SIZES),
        trial(TURNED, replace(capsnet, augmentation=turning)),
        *([] if aligned is plain else [trial(PLAIN, capsnet, plain)]),
        trial("CNN embedding", embedding, auditor=_nearest_mean),
        trial("MM-DFR", views, auditor=_fused_views),
        trial("Eigenfaces", replace(capsnet, color="gray"), auditor=partial(_classical, eigenfaces)),
        trial("boosted LDA", replace(capsnet, color="gray"), auditor=partial(_classical, boosted_lda)),
        trial("PAL", replace(capsnet, color="gray"), auditor=partial(_classical, pal)),
    ]
    return Experiment(trials, partial(_tables, by))


def _held_out(recipe: Recipe, dataset: Dataset, condition: str | None, seed: int) -> np.ndarray:
    held = np.isin(dataset.ids, split(recipe, {"data": dataset}, seed=seed)[1]["data"].ids)
    if condition is None:
        return held
    attribute, _, value = condition.partition("=")
    if attribute not in dataset.attributes:
        raise unknown("attribute", attribute, dataset.attributes)
    held = (dataset.attributes[attribute].astype(str) == value).to_numpy()
    if not held.any() or not set(dataset.targets[held]) <= set(dataset.targets[~held]):
        raise InputError(
            f"{condition} holds out {held.sum()} of {len(held)} images; it must leave each person some to learn."
        )
    return held


def _with_square_boxes(dataset: Dataset, share: float) -> Dataset:
    """The dataset's own boxes or, without them, the central `share` of each image, widened to squares."""
    if set(BOX) <= set(dataset.attributes):
        start, end = np.hsplit(Box().boxes(dataset.attributes), 2)
    else:
        images = (dataset.read([row])[0] for row in range(len(dataset)))
        sizes = np.array([(np.nan, np.nan) if image is None else image.shape[1::-1] for image in images])
        start, end = sizes * (1 - share) / 2, sizes * (1 + share) / 2
    middle, reach = (start + end) / 2, (end - start).max(1, keepdims=True) / 2
    boxes = dict(zip(BOX, np.hstack([middle - reach, middle + reach]).T, strict=True))
    return dataset.replace(attributes=dataset.attributes.assign(**boxes))


def _cut(dataset: Dataset, crop: Any, side: int = SIZES[0]) -> Dataset:
    """The cropped faces as a dataset. One that is not found stays black, and so counts as an error."""
    faces, preprocessing = (
        np.zeros((len(dataset), side, side, 3), np.uint8),
        Preprocessing((side, side), crop=crop),
    )
    for rows, prepared in prepared_chunks(dataset, preprocessing):
        faces[rows] = prepared.pixels.permute(0, 2, 3, 1).numpy()
    attributes = dataset.attributes.drop(columns=list(BOX), errors="ignore")
    return Dataset(faces, dataset.targets, subjects=dataset.targets, attributes=attributes, ids=dataset.ids)


def _gallery(trial: Trial) -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
    """The training faces and identities, and the arguments of an auditor that sees faces alike."""
    (data,), recipe = trial.training.values(), trial.recipe
    seeing: dict[str, Any] = {"size": (recipe.size, recipe.size), "color": recipe.color}
    faces = [
        part.pixels.permute(0, 2, 3, 1).numpy() for _, part in prepared_chunks(data, Preprocessing(**seeing))
    ]
    identities = data.targets.astype(str)
    task = Recognition("scores", identities=np.unique(identities).tolist())
    return np.concatenate(faces), identities, seeing | {"task": task, "name": trial.name}


def _classical(fit: Callable[..., Scorer], trial: Trial, trained: Train, device: str | None) -> Auditor:
    faces, identities, arguments = _gallery(trial)
    return Auditor(fit(faces, identities, trial.seed), **arguments)


def _nearest_mean(trial: Trial, trained: Train, device: str | None) -> Auditor:
    faces, identities, arguments = _gallery(trial)
    return Auditor(NearestMean(trained().network, faces, identities), device=device, **arguments)


def _fused_views(trial: Trial, trained: Train, device: str | None) -> Auditor:
    faces, identities, arguments = _gallery(trial)
    views: Any = trained().network
    fused = FusedViews(views, faces, trial.seed)
    return Auditor(NearestMean(fused, faces, identities), device=device, **arguments)


def _tables(by: str | None, report: Report) -> dict[str, pd.DataFrame]:
    rank1 = report.metrics(metric="rank1")
    others = rank1.pivot_table("value", "model", "condition", sort=False, observed=True).drop(columns="clean")
    tables = {
        "Rank-1 accuracy": with_intervals(rank1[rank1["condition"] == "clean"], "model", "dataset", ".1%"),
        "Under corruptions": others.map("{:.1%}".format),
    }
    if by:
        groups = report.metrics(by, condition="clean", metric="rank1")
        tables[f"By {by}"] = groups.pivot_table("value", "model", by, sort=False).map("{:.1%}".format)
    return tables
