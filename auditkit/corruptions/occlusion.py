"""Things in front of the face."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw

from auditkit.corruptions.batch import Batch
from auditkit.datasets.images import as_picture

# Sunglasses and masks are drawn in eye distances, from the point between the eyes, with y downwards.
_DETAIL = 160  # pixels per eye distance
_LEFT, _TOP, _RIGHT, _BOTTOM = -1.25, -0.5, 1.25, 2.1
_CLOTH = (158, 200, 226)

_Drawing = Callable[[ImageDraw.ImageDraw, float], None]


def occlusion(batch: Batch, area: float) -> np.ndarray:
    """A plain box of random place, shape and colour, wholly inside the face's box or else the picture."""
    draws, (starts, room) = batch.numbers(7), batch.faces()
    stretch = 1.5 ** (draws[:, :1] - 0.5)
    extents = (np.sqrt(area) * room * stretch ** [1, -1]).round().clip(1).astype(int)
    corners = starts + (draws[:, 1:3] * (room - extents + 1)).astype(int)
    colours = batch.camera_colour(170 * draws[:, 3:4] + 60 * draws[:, 4:]).astype(np.uint8)
    covered = batch.images.copy()
    for image, (top, left), (height, width), colour in zip(covered, corners, extents, colours, strict=True):
        image[top : top + height, left : left + width] = colour
    return covered


def sunglasses(batch: Batch, tint: float) -> np.ndarray:
    """`tint` is the lenses' opacity."""
    return _overlay(batch, _draw_sunglasses, tint)


def mask(batch: Batch, top: float) -> np.ndarray:
    """A pleated face mask from the chin up to `top` eye distances below the eyes."""
    return _overlay(batch, _draw_mask, top)


def _draw_sunglasses(pen: ImageDraw.ImageDraw, tint: float) -> None:
    rim = (16, 16, 18, 255)
    turn = np.exp(1j * np.linspace(0, 2 * np.pi, 64))
    x, y = (
        np.sign(part) * np.abs(part) ** np.where(turn.imag < 0, 0.45, 0.8) for part in (turn.real, turn.imag)
    )
    pen.line(_at([-0.12, 0, 0.12], [-0.08, -0.11, -0.08]), rim, _DETAIL // 13, "curve")
    for side in (-1, 1):
        pen.line(_at([0.93 * side, 1.14 * side], [-0.13, -0.16]), rim, _DETAIL // 11)
        lens = _at(0.53 * side + 0.43 * x, 0.04 + 0.32 * y)
        pen.polygon(lens, (14, 13, 16, round(255 * tint)))
        glint = _at(0.53 * side + np.array([-0.2, -0.08, -0.26, -0.33]), [-0.22, -0.23, 0.14, 0.04])
        pen.polygon(glint, (62, 66, 76, round(255 * tint)))
        pen.line(lens + lens[:4], rim, _DETAIL // 18, "curve")


def _draw_mask(pen: ImageDraw.ImageDraw, top: float) -> None:
    across = np.linspace(-1, 1, 41)
    upper = across + 1j * (top + (0.4 - 0.33 * top) * np.abs(across) ** 1.3)
    lower = 0.92 * across + 1j * (1.28 + 0.62 * (1 - across**2) ** 0.7)
    for end, side in ((0, -1), (-1, 1)):
        for corner, ear in ((upper[end], 0.12), (lower[end], 0.8)):
            pen.line(_at([corner.real, 1.14 * side], [corner.imag, ear]), (236, 236, 232, 255), _DETAIL // 26)
    # Thin strips, each lit by its place in a pleat and on the curve of the face.
    for share in np.linspace(0, 1, 48, endpoint=False):
        strip = [upper + (lower - upper) * at for at in (share, share + 1 / 48)]
        pleat = 1.3 if share < 0.04 or share > 0.95 else 1.04 - 0.13 * (share * 4 % 1) ** 2 - 0.1 * share
        for column in range(40):
            cell = np.concatenate([strip[0][column : column + 2], strip[1][column : column + 2][::-1]])
            light = pleat * (1 - 0.22 * across[column] ** 2)
            pen.polygon(_at(cell.real, cell.imag), (*(min(240, round(light * part)) for part in _CLOTH), 255))


def _at(x: np.ndarray | list[float], y: np.ndarray | list[float]) -> list[float]:
    return (np.stack([np.subtract(x, _LEFT), np.subtract(y, _TOP)], axis=1) * _DETAIL).ravel().tolist()


@lru_cache(maxsize=128)
def _sprite(draw: _Drawing, setting: float, detail: int) -> Image.Image:
    """The drawing at about `detail` pixels per eye distance."""
    size = round((_RIGHT - _LEFT) * detail), round((_BOTTOM - _TOP) * detail)
    if detail != _DETAIL:
        return _sprite(draw, setting, _DETAIL).resize(size, Image.Resampling.BILINEAR)
    sprite = Image.new("RGBA", size)
    draw(ImageDraw.Draw(sprite), setting)
    return sprite


def _overlay(batch: Batch, draw: _Drawing, setting: float) -> np.ndarray:
    worn = batch.images.copy()
    for image, pair in zip(worn, (batch.eyes + 0.5) @ [1, 1j], strict=True):
        left, right = np.sort(pair)
        middle, span = (left + right) / 2, right - left
        _paste(image, _sprite(draw, setting, min(_DETAIL, 2 * round(abs(span) / 2) + 2)), middle, span)
    return worn


def _paste(image: np.ndarray, sprite: Image.Image, middle: complex, span: complex) -> None:
    """Lay the sprite on `image`, whose eyes are `span` apart about `middle`. Points are x + iy."""
    detail = sprite.width / (_RIGHT - _LEFT)
    origin, step = middle + span * complex(_LEFT, _TOP), span / detail
    x0, y0, x1, y1 = sprite.getbbox() or (0, 0, 0, 0)
    corners = origin + step * np.array([complex(x, y) for x in (x0, x1) for y in (y0, y1)])
    left, top = (max(0, int(part.min())) for part in (corners.real, corners.imag))
    region = image[top : max(0, int(corners.imag.max()) + 1), left : max(0, int(corners.real.max()) + 1)]
    if not region.size:
        return
    start, back = (complex(left, top) - origin) / step, 1 / step
    matrix = (back.real, -back.imag, start.real, back.imag, back.real, start.imag)
    layer = sprite.transform(region.shape[1::-1], Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)
    picture = as_picture(region)
    picture.paste(layer, mask=layer)
    region[:] = np.asarray(picture).reshape(region.shape)
