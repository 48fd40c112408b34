"""One key for all that a shard's result is known to depend on before the run starts."""

import hashlib
import inspect
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from auditkit.core.errors import InputError
from auditkit.datasets import Dataset
from auditkit.evaluation.code_digests import installed_packages
from auditkit.models import Model, Network
from auditkit.models.predictor import HasPredictor, Predictor

PLAIN = (str, int, float, bytes, type(None), np.generic, torch.device, torch.dtype)
BOOKKEEPING = {*vars(torch.nn.Module())}


class NeedsVersion(InputError):
    """Part of the run cannot be hashed, and no `version` stands in for it."""


def run_key(parts: Any, version: str | None) -> str:
    """A hash of nested values. Whatever cannot be hashed, such as a function, needs the user's `version`."""
    opaque: list[str] = []
    text = repr((_described(parts, opaque), version, _own_code(), installed_packages()))
    if opaque and not version:
        raise NeedsVersion(
            f"auditkit cannot tell when {opaque[0]} changes, so it could resume from stale work; "
            'give version="...", and change that whenever your code or weights change.'
        )
    return hashlib.sha256(text.encode()).hexdigest()


def _described(value: Any, opaque: list[str]) -> Any:
    def inner(item: Any) -> Any:
        return _described(item, opaque)

    if isinstance(value, PLAIN):
        return repr(value)
    if isinstance(value, np.ndarray | torch.Tensor):
        array = value.detach().cpu().float().numpy() if isinstance(value, torch.Tensor) else value
        return array.shape, hashlib.sha256(array.tobytes()).hexdigest()
    if isinstance(value, Mapping):
        return [(key, inner(item)) for key, item in value.items()]
    if isinstance(value, list | tuple | frozenset | set):
        return [inner(item) for item in (value if isinstance(value, list | tuple) else sorted(value))]
    if isinstance(value, Dataset):
        return value.fingerprint()
    if isinstance(value, Model):
        if value.fingerprint is None:
            opaque.append(f"the model {value.name!r}")
        settings = (
            value.bgr,
            value.transposed,
            value.mean,
            value.std,
            value.choice.given,
            value.views,
            value.window,
            value.device.type,
        )
        return value.fingerprint, _code(value.network, opaque), inner([settings, value.twin, value.obstacle])
    if isinstance(value, HasPredictor):
        return inner(value.predictor)
    if isinstance(value, Predictor):
        return inner([value.model, value.preprocessing, value.task])
    if is_dataclass(value) and type(value).__module__.startswith("auditkit"):
        return type(value).__name__, [inner(getattr(value, each.name)) for each in fields(value)]
    opaque.append(name := getattr(value, "__name__", type(value).__name__))
    return name


def _code(network: Network, opaque: list[str]) -> list[Any]:
    """A module is more than its weights: its layers' settings and source count too."""
    if network.module is None or network.digest:
        return []
    layers = list(network.module.modules())
    sources = {type(layer): _source(type(layer)) for layer in layers}
    opaque += [f"the class {kind.__name__}" for kind, source in sources.items() if source is None]
    settings = [
        (name, _described(item, opaque))
        for layer in layers
        for name, item in vars(layer).items()
        if name not in BOOKKEEPING and not _is_library_state(layer, item)
    ]
    hooked = any(layer._forward_hooks or layer._forward_pre_hooks for layer in layers)
    opaque += ["a hook of the model"] if hooked else []
    return [*sources.values(), *settings, _described(list(network.module.buffers()), opaque)]


def _is_library_state(layer: torch.nn.Module, item: Any) -> bool:
    """A library's layers keep objects that follow from their plain settings."""
    return _from_library(type(layer)) and not isinstance(item, (*PLAIN, tuple))


def _from_library(kind: type) -> bool:
    return kind.__module__.split(".")[0] in (
        "torch",
        "torchvision",
        "timm",
        "transformers",
        "auditkit_models",
    )


def _source(kind: type) -> str | None:
    """A digest of the files that define a class and its bases, as their functions may be part of the model."""
    with suppress(OSError, TypeError):
        files = dict.fromkeys(inspect.getfile(base) for base in kind.__mro__[:-1])
        return hashlib.sha256(b"".join(Path(file).read_bytes() for file in files)).hexdigest()
    return None


@cache
def _own_code() -> str:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
