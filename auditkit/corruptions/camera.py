"""What the lens, the sensor and the codec do to a picture."""

import math
from collections.abc import Iterable
from functools import lru_cache

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from auditkit.corruptions.batch import Batch, Images, in_cached_parts
from auditkit.datasets.images import read_image

_DIRT_GRID = 64
_LEAST_REACH = (
    5  # pixels of a blur. One that reaches twice as far is worked out on the image at half its size
)


@in_cached_parts
def low_resolution(batch: Batch, limits: tuple[int, float]) -> Images:
    """Fewer pixels, scaled back up. The share limits small images, which would otherwise pass untouched."""
    pixels, share = limits
    small = _shrunk(batch, min(pixels / batch.side, share)).permute(0, 2, 3, 1).contiguous().numpy()
    return batch.with_channels(cv2.resize(image, batch.size[::-1]) for image in small)


def defocus(batch: Batch, radius: float) -> Images:
    halvings, reach = _working_scale(radius * batch.side)
    return _convolved(batch, [_disc(reach)] * len(batch.images), halvings)


def motion_blur(batch: Batch, length: float) -> Images:
    """A straight streak, within 30 degrees of level, as when the head turns."""
    heading = torch.exp(1j * (batch.uniform(1).view(-1, 1) - 0.5) * math.pi / 3)
    halvings, reach = _working_scale(length / 2 * batch.side)
    return _convolved(batch, _kernels(heading * torch.linspace(-1, 1, 128), reach), halvings)


def vibration(batch: Batch, amplitude: float) -> Images:
    """A mostly vertical shake. It lingers at both ends of its swing, which doubles the edges."""
    tilt, phase = batch.uniform(2).view(2, -1, 1)
    time = torch.arange(128) * 2 * math.pi / 128
    swing = 0.96j * torch.tanh(2 * time.sin()) + 0.2 * (2 * time + 2 * math.pi * phase).sin()
    halvings, reach = _working_scale(amplitude * batch.side, 2 * _LEAST_REACH)  # keeps both edges sharp
    return _convolved(batch, _kernels(swing * torch.exp(0.7j * (tilt - 0.5)), reach), halvings)


@in_cached_parts
def dirty_lens(batch: Batch, amount: float) -> Images:
    """Greasy smears that scatter light, and splashes of mud too near the lens to be sharp."""
    smears, splashes, grains = batch.uniform(3 * 136).view(3, 136, -1).split([10, 16, 110], dim=1)
    grid = min(_DIRT_GRID, batch.side)
    grease = _blobs(smears, grid, 0.07, 0.17).mul_(2 * amount).tanh_().mul_(0.9)
    # Fine grains break the splashes up, so that they do not pass for marks on the skin.
    mud = _blobs(splashes, grid, 0.025, 0.075) * (_blobs(grains, grid, 0.01, 0.035) + 0.25)
    dirt = mud.add_(1e-3).mul_(0.8 + 1.6 * amount).square_().tanh_() * (0.3 + 0.5 * amount)
    haze, brown = torch.tensor(batch.camera_colour([(214, 206, 190), (72, 62, 46)])).float()[..., None, None]
    blurred = _shrunk(batch, min(14 / batch.side, 0.4)).float().contiguous()
    scattered = F.interpolate(blurred.lerp_(haze, 0.36), (grid, grid), mode="bilinear")
    added = scattered.mul_(grease).lerp_(brown, dirt)
    light = cv2.merge([batch.as_column(plane, 1) for plane in added.split(1, dim=1)])
    return batch.split(cv2.add(batch.scaled(batch.as_column((1 - grease) * (1 - dirt))), light))


def jpeg(batch: Batch, quality: int) -> Images:
    # OpenCV writes the files that Pillow would.
    space = "RGB" if batch.channels == 3 else "GRAY"
    as_bgr = (cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if space == "RGB" else image for image in batch.images)
    files = (cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1] for image in as_bgr)
    return [np.asarray(read_image(file.tobytes())) for file in files]


