"""Torch modules, TorchScript and exported programs."""

import hashlib
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from auditkit.core.errors import InputError
from auditkit.models.backends.unusable import refuse_pickle
from auditkit.models.network import Network, input_format


def from_module(module: nn.Module, name: str) -> Network:
    """An ordinary or TorchScript module, which takes N×C×H×W floats."""
    movable = next(frozen_weights(module), None) is None
    return Network(module, getattr(module, "original_name", name), module, movable=movable)


def read(path: Path) -> Network:
    """A `.pt2` file that `torch.export.save` wrote."""
    return from_program(torch.export.load(path), path.stem)


def read_script(path: Path) -> Network:
    """A TorchScript file. Checkpoints have the same suffixes, so its contents decide."""
    if not zipfile.is_zipfile(path):
        refuse_pickle(path)
    with zipfile.ZipFile(path) as archive:
        entries = {name.partition("/")[2]: name for name in archive.namelist()}
        config = archive.read(entries["extra/config.txt"]) if "extra/config.txt" in entries else b""
    if "archive_format" in entries or "serialized_exported_program.json" in entries.values():
        raise InputError(f"{path} was written by torch.export.save; rename it to end in .pt2.")
    if "constants.pkl" not in entries:
        refuse_pickle(path)
    facts = json.loads(config) if config.startswith(b"{") else {}  # where YOLO keeps its metadata
    network = from_module(torch.jit.load(path, map_location="cpu"), path.stem)
    return replace(network, name=path.stem, metadata={key: str(value) for key, value in facts.items()})


def from_program(program: torch.export.ExportedProgram, name: str) -> Network:
    """A program from `torch.export`, with the input size and the batch size that it was exported for."""
    inputs = [node for node in program.graph.nodes if node.name in program.graph_signature.user_inputs]
    if len(inputs) != 1:
        raise InputError(
            f"The model takes {len(inputs)} inputs; export it as a function of the images alone."
        )
    example = inputs[0].meta["val"]
    shape = list(example.shape)
    if isinstance(shape[0], torch.SymInt):
        sizes = program.range_constraints[shape[0].node.expr]
        free = sizes.lower <= 2 and sizes.upper >= 4096  # export takes a least size of 2 to allow 1
        shape[0] = None if free else int(max(sizes.lower, min(sizes.upper, 32)))
    module, raw = program.module(), example.dtype == torch.uint8
    return Network(
        lambda images: module(images.to(example.dtype)), name, module, raw=raw, **input_format(shape)
    )


def _scripts(module: nn.Module) -> Iterator[tuple[str, list[Any]]]:
    """The code and the constants of each TorchScript layer. Freezing turns weights into such constants."""
    for layer in module.modules():
        if isinstance(layer, torch.jit.ScriptModule) and layer._c._has_method("forward"):
            code, constants = layer.code_with_constants
            yield code, list(constants.const_mapping.values())


def frozen_weights(module: nn.Module) -> Iterator[Tensor]:
    """The tensors that are part of a TorchScript module's code, which `to` does not move."""
    for _, constants in _scripts(module):
        yield from (each for each in constants if isinstance(each, Tensor) and each.ndim)


def weights_digest(module: nn.Module) -> str:
    """A SHA-256 of the module's layers and weights."""
    digest = hashlib.sha256(str([type(layer).__name__ for layer in module.modules()]).encode())
    stored = list(module.state_dict().values())
    for code, constants in _scripts(module):
        digest.update(code.encode())
        stored += constants
    for weights in stored:
        if isinstance(weights, Tensor):
            values = weights.dequantize() if weights.is_quantized else weights.to_dense()
            digest.update(np.asarray(values.detach().cpu().reshape(-1).contiguous().view(torch.uint8)).data)
    return digest.hexdigest()


def first_tensor(module: nn.Module) -> Tensor:
    """A tensor with the device and the precision of the module's weights."""
    tensors = chain(module.parameters(), module.buffers(), frozen_weights(module))
    return next((each for each in tensors if each.is_floating_point()), torch.zeros(0))


@contextmanager
def outside_inference_mode() -> Iterator[None]:
    """Unlike `no_grad`, a caller's `inference_mode` is not undone by `enable_grad`, and would hide gradients."""
    recording = torch.is_grad_enabled()
    with torch.inference_mode(False), torch.set_grad_enabled(recording):
        yield


@contextmanager
def _ordinary_tensors(module: nn.Module) -> Iterator[None]:
    """With copies in place of the tensors that were made in inference mode, which autograd cannot use."""
    originals = [
        (layer, name, value)
        for layer in module.modules()
        for name, value in chain(layer._parameters.items(), layer._buffers.items(), vars(layer).items())
        if isinstance(value, Tensor) and value.is_inference()
    ]
    try:
        for layer, name, value in originals:
            copy = value.detach().clone()
            setattr(layer, name, nn.Parameter(copy, False) if isinstance(value, nn.Parameter) else copy)
        yield
    finally:
        for layer, name, value in originals:
            setattr(layer, name, value)


@contextmanager
def evaluation_mode(module: nn.Module, device: torch.device | None) -> Iterator[None]:
    """The module in eval mode, frozen and on `device`. Its state is restored on exit."""
    with _ordinary_tensors(module):
        home = None if device is None else first_tensor(module).device
        # A frozen TorchScript module has no mode.
        modes = {layer: getattr(layer, "training", False) for layer in module.modules()}
        stored = [(weights, weights.data) for weights in module.parameters()]
        learnt = [weights for weights in module.parameters() if weights.requires_grad]
        buffers = {name: buffer.clone() for name, buffer in module.named_buffers()}
        try:
            with suppress(NotImplementedError):  # an exported program keeps the mode that it was exported in
                module.eval()
            for weights in learnt:
                weights.requires_grad_(False)
            if device is not None:
                module.to(device)
            yield
        finally:
            if home is not None:
                module.to(home)
            with suppress(NotImplementedError):  # a layer may do more in `train` than set its flag
                module.train(modes[module])
            for weights, data in stored:
                weights.data = data
            for layer, training in modes.items():
                layer.training = training
            for weights in learnt:
                weights.requires_grad_(True)
            for name, buffer in module.named_buffers():
                if name in buffers and not torch.equal(buffer, buffers[name]):
                    buffer.data = buffers[name]
