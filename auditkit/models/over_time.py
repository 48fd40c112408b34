"""Models that see more than one frame: clip models, which take a window, and models that keep state."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from types import MethodType
from typing import Any

import torch
from torch import Tensor, nn

from auditkit.core.errors import InputError, first_line
from auditkit.models.network import Network


@dataclass(frozen=True)
class Window:
    """A clip model's input. In an audit it is one image, N×(T·C)×H×W, with its frames' channels in order of time.

    So attacks, saliency and batching treat it as any other image.
    """

    length: int
    channels: int  # of one frame

    def frames(self, pixels: Tensor) -> Tensor:
        """(N·T)×C×H×W frames, from N windows, or from N still images that each fill a window."""
        if pixels.shape[1] == self.channels:
            return pixels.repeat_interleave(self.length, dim=0)
        return pixels.reshape(-1, self.channels, *pixels.shape[2:])

    def last_answer(self, outputs: Tensor, fits: Callable[[tuple[int, ...]], bool]) -> Tensor:
        """The outputs for the last frame, if the model gives some for each. `fits` is the task's test of a shape."""
        row = tuple(outputs.shape[1:])
        per_frame = row[:1] == (self.length,) and fits(row[1:]) and (len(row) > 1 or not fits(row))
        return outputs[:, -1] if per_frame else outputs


def chosen_window(network: Network, length: Any, color: str) -> Window | None:
    """The window from `window=` and the model's own input shape; None for a model of single images."""
    if length is None:
        if network.takes_clips and network.window is None:
            raise InputError(
                "The model takes clips of any length; give window=, the number of frames in each."
            )
        length = network.window
    elif isinstance(length, bool) or not isinstance(length, Integral) or int(length) < 1:
        raise InputError(f"Found window={length!r}; give the number of frames that the model takes, from 1.")
    elif network.takes_clips is False:
        raise InputError(f"Found window={length}, but the model takes single images; leave window out.")
    elif network.window not in (None, length):
        raise InputError(f"Found window={length}, but the model takes {network.window} frames; leave it out.")
    return None if length is None else Window(int(length), 1 if color == "gray" else 3)


def with_state(network: Network, model: Any) -> Network:
    """The network, with the `reset` of the user's `model`, or of the object whose method that is, if it has one."""
    owner = model.__self__ if isinstance(model, MethodType) else model
    reset = getattr(owner, "reset", None)
    if not callable(reset) or isinstance(reset, nn.Module):  # a GRU's gate may be a layer of that name
        return network
    parameters = list(owner.parameters()) if isinstance(owner, nn.Module) else []
    weights = [each.detach().clone() for each in parameters]
    try:
        reset()
    except Exception as error:
        raise InputError(
            f"The model's reset() failed ({first_line(error)}); it must take no arguments, and forget the last clip."
        ) from error
    if not all(map(torch.equal, parameters, weights)):
        for parameter, before in zip(parameters, weights, strict=True):
            parameter.data = before
        raise InputError(
            "The model's reset() changes its weights, and an audit calls it at the start of each clip; "
            "give that method another name."
        )
    forward = network.forward

    def answers(images: Tensor) -> Any:
        returned = forward(images)
        return [None] * len(images) if returned is None else returned

    # A module stays its own forward pass, by which its precision is known.
    return replace(network, reset=reset, forward=forward if forward is network.module else answers)
