"""Random changes to a batch of training images, made on the batch's own device."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F


@dataclass(frozen=True)
class Augmentation:
    """How far each change may go. Lengths are fractions of the image's side; the default changes nothing.

    Parameters
    ----------
    flip : bool
        Mirrors half of the images.
    rotation : float
        In degrees.
    quarter_turns : float
        The chance of a further turn by 90, 180 or 270 degrees.
    zoom : pair of floats
        The least and the greatest factor.
    shear, shift : float
        Shear also stretches one axis against the other.
    light : float
        The strength of changes to gamma, contrast, shading and tint.
    blur, noise : float
        Standard deviations, each for half of the images.
    glare, occlusion, spectacles : float
        The chance of bright spots, of a patch of one colour, and of a dim picture with a rim and reflections.
    fading : float
        The chance of a dim, flat picture, as a webcam gives against the light.
    """

    flip: bool = False
    rotation: float = 0.0
    quarter_turns: float = 0.0
    zoom: tuple[float, float] = (1.0, 1.0)
    shear: float = 0.0
    shift: float = 0.0
    light: float = 0.0
    blur: float = 0.0
    noise: float = 0.0
    glare: float = 0.0
    occlusion: float = 0.0
    spectacles: float = 0.0
    fading: float = 0.0

    def move(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Warp `pixels`, N×C×H×W. Also gives the N×2×3 maps from old to new places, in [-1, 1] coordinates."""
        count, _, height, width = pixels.shape

        def spread(limit: float) -> Tensor:
            return _uniform(pixels, -limit, limit).flatten()

        turns = (_uniform(pixels, 1, 4).floor() * _chance(pixels, self.quarter_turns)).flatten()
        angle = spread(math.radians(self.rotation)) + turns * math.pi / 2
        zoom = _uniform(pixels, *map(math.log, self.zoom)).exp().flatten()
        across = zoom * spread(self.shear).exp() * (1 - 2 * _chance(pixels, self.flip / 2).flatten())
        cos, sin, shear, aspect = angle.cos(), angle.sin(), spread(self.shear), width / height
        a, b = across * cos, zoom * (shear * cos - sin) / aspect
        c, d = across * sin * aspect, zoom * (shear * sin + cos)
        linear = torch.stack([a, b, c, d], 1).view(count, 2, 2)
        inverse = torch.stack([d, -b, -c, a], 1).view(count, 2, 2) / (a * d - b * c)[:, None, None]
        shift = torch.stack([spread(2 * self.shift), spread(2 * self.shift)], 1)[..., None]
        grid = F.affine_grid(
            torch.cat([inverse, -inverse @ shift], 2), list(pixels.shape), align_corners=False
        )
        moved = F.grid_sample(pixels, grid, padding_mode="border", align_corners=False)
        return moved, torch.cat([linear, shift], 2)

    def degrade(self, pixels: Tensor) -> Tensor:
        """Change the light and quality of `pixels`, N×C×H×W in [0, 1], and move nothing."""
        height, width = pixels.shape[2:]
        x = torch.linspace(-0.5, 0.5, width, device=pixels.device)
        y = torch.linspace(-0.5, 0.5, height, device=pixels.device)[:, None]

        def spread(limit: float) -> Tensor:
            return _uniform(pixels, -limit, limit)

        if self.occlusion:
            across, down = ((axis - spread(0.5)).abs() < _uniform(pixels, 0.08, 0.25) for axis in (x, y))
            hidden = across & down & (_chance(pixels, self.occlusion) > 0)
            pixels = torch.where(hidden, torch.rand_like(pixels[..., :1, :1]), pixels)
        if self.light:
            pixels = pixels.clamp(1e-4, 1) ** spread(self.light).exp()
            grey = pixels.mean(1, keepdim=True)
            pixels = grey + (pixels - grey) * (1 + spread(self.light))
            mean = grey.mean((2, 3), keepdim=True)
            pixels = mean + (pixels - mean) * spread(self.light).exp()
            tint = 0.1 * self.light * torch.randn_like(pixels[..., :1, :1])
            shade = spread(self.light) * x + spread(self.light) * y + spread(self.light / 2)
            pixels = pixels * (shade + tint).exp()
        for _ in range(2 if self.glare else 0):
            distance = ((x - spread(0.4)) ** 2 + (y - spread(0.4)) ** 2) / _uniform(pixels, 0.015, 0.08) ** 2
            pixels = pixels + _chance(pixels, self.glare / 2) * _uniform(pixels, 0.2, 1.5) * (-distance).exp()
        if self.spectacles:
            pixels = torch.where(_chance(pixels, self.spectacles) > 0, _behind_glass(pixels, x, y), pixels)
        if self.fading:
            faded = _uniform(pixels, 0.03, 0.2) + _uniform(pixels, 0.3, 0.7) * pixels
            pixels = torch.where(_chance(pixels, self.fading) > 0, faded, pixels)
        if self.blur:
            sigma = _uniform(pixels, 0, self.blur) * _chance(pixels, 0.5) + 1e-4
            rows, columns = (
                (-0.5 * ((axis - axis[:, None]) / sigma) ** 2).softmax(-1) for axis in (y[:, 0], x)
            )
            pixels = rows @ pixels @ columns.mT
        if self.noise:
            pixels = pixels + _uniform(pixels, 0, self.noise) * _chance(pixels, 0.5) * torch.randn_like(
                pixels
            )
        return pixels.clamp(0, 1)


def move_points(places: Tensor, maps: Tensor, mirrored: Tensor) -> Tensor:
    """Carry N×K×2 places in [0, 1] through `move`'s maps. A flipped face's left and right change names."""
    moved = ((2 * places - 1) @ maps[..., :2].mT + maps[:, None, :, 2] + 1) / 2
    flipped = maps[:, 0, 0] * maps[:, 1, 1] < maps[:, 0, 1] * maps[:, 1, 0]
    return torch.where(flipped[:, None, None], moved[:, mirrored], moved)


def _behind_glass(pixels: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """An eye as an infrared camera sees it through spectacles: faint, beside reflections that saturate."""

    def between(low: float, high: float) -> Tensor:
        return _uniform(pixels, low, high)

    detail = pixels / pixels.mean((1, 2, 3), keepdim=True).clamp(min=0.05) - 1
    fading = (between(0.1, 0.3) / (detail.std((1, 2, 3), keepdim=True) + 1e-6)).clamp(max=1)
    pixels = between(0.18, 0.45) * (1 + fading * detail)
    across, down = ((axis - between(-0.12, 0.12)) / between(0.25, 0.6) for axis in (x / 1.5, y))
    rim = ((across**4 + down**4) ** 0.25 - 1) / between(0.04, 0.16)
    pixels = pixels * (1 - _chance(pixels, 0.6) * between(0.3, 0.7) * (-(rim**2)).exp())
    left, top = between(-0.4, 0.4), between(-0.3, 0.3)
    for chance, apart in ((0.7, 0.0), (0.4, 0.2)):
        distance = (x - left - between(-apart, apart)) ** 2 + (y - top - between(-apart, apart) / 3) ** 2
        pixels = pixels + _chance(pixels, chance) / (0.3 + distance / between(0.015, 0.07) ** 2) ** 2
    return pixels.clamp(0, 1)


def _uniform(pixels: Tensor, low: float, high: float) -> Tensor:
    """One draw for each image, as N×1×1×1."""
    return pixels.new_empty(len(pixels), 1, 1, 1).uniform_(low, high)


def _chance(pixels: Tensor, probability: float) -> Tensor:
    return (_uniform(pixels, 0, 1) < probability).float()
