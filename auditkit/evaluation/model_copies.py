"""A model whose network has a copy for each worker thread, where that is known to be safe."""

import copy
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import cv2
import torch
from torch import Tensor, nn

from auditkit.evaluation.isolation import CONSTANTS, copies_are_independent
from auditkit.models.fusing import Fused
from auditkit.models.model import Model
from auditkit.models.network import Network
from auditkit.models.predictor import LivePredictor
from auditkit.models.threads import raise_if_stopping

COPIED_BYTES = 2**31  # of weights, in all the copies together
THREAD_SAFE_FILES = (".onnx", ".tflite")  # whose backends see to that themselves
Forward = Callable[[Tensor], Any]


class _PerThread(nn.Module):
    """Calls the copy that belongs to the calling thread. The thread that made it keeps the original."""

    def __init__(self, original: Forward, copies: list[Forward]) -> None:
        super().__init__()
        self.original, self._unclaimed, self._local = original, copies, threading.local()
        self._local.forward = original

    def forward(self, images: Tensor) -> Any:
        raise_if_stopping()
        if not hasattr(self._local, "forward"):
            self._local.forward = self._unclaimed.pop()
        return self._local.forward(images)


@contextmanager
def library_threads(count: int) -> Iterator[None]:
    """A context in which each operation of torch on this thread, or of OpenCV, uses `count` threads at most."""
    in_torch, in_opencv = torch.get_num_threads(), cv2.getNumThreads()
    torch.set_num_threads(count)
    cv2.setNumThreads(min(count, in_opencv))
    try:
        yield
    finally:
        torch.set_num_threads(in_torch)
        cv2.setNumThreads(in_opencv)


def start_worker() -> None:
    torch.get_num_threads()  # a thread's first call takes over the process's setting, and would undo ours
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)


def for_threads(predictor: LivePredictor, perturbations: Sequence[Any], count: int) -> Model | None:
    """The model for `count` worker threads, or None if it must stay on one thread."""
    model, network = predictor.model, predictor.model.network
    shared = (predictor.preprocessing, *perturbations)
    if (
        model.device.type != "cpu"
        or model.twin is not None
        or predictor.needs_whole_clips
        or torch.is_autocast_enabled("cpu")  # which holds only on the thread that entered it
        or nn.modules.module._has_any_global_hook()
        or not _is_ours(type(predictor.task))
        or not _plain_settings(shared)
    ):
        return None
    copies = _copies(network, count)
    if copies is None:
        return None
    forward = _PerThread(network.forward, copies)
    threaded = copy.copy(model)
    module = forward if network.forward is network.module else network.module
    threaded.network = replace(network, forward=forward, module=module)
    return threaded


def _copies(network: Network, count: int) -> list[Forward] | None:
    file = network.reopen.args[0] if isinstance(network.reopen, partial) else None
    suffix = file.suffix.lower() if file else ""
    if suffix in THREAD_SAFE_FILES:
        return [network.forward] * count
    module = network.module
    weights = () if module is None else chain(module.parameters(), module.buffers())
    if count * sum(each.nbytes for each in weights if not each.is_sparse) > COPIED_BYTES:
        return None
    if network.reopen and suffix == ".pt2":
        return [network.reopen().forward for _ in range(count)]
    if isinstance(network.forward, Fused):  # which is made only of a module whose copies are independent
        return [copy.deepcopy(network.forward.copy) for _ in range(count)]
    if not copies_are_independent(network.forward):
        return None
    try:
        return [copy.deepcopy(network.forward) for _ in range(count)]
    except (RuntimeError, TypeError):  # such as for a tensor on `self` that autograd still tracks
        return None


def _is_ours(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == "auditkit"


def _plain_settings(value: Any) -> bool:
    """Whether this is only auditkit's code with constants: no detector, second model or function of the user's."""
    if isinstance(value, list | tuple):
        return all(map(_plain_settings, value))
    if is_dataclass(value) and _is_ours(type(value)):
        return all(_plain_settings(getattr(value, each.name)) for each in fields(value))
    return isinstance(value, CONSTANTS)
