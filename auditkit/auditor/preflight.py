"""Step 2, the preflight: the model on a few images of each dataset, so that a mistake shows before the long run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from auditkit.auditor.plan import Plan
from auditkit.core.caveats import Caveat, Code, Note, caveat
from auditkit.core.errors import InputError
from auditkit.datasets import Dataset
from auditkit.evaluation.clean import Preview
from auditkit.evaluation.geometry import follows_points
from auditkit.evaluation.reading import chunks
from auditkit.models import preflight as check_model
from auditkit.models.gradient_check import with_checked_gradients
from auditkit.models.inputs import Inputs
from auditkit.models.predictor import Predictor, live_predictor
from auditkit.models.preflight import MIN_BATCH
from auditkit.tasks.protocol import has_face

LARGE_INPUT = 2**20  # pixels
TRIED = 24  # images of each dataset


@dataclass(frozen=True, eq=False)
class Preflight:
    previews: Mapping[str, Preview]  # by dataset
    constant: frozenset[str]  # the datasets whose different images all gave the same raw outputs
    notes: Sequence[Note]
    caveats: Sequence[Caveat]  # which make every result unreliable


def with_checked_stand_in(predictor: Predictor, datasets: Mapping[str, Dataset]) -> Predictor:
    """The predictor, without the gradients of a torch copy or a twin that fails on a few images.

    This comes before the plan, whose attacks depend on it.
    """
    live = live_predictor(predictor)
    if live is None or not live.model.borrows_gradients:
        return predictor
    with live.running():
        pixels = _first_inputs(live, *next(iter(datasets.items())))[1][0].pixels
        check_model(live.model, pixels[:2])
        return replace(live, model=with_checked_gradients(live.model, pixels[:8]))


def preflight(plan: Plan) -> Preflight:
    """Raise an InputError if the model, the crop or a corruption does not run, or the task cannot read the outputs."""
    predictor, live = plan.predictor, live_predictor(plan.predictor)
    previews, constant, notes, caveats = {}, set(), [], []
    for name, dataset in plan.datasets.items():
        images, parts = _first_inputs(predictor, name, dataset)
        previews[name] = preview = _preview(predictor, name, dataset, images, parts[0])
        if _is_constant(predictor, name, dataset, parts, preview.outputs):
            constant.add(name)
        two, follow = images[:2], follows_points(predictor, dataset)
        for corruption in plan.corruptions:
            corruption.apply(two, corruption.levels[0], np.arange(len(two)), follow=follow)
        tried = dataset.select(preview.inputs.rows)
        for text in predictor.task.offsets(preview.outputs, preview.inputs.input_map, tried):
            notes.append(Note(caveat(Code.CONSTANT_OFFSET, text=text), name))
    notes += [Note(caveat(Code.MODEL_NOTE, text=text)) for text in predictor.model.notes]
    if live is not None:
        for text in check_model(live.model, next(iter(previews.values())).inputs.pixels[:8]):
            notes.append(Note(caveat(Code.NOT_DETERMINISTIC, text=text)))
            caveats.append(caveat(Code.NOT_REPEATABLE))
        if live.model.choice.notes:
            caveats.append(caveat(Code.OUTPUT_GUESSED))
    return Preflight(previews, frozenset(constant), notes, caveats)


def _first_inputs(predictor: Predictor, name: str, dataset: Dataset) -> tuple[list[np.ndarray], list[Inputs]]:
    """A few readable images, and their inputs, those of the commonest shape first."""
    order = np.random.default_rng(0).permutation(len(dataset))
    for rows in map(np.sort, chunks(order, 1, most=TRIED)[:20]):
        images = dataset.read(rows)
        parts = predictor.inputs(dataset, rows, images)
        if parts:
            readable = [image for image in images if image is not None]
            if parts[0].pixels[0, 0].numel() > LARGE_INPUT:  # the checks hold many copies, as floats
                parts = [part[np.arange(len(part.rows))[:MIN_BATCH]] for part in parts]
            return readable, sorted(parts, key=lambda part: -len(part.rows))
    cause = "could be read" if all(image is None for image in images) else "gave crop= a face"
    raise InputError(f"None of the images of {name!r} that were tried {cause}; check the files and crop=.")


def _preview(
    predictor: Predictor, name: str, dataset: Dataset, images: list[np.ndarray], inputs: Inputs
) -> Preview:
    task, live, tried = predictor.task, live_predictor(predictor), dataset.select(inputs.rows)
    if live is not None:
        check_model(live.model, inputs.pixels[:2])
    outputs = predictor.outputs(name, dataset, inputs)
    blank = np.full_like(task.decode(outputs, inputs.input_map)[0], np.nan)
    try:
        task.check(outputs, inputs.input_map, tried)
    except InputError:
        if task.locates or live is None or not live.differentiable or live.model.takes_uint8:
            raise
        # A weak model's logits can all lie in [0, 1]. On extreme inputs they leave it, and probabilities cannot.
        noise = torch.randn(inputs.pixels[[0] * 16].shape, generator=torch.Generator().manual_seed(0))
        extreme = live.forward(noise * torch.logspace(2, 4, 16).view(-1, 1, 1, 1))
        if not ((extreme < 0) | (extreme > 1)).any() or not ((outputs >= 0) & (outputs <= 1)).all():
            raise
        task.check(np.concatenate([outputs, extreme]), inputs.input_map, tried)
    return Preview(images, inputs, outputs, blank)


def _is_constant(
    predictor: Predictor, name: str, dataset: Dataset, parts: list[Inputs], first_outputs: np.ndarray
) -> bool:
    """Whether different inputs all give the same raw outputs, which a crop can turn into plausible points."""
    rows, images = [], set()
    for part in parts:
        outputs = first_outputs if part is parts[0] else predictor.outputs(name, dataset, part)
        found = has_face(outputs)
        rows += list(outputs[found])
        if not all(row.shape == rows[0].shape and np.allclose(row, rows[0], 1e-6, 0) for row in rows):
            return False
        images |= {pixels.tobytes() for pixels in part.pixels.numpy()[found]}
    return len(images) > 1
