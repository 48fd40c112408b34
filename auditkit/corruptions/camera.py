"""What the lens, the sensor and the codec do to a picture."""

import io
import math

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from scipy import fft
from torch import Tensor

from auditkit.corruptions.batch import Batch, to_images
from auditkit.datasets.images import as_picture

_DIRT_GRID = 64
_TILE = 192
_WIDEST_DIRECT = 5  # a blur that reaches more pixels is quicker through Fourier transforms


def low_resolution(batch: Batch, limits: tuple[int, float]) -> np.ndarray:
    """Fewer pixels, scaled back up. The share limits small images, which would otherwise pass untouched."""
    pixels, share = limits
    return to_images(_downsampled(batch.images, min(pixels / batch.side, share)))


def defocus(batch: Batch, radius: float) -> np.ndarray:
    # A sunflower spiral fills the aperture's disc evenly; its opposite keeps the disc centred.
    seeds = torch.arange(512, device=batch.device) + 0.5
    disc = torch.polar((seeds / len(seeds)).sqrt(), seeds * math.pi * (3 - math.sqrt(5)))
    return _blur_along(batch, torch.cat([disc, -disc])[None], radius)


def motion_blur(batch: Batch, length: float) -> np.ndarray:
    """A straight streak, within 30 degrees of level, as when the head turns."""
    heading = torch.exp(1j * (batch.uniform(1).view(-1, 1) - 0.5) * math.pi / 3)
    return _blur_along(batch, heading * torch.linspace(-1, 1, 128, device=batch.device), length / 2)


def vibration(batch: Batch, amplitude: float) -> np.ndarray:
    """A mostly vertical shake. It lingers at both ends of its swing, which doubles the edges."""
    tilt, phase = batch.uniform(2).view(2, -1, 1)
    time = torch.arange(128, device=batch.device) * 2 * math.pi / 128
    swing = 0.96j * torch.tanh(2 * time.sin()) + 0.2 * (2 * time + 2 * math.pi * phase).sin()
    return _blur_along(batch, swing * torch.exp(0.7j * (tilt - 0.5)), amplitude)


def dirty_lens(batch: Batch, amount: float) -> np.ndarray:
    """Greasy smears that scatter light, and splashes of mud too near the lens to be sharp."""
    smears, splashes, grains = batch.uniform(3 * 136).view(3, 136, -1).split([10, 16, 110], dim=1)
    grid = min(_DIRT_GRID, batch.side)
    grease = _blobs(smears, grid, 0.07, 0.17).mul_(2 * amount).tanh_()
    # Fine grains break the splashes up, so that they do not pass for marks on the skin.
    mud = _blobs(splashes, grid, 0.025, 0.075) * (_blobs(grains, grid, 0.01, 0.035) + 0.25)
    dirt = mud.add_(1e-3).mul_(0.8 + 1.6 * amount).square_().tanh_() * (0.3 + 0.5 * amount)
    grease, dirt = (F.interpolate(layer, batch.size, mode="bilinear") for layer in (grease, dirt))
    scattered = batch.tensor(_downsampled(batch.images, min(14 / batch.side, 0.4))).contiguous()
    pixels = batch.floats().lerp_(scattered.lerp_(batch.colour((214, 206, 190)), 0.36), 0.9 * grease)
    return to_images(pixels.lerp_(batch.colour((72, 62, 46)), dirt))


def jpeg(batch: Batch, quality: int) -> np.ndarray:
    compressed = np.empty_like(batch.images)
    for image, result in zip(batch.images, compressed, strict=True):
        file = io.BytesIO()
        as_picture(image).save(file, "JPEG", quality=quality)
        result[:] = np.asarray(Image.open(file, formats=["JPEG"])).reshape(image.shape)
    return compressed


def _downsampled(images: np.ndarray, scale: float) -> Tensor:
    """Shrink by `scale` and enlarge again, on the CPU: a GPU resizes no bytes, and shrinks only so far."""
    pixels, size = torch.from_numpy(images).permute(0, 3, 1, 2), images.shape[1:3]
    small = F.interpolate(pixels, [max(1, round(n * scale)) for n in size], mode="bilinear", antialias=True)
    return F.interpolate(small, size, mode="bilinear")


def _blobs(draws: Tensor, grid: int, smallest: float, largest: float) -> Tensor:
    """The sum of round Gaussian blobs, N×1×grid×grid, from 3×blobs×N draws of place and size."""
    x, y, size = draws.transpose(1, 2)[..., None]
    width = smallest + (largest - smallest) * size**2
    across, down = (
        ((torch.linspace(0, 1, grid, device=draws.device) - at) / width).square() for at in (x, y)
    )
    # The limit keeps the far tails from becoming denormal numbers, which are very slow.
    return (torch.exp(-down.clamp(max=30) / 2).mT @ torch.exp(-across.clamp(max=30) / 2))[:, None]


def _blur_along(batch: Batch, path: Tensor, reach: float) -> np.ndarray:
    """The mean of each image shifted along `path` (?×M, x + iy in the unit disc) times `reach`."""
    margin = math.ceil(reach * batch.side)
    taps = torch.arange(-margin, margin + 1, device=batch.device)
    offsets = path[..., None] * reach * batch.side
    # Sharing each offset between its neighbouring taps lets a blur under one pixel still blur.
    across, down = ((1 - (part - taps).abs()).clamp(min=0) for part in (offsets.real, offsets.imag))
    kernel = (down.mT @ across / path.shape[1])[:, None]
    count, height, width, channels = batch.images.shape
    if margin <= _WIDEST_DIRECT:
        planes = F.pad(batch.floats(), [margin] * 4, mode="replicate").flatten(0, 1)
        kernels = kernel.flip(2, 3).expand(count, channels, -1, -1).flatten(0, 1)[:, None]
        return to_images(
            F.conv2d(planes[None], kernels, groups=len(planes)).view(count, channels, height, width)
        )
    return to_images(_fft_convolve(batch.floats(), kernel))


def _fft_convolve(pixels: Tensor, kernel: Tensor) -> Tensor:
    """The convolution, in overlapping tiles: those that fit the cache transform twice as fast as a frame."""
    rim, size = kernel.shape[-1] - 1, pixels.shape[2:]
    counts = [-(-length // max(_TILE, 3 * rim)) for length in size]
    tile = [
        4 * fft.next_fast_len(math.ceil((n / count + rim) / 4), True)
        for n, count in zip(size, counts, strict=True)
    ]
    (down, across), (height, width) = (side - rim for side in tile), size
    padding = (
        rim // 2,
        counts[1] * across - width + rim // 2,
        rim // 2,
        counts[0] * down - height + rim // 2,
    )
    tiles = F.pad(pixels, padding, mode="replicate").unfold(2, tile[0], down).unfold(3, tile[1], across)
    spectra = torch.fft.rfft2(tiles).mul_(torch.fft.rfft2(kernel, tile)[:, None, None])
    blurred = torch.fft.irfft2(spectra, tile)[..., rim:, rim:]
    return blurred.transpose(3, 4).flatten(4).flatten(2, 3)[..., :height, :width]