def _shrunk(batch: Batch, scale: float) -> Tensor:
    """uint8 N×C×h×w, by torch, since OpenCV's bilinear resize has no antialiasing."""
    size, column = [max(1, round(length * scale)) for length in batch.size], batch.column
    height, width = batch.size
    # Halving is many times faster, and hardly shows while the image has far to shrink still.
    while height % 2 == width % 2 == 0 and height >= 6 * size[0]:
        column, height, width = _halved(column), height // 2, width // 2
    pixels = torch.from_numpy(np.require(column, requirements="W").reshape(-1, height, width, batch.channels))
    return F.interpolate(pixels.permute(0, 3, 1, 2), size, mode="bilinear", antialias=True)


def _halved(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _blobs(draws: Tensor, grid: int, smallest: float, largest: float) -> Tensor:
    """The sum of round Gaussian blobs, N×1×grid×grid, from 3×blobs×N draws of place and size."""
    x, y, size = draws.transpose(1, 2)[..., None]
    width = smallest + (largest - smallest) * size**2
    across, down = (((torch.linspace(0, 1, grid) - at) / width).square() for at in (x, y))
    # The limit keeps the far tails from becoming denormal numbers, which are very slow.
    return (torch.exp(-down.clamp(max=30) / 2).mT @ torch.exp(-across.clamp(max=30) / 2))[:, None]


def _working_scale(reach: float, least: float = _LEAST_REACH) -> tuple[int, float]:
    """How often to halve an image for a blur of this reach in pixels, and the reach that is then left."""
    halvings = max(math.floor(math.log2(reach / least)), 0)
    return halvings, reach / 2**halvings


@lru_cache(maxsize=256)
def _disc(radius: float) -> np.ndarray:
    # A sunflower spiral fills the aperture's disc evenly; its opposite keeps the disc centred.
    seeds = torch.arange(512) + 0.5
    disc = torch.polar((seeds / len(seeds)).sqrt(), seeds * math.pi * (3 - math.sqrt(5)))
    return _kernels(torch.cat([disc, -disc])[None], radius)[0]


def _kernels(paths: Tensor, reach: float) -> list[np.ndarray]:
    """For each of N×M `paths` (x + iy in the unit disc), the kernel that averages shifts along it times `reach`."""
    margin = math.ceil(reach)
    taps, offsets = torch.arange(-margin, margin + 1.0), paths[..., None] * reach
    # Sharing each offset between its neighbouring taps lets a blur under one pixel still blur.
    across, down = (
        (part + taps).abs_().neg_().add_(1).clamp_(min=0) for part in (offsets.real, offsets.imag)
    )
    kernels = (down.mT @ across / paths.shape[1]).numpy()
    # OpenCV is quickest on small kernels, so their empty rims go.
    rows, columns = (
        (used | np.fliplr(used)).argmax(axis=1).tolist()
        for used in (kernels.any(axis=2), kernels.any(axis=1))
    )
    return [
        kernel[top : len(kernel) - top, left : len(kernel) - left]
        for kernel, top, left in zip(kernels, rows, columns, strict=True)
    ]


def _convolved(batch: Batch, kernels: Iterable[np.ndarray], halvings: int) -> Images:
    """Halving an image and enlarging it again blurs it a little more, so it never makes the effect milder."""
    (height, width), step, blurred = batch.size, 2**halvings, []
    for image, kernel in zip(batch.images, kernels, strict=True):
        if height % step or width % step:
            image = cv2.copyMakeBorder(image, 0, -height % step, 0, -width % step, cv2.BORDER_REPLICATE)
        size = image.shape[1::-1]
        for _ in range(halvings):
            image = _halved(image)
        image = cv2.filter2D(image, -1, kernel, borderType=cv2.BORDER_REPLICATE)
        blurred.append(np.ascontiguousarray(cv2.resize(image, size)[:height, :width]) if halvings else image)
    return batch.with_channels(blurred)
