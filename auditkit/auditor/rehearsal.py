"""The preflight: the model on a few images of each dataset, before the long run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from auditkit.auditor.geometry import follows_points
from auditkit.auditor.ledger import Ledger
from auditkit.auditor.pipeline import Inputs, Pipeline
from auditkit.auditor.reading import chunks
from auditkit.core.caveats import Caveat, Code, caveat
from auditkit.core.errors import InputError
from auditkit.corruptions import Corruption
from auditkit.datasets import Dataset
from auditkit.models import Predictions, preflight
from auditkit.tasks import Keypoints

TRIED = 24  # images of each dataset in the preflight


@dataclass(frozen=True, eq=False)
class Rehearsal:
    """What a few images of one dataset show."""

    images: list[np.ndarray]
    inputs: Inputs
    outputs: np.ndarray
    blank: np.ndarray  # the prediction for no face


def rehearse(pipeline: Pipeline, name: str, dataset: Dataset) -> Rehearsal:
    """Try the model on a few images, so that a mistake shows before the long run."""
    order = np.random.default_rng(0).permutation(len(dataset))
    for rows in chunks(order, 1, most=TRIED)[:20]:
        rows = np.sort(rows)
        images = dataset.read(rows)
        if parts := pipeline.inputs(dataset, rows, images):
            break
    else:
        cause = "could be read" if all(image is None for image in images) else "gave crop= a face"
        raise InputError(
            f"None of the images of {name!r} that were tried {cause}; check the files and crop=."
        )
    inputs = max(parts, key=lambda part: len(part.rows))
    if isinstance(pipeline.model, Predictions):
        pipeline.model.outputs(name, dataset.ids)  # a missing row is an error, and should be one now
    else:
        preflight(pipeline.model, inputs.pixels[:2])
    outputs = pipeline.outputs(name, dataset, inputs)
    blank = np.full_like(pipeline.task.decode(outputs, inputs.input_map)[0], np.nan)
    try:
        pipeline.task.check(outputs, inputs.input_map, dataset.select(inputs.rows))
    except InputError:
        if (
            pipeline.task.locates
            or isinstance(pipeline.model, Predictions)
            or not pipeline.model.differentiable
        ):
            raise
        # A weak model's logits can all lie in [0, 1]. On wild inputs they leave it, and probabilities cannot.
        noise = torch.randn(inputs.pixels[[0] * 16].shape, generator=torch.Generator().manual_seed(0))
        wild = pipeline.outputs(
            name, dataset, replace(inputs, pixels=noise * torch.logspace(2, 4, 16).view(-1, 1, 1, 1))
        )
        if not ((wild < 0) | (wild > 1)).any() or not ((outputs >= 0) & (outputs <= 1)).all():
            raise
        pipeline.task.check(np.concatenate([outputs, wild]), inputs.input_map, dataset.select(inputs.rows))
    return Rehearsal([image for image in images if image is not None], inputs, outputs, blank)


def try_out(
    ledger: Ledger,
    pipeline: Pipeline,
    datasets: Mapping[str, Dataset],
    rehearsals: Mapping[str, Rehearsal],
    corruptions: Sequence[Corruption],
) -> list[Caveat]:
    """Try users' own corruptions and the model's steadiness; return the reasons to doubt every figure."""
    for name, rehearsal in rehearsals.items():
        images, follow = rehearsal.images[:2], follows_points(pipeline, datasets[name])
        for corruption in corruptions:
            corruption.apply(images, corruption.levels[0], np.arange(len(images)), follow=follow)
        if isinstance(pipeline.task, Keypoints):
            tried = datasets[name].select(rehearsal.inputs.rows)
            for sentence in pipeline.task.offsets(rehearsal.outputs, rehearsal.inputs.input_map, tried):
                ledger.note(caveat(Code.CONSTANT_OFFSET, text=sentence), name)
    for sentence in pipeline.model.notes:
        ledger.note(caveat(Code.MODEL_NOTE, text=sentence))
    if isinstance(pipeline.model, Predictions):
        return []
    sentences = preflight(pipeline.model, next(iter(rehearsals.values())).inputs.pixels[:8])
    for sentence in sentences:
        ledger.note(caveat(Code.NOT_DETERMINISTIC, text=sentence))
    reasons = [caveat(Code.NOT_REPEATABLE)] if sentences else []
    if pipeline.model.choice.notes:
        reasons.append(caveat(Code.OUTPUT_GUESSED))
    return reasons
