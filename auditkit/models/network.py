"""`Network`: the common form into which each backend turns its models."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from auditkit.core.errors import InputError
from auditkit.models.graphs.copy import GraphCopy


@dataclass(frozen=True, eq=False)
class Network:
    """A model's own forward pass, and what its file says of its input."""

    forward: Callable[[Tensor], Any]
    name: str
    module: nn.Module | None = None  # of a model that has gradients
    layout: str = "nchw"  # or "nhwc", "nhw" or "flat"
    size: tuple[int, int] | None = None
    channels: int | None = None
    batch: int | None = None  # if it takes no other
    takes_clips: bool | None = None  # whether its input has an axis of time; None if its shape is unknown
    window: int | None = None  # the frames along that axis, if it takes no other number
    time_axis: int = 1
    reset: Callable[[], object] | None = None  # makes a model that keeps state forget it
    pads: bool = False  # may be given an image again, to round a batch up
    raw: bool = False  # takes the image's bytes, not normalised floats
    span: tuple[float, float] | None = None  # of a quantised input
    rescales: bool = False  # divides its input by about 255 itself
    method: str | None = None  # of a scikit-learn estimator, which stands for its output
    aliases: Mapping[str, str] = field(default_factory=dict)  # other names of its outputs
    metadata: Mapping[str, str] = field(default_factory=dict)  # what its exporter wrote into its file
    copy: GraphCopy | None = None  # of its file's graph, in torch, which gives gradients
    movable: bool = False  # to another device
    digest: str | None = None  # of its file
    reopen: Callable[[], "Network"] | None = None  # reads its file again

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A runtime's session cannot be sent to a worker, but its file can be opened there.
        return (self.reopen, ()) if self.reopen else object.__reduce_ex__(self, protocol)


def input_format(shape: Sequence[Any]) -> dict[str, Any]:
    """The fields of a `Network` that follow from an input shape, whose free lengths are not numbers."""
    batch, *lengths = (length if type(length) is int and length > 0 else None for length in shape)
    if len(lengths) == 1:
        return {"layout": "flat", "batch": batch, "takes_clips": False}
    if len(lengths) == 4:
        # Time comes first, except in the N×C×T×H×W of a 3D convolution.
        axis = 2 if lengths[0] in (1, 3) and not {lengths[1], lengths[3]} & {1, 3} else 1
        window = lengths.pop(axis - 1)
        return input_format([batch, *lengths]) | {"takes_clips": True, "window": window, "time_axis": axis}
    channels: int | None
    if len(lengths) == 2:
        layout, channels, size = "nhw", 1, lengths
    elif len(lengths) != 3:
        raise InputError(
            f"The model takes an input of shape {tuple(shape)}; auditkit gives it a batch of images or of clips."
        )
    elif lengths[2] in (1, 3) and lengths[0] not in (1, 3):
        layout, channels, size = "nhwc", lengths[2], lengths[:2]
    else:
        layout, channels, size = "nchw", lengths[0], lengths[1:]
    return {
        "layout": layout,
        "channels": channels,
        "size": tuple(size) if all(size) else None,
        "batch": batch,
        "takes_clips": False,
    }


def single_input(inputs: list[Any], path: Path) -> Any:
    """The only one of a model file's `inputs`."""
    if len(inputs) != 1:
        raise InputError(f"{path} takes {len(inputs)} inputs; wrap it in a function of the images alone.")
    return inputs[0]
