"""The light in a cabin: too little, too much, from one side, coloured or infrared."""

import math

import numpy as np
import torch

from auditkit.corruptions.batch import Batch, to_images

# What is left of red, green and blue under a sodium lamp, dusk, a green display and brake lights.
_LAMPS = np.array([[1, 0.62, 0.16], [0.36, 0.62, 1], [0.42, 1, 0.52], [1, 0.34, 0.34]], np.float32)


def low_light(batch: Batch, setting: tuple[float, float]) -> np.ndarray:
    """Shot noise grows with the root of the light, so after gamma encoding it is about even."""
    gain, noise = setting
    return to_images(batch.floats().mul_(gain).add_(batch.noise(batch.images.shape[3]), alpha=noise))


def overexposure(batch: Batch, stops: float) -> np.ndarray:
    """More light, clipped, with a little of it spilling into the shadows."""
    return to_images(batch.floats().mul_(2 ** (stops / 2.2)).add_(6 * stops))


def glare(batch: Batch, strength: float) -> np.ndarray:
    """A low sun or a headlamp: a white core, rays, and a veil that washes out the rest."""
    x, y = batch.axes()
    bearing, distance, twist = batch.uniform(3)
    source = torch.polar(0.3 + 0.15 * distance, -math.pi * bearing)
    x, y = x - source.real, y - source.imag
    spread = (x**2 + y**2).div_((0.08 + 0.2 * strength) ** 2)
    rays = torch.atan2(y, x).add_(twist).mul_(4).cos_().square_().square_().square_()
    glow = spread.mul_(rays.mul_(-0.45).add_(1)).add_(1).reciprocal_().mul_(1.3).add_(0.18 * strength)
    glow = glow.clamp_(max=1)
    return to_images(batch.floats().lerp_(batch.colour((275, 262, 236)), glow))


def side_light(batch: Batch, depth: float) -> np.ndarray:
    """A window on one side: that half of the face is brighter, and the other falls into shade."""
    x, y = batch.axes()
    side, tilt = batch.uniform(2)
    lit = (9 * ((side - 0.5).sign() * x + 0.4 * (tilt - 0.5) * y)).sigmoid_()
    return to_images(batch.floats().mul_(lit.mul_(1.45 * depth).add_(1 - depth)))


def hard_shadow(batch: Batch, depth: float) -> np.ndarray:
    """The sharp edge of a visor's or pillar's shadow, across the middle of the picture."""
    x, y = batch.axes()
    bearing, offset = batch.uniform(2)
    angle = 2 * math.pi * bearing
    inside = (x * angle.cos() + 0.24 * (offset - 0.5)) + y * angle.sin()
    shade = inside.mul_(min(60, batch.side)).add_(0.5).clamp_(0, 1)
    return to_images(batch.floats().mul_(shade.mul_(-depth).add_(1)))


def colour_cast(batch: Batch, strength: float) -> np.ndarray:
    """A coloured lamp. A grey camera sees only the light that is lost."""
    lamps = _LAMPS[(batch.numbers(1)[:, 0] * len(_LAMPS)).astype(int)]
    return to_images(batch.floats().mul_(batch.colour(1 + strength * (lamps - 1))))


def infrared(batch: Batch, strength: float) -> np.ndarray:
    """The look of a near-infrared camera with its own lamp: no colour, pale and even skin, dark corners
    and grain. Red is the nearest band that a colour picture holds."""
    x, y = batch.axes()
    pale = batch.bytes()[:, :1].float().div_(255)
    pale.lerp_(torch.tanh(2.6 * pale).mul_(0.9), strength)
    lamp = 255 / (1 + 2.4 * strength * (x**2 + y**2) ** 1.5 * 2) ** 2
    grey = to_images(pale.mul_(lamp).add_(batch.noise(1), alpha=1 + 5 * strength))
    return np.concatenate([grey] * batch.images.shape[3], axis=3)
