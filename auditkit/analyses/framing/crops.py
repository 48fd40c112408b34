"""The crops that a search tries, the steps between them, and how each is written."""

from collections.abc import Iterator
from dataclasses import MISSING, fields, replace
from functools import cache
from typing import Any

from auditkit.analyses.framing.sample import Sample
from auditkit.models import Aligner, Box, Detector, Eyes, LabelBox, Zoom
from auditkit.models.crops import Crop
from auditkit.models.inputs import box_source
from auditkit.tasks import Task

LANDMARKS = "landmarks5-cnn"
AROUND_A_BOX = Box(margin=0.25, square=True)  # what those landmarks are shown of a frame that has a face box
LEAST_FACE = 48  # pixels of an image's side, under which landmarks cannot be placed
LEAST_CROP = 12  # pixels of a zoomed image's side
ZOOMS = (1.3, 1.7, 2.3, 0.75)
SCALE_STEP, DOWN_STEP = 1.2, 0.08


@cache
def bundled_landmarks(crop: Box | None) -> Any:
    import auditkit_models

    return auditkit_models.auditor(LANDMARKS, crop=crop, device="cpu")


def first_crops(sample: Sample, task: Task, size: tuple[int, int]) -> Iterator[Crop]:
    """A few crops of each kind that these images allow, for a model whose input has this height and width."""
    height, width = sample.typical_size
    has_boxes = box_source(None, sample.dataset.attributes) is not None
    if has_boxes:
        yield from (Box(), AROUND_A_BOX)
    yield from (Zoom(factor) for factor in ZOOMS if min(width, height) / factor >= LEAST_CROP)
    if size[0] == size[1] and (aspect := max(width, height) / min(width, height)) > 1.1:
        yield from (Zoom(round(factor, 2), square=True) for factor in (1, aspect, 1.7 * aspect))
    if min(width, height) >= LEAST_FACE:
        landmarks = bundled_landmarks(AROUND_A_BOX if has_boxes else None)
        yield from (Aligner(landmarks, template="arcface"), Aligner(landmarks, margin=0.5))
        if task.needs == {"eyes"}:
            yield Eyes(landmarks)
    if task.locates:
        yield from (LabelBox(0.25), LabelBox(0.6))


def neighbours(crop: Any, step: float) -> Iterator[Crop]:
    """The same crop a little tighter, looser, higher and lower. A `step` of 1 is a coarse one."""
    for scale in (SCALE_STEP**-step, SCALE_STEP**step):
        if isinstance(crop, Zoom):
            yield replace(crop, factor=max(round(crop.factor / scale, 2), 0.3))
        elif isinstance(crop, Eyes):
            yield replace(crop, width=round(crop.width * scale, 2))
        elif _has_margin(crop):
            margin = crop.applied_margin if isinstance(crop, Aligner) else crop.margin
            yield replace(crop, margin=round((0.5 + margin) * scale - 0.5, 2))
    if isinstance(crop, Zoom) or _has_margin(crop):
        reach = DOWN_STEP * step / (crop.factor if isinstance(crop, Zoom) else 1)
        yield from (replace(crop, down=round(crop.down + way * reach, 2)) for way in (-1, 1))


def _has_margin(crop: Any) -> bool:
    return isinstance(crop, Box | LabelBox | Detector) or (
        isinstance(crop, Aligner) and crop.template == "level"
    )


def crop_table(crop: Any) -> dict[str, Any]:
    """A crop as audit.toml gives it. A user's own detector or landmarks are left out."""
    table: dict[str, Any] = {"type": type(crop).__name__.lower()}
    for field in fields(crop):
        value = getattr(crop, field.name)
        if field.name == "landmarks" and getattr(value, "name", "") == LANDMARKS:
            inner = value.predictor.preprocessing.crop
            table["landmarks"] = {"bundled": LANDMARKS} | ({"crop": crop_table(inner)} if inner else {})
        elif isinstance(value, str | float | int) and (field.default is MISSING or value != field.default):
            table[field.name] = value
    return table


def crop_text(crop: Any) -> str:
    return "None" if crop is None else inline(crop_table(crop)).as_string()


def inline(value: Any) -> Any:
    """A dict as a TOML table on one line."""
    import tomlkit  # here, so that a machine that only trains can do without it

    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({key: inline(each) for key, each in value.items()})
    return table


def crop_words(crop: Any) -> str:
    """What a crop shows the model. Crops with the same words are of one kind."""
    if isinstance(crop, Aligner):
        return "faces aligned to ArcFace's template" if crop.template == "arcface" else "upright faces"
    if isinstance(crop, Zoom):
        return "the middle of each image" if crop.factor > 1 else "each image with a border"
    words = {
        type(None): "whole images",
        Box: "the data's face boxes",
        LabelBox: "boxes made from the labels",
        Detector: "its detector's boxes",
        Eyes: "a crop of each eye",
    }
    return words.get(type(crop), "its own crop")
