"""The light in a cabin: too little, too much, from one side, coloured or infrared."""

import math

import cv2
import numpy as np
import torch

from auditkit.corruptions.batch import Batch, Images, in_cached_parts

# What is left of red, green and blue under a sodium lamp, dusk, a green display and brake lights.
_LAMPS = np.array([[1, 0.62, 0.16], [0.36, 0.62, 1], [0.42, 1, 0.52], [1, 0.34, 0.34]], np.float32)
# The shorter side of a field that changes slowly, and of one with an edge.
_SMOOTH, _SHARP = 128, 256


def low_light(batch: Batch, setting: tuple[float, float]) -> Images:
    """Shot noise grows with the root of the light, so after gamma encoding it is about even."""
    gain, spread = setting
    return batch.with_channels(
        cv2.addWeighted(image, gain, noise, spread, 0, dtype=cv2.CV_8U)
        for image, noise in zip(batch.images, batch.noise(batch.channels), strict=True)
    )


def overexposure(batch: Batch, stops: float) -> Images:
    """More light, clipped, with a little of it spilling into the shadows."""
    gain, spill = 2 ** (stops / 2.2), 6 * stops
    return batch.with_channels(cv2.convertScaleAbs(image, alpha=gain, beta=spill) for image in batch.images)


@in_cached_parts
def glare(batch: Batch, strength: float) -> Images:
    """A low sun or a headlamp: a white core, rays, and a veil that washes out the rest."""
    x, y = batch.axes(_SMOOTH)
    bearing, distance, twist = batch.uniform(3)
    source = torch.polar(0.3 + 0.15 * distance, -math.pi * bearing)
    x, y = x - source.real, y - source.imag
    spread = (x**2 + y**2).div_((0.08 + 0.2 * strength) ** 2)
    # Whole arrays, since torch's atan2 is several times slower on those that it must broadcast.
    angle = torch.atan2(y.expand_as(spread).contiguous(), x.expand_as(spread).contiguous())
    rays = angle.add_(twist).mul_(4).cos_().square_().square_().square_()
    field = spread.mul_(rays.mul_(-0.45).add_(1)).add_(1).reciprocal_().mul_(1.3).add_(0.18 * strength)
    glow = batch.as_column(field)
    light = [cv2.convertScaleAbs(glow, alpha=part / 255) for part in batch.camera_colour((275, 262, 236))[0]]
    return batch.split(cv2.add(batch.scaled(~glow), cv2.merge(light)))


@in_cached_parts
def side_light(batch: Batch, depth: float) -> Images:
    """A window on one side: that half of the face is brighter, and the other falls into shade."""
    x, y = batch.axes(_SMOOTH)
    side, tilt = batch.uniform(2)
    lit = (9 * (side - 0.5).sign() * x + 3.6 * (tilt - 0.5) * y).sigmoid_()
    most = 1 + 0.45 * depth
    return batch.split(
        batch.scaled(batch.as_column(lit.mul_(1.45 * depth).add_(1 - depth), 255 / most), most)
    )


@in_cached_parts
def hard_shadow(batch: Batch, depth: float) -> Images:
    """The sharp edge of a visor's or pillar's shadow, across the middle of the picture."""
    x, y = batch.axes(_SHARP)
    bearing, offset = batch.uniform(2)
    angle, slope = 2 * math.pi * bearing, -depth * min(60, batch.side)
    gain = (slope * (x * angle.cos() + 0.24 * (offset - 0.5)) + 1 - depth / 2) + slope * y * angle.sin()
    return batch.split(batch.scaled(batch.as_column(gain.clamp_(1 - depth, 1))))


@in_cached_parts
def colour_cast(batch: Batch, strength: float) -> Images:
    """A coloured lamp. A grey camera sees only the light that is lost."""
    lamps = _LAMPS[(batch.numbers(1)[:, 0] * len(_LAMPS)).astype(int)]
    gains = np.rint(255 * batch.camera_colour(1 + strength * (lamps - 1))).astype(np.uint8)
    rows = np.tile(gains, batch.size[1]).repeat(batch.size[0], axis=0)
    return batch.split(cv2.multiply(batch.column.reshape(rows.shape), rows, rows, scale=1 / 255))


@in_cached_parts
def infrared(batch: Batch, strength: float) -> Images:
    """The look of a near-infrared camera with its own lamp: no colour, pale and even skin, dark corners
    and grain. Red is the nearest band that a colour picture holds."""
    x, y = batch.axes(_SMOOTH)
    lamp = (255 / (1 + 4.8 * strength * (x**2 + y**2) ** 1.5) ** 2).numpy()
    red = np.linspace(0, 1, 256, dtype=np.float32)
    paler = red + strength * (0.9 * np.tanh(2.6 * red) - red)
    lit: np.ndarray = cv2.LUT(cv2.extractChannel(batch.column, 0), paler).reshape(-1, *batch.size)
    lit *= cv2.resize(lamp, batch.size[::-1])
    grey = [
        cv2.addWeighted(image, 1, noise, 1 + 5 * strength, 0, dtype=cv2.CV_8U)
        for image, noise in zip(lit, batch.noise(1), strict=True)
    ]
    return batch.split(batch.in_every_channel(np.concatenate(grey)))
