"""The preflight of a model: that it runs, and the determinism check."""

from contextlib import suppress

import torch
from torch import Tensor, nn

from auditkit.core.errors import InputError, first_line
from auditkit.models.backends.pytorch import first_tensor
from auditkit.models.model import Model

MIN_BATCH = 4  # images in the first batch, whose size must not be mistaken for a count of outputs


def _agree(first: Tensor, second: Tensor, tolerance: float) -> bool:
    scale = float(first.nan_to_num(0, 0, 0).abs().max())
    return first.shape == second.shape and torch.allclose(first, second, 0, tolerance * scale, equal_nan=True)


@torch.no_grad()
def preflight(model: Model, pixels: Tensor) -> list[str]:
    """Sentences on whatever makes the model's results unrepeatable, from a few uint8 images.

    Call it inside `model.evaluating()`. Raises an InputError if the model does not run on them.

    Args:
        model: On a CPU, it is switched to the channels-last memory layout if that changes no result.
        pixels: A few preprocessed images, uint8 N×C×H×W.
    """
    images = pixels[torch.arange(max(len(pixels), MIN_BATCH)) % len(pixels)].to(model.device) / 255
    module = model.network.module
    may_change_layout = model.network.movable and model.device.type == "cpu"
    if may_change_layout:
        _set_channels_last(model, False)
    statistics = _running_means(module)
    try:
        # Each image in a batch, and then alone after either of its neighbours: A, B, A for every pair.
        together = model(images)
        singles = images[: len(pixels)].split(1)
        forwards, backwards = ([model(image) for image in order] for order in (singles, singles[::-1]))
    except InputError:
        raise
    except Exception as error:
        is_function = model.network.raw and module is None and model.network.layout == "nhwc"
        given = "it is given a uint8 NumPy array, N×H×W×C, so " if is_function else ""
        if model.window and model.network.takes_clips is None:
            axes = "N×T×H×W×C" if is_function else "N×T×C×H×W"
            given = f"it is given clips of {model.window.length} frames, {axes}, so "
        raise InputError(
            f"The model failed on images of {'×'.join(map(str, pixels.shape[2:]))} pixels with {pixels.shape[1]} "
            f"channels ({first_line(error)}); {given}check size= and color=."
        ) from error
    if odd := [row.shape for row in forwards if row.shape[1:] != together.shape[1:]]:
        raise InputError(
            f"The model gave shape {tuple(together.shape)} for {len(images)} images and {tuple(odd[0])} for one; "
            "give a row of the same shape for each image."
        )
    if not all(map(torch.equal, statistics, _running_means(module))):
        return [
            "The model updates its batch statistics as it runs, so it was exported or traced in training mode, and "
            "its results are not those of the trained model. Call eval() on it, and export it again."
        ]
    alone = torch.cat(forwards)
    if not _agree(alone, torch.cat(backwards[::-1]), 1e-3):
        return [
            "The model gave two different results for one image, so it is random or carries state from one image "
            "to the next, as a tracker does. Its results depend on the order of the images. Give a tracker a "
            "reset() method, and it gets each clip's frames in order."
        ]
    # Kernels differ with the batch size, and so does their rounding, which is coarse on a GPU and in 16 bits.
    fine = module is not None and model.device.type == "cpu" and first_tensor(module).element_size() >= 4
    if not _agree(alone, together[: len(alone)], 0.003 if fine else 0.03):
        return [
            "The model's result for an image depends on the other images of its batch, as with batch statistics "
            "or state carried from one image to the next. Its results depend on the batch size."
        ]
    if may_change_layout:
        _set_channels_last(model, _takes_channels_last(model, images, together))
    return []


def _running_means(module: nn.Module | None) -> list[Tensor]:
    """Those of its normalisation layers. With a fixed batch of one, nothing else gives training mode away."""
    buffers = () if module is None else module.named_buffers()
    return [buffer.nan_to_num() for name, buffer in buffers if name.endswith("running_mean")]


def _takes_channels_last(model: Model, images: Tensor, expected: Tensor) -> bool:
    """Convolutions and pooling are faster so, but a model that calls `view` cannot take it."""
    _set_channels_last(model, True)
    with suppress(Exception), torch.enable_grad():  # it has just run, so any failure is the layout's
        points = images.clone().requires_grad_()
        outputs = model(points)
        if outputs.requires_grad:
            torch.autograd.grad(outputs.sum(), points, allow_unused=True)
        return _agree(expected, outputs.detach(), 1e-4)
    return False


def _set_channels_last(model: Model, on: bool) -> None:
    """For kernels too, which would else be copied on every call. `evaluating` puts the originals back."""
    assert model.network.module is not None
    model.channels_last, layout = on, torch.channels_last if on else torch.contiguous_format
    for layer in model.network.module.modules():
        if type(layer) is nn.Conv2d:
            layer.weight.data = layer.weight.data.contiguous(memory_format=layout)
