"""Full float32 precision and repeatable convolutions while a model is audited.

By default a GPU rounds a convolution's input to TF32's 10 bits, about as coarse as the smallest attack budget, and
may choose kernels that add in any order.
"""

import threading
from collections.abc import Iterator
from contextlib import ContextDecorator, ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch.backends import cuda, cudnn, mkldnn


@contextmanager
def _exact_switches() -> Iterator[None]:
    with ExitStack() as restore:
        # Torch 2.9 added these beside the older switches, and raises an error on reading an older one that disagrees.
        newer: list[Any] = []
        if hasattr(torch.backends, "fp32_precision"):
            newer = [cudnn.conv, cudnn.rnn, cuda.matmul, mkldnn.conv, mkldnn.matmul]  # type: ignore[attr-defined]
        for owner in newer:
            restore.callback(setattr, owner, "fp32_precision", owner.fp32_precision)
        with suppress(RuntimeError):
            restore.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
        for name, value in (("allow_tf32", False), ("benchmark", False), ("deterministic", True)):
            with suppress(RuntimeError):
                restore.callback(setattr, cudnn, name, getattr(cudnn, name))
                setattr(cudnn, name, value)
        for owner in newer:
            owner.fp32_precision = "ieee"
        yield


class _FullPrecision(ContextDecorator):
    """Torch's switches serve every thread, so the first to enter sets them and the last to leave puts them back."""

    def __init__(self) -> None:
        self._lock, self._users, self._restore = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._restore.enter_context(_exact_switches())
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._restore.close()


full_precision = _FullPrecision()
