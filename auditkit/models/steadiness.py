"""The preflight of a model: that it runs, and that an image's result depends on that image alone."""

import torch
from torch import Tensor

from auditkit.errors import InputError
from auditkit.models.files import first_line
from auditkit.models.model import Model


def _agree(first: Tensor, second: Tensor, tolerance: float) -> bool:
    scale = float(first.nan_to_num(0, 0, 0).abs().max())
    return first.shape == second.shape and torch.allclose(first, second, 0, tolerance * scale, equal_nan=True)


@torch.no_grad()
def preflight(model: Model, pixels: Tensor) -> list[str]:
    """Sentences on whatever makes the model's results unrepeatable, from a few uint8 images.

    Raises an InputError if it does not run on them.
    """
    images = pixels.to(model.device) / 255
    model.channels_last = False
    try:
        # A, B, A, and then the same images in other company.
        first, _, again = model(images[:1]), model(images[-1:]), model(images[:1])
        together, backwards = model(images), model(images.flip(0)).flip(0)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The model failed on images of {'×'.join(map(str, pixels.shape[2:]))} pixels with {pixels.shape[1]} "
            f"channels ({first_line(error)}); check size= and color=."
        ) from error
    if not _agree(first, again, 1e-3):
        return [
            "The model gave two different results for one image, so it is random or carries state from one image "
            "to the next, as a tracker does. Its figures depend on the order of the images."
        ]
    # Kernels differ with the batch size, and so does their rounding.
    if not _agree(together, torch.cat([first, together[1:]]), 0.03) or not _agree(together, backwards, 0.03):
        return [
            "The model's result for an image depends on the other images of its batch, as with batch statistics "
            "or state carried from one image to the next. Its figures depend on the batch size."
        ]
    if model.network.movable and model.device.type == "cpu":
        _try_channels_last(model, images, together)
    return []


def _try_channels_last(model: Model, images: Tensor, expected: Tensor) -> None:
    """Convolutions and pooling are faster so, but a model that calls `view` cannot take it."""
    model.channels_last = True
    try:
        with torch.enable_grad():
            points = images.clone().requires_grad_()
            outputs = model(points)
            if outputs.requires_grad:
                torch.autograd.grad(outputs.sum(), points, allow_unused=True)
        model.channels_last = _agree(expected, outputs.detach(), 1e-4)
    except RuntimeError:
        model.channels_last = False
