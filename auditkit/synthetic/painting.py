"""From outlines to pixels: pose, paint and light."""

from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from auditkit.synthetic import features, head
from auditkit.synthetic.population import Moments, People
from auditkit.synthetic.shapes import Shape

_VIEW = 3.7  # head units across the picture
_OVERSAMPLING = 3  # Pillow's polygons have hard edges
_SHADING_SIZE = 48

_Layer = list[tuple[np.ndarray, list[list[int]]]]


def paint(who: People, now: Moments, size: int) -> Iterator[np.ndarray]:
    """Each frame in turn, as size×size×3 uint8."""
    side = size * _OVERSAMPLING

    def layer(shapes: list[Shape], pixels: int = side, turns: bool = True) -> _Layer:
        return [_ready(shape, _place(shape, who, now, turns) * pixels) for shape in shapes]

    behind = layer(head.hair_behind(who)) + layer(head.body(who), turns=False) + layer(head.ears(who))
    outline = layer([head.face(who)])[0][0]
    shading = layer(head.shading(who, now), _SHADING_SIZE)
    front = layer(
        [head.beard(who), *features.features(who, now), *features.glasses(who), *head.hair_in_front(who)]
    )
    for row, backdrop in enumerate(now.backdrop.astype(int).tolist()):
        canvas = _fill(Image.new("RGB", (side, side), tuple(backdrop)), behind, row)
        skin = _fill(
            Image.new("RGB", (_SHADING_SIZE, _SHADING_SIZE), tuple(shading[0][1][row][:3])), shading, row
        )
        skin = skin.filter(ImageFilter.BoxBlur(1)).resize((size, size), Image.Resampling.BICUBIC)
        mask = Image.new("1", canvas.size)
        ImageDraw.Draw(mask).polygon(outline[row].tolist(), 1)
        canvas.paste(skin.resize(canvas.size, Image.Resampling.NEAREST), mask=mask)
        picture = np.asarray(_fill(canvas, front, row).reduce(_OVERSAMPLING))
        yield (picture * _light(now, row, size)).clip(0, 255).astype(np.uint8)


def locate(shape: Shape, who: People, now: Moments, size: int) -> np.ndarray:
    """Where a shape's points fall in the picture: N×M×2, with whole numbers at pixel centres."""
    points = _place(shape, who, now) * size
    return np.stack([points.real, points.imag], axis=-1) - 0.5


def _place(shape: Shape, who: People, now: Moments, turns: bool = True) -> np.ndarray:
    """Head units to fractions of the picture."""
    points = shape.outline
    if turns:
        # The face is a dome that flattens at its rim, so a turn slides features but never folds them.
        dome = (1 - (points.real / who.width) ** 2).clip(0) * (1 - ((points.imag - 0.4) / 1.8) ** 2).clip(0)
        turn = np.sin(np.radians(now.yaw)) + 1j * np.sin(np.radians(now.pitch))
        points = points + (0.55 * dome + shape.lift) * turn
        points = (points - 1j) * np.exp(1j * np.radians(now.roll)) + 1j
    return (points * now.zoom + now.offset - 0.06j) / _VIEW + 0.5 + 0.5j


def _ready(shape: Shape, points: np.ndarray) -> tuple[np.ndarray, list[list[int]]]:
    """Each frame's coordinates and RGBA colour, as Pillow takes them."""
    colours = np.empty((len(points), 4))
    colours[:, :3], colours[:, 3:] = shape.colour, 255 * shape.opacity
    return np.ascontiguousarray(points).view(float), colours.clip(0, 255).astype(int).tolist()


def _fill(canvas: Image.Image, layer: _Layer, row: int) -> Image.Image:
    pen = ImageDraw.Draw(canvas, "RGBA")
    for outlines, colours in layer:
        if colours[row][3]:
            pen.polygon(outlines[row].tolist(), tuple(colours[row]))
    return canvas


def _light(now: Moments, row: int, size: int) -> np.ndarray:
    across = np.linspace(-1, 1, size, dtype=np.float32)
    source = float(now.light_from[row, 0])
    sideways = 1 - 0.2 * abs(source) + 0.3 * source * np.tanh(2.5 * across)
    colour = now.exposure[row] * (1 + now.warmth[row] * np.array([1, 0, -1.4]))
    return (1 - 0.04 * across)[:, None, None] * np.outer(sideways, colour).astype(np.float32)
