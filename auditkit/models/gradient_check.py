"""Whether a file's torch copy, or the user's twin, follows the model closely enough to lend it gradients."""

from dataclasses import replace

import torch
from torch import Tensor

from auditkit.core.errors import InputError, first_line
from auditkit.models.graphs.copy import Fidelity
from auditkit.models.graphs.graph import NoGradient
from auditkit.models.model import Model

STEPS = (1, 2, 4)  # in grey levels, each way along the gradient
# The greatest difference, as a share of how much the outputs vary. Float copies differ by less than 0.001.
FLOAT_TOLERANCE, COARSE_TOLERANCE = 0.05, 0.5
ROUNDING = 0.01  # of the largest output: variation that is too small to compare


def with_checked_gradients(model: Model, pixels: Tensor) -> Model:
    """The model, with an `obstacle` if the gradients that it borrows are missing or belong to another function.

    Call it inside `model.evaluating()`. Raises an InputError if the user's twin does not run.

    Args:
        model: One that `borrows_gradients`.
        pixels: A few preprocessed images, uint8 N×C×H×W.
    """
    try:
        difference = stand_in_difference(model, pixels.to(model.device) / 255)
    except Exception as error:
        cause = str(error) if isinstance(error, NoGradient) else f"it fails in torch ({first_line(error)})"
        if model.twin is None:
            return replace(model, obstacle=cause)
        raise InputError(
            f"The twin cannot be used, as {cause}; it is given a tensor of floats, N×C×H×W, and must return the "
            "model's outputs with a gradient."
        ) from error
    if difference <= (COARSE_TOLERANCE if _is_coarse(model) else FLOAT_TOLERANCE):
        return model
    kind = "torch copy" if model.twin is None else "twin"
    return replace(
        model, obstacle=f"its {kind} differs from it by {difference:.0%} of the outputs' variation"
    )


def _is_coarse(model: Model) -> bool:
    if model.twin is not None or model.network.copy is None or model.choice.key is None:
        return True
    return model.network.copy.is_quantised(model.choice.key, model.device)


def stand_in_difference(model: Model, images: Tensor) -> float:
    """How far the stand-in is from the model, on `images` in [0, 1] and in how it answers an attack on them.

    Each is the size of the difference over that of the variation, and the greater is returned. A model that was
    trained apart may agree on clean images, but it does not move as far along another's gradient.
    """
    with torch.no_grad():
        clean = model(images)
    direction = _gradient(model.gradient_model, images, clean).sign()
    points = [
        images,
        *((images + sign * step / 255 * direction).clamp(0, 1) for sign in (1, -1) for step in STEPS),
    ]
    # A heat map's peak jumps at a tie, which would look like a great difference.
    models = (replace(each, smooth=True) for each in (model, model.stand_in(Fidelity.EXACT)))
    with torch.no_grad():
        true, copied = (
            torch.stack([each(part).reshape(len(part), -1) for part in points]) for each in models
        )
    known = true.isfinite().all(dim=0).all(dim=1)  # not where the model finds no face
    true, copied = true[:, known].double(), copied[:, known].double().nan_to_num(0)
    if not true.numel():
        return 0.0
    floor = float(ROUNDING * true.abs().max()) + 1e-30
    (true_change, copied_change) = (torch.sub(*each[1:].chunk(2)) for each in (true, copied))
    return max(
        _size(copied - true) / (_size(true - true.mean(dim=(0, 1))) + floor),
        _size(copied_change - true_change) / (_size(copied_change) + floor),
    )


def _gradient(stand_in: Model, images: Tensor, expected: Tensor) -> Tensor:
    """That of a random mix of the outputs."""
    with torch.enable_grad():
        points = images.clone().requires_grad_()
        outputs = stand_in(points)
        if outputs.numel() != expected.numel():
            raise NoGradient(
                f"it gives shape {tuple(outputs.shape)} in torch, and not {tuple(expected.shape)}"
            )
        if not outputs.requires_grad:
            raise NoGradient("its outputs have no gradient")
        mix = torch.randn(outputs.shape, generator=torch.Generator().manual_seed(0)).to(outputs.device)
        return torch.autograd.grad(outputs, points, mix)[0].nan_to_num()


def _size(values: Tensor) -> float:
    return float(values.square().mean().sqrt())
