"""What each perturbation looks like: the clean input, the perturbed one and their difference."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from auditkit.analyses.face_blurring import SHADE_SIDE
from auditkit.analyses.pictures import Picture, encode, resized
from auditkit.core.conditions import Condition, ConditionKind
from auditkit.corruptions import Builtin, Corruption, complete_eyes
from auditkit.evaluation.results import DatasetResult
from auditkit.models.examples import for_example
from auditkit.models.predictor import Predictor
from auditkit.synthetic import SYNTHETIC, draw_faces

MOST_EXAMPLES = 400
LARGEST = 128  # pixels along the longer side
BLURRED_SIDE = 64


class _Perturbed(NamedTuple):
    condition: Condition
    row: int
    image: np.ndarray  # uint8 H×W×C


def example_rows(result: DatasetResult) -> np.ndarray:
    return np.array(list(dict.fromkeys(row for each in result.perturbed for row in each.examples)), int)


def make_examples(
    predictor: Predictor,
    result: DatasetResult,
    corruptions: Sequence[Corruption],
    blurred: Mapping[int, np.ndarray] | None,
) -> Iterator[Picture]:
    """With `blurred` faces, perturbations are imitated on those, as a real difference outlines the face.

    Where too few people were known to blend, a synthetic face stands in.
    """
    rows, dataset = np.sort(example_rows(result)), result.clean.dataset
    if blurred is not None:
        rows = rows[np.isin(rows, list(blurred))]
    if not len(rows):
        return
    inputs = {
        row: for_example(pixels).permute(1, 2, 0).numpy()
        for part in predictor.inputs(dataset, rows, dataset.read(rows))
        for row, pixels in zip(part.rows.tolist(), part.pixels, strict=True)
    }
    # A corruption may let `crop` find a face that it missed in the clean image.
    examples = [
        _Perturbed(each.condition, row, for_example(pixels).transpose(1, 2, 0))
        for each in result.perturbed
        for row, pixels in each.examples.items()
        if row in inputs
    ][:MOST_EXAMPLES]
    key = ""
    if blurred is not None:
        if any(len(face) <= SHADE_SIDE for face in blurred.values()):
            key, blurred = SYNTHETIC, dict.fromkeys(inputs, draw_faces(1, 1, size=BLURRED_SIDE).images[0])
        grey = predictor.preprocessing.color == "gray"
        real, inputs = inputs, {row: _as_input(blurred[row], grey) for row in inputs}
        examples = list(_imitated(examples, corruptions, result.clean.keys, real, inputs))
    for row in dict.fromkeys(example.row for example in examples):
        yield from encode("input", _fitted(inputs[row]), [row], key)
    for condition, row, image in examples:
        lossy = (
            max(image.shape) > 32
        )  # Noise compresses badly without loss, and a page shows dozens of these.
        yield from encode("perturbed", _fitted(image), [row], key, condition=condition, lossy=lossy)
        if image.shape == inputs[row].shape:
            change = image.astype(np.float32) - inputs[row]
            amplified = _fitted(128 + change * 127 / max(np.abs(change).max(), 1))
            yield from encode("difference", amplified, [row], key, condition=condition, lossy=lossy)


def _fitted(image: np.ndarray) -> np.ndarray:
    scale = min(LARGEST / max(image.shape[:2]), 1)
    return resized(image, max(round(image.shape[1] * scale), 1), max(round(image.shape[0] * scale), 1))


def _as_input(blurred: np.ndarray, grey: bool) -> np.ndarray:
    image = resized(blurred.mean(axis=2, keepdims=True) if grey else blurred, BLURRED_SIDE)
    return np.broadcast_to(image, (*image.shape[:2], 1 if grey else 3)).copy()


def _imitated(
    examples: list[_Perturbed],
    corruptions: Sequence[Corruption],
    keys: np.ndarray,
    real: dict[int, np.ndarray],
    blurred: dict[int, np.ndarray],
) -> Iterator[_Perturbed]:
    """One example a condition. Masked attacks and users' corruptions have none: their changes can copy a face."""
    builtin = {each.name: each for each in corruptions if isinstance(each, Builtin)}
    eyes = {row: complete_eyes([image]) for row, image in blurred.items() if builtin}
    for condition, row, image in {example.condition: example for example in reversed(examples)}.values():
        key = keys[[row]]
        if condition.name in builtin:
            corruption = builtin[condition.name]
            level = next(level for level in corruption.levels if level == condition.level)
            yield _Perturbed(condition, row, corruption.apply([blurred[row]], level, key, eyes[row])[0][0])
        elif condition.kind not in (ConditionKind.CORRUPTION, ConditionKind.MASKED):
            # Sorted first, so that knowing the seed does not put the pixels back in their places.
            changes = np.sort(image.astype(np.int16) - real[row], axis=None)
            noise = np.random.default_rng(key).choice(changes, blurred[row].shape)
            yield _Perturbed(condition, row, (blurred[row] + noise).clip(0, 255).astype(np.uint8))
