"""Counting, on a CPU, the calls at which a host would have to wait for a GPU."""

from collections import Counter

import torch
from torch.overrides import TorchFunctionMode

READS = {"__bool__", "__int__", "__float__", "__index__", "item", "tolist", "cpu", "equal", "allclose"}
SIZED_BY_VALUES = {"nonzero", "argwhere", "masked_select", "unique", "bincount", "repeat_interleave"}
UPLOADS = {"tensor", "as_tensor", "new_tensor"}


class HostWaits(TorchFunctionMode):
    """Counts reads of a value, results whose size depends on values, and copies that block."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        waits = name in READS or name in SIZED_BY_VALUES
        if name in ("__getitem__", "__setitem__"):
            indices = args[1] if isinstance(args[1], tuple) else args[1:2]
            waits = any(torch.is_tensor(index) and index.dtype == torch.bool for index in indices)
        elif name in UPLOADS:
            waits = name == "new_tensor" or ("device" in kwargs and not torch.is_tensor(args[0]))
        elif name == "to":
            waits = isinstance(args[-1], str | torch.device) and not kwargs.get("non_blocking")
        if waits:
            self.counts[name] += 1
        return function(*args, **kwargs)
