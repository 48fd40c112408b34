"""TensorFlow functions and SavedModel folders, with their gradients passed on to torch."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from auditkit.core.errors import InputError, require
from auditkit.models.network import Network, input_format, single_input

GRAPH = "saved_model.pb"


@cache
def runtime() -> ModuleType:
    """TensorFlow, set to share the process with torch."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # else it takes all of a GPU's memory
    os.environ.setdefault(
        "KERAS_BACKEND", "torch"
    )  # as the Keras reader sets it, since this may import Keras
    tf = require("tensorflow", "tensorflow")
    with suppress(RuntimeError):  # the user has already run something
        tf.config.threading.set_intra_op_parallelism_threads(torch.get_num_threads())
    return tf


class TensorFlowModule(nn.Module):
    """A function of one TensorFlow tensor, as a torch module. It may return a tensor, a list or a dict."""

    def __init__(self, function: Callable[[Any], Any], dtype: str, variables: Sequence[Any]) -> None:
        super().__init__()
        self.function, self.dtype, self.variables = function, dtype, variables

    @cached_property
    def traced(self) -> Callable[[Any], Any]:
        tf = runtime()
        return tf.function(
            lambda images: self.function(tf.cast(images, self.dtype)), reduce_retracing=True, autograph=False
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "traced"}

    def state_dict(self, *args: Any, **options: Any) -> Any:
        """The variables as they are now, from which the model's fingerprint is made."""
        return {
            str(index): torch.tensor(np.array(each.numpy(), float))
            for index, each in enumerate(self.variables)
        }

    def forward(self, images: Tensor) -> Any:
        tf = runtime()
        given = tf.constant(images.detach().cpu().numpy())
        if not (images.requires_grad and torch.is_grad_enabled()):
            return tf.nest.map_structure(_to_torch, self.traced(given))
        with tf.GradientTape(persistent=True, watch_accessed_variables=False) as tape:
            tape.watch(given)
            returned = self.traced(given)

        def connected(output: Any) -> Any:
            if not output.dtype.is_floating:
                return _to_torch(output)
            return _TapeGradient.apply(images, tape, given, output)

        return tf.nest.map_structure(connected, returned)


def _to_torch(values: Any) -> Any:
    array = np.array(values)
    return torch.from_numpy(array) if array.dtype.kind in "biuf" else array


class _TapeGradient(torch.autograd.Function):
    """One output that a `tf.GradientTape` recorded, as a function of the torch images."""

    @staticmethod
    def forward(context: Any, images: Tensor, tape: Any, given: Any, output: Any) -> Tensor:
        context.recorded = images.device, tape, given, output
        return torch.from_numpy(np.array(output, np.float32))

    @staticmethod
    def backward(context: Any, *upstream: Tensor) -> tuple[Tensor, None, None, None]:
        tf, (device, tape, given, output) = runtime(), context.recorded
        weights = tf.cast(upstream[0].numpy(), output.dtype)
        gradient = tape.gradient(output, given, weights, unconnected_gradients="zero")
        return _to_torch(tf.convert_to_tensor(gradient)).to(device), None, None, None


def read(folder: Path) -> Network:
    """A SavedModel folder, by its default signature or its only one."""
    loaded = runtime().saved_model.load(str(folder))
    names = list(loaded.signatures)
    if "serving_default" not in names and len(names) != 1:
        raise InputError(
            f"{folder} has the signatures {names}, so it does not say what to run; "
            "save it again with a function of the images as signatures=."
        )
    signature = loaded.signatures["serving_default" if "serving_default" in names else names[0]]
    key, given = single_input(list(signature.structured_input_signature[1].items()), folder)
    if not (given.dtype.is_floating or given.dtype.name == "uint8"):
        raise InputError(
            f"{folder} takes {given.dtype.name} values, such as encoded images; "
            "save it again with a signature that takes pixels."
        )

    # A signature does not keep its variables alive, so the function holds on to what was loaded.
    def run(images: Any, _owner: Any = loaded) -> Any:
        return signature(**{key: images})

    module = TensorFlowModule(run, given.dtype.name, ())
    facts = input_format(given.shape.as_list()) if given.shape.rank else {"layout": "nhwc"}
    return Network(module, folder.resolve().name, module, raw=given.dtype.name == "uint8", **facts)


def parts(folder: Path) -> list[Path]:
    """The files that decide what a SavedModel computes."""
    return [folder / GRAPH, *sorted(folder.glob("variables/*")), *sorted(folder.glob("assets/*"))]
