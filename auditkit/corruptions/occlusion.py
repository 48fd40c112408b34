"""Things in front of the face."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw

from auditkit.corruptions.batch import Batch, Images

# Sunglasses and masks are drawn in eye distances, from the point between the eyes, with y downwards.
_DETAIL = 160  # pixels per eye distance
_LEFT, _TOP, _RIGHT, _BOTTOM = -1.25, -0.5, 1.25, 2.1
_CLOTH = (158, 200, 226)

_Drawing = Callable[[ImageDraw.ImageDraw, float], None]


def occlusion(batch: Batch, area: float) -> Images:
    """A plain box of random place, shape and colour, wholly inside the face's box or else the picture."""
    draws, (starts, room) = batch.numbers(7), batch.faces()
    stretch = 1.5 ** (draws[:, :1] - 0.5)
    extents = (np.sqrt(area) * room * stretch ** [1, -1]).round().clip(1).astype(int)
    corners = starts + (draws[:, 1:3] * (room - extents + 1)).astype(int)
    colours = batch.camera_colour(170 * draws[:, 3:4] + 60 * draws[:, 4:]).astype(np.uint8)
    covered = [image.copy() for image in batch.images]
    boxes = np.hstack([corners[:, ::-1], extents[:, ::-1]]).tolist()
    for image, box, colour in zip(covered, boxes, colours.tolist(), strict=True):
        cv2.rectangle(image, box, colour, cv2.FILLED)
    return covered


def sunglasses(batch: Batch, tint: float) -> Images:
    """`tint` is the lenses' opacity."""
    return _overlay(batch, _draw_sunglasses, tint)


def mask(batch: Batch, top: float) -> Images:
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
    grid = upper + (lower - upper) * np.linspace(0, 1, 49)[:, None]
    cells = np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]], axis=2).ravel()
    share = np.linspace(0, 1, 48, endpoint=False)[:, None]
    pleat = np.where((share < 0.04) | (share > 0.95), 1.3, 1.04 - 0.13 * (share * 4 % 1) ** 2 - 0.1 * share)
    light = (pleat * (1 - 0.22 * across[:-1] ** 2)).reshape(-1, 1)
    colours = (light * _CLOTH).round().clip(max=240).astype(int).tolist()
    for cell, colour in zip(np.reshape(_at(cells.real, cells.imag), (-1, 8)).tolist(), colours, strict=True):
        pen.polygon(cell, (*colour, 255))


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


@dataclass(frozen=True, eq=False)
class _Layer:
    """A sprite as OpenCV lays it on an image. Points are x + iy, in its pixels."""

    light: np.ndarray  # its colour times its opacity
    opacity: np.ndarray
    corners: tuple[complex, ...]  # of the part that is drawn on


@lru_cache(maxsize=128)
def _layer(draw: _Drawing, setting: float, detail: int, channels: int) -> _Layer:
    sprite = _sprite(draw, setting, detail)
    x0, y0, x1, y1 = sprite.getbbox() or (0, 0, 0, 0)
    pixels = np.asarray(sprite.convert("RGBa"))
    light = cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB if channels == 3 else cv2.COLOR_RGBA2GRAY)
    return _Layer(light, pixels[..., 3].copy(), tuple(complex(x, y) for x in (x0, x1) for y in (y0, y1)))


def _overlay(batch: Batch, draw: _Drawing, setting: float) -> Images:
    worn = [image.copy() for image in batch.images]
    for image, (left, right) in zip(worn, np.sort((batch.eyes + 0.5) @ [1, 1j]).tolist(), strict=True):
        middle, span = (left + right) / 2, right - left
        layer = _layer(draw, setting, min(_DETAIL, 2 * round(abs(span) / 2) + 2), batch.channels)
        _paste(batch, image, layer, middle, span)
    return worn


def _paste(batch: Batch, image: np.ndarray, layer: _Layer, middle: complex, span: complex) -> None:
    """Lay the sprite on `image`, whose eyes are `span` apart about `middle`. Points are x + iy."""
    detail = layer.light.shape[1] / (_RIGHT - _LEFT)
    origin, step = middle + span * complex(_LEFT, _TOP), span / detail
    corners = [origin + step * corner for corner in layer.corners]
    across, down = [corner.real for corner in corners], [corner.imag for corner in corners]
    left, top = max(0, int(min(across))), max(0, int(min(down)))
    region = image[top : max(0, int(max(down)) + 1), left : max(0, int(max(across)) + 1)]
    if not region.size:
        return
    # These points put whole numbers at the corners of pixels, and OpenCV at their centres.
    start = origin + step * (0.5 + 0.5j) - complex(left + 0.5, top + 0.5)
    matrix = np.array([[step.real, -step.imag, start.real], [step.imag, step.real, start.imag]])
    light, opacity = (
        cv2.warpAffine(each, matrix, region.shape[1::-1]) for each in (layer.light, layer.opacity)
    )
    behind = cv2.multiply(region, batch.in_every_channel(255 - opacity), scale=1 / 255)
    region[:] = cv2.add(behind, light).reshape(region.shape)
