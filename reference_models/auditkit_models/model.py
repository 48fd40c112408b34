"""A trained model and its file: safetensors, with one versioned JSON record in the metadata and no code."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from auditkit.analyses.leakage import Training
from auditkit.auditor import Auditor
from auditkit.core.errors import InputError, unknown
from auditkit.core.writing import replacing
from auditkit.datasets import Dataset, match_keys
from auditkit.evaluation.reading import hashes_of
from auditkit.models import Aligner, Preprocessing
from auditkit.similarity import pixel_digests
from auditkit.tasks import Task, task_of

from .networks import ARCHITECTURES, FrozenBackbone

FORMAT = 2
WEIGHTS = Path(__file__).parent / "weights"


@dataclass(frozen=True, eq=False)
class TrainedModel:
    """A `network` with all that an audit needs to run it.

    `record` holds its `name`, `architecture`, `task`, `preparation` and `card`. `trained_on` knows its training
    images and people, of which a file keeps only one-way hashes. `aligner` is the keypoint model that aligns
    its faces, if any.
    """

    record: dict[str, Any]
    network: nn.Module = field(repr=False)
    aligner: "TrainedModel | None" = None
    trained_on: Training = field(default_factory=Training, repr=False)

    @property
    def name(self) -> str:
        return self.record["name"]

    @property
    def task(self) -> Task:
        return task_of(self.record["task"])

    def preprocessing(self, device: Any = None) -> Preprocessing:
        return Preprocessing(**self._preparation(device))

    def auditor(self, **changes: Any) -> Auditor:
        """An auditor for this model. `changes` replace its arguments, as in `crop="box"` or `device="cpu"`."""
        arguments = {
            "task": self.task,
            "name": self.name,
            **self._preparation(changes.get("device")),
        } | changes
        auditor = Auditor(self.network, **arguments)
        auditor.trained_on = self.trained_on if len(self.trained_on.images) else None
        return auditor

    def held_out(self, dataset: Dataset) -> Dataset:
        """The samples of `dataset` that test this model fairly: no training image, nor a near duplicate of one.

        A closed-set recogniser keeps the people whom it knows. Any other model drops its training people.
        """
        names, identities = self.task.people(dataset), self.record["task"].get("identities")
        seen = self.trained_on.seen_images(*hashes_of(dataset))
        keep = ~seen
        if names is not None and identities:
            keep &= match_keys(names.tolist(), identities) >= 0
        elif names is not None:
            keep &= ~self.trained_on.seen_people(names, seen)
        if not keep.any():
            raise InputError(
                f"None of these {len(dataset)} images is a fair test of {self.name}; give others."
            )
        return dataset.select(keep)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to `path`, as safetensors."""
        # Sorted, the hashes do not tell which images belong together.
        hashes = {"images": self.trained_on.images, "people": self.trained_on.people}
        tensors = self._tensors("network.") | {
            name: torch.tensor(np.sort(each)) for name, each in hashes.items()
        }
        record = {"format": FORMAT, **self.record}
        if self.aligner:
            tensors |= self.aligner._tensors("aligner.")
            record["aligner"] = self.aligner.record | {"card": {}}
        with replacing(path) as draft:
            draft.write_bytes(save(tensors, {"auditkit": json.dumps(record)}))

    def _preparation(self, device: Any) -> dict[str, Any]:
        size, color, crop = (self.record["preparation"][key] for key in ("size", "color", "crop"))
        if self.aligner:
            crop = Aligner(self.aligner.auditor(device=device), **crop)
        return {"size": tuple(size), "color": color, "crop": crop}

    def _tensors(self, prefix: str) -> dict[str, Tensor]:
        return {prefix + name: tensor for name, tensor in stored_weights(self.network).items()}


def names() -> list[str]:
    """The bundled models."""
    return sorted(path.stem for path in WEIGHTS.glob("*.safetensors"))


def load(model: str | os.PathLike[str]) -> TrainedModel:
    """Open `model`: a bundled model's name, or a file that `auditkit train` wrote."""
    path = WEIGHTS / f"{model}.safetensors" if str(model) in names() else Path(model)
    if not path.is_file():
        raise InputError(f"There is no model at {path}.") if path.suffix else unknown("model", model, names())
    try:
        with safe_open(path, "pt") as file:
            record = json.loads(file.metadata()["auditkit"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        if (version := record.pop("format")) > FORMAT:
            raise InputError(
                f"{path} has format {version}, and this auditkit reads {FORMAT}; upgrade auditkit."
            )
        aligning = record.pop("aligner", None)
        aligner = aligning and TrainedModel(aligning, _restore(aligning, tensors, "aligner."))
        network = _restore(record, tensors, "network.")
        return TrainedModel(record, network, aligner, _training(tensors, public=str(model) in names()))
    except (SafetensorError, json.JSONDecodeError, KeyError, TypeError, RuntimeError) as error:
        raise InputError(
            f"{path} is damaged, or was not written by `auditkit train`; "
            "audit other weights by loading them into their network, or export the model as .pt2 or .onnx."
        ) from error


def build_network(record: dict[str, Any]) -> nn.Module:
    """The untrained network of a record."""
    architecture, preparation = record["architecture"], record["preparation"]
    if architecture["name"] not in ARCHITECTURES:
        raise unknown("architecture", architecture["name"], ARCHITECTURES)
    shape = (1 if preparation["color"] == "gray" else 3, *preparation["size"])
    return ARCHITECTURES[architecture["name"]](shape, architecture["outputs"], **architecture["options"])


def stored_weights(network: nn.Module) -> dict[str, Tensor]:
    """What a file keeps: learnt matrices in half precision, and no backbone that can be downloaded."""
    learnt = {
        name for name, weights in network.named_parameters() if weights.requires_grad and weights.ndim > 1
    }
    downloads = isinstance(network, FrozenBackbone) and network.downloads
    return {
        name: (tensor.half() if name in learnt else tensor).cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in network.state_dict().items()
        if not (downloads and name.startswith("backbone."))
    }


def learnt_parameters(network: nn.Module) -> int:
    return sum(weights.numel() for weights in network.parameters() if weights.requires_grad)


def _training(tensors: dict[str, Tensor], public: bool) -> Training:
    people = tensors["people"].numpy()
    if "trained_on" in tensors:  # format 1
        fingerprints = tensors["trained_on"].numpy()
        return Training(pixel_digests(fingerprints), people, fingerprints)
    images = tensors.get("images", torch.empty(0, dtype=torch.int64))
    return Training(images.numpy(), people, public=public)


def _restore(record: dict[str, Any], tensors: dict[str, Tensor], prefix: str) -> nn.Module:
    with torch.random.fork_rng(devices=[]):
        network = build_network(record)
    weights = network.state_dict() | {name: tensors[prefix + name] for name in stored_weights(network)}
    network.load_state_dict(weights)
    return network.eval()
