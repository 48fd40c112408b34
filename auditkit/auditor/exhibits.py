"""What each perturbation looks like: the clean input, the perturbed one and their difference."""

from collections.abc import Iterator

import numpy as np

from auditkit.auditor.album import Album
from auditkit.auditor.crowds import resized
from auditkit.auditor.stress import Stress
from auditkit.corruptions import Builtin, complete_eyes

MOST_EXHIBITS = 400
LARGEST = 128  # pixels along the longer side
STAGE_SIDE = 64

Exhibit = tuple[tuple[str, float], int, np.ndarray]


def exhibited_rows(stress: Stress) -> np.ndarray:
    return np.array(list(dict.fromkeys(row for *_, row in stress.examples)), int)


def add_exhibits(album: Album, stress: Stress, stand_ins: dict[int, np.ndarray]) -> None:
    """Under "blur" they are acted out on the sample's stand-in, as a real difference outlines the face."""
    rows, dataset = np.sort(exhibited_rows(stress)), album.study.dataset
    rows = rows[np.isin(rows, list(stand_ins))] if album.faces == "blur" else rows
    if not len(rows):
        return
    inputs = {
        row: pixels
        for part in stress.pipeline.inputs(dataset, rows, dataset.read(rows))
        for row, pixels in zip(part.rows.tolist(), part.pixels.permute(0, 2, 3, 1).numpy(), strict=True)
    }
    # A corruption may let `crop` find a face that it missed in the clean image.
    exhibits = [
        ((condition, level), row, image.transpose(1, 2, 0))
        for (condition, level, row), image in stress.examples.items()
        if row in inputs
    ][:MOST_EXHIBITS]
    if album.faces == "blur":
        grey = stress.pipeline.preprocessing.color == "gray"
        real, inputs = inputs, {row: _staged(stand_ins[row], grey) for row in inputs}
        exhibits = list(_acted(stress, exhibits, real, inputs))
    for row in dict.fromkeys(row for _, row, _ in exhibits):
        album.add("input", _fitted(inputs[row]), [row])
    for when, row, image in exhibits:
        # Noise shrinks badly without loss, and a page shows dozens of these.
        album.add("perturbed", _fitted(image), [row], when=when, photo=max(image.shape) > 32)
        if image.shape == inputs[row].shape:
            change = image.astype(np.float32) - inputs[row]
            amplified = _fitted(128 + change * 127 / max(np.abs(change).max(), 1))
            album.add("difference", amplified, [row], when=when, photo=max(image.shape) > 32)


def _fitted(image: np.ndarray) -> np.ndarray:
    scale = min(LARGEST / max(image.shape[:2]), 1)
    return resized(image, max(round(image.shape[1] * scale), 1), max(round(image.shape[0] * scale), 1))


def _staged(stand_in: np.ndarray, grey: bool) -> np.ndarray:
    image = resized(stand_in.mean(axis=2, keepdims=True) if grey else stand_in, STAGE_SIDE)
    return np.broadcast_to(image, (*image.shape[:2], 1 if grey else 3)).copy()


def _acted(
    stress: Stress, exhibits: list[Exhibit], real: dict[int, np.ndarray], staged: dict[int, np.ndarray]
) -> Iterator[Exhibit]:
    """One exhibit a condition. Masked attacks and users' corruptions have none: their changes can copy a face."""
    builtin = {each.name: each for each in stress.corruptions if isinstance(each, Builtin)}
    eyes = {row: complete_eyes([image]) for row, image in staged.items() if builtin}
    for when, row, image in {exhibit[0]: exhibit for exhibit in reversed(exhibits)}.values():
        key, about = stress.study.keys[[row]], stress.outcomes[when].about
        if when[0] in builtin:
            yield when, row, builtin[when[0]].apply([staged[row]], when[1], key, eyes[row])[0][0]
        elif about["kind"] not in ("corruption", "masked"):
            # Sorted first, so that knowing the seed does not put the pixels back in their places.
            changes = np.sort(image.astype(np.int16) - real[row], axis=None)
            noise = np.random.default_rng(key).choice(changes, staged[row].shape)
            yield when, row, (staged[row] + noise).clip(0, 255).astype(np.uint8)
