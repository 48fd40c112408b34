"""YOLO exports: what their metadata says, how their images are fitted, and how their outputs are read."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from auditkit.core.errors import InputError
from auditkit.datasets.classes import meaning
from auditkit.models.network import Network
from auditkit.tasks import Drowsiness, Task

CONFIDENCE = 0.25  # which a box must exceed, as in both YOLO libraries by default
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BOX_TASKS = ("detect", "segment", "pose")
# The output that the ONNX backend adds to an export with nms=True, and the metadata that holds its threshold.
CANDIDATES = "candidates"


@dataclass(frozen=True)
class Yolo:
    """An export of Ultralytics (v5u, v8, v11) or of the YOLOv5 repository, which names no task."""

    names: tuple[str, ...]
    detects: bool  # or else classifies
    v5: bool  # has a row for each box, with an objectness; or gives logits, for ImageNet's normalisation
    suppressed: bool  # gives final boxes: corners, confidence and class
    size: tuple[int, int] | None
    batch: int | None
    confidence: float = CONFIDENCE
    drops_boxes: bool = False  # has nms=True, and no output with the boxes from before that

    @classmethod
    def of(cls, network: Network) -> "Yolo | None":
        """What the network's metadata says, or None if it is not YOLO's."""
        facts = network.metadata
        if not {"names", "stride"} <= {*facts}:
            return None
        names = _literal(facts, "names")
        names = [names[key] for key in sorted(names, key=int)] if isinstance(names, dict) else names
        v5 = "task" not in facts
        task = _v5_task(network) if v5 else facts["task"]
        if task not in (*BOX_TASKS, "classify") or facts.get("head") == "RTDETRDecoder":
            raise InputError(
                f"{network.name} is an Ultralytics model for {facts.get('head', task)!r}, and only YOLO's "
                "detectors and classifiers are decoded; wrap it in a function of the images."
            )
        size = _literal(facts, "imgsz") or _literal(facts, "shape")
        nms = bool((_literal(facts, "args") or {}).get("nms"))
        suppressed = nms or bool(_literal(facts, "end2end"))
        return cls(
            tuple(map(str, names)),
            task in BOX_TASKS,
            v5,
            suppressed,
            network.size or (size and (size[-2], size[-1])),
            network.batch or (_literal(facts, "batch") if suppressed else None),  # its loop was unrolled
            max(CONFIDENCE, _literal(facts, CANDIDATES) or 0),
            drops_boxes=nms and task in BOX_TASKS and CANDIDATES not in facts,
        )

    @property
    def resize(self) -> str:
        if self.detects:
            return "yolo"
        return "yolov5_crop" if self.v5 else "crop"

    def completed(self, network: Network) -> Network:
        """The network with the input that the metadata gives, where its graph does not."""
        return replace(network, size=self.size, batch=self.batch)

    def normalisation(self, mean: Any, std: Any) -> tuple[Any, Any]:
        """The export's own mean and std, unless others were given."""
        untouched = not np.any(mean) and np.all(np.equal(std, 1))
        return IMAGENET if self.v5 and not self.detects and untouched else (mean, std)

    def fits(self, shape: tuple[int, ...]) -> bool:
        """Whether one image's output is the predictions, and not a mask or a feature map."""
        return len(shape) == (2 if self.detects else 1)

    def output_names(self, task: Task | None) -> tuple[str, ...]:
        """Drowsiness is read from the boxes before their suppression, if the file gives those too."""
        return (CANDIDATES, "output0") if isinstance(task, Drowsiness) else ("output0",)

    def candidates(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """A detector's N×A×4 boxes (left, top, right, bottom) and their N×A×classes confidences."""
        count = len(self.names)
        final = self.suppressed and (outputs.shape[1] != 4 + count or outputs.shape[2] == 6)
        rows = outputs if self.v5 or final else outputs.mT
        if rows.shape[2] < (6 if final else 4 + self.v5 + count):
            raise InputError(
                f"Found YOLO outputs of shape {('N', *outputs.shape[1:])}, too few for the {count} classes that "
                "the file names; export it again, or wrap it in a function of the images."
            )
        if final:
            kinds = rows[..., 5:6].round() == torch.arange(count, device=rows.device)
            return rows[..., :4], rows[..., 4:5] * kinds
        centres, halves = rows[..., :2], rows[..., 2:4] / 2
        scores = rows[..., 4:5] * rows[..., 5 : 5 + count] if self.v5 else rows[..., 4 : 4 + count]
        return torch.cat([centres - halves, centres + halves], dim=2), scores

    def class_scores(self, outputs: Tensor) -> Tensor:
        """N×classes: a classifier's probabilities, or the confidence of each class's best box."""
        if self.detects:
            return self.candidates(outputs)[1].amax(dim=1)
        return outputs.softmax(dim=1) if self.v5 else outputs

    def decoder(self, task: Task) -> "DrowsyDecoder | None":
        """What makes the outputs fit a built-in task. A user's own task is given them as they are."""
        if isinstance(task, Drowsiness):
            return DrowsyDecoder(self, task, self._drowsy(task))
        if task.is_built_in and self.detects:
            raise InputError(
                f"The model is a YOLO detector of {', '.join(self.names[:5])}, which {task.name} cannot score; "
                "give it as crop=, or audit it for drowsiness."
            )
        return None

    def _drowsy(self, task: Drowsiness) -> tuple[bool, ...]:
        """Which classes mean drowsy. Their names decide, unless the task has other positions than its default."""
        meanings = [meaning(name) for name in self.names]
        if task.drowsy == Drowsiness.drowsy and 1 in meanings:
            return tuple(each == 1 for each in meanings)
        marked = task.drowsy_classes(len(self.names)).tolist()[-len(self.names) :]
        if wrong := [
            name for name, mark in zip(self.names, marked, strict=True) if mark and meaning(name) == 0
        ]:
            raise InputError(
                f"Found drowsy={task.drowsy}, which is the class {wrong[0]!r}; give the positions of the drowsy "
                f"ones among {dict(enumerate(self.names))}."
            )
        return tuple(marked)


@dataclass(frozen=True)
class DrowsyDecoder:
    """Sets the most confident drowsy class against the most confident other one, so the top class decides."""

    yolo: Yolo
    task: Drowsiness
    drowsy: tuple[bool, ...]

    def __call__(self, outputs: Tensor) -> Tensor:
        """N×classes in the form that the task declares, and NaN where a detector finds nothing."""
        scores = self.yolo.class_scores(outputs).clamp_min(1e-30)
        marks = torch.tensor(self.drowsy, device=scores.device)
        drowsy, alert = (scores.where(side, 0).amax(dim=1, keepdim=True) for side in (marks, ~marks))
        if all(self.drowsy):  # a detector of closed eyes alone, whose silence means alert
            alert = torch.full_like(drowsy, self.yolo.confidence)
        # The task adds up the columns on each side, so each side's score is shared among them.
        mask = self.task.drowsy_classes(len(self.drowsy))
        columns = [drowsy / mask.sum() if mark else alert / (~mask).sum() for mark in mask]
        shares = torch.cat(columns, dim=1) / (drowsy + alert)
        values = shares.log() if self.task.output == "logits" else shares
        if self.yolo.detects and not all(self.drowsy):
            return values.where(drowsy.maximum(alert) > self.yolo.confidence, torch.nan)
        return values


def _literal(facts: Mapping[str, str], key: str) -> Any:
    return ast.literal_eval(facts.get(key, "None"))


def _v5_task(network: Network) -> str:
    """YOLOv5 does not say, so its output for a blank image does."""
    size = network.size or (_literal(network.metadata, "shape") or (64, 64))[-2:]
    shape = (*size, 3) if network.layout == "nhwc" else (3, *size)
    with torch.no_grad():
        returned = network.forward(torch.zeros(network.batch or 1, *shape))
    outputs = returned.values() if isinstance(returned, Mapping) else returned
    ranks = [each.ndim for each in ([outputs] if isinstance(outputs, Tensor) else outputs)]
    return "detect" if 3 in ranks else "classify"


def letterboxed(pixels: Tensor, size: tuple[int, int]) -> tuple[Tensor, np.ndarray]:
    """uint8 N×C×H×W images as YOLO fits them to `size`, and the 2×3 map back to their own pixels.

    It scales without antialiasing, and centres the image between grey borders, with an odd pixel at the end.
    """
    own = pixels.shape[2:]
    ratio = min(size[0] / own[0], size[1] / own[1])
    height, width = (max(round(length * ratio), 1) for length in own)
    scaled = _resized_as_opencv(pixels, height, width)
    top, left = (size[0] - height) // 2, (size[1] - width) // 2
    borders = left, size[1] - width - left, top, size[0] - height - top
    x, y = own[1] / width, own[0] / height
    return torch.nn.functional.pad(scaled, borders, value=114), np.array(
        [[x, 0, -left * x], [0, y, -top * y]]
    )


def centre_square(pixels: Tensor, size: tuple[int, int]) -> tuple[Tensor, np.ndarray]:
    """As `letterboxed`, for YOLOv5's classifiers, which cut the central square first and then scale it."""
    side = min(pixels.shape[2:])
    top, left = ((length - side) // 2 for length in pixels.shape[2:])
    square = pixels[..., top : top + side, left : left + side]
    return _resized_as_opencv(square, *size), np.array([[side / size[1], 0, left], [0, side / size[0], top]])


RESIZES = {"yolo": letterboxed, "yolov5_crop": centre_square}


def _resized_as_opencv(pixels: Tensor, height: int, width: int) -> Tensor:
    """Bilinear, in OpenCV's fixed-point arithmetic, since one grey level can decide a box near the threshold."""
    columns, across = _neighbours(pixels.shape[3], width)
    rows, down = _neighbours(pixels.shape[2], height)
    total = torch.tensor(2, dtype=torch.int32)
    for row, weight in zip(rows, down, strict=True):
        lines = pixels[:, :, row]
        blended = lines[..., columns[0]] * across[0] + lines[..., columns[1]] * across[1]
        total = total + ((blended >> 4) * weight[:, None] >> 16)
    return (total >> 2).byte()


def _neighbours(length: int, scaled: int) -> tuple[Tensor, Tensor]:
    """The two source positions on either side of each scaled one, and their weights out of 2048."""
    places = ((torch.arange(scaled, dtype=torch.float64) + 0.5) * (length / scaled) - 0.5).float()
    before = places.floor()
    weights = torch.stack([1 - (places - before), places - before]) * 2048
    return torch.stack([before, before + 1]).clamp(0, length - 1).long(), weights.round().int()
