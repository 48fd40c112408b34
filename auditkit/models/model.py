"""`Model`: any network as a function of pixels in [0, 1], which is all that an attack sees."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from auditkit.core.errors import InputError
from auditkit.models.backends import from_file, from_object
from auditkit.models.backends.pytorch import (
    evaluation_mode,
    first_tensor,
    outside_inference_mode,
    weights_digest,
)
from auditkit.models.graphs.copy import Fidelity
from auditkit.models.network import Network
from auditkit.models.outputs import NoOutputsYet, OutputSelector, peaks
from auditkit.models.over_time import Window, chosen_window, with_state
from auditkit.models.precision import full_precision
from auditkit.models.yolo import Yolo
from auditkit.tasks import Task

PADDING_PIXELS = 2**13  # that may be added to a batch


@dataclass(eq=False)
class Model:
    """Takes float32 N×C×H×W, RGB or grey, on `device`. Returns float32, NaN for no face.

    A model with a `window` also takes N×(T·C)×H×W. One that keeps state is reset for each image, unless it `continues`.
    """

    network: Network
    bgr: bool
    mean: Tensor
    std: Tensor
    device: torch.device
    choice: OutputSelector
    heatmaps: str | None = None  # where a heat map's cells lie, if the task takes heat maps
    wanted: Any = None  # the device that the user asked for
    views: int = 1  # crops that lie side by side in each image, whose outputs are averaged
    smooth: bool = False  # reads a heat map as the mean position whose gradient attacks follow
    channels_last: bool = False  # in memory, which `preflight` turns on where the results stay the same
    decode: Callable[[Tensor], Tensor] | None = None  # from the chosen output to the task's, as for YOLO
    drops_boxes: bool = False  # as a detector with non-maximum suppression does
    transposed: bool = False  # takes each image with its rows as columns
    resize: str = "stretch"  # how its own library fits an image to its size
    twin: "Model | None" = None  # the user's differentiable model of this one
    obstacle: str = ""  # why the twin, or the copy of the file's graph, gives no gradients
    fidelity: Fidelity | None = None  # if given, that copy runs in place of the file's runtime
    window: Window | None = None  # of a clip model
    continues: bool = False  # with its state, from the frame that it was given last

    def __post_init__(self) -> None:
        self.name, self.size = self.network.name, self.network.size
        if self.transposed and self.size:
            self.size = self.size[1], self.size[0]
        # Whether its gradients come from another model than its outputs do.
        self.borrows_gradients = self.twin is not None or (
            self.network.copy is not None and not self.fidelity
        )
        own = self.fidelity is not None or (self.network.module is not None and not self.network.raw)
        self.differentiable = not self.obstacle if self.borrows_gradients else own
        self.keeps_state = self.network.reset is not None
        if self.keeps_state:  # a gradient would have to pass through every earlier frame
            self.borrows_gradients = self.differentiable = False
        self.takes_uint8 = self.network.raw or self.network.span is not None
        self._normalises = bool(self.mean.any() or (self.std != 1).any())
        self._precision = torch.float32
        if self.network.forward is self.network.module:  # Keras models and programs cast their own input
            self._precision = first_tensor(self.network.module).dtype

    @property
    def fingerprint(self) -> str | None:
        """A SHA-256 of the model's file or weights, or None for a plain function."""
        module = self.network.module
        return self.network.digest or (None if module is None else weights_digest(module))

    @property
    def notes(self) -> list[str]:
        """What a reader should know about how the model was run."""
        notes, module = list(self.choice.notes), self.network.module
        published = getattr(module, "pretrained_cfg", {})  # a timm model's
        same = (np.allclose(getattr(self, key).cpu().ravel(), published[key]) for key in ("mean", "std"))
        if "mean" in published and not all(same):
            expected = f"mean={published['mean']}, std={published['std']}"
            notes.append(f"The backbone was published with {expected}, but audited with others.")
        if hasattr(module, "save_pretrained") and not self._normalises:
            notes.append(
                "The Hugging Face model was given pixels in [0, 1]; give its image processor's image_mean and "
                "image_std as mean and std."
            )
        if self.network.rescales and not self.network.raw and self.std.min() > 0.02:
            notes.append(
                "The model has a Rescaling layer for pixels from 0 to 255, but was given far smaller values; "
                "unless it was trained so, set std=1 / 255."
            )
        return notes

    def here(self, channels_last: bool) -> "Model":
        """This model on another machine, which chooses its own device."""
        device = _device(self.network, self.wanted)
        return replace(
            self,
            device=device,
            mean=self.mean.to(device),
            std=self.std.to(device),
            channels_last=channels_last,
            twin=self.twin and self.twin.here(False),
        )

    @cached_property
    def gradient_model(self) -> "Model":
        """The model whose gradients attacks follow: this one, its twin, or the copy of its file's graph."""
        return self.stand_in(Fidelity.ATTACK) if self.borrows_gradients else self

    def stand_in(self, fidelity: Fidelity) -> "Model":
        """The twin or, without one, the copy of the file's graph, which no verdict may come from."""
        if self.twin is None:
            return replace(self, fidelity=fidelity)
        twin = replace(self.twin, views=self.views)
        return twin.stand_in(fidelity) if twin.borrows_gradients else twin

    def smoothed(self) -> "Model":
        """What attacks differentiate, without its steps: heat maps are read by soft-argmax, and nothing is rounded."""
        return replace(self.stand_in(Fidelity.SMOOTH) if self.borrows_gradients else self, smooth=True)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """A context in which the module is in eval mode, frozen and on `device`. It is restored afterwards."""
        module, device = self.network.module, self.device if self.network.movable else None
        with (
            outside_inference_mode(),
            nullcontext() if module is None and self.network.copy is None else full_precision,
            nullcontext() if module is None else evaluation_mode(module, device),
            nullcontext() if self.twin is None else self.twin.evaluating(),
        ):
            yield

    def __call__(self, pixels: Tensor) -> Tensor:
        if self.network.reset is not None and not self.continues:
            return self._each_afresh(pixels, self.network.reset)
        if self.borrows_gradients and pixels.requires_grad:
            outputs = self(pixels.detach())
            if not (self.differentiable and torch.is_grad_enabled()):
                return outputs
            borrowed = self.gradient_model(pixels)
            return outputs + (borrowed - borrowed.detach()).nan_to_num().reshape(outputs.shape)
        if self.views > 1:
            pixels = torch.cat(pixels.chunk(self.views, dim=3))
        given = self._padded(pixels.to(self.device))
        given = self._network_input(given) if self.window is None else self._clip_input(given, self.window)
        outputs = self._run(given) if self.fidelity is None else self._run_copy(given, self.fidelity)
        if self.network.pads:
            outputs = outputs[: len(pixels)]
        if self.window is not None:
            outputs = self.window.last_answer(outputs, self.choice.fits)
        if self.decode:
            outputs = self.decode(outputs)
        if self.heatmaps and outputs.ndim == 4:
            outputs = self._decode_heatmaps(outputs, pixels.shape[2:], self.heatmaps)
        outputs = outputs.to(pixels.device)
        return outputs.unflatten(0, (self.views, -1)).mean(dim=0) if self.views > 1 else outputs

    def on_bytes(self, pixels: Tensor) -> Tensor:
        """The outputs for N×C×H×W pixels from 0 to 255. A network that takes bytes gets them as they are."""
        plain = self.fidelity is None and self.window is None
        return self(pixels if plain and self.network.raw and pixels.dtype == torch.uint8 else pixels / 255)

    def _padded(self, pixels: Tensor) -> Tensor:
        """Torch compiles its convolutions anew for each batch size, which takes longer than a few small images do."""
        step = min(PADDING_PIXELS // pixels.shape[2:].numel(), 8) if self.network.pads else 0
        missing = -len(pixels) % step if step else 0
        return torch.cat([pixels, pixels[:1].detach().expand(missing, -1, -1, -1)]) if missing else pixels

    def _each_afresh(self, pixels: Tensor, reset: Callable[[], object]) -> Tensor:
        """Each image as a clip of its own, after which the model is left without state."""
        continuing = replace(self, continues=True)

        def afresh(image: Tensor) -> Tensor:
            try:
                return continuing(image)
            finally:
                reset()

        reset()
        for image in pixels.split(1):  # None for no face takes its shape from an image that has one
            if self.choice.row is None:
                with suppress(NoOutputsYet):
                    afresh(image)
        return torch.cat([afresh(image) for image in pixels.split(1)])

    def _clip_input(self, pixels: Tensor, window: Window) -> Tensor:
        """As `_network_input`, with an axis of time."""
        clips = self._network_input(window.frames(pixels)).unflatten(0, (len(pixels), window.length))
        return clips if self.network.time_axis == 1 else clips.movedim(1, self.network.time_axis).contiguous()

    def _run(self, given: Tensor) -> Tensor:
        """The chosen output of the network itself, in batches of the size that it takes."""
        batch = self.network.batch
        if batch is None:
            return self.choice(self.network.forward(given), len(given))
        filled = torch.cat([given, given[:1].expand(-len(given) % batch, *given.shape[1:])])
        first, *rest = filled.split(batch)
        returned = self.network.forward(first)
        outputs, key = [self.choice(returned, batch)], self.choice.key
        if rest and isinstance(returned, dict) and isinstance(returned.get(key), np.ndarray):
            # Choosing again for each image would take longer than a small network does.
            stacked = np.stack([self.network.forward(part)[key] for part in rest], dtype=np.float32)
            outputs.append(torch.from_numpy(stacked).reshape(-1, *outputs[0].shape[1:]))
        else:
            outputs += [self.choice(self.network.forward(part), batch) for part in rest]
        return torch.cat(outputs)[: len(given)]

    def _run_copy(self, given: Tensor, fidelity: Fidelity) -> Tensor:
        if self.choice.key is None:  # the runtime's outputs decide which one is read
            self._run(given.detach().byte() if self.network.raw else given.detach())
        assert self.network.copy is not None
        assert self.choice.key is not None
        return self.choice({self.choice.key: self.network.copy(given, self.choice.key, fidelity)}, len(given))

    def _decode_heatmaps(self, maps: Tensor, size: torch.Size, cells: str) -> Tensor:
        """Points from heat maps, which Keras and TFLite models give as N×h×w×K."""
        channels_first, fits = maps.permute(0, 3, 1, 2), self.choice.fits
        last = fits(channels_first.shape[1:]) and (self.network.layout == "nhwc" or not fits(maps.shape[1:]))
        if last and min(channels_first.shape[2:]) > 3:
            maps = channels_first
        if min(maps.shape[2:]) <= 3:
            return maps
        return peaks(maps.mT if self.transposed else maps, size, self.smooth, cells)

    def _network_input(self, pixels: Tensor) -> Tensor:
        """The pixels in the network's own channel order, scale, type and layout."""
        network = self.network
        values = pixels.flip(1) if self.bgr else pixels
        values = values.mT if self.transposed else values
        if network.channels == 3:
            values = values.expand(-1, 3, -1, -1)
        if network.raw and self.fidelity:
            values = values * 255
        elif network.raw:
            values = values if values.dtype == torch.uint8 else (values * 255).round_().byte()
            # A new tensor with its channels last. Stacking gives it in a third of the time of `contiguous`.
            values = torch.stack(values.unbind(dim=1), dim=3).permute(0, 3, 1, 2)
        else:
            # Always a new tensor, since a model may change its input in place.
            values = ((values - self.mean) / self.std if self._normalises else values.clone()).to(
                self._precision
            )
        if network.layout == "nchw" and not self.channels_last:
            return values.contiguous().view(values.shape)
        if values.requires_grad:
            values.register_hook(Tensor.contiguous)  # torchattacks flattens its gradients with `view`
        last = values.permute(0, 2, 3, 1).reshape(-1).view(len(values), *values.shape[2:], -1)
        shaped = {
            "nchw": last.permute(0, 3, 1, 2),
            "nhwc": last,
            "nhw": last[..., 0],
            "flat": last.flatten(1),
        }
        return shaped[network.layout]


@outside_inference_mode()
def adapt(
    model: Any,
    *,
    color: str = "rgb",
    mean: Any = 0,
    std: Any = 1,
    device: Any = None,
    task: Task | None = None,
    output: str | int | None = None,
    twin: Any = None,
    window: int | None = None,
    transposed: bool = False,
) -> Model:
    """Wrap any supported model as a function of N×C×H×W floats in [0, 1].

    Args:
        model: A torch module, a Keras or scikit-learn model, the path of a model file, or a function of
            uint8 N×H×W×C images.
        color: What the model takes: "rgb", "bgr" or "gray".
        mean: Subtracted from pixels in [0, 1]. One number, or one for each channel in the model's order.
        std: Divides the result, in the same units.
        device: Where a torch module or an ONNX file runs. By default a GPU, if there is one.
        task: Chooses among several outputs, by their names and shapes.
        output: The name or position of the output to read, in place of the task's choice.
        twin: A differentiable model that gives the same outputs, whose gradients attacks follow: a torch module, a
            model file or a function of N×C×H×W tensors, which gets `color`, `mean` and `std`; or a `Model`.
        window: The frames that a clip model takes. By default those of its own input shape.
        transposed: Whether the model takes each image with its rows as columns.
    """
    choice = OutputSelector(output) if task is None else OutputSelector(output, task.output_names, task.fits)
    if isinstance(model, str | os.PathLike):
        model = from_file(Path(model))
    network = model if isinstance(model, Network) else from_object(model, [str(output), *choice.names])
    network = network if isinstance(model, Network) else with_state(network, model)
    frames = chosen_window(network, window, color)
    published: dict[str, Any] = {}
    if yolo := Yolo.of(network):
        network, (mean, std), choice.fits = yolo.completed(network), yolo.normalisation(mean, std), yolo.fits
        choice.names = (*yolo.output_names(task), *choice.names)
        published = {
            "decode": task and yolo.decoder(task),
            "resize": yolo.resize,
            "drops_boxes": yolo.drops_boxes,
        }
    if twin is not None:
        twin = _adapted_twin(
            twin,
            color=color,
            mean=mean,
            std=std,
            device=device,
            task=task,
            window=frames and frames.length,
            transposed=transposed,
        )
        if twin.window != frames:
            raise InputError(
                "The twin takes another number of frames than the model; give both the same window."
            )
        if network.raw:
            mean, std = 0, 1
    if output == network.method:
        choice.given = None
    elif isinstance(output, str):
        choice.given = network.aliases.get(output, output)
    channels = network.channels or (1 if color == "gray" else 3)
    if channels == 1 and color != "gray":
        raise InputError(f'The model takes one channel, but color is {color!r}; set color="gray".')
    centre, spread = (_per_channel(name, values, channels) for name, values in (("mean", mean), ("std", std)))
    if network.raw and (centre.any() or (spread != 1).any()):
        raise InputError(
            "This model is given uint8 images, and normalises them itself; leave out mean and std."
        )
    if not (spread > 0).all() or np.abs(centre).max() > 1 or spread.max() > 2:
        raise InputError(
            f"Found mean={mean}, std={std}; give both for pixels in [0, 1], so divide values for 0-255 by 255, "
            "and keep std above 0."
        )
    if network.span:
        _check_span(network.span, centre, spread)
    place = _device(network, device)
    mean, std = (torch.tensor(values, dtype=torch.float32, device=place) for values in (centre, spread))
    heatmaps = None if task is None else task.heatmap_alignment
    return Model(
        network,
        color == "bgr",
        mean,
        std,
        place,
        choice,
        heatmaps=heatmaps,
        wanted=device,
        twin=twin,
        window=frames,
        transposed=transposed,
        **published,
    )


def _adapted_twin(twin: Any, **options: Any) -> Model:
    if isinstance(twin, FunctionType | MethodType | partial):
        twin = Network(twin, "twin", nn.Module())
    adapted = twin if isinstance(twin, Model) else adapt(twin, **options)
    if not adapted.differentiable:
        raise InputError(
            "The twin gives no gradients; give a torch module, a model file, or a function of torch tensors."
        )
    return adapted


def _per_channel(name: str, values: Any, channels: int) -> np.ndarray:
    numbers = np.asarray(values).reshape(-1, 1, 1)
    if numbers.dtype.kind not in "fiu" or len(numbers) not in (1, channels) or not np.isfinite(numbers).all():
        raise InputError(
            f"Found {name}={values!r}; give one number, or one for each of the {channels} channels."
        )
    return numbers


def _check_span(span: tuple[float, float], mean: np.ndarray, std: np.ndarray) -> None:
    low, high, width = (-mean / std).min(), ((1 - mean) / std).max(), span[1] - span[0]
    if max(abs(low - span[0]), abs(high - span[1])) > 0.4 * width:
        raise InputError(
            f"The model's input is quantised from {span[0]:.3g} to {span[1]:.3g}, but mean and std give {low:.3g} "
            f"to {high:.3g}; mean={abs(span[0]) / width:.3g}, std={1 / width:.3g} would fit."
        )


def _device(network: Network, wanted: Any) -> torch.device:
    """A torch module or a file's copy goes to a GPU if there is one; anything else runs where it is."""
    movable = network.movable or network.copy is not None
    home = torch.device("cpu") if network.module is None else first_tensor(network.module).device
    if wanted is None:
        return torch.device("cuda") if movable and home.type == "cpu" and torch.cuda.is_available() else home
    try:
        device = torch.zeros(1, device=wanted).device
    except (RuntimeError, AssertionError, TypeError) as error:
        raise InputError(
            f'The device {wanted!r} is not available here; give "cpu", or leave it out.'
        ) from error
    return device if movable else home
