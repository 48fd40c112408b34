"""Whether copies of an object can run on several threads at once: only if they share nothing that can change."""

import dis
import enum
import inspect
import io
import pickle
import types
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

# Their functions and classes keep no state between calls, but for random generators and global switches.
LIBRARIES = {"auditkit", "auditkit_models", "einops", "numpy", "scipy", "timm", "torch", "torchvision"}
LIBRARIES |= {"abc", "builtins", "collections", "copyreg", "dataclasses", "functools", "itertools", "math"}
LIBRARIES |= {"_abc", "_functools", "_operator", "operator", "typing"}
# What reaches state beyond a copy, although a library offers it.
GLOBAL_STATE = {"random", "seed", "manual_seed", "backends", "open", "eval", "exec", "globals", "__import__"}
GLOBAL_STATE |= {"STORE_GLOBAL", "DELETE_GLOBAL", "IMPORT_NAME"}
OWN_COPYING = {"__deepcopy__", "__reduce__", "__reduce_ex__", "__getstate__", "__new__"}
# These run only as an object is made, or describe its class.
NOT_RUN = {"__init__", "__post_init__", "__repr__", "__annotations__", "__dict__", "__weakref__", "_abc_impl"}
NOT_RUN |= {"__slotnames__", "__dataclass_fields__", "__dataclass_params__"}
CONSTANTS = (
    *(str, bytes, int, float, complex, range, type(None), enum.Enum),
    *(np.number, np.dtype, np.ufunc, torch.dtype, torch.device),
)


def copies_are_independent(value: Any) -> bool:
    """Whether `copy.deepcopy(value)` gives an object that can run beside the original.

    A copy has its own attributes, but the same functions and classes. So none of those may reach a global, a closure
    or a class attribute that can change, nor any library that is not known to be safe. In doubt the answer is no,
    which costs only time.
    """
    try:
        _Inspector(io.BytesIO()).dump(value)
    except Exception:  # a shared object, or one that cannot be copied, such as an interpreter or a lock
        return False
    return True


class _Inspector(pickle.Pickler):
    """Pickling visits the same objects as copying."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._seen: dict[int, Any] = {}

    def persistent_id(self, value: Any) -> int | None:
        if type(value) in (torch.Tensor, torch.nn.Parameter, np.ndarray):
            return 0
        if isinstance(value, torch.jit.RecursiveScriptModule) and "^" not in str(value.inlined_graph):
            return 0  # TorchScript that never calls back into Python, which its graph would mark so
        is_code = isinstance(value, type | types.FunctionType | types.BuiltinFunctionType)
        if not self._unchanging(value if is_code else type(value)):
            raise pickle.PicklingError
        return 0 if is_code else None

    def _unchanging(self, value: Any) -> bool:
        """Whether threads can share this."""
        if isinstance(value, CONSTANTS) or id(value) in self._seen:
            return True
        self._seen[id(value)] = value
        if isinstance(value, tuple | frozenset):
            return all(map(self._unchanging, value))
        if isinstance(value, types.ModuleType):
            return _in_library(value.__name__)
        if isinstance(value, staticmethod | classmethod):
            return self._unchanging(value.__func__)
        if isinstance(value, property):
            return self._unchanging((value.fget, value.fset))
        if isinstance(value, types.FunctionType):
            return self._function_is_safe(value)
        if isinstance(value, types.BuiltinFunctionType):  # which may be a method, as a list's `append` is
            return _in_library(value.__module__) and self._unchanging(value.__self__ or None)
        if not isinstance(value, type):
            return False
        if _in_library(value.__module__):
            return True
        members = vars(value)
        run = [member for name, member in members.items() if name not in NOT_RUN]
        return OWN_COPYING.isdisjoint(members) and self._unchanging((*value.__bases__, *run))

    def _function_is_safe(self, function: types.FunctionType) -> bool:
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        if _in_library(function.__globals__.get("__name__")):
            # A decorator or a closure of the library's may hold the user's objects.
            return self._unchanging(tuple(cells))
        steps = list(_instructions(function.__code__))
        names = {step.argval for step in steps if step.opcode in dis.hasname}
        rebinds = any(
            step.opname == "STORE_DEREF" and step.argval in function.__code__.co_freevars for step in steps
        )
        if rebinds or not GLOBAL_STATE.isdisjoint(names | {step.opname for step in steps}):
            return False
        loaded = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
        reached = [function.__globals__[name] for name in loaded if name in function.__globals__]
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        return self._unchanging((*cells, *reached, *defaults, *vars(function).values()))


def _in_library(module: str | None) -> bool:
    parts = (module or "").split(".")
    return parts[0] in LIBRARIES and "random" not in parts


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _instructions(inner)
