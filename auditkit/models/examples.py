"""How much of an input is kept to show what a perturbation did."""

from typing import Any

LONGEST_SIDE = 512


def for_example(images: Any) -> Any:
    """A view of …×H×W pixels: of a large frame only every few, which keeps each change at its true size."""
    step = -(-max(images.shape[-2:]) // LONGEST_SIDE)
    return images[..., ::step, ::step]
