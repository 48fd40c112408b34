"""What an audit asks of further training: more of its weak regions, and the corruptions that did harm."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from auditkit.core.conditions import CLEAN, ConditionKind
from auditkit.core.errors import InputError
from auditkit.corruptions import NAMES, Builtin
from auditkit.datasets import BOX, Dataset
from auditkit.evaluation.geometry import eyes_of
from auditkit.evaluation.reading import chunks
from auditkit.models.inputs import homogeneous, moved_boxes
from auditkit.report import Report
from auditkit.report.finding import harm
from auditkit.report.schema import KEYS

from ..model import TrainedModel
from .examples import Weights
from .splits import Datasets

WEAK_WEIGHT = 3.0
CORRUPTED_WEIGHT = 0.5  # of a corrupted copy, against its original
EVIDENT_HARM = 0.1  # counts even where the people are too few for a test


@dataclass(frozen=True)
class Remedies:
    """`corruptions` has the harmful severities of each built-in corruption."""

    weights: Weights = field(default_factory=dict)
    corruptions: Mapping[str, tuple[int, ...]] = field(default_factory=dict)

    @property
    def text(self) -> str:
        count = sum(int((each > 1).sum()) for each in self.weights.values())
        weighted = (
            f"{count:,} images in or like its weak regions were drawn up to {WEAK_WEIGHT:g} times as often."
            if count
            else "No image was weighted, as none is in its weak regions or its pool."
        )
        listed = ", ".join(f"{name} to severity {max(levels)}" for name, levels in self.corruptions.items())
        return f"{weighted} " + (
            f"Added corruptions: {listed}." if listed else "No built-in corruption did harm."
        )

    def applied(self, datasets: Datasets, seed: int) -> tuple[Datasets, Weights]:
        """The datasets, each with a corrupted copy, and the weights of all."""
        extended, weights = dict(datasets), dict(self.weights)
        random = np.random.default_rng(seed)
        for name, data in datasets.items() if self.corruptions else ():
            title = f"{name}, corrupted"
            extended[title], rows = _corrupted(data, self.corruptions, random)
            weights[title] = CORRUPTED_WEIGHT * self.weights.get(name, np.ones(len(data)))[rows]
        return extended, weights


def find_remedies(report: Report, model: TrainedModel, datasets: Datasets) -> Remedies:
    """Read `model`'s audit. A report of one model may call it by any name."""
    if report.task.name != model.task.name:
        raise InputError(
            f"The report is of a {report.task.name} model, and {model.name} is a {model.task.name} model; "
            "give an audit of the model to fine-tune."
        )
    if len(report.models) > 1 and model.name not in report.models:
        raise InputError(
            f"The report compares {report.models}, and none is {model.name}; give its own audit."
        )
    audited = model.name if model.name in report.models else report.models[0]
    weights = {
        name: 1 + (WEAK_WEIGHT - 1) * _weakness(report, audited, data) for name, data in datasets.items()
    }
    return Remedies(
        {name: each for name, each in weights.items() if (each > 1).any()},
        _harmful_corruptions(report, audited),
    )


def _weakness(report: Report, model: str, data: Dataset) -> np.ndarray:
    """For each image, 1 in a weak region, its resemblance to one if it was in the pool, and otherwise 0."""
    pool = report.tables["pool"][report.tables["pool"]["model"] == model]
    known = [pd.Series(pool["resemblance"].to_numpy(float), pool["id"])]
    samples = report.samples[report.samples["model"] == model]
    for name, own in samples.groupby("dataset", observed=True):
        own = own.set_index("id")
        shared = np.isin(data.ids, own.index)
        people = own.loc[data.ids[shared], "subject"]
        if (
            data.subjects is not None
            and (people.notna() & (people.astype(str) != data.subjects[shared])).any()
        ):
            continue  # other people's images under the same file names
        regions = [each for each in report.weak_regions(CLEAN) if (each.model, each.dataset) == (model, name)]
        known += [pd.Series(1.0, own.index[np.isin(own["row"], each.rows)]) for each in regions]
    return pd.concat(known).groupby(level=0).max().reindex(data.ids, fill_value=0).to_numpy(float).clip(0, 1)


def _harmful_corruptions(report: Report, model: str) -> dict[str, tuple[int, ...]]:
    """Those that hide what the task needs, as sunglasses hide a closed eye, would only teach guessing."""
    conditions = report.conditions
    usable = conditions[
        (conditions["model"] == model)
        & (conditions["kind"] == ConditionKind.CORRUPTION)
        & conditions["condition"].isin(NAMES)
    ]
    usable = usable[usable.groupby(["condition", "level"], observed=True)["headline"].transform("all")]
    if usable.empty:
        return {}
    metrics = [report.task.headline, *(metric.name for metric in report.task.metrics if metric.events)]
    changes = report.degradation(model=model, condition=usable["condition"].unique(), metric=metrics)
    found: dict[str, set[int]] = {}
    for row in changes.merge(usable[KEYS]).to_dict("records"):
        done = harm(report.definitions[row["metric"]], row["absolute"], row["clean"])
        if done >= EVIDENT_HARM or (row["significant"] and done > 0):
            found.setdefault(row["condition"], set()).add(int(row["level"]))
    return {name: tuple(sorted(levels)) for name, levels in found.items()}


def _corrupted(
    data: Dataset, corruptions: Mapping[str, tuple[int, ...]], random: np.random.Generator
) -> tuple[Dataset, np.ndarray]:
    """Each readable image under one of the corruptions, with its points and box moved along; and their rows."""
    choices = [(name, level) for name, levels in corruptions.items() for level in levels]
    drawn = random.integers(len(choices), size=len(data))
    maps = np.tile(np.eye(2, 3), (len(data), 1, 1))
    box_maps = maps.copy()
    eyes = eyes_of(data)
    boxes = (
        data.attributes[list(BOX)].to_numpy(float, na_value=np.nan) if {*BOX} <= {*data.attributes} else None
    )
    images: dict[int, np.ndarray] = {}
    for choice, (name, level) in enumerate(choices):
        corruption = Builtin(name)
        for chunk in chunks(np.flatnonzero(drawn == choice), 1):
            read = {
                row: image for row, image in zip(chunk, data.read(chunk), strict=True) if image is not None
            }
            rows = np.array(list(read), int)
            if not len(rows):
                continue
            changed, moved = corruption.apply(
                list(read.values()),
                level,
                random.integers(2**31, size=len(rows)),
                None if eyes is None else eyes[rows],
                boxes=None if boxes is None else boxes[rows],
            )
            images.update(zip(read, changed, strict=True))
            if moved is not None:
                maps[rows] = moved
                box_maps[rows] = box_maps[rows] if corruption.slips else moved
    targets, attributes = data.targets, moved_boxes(data.attributes, homogeneous(box_maps), None)
    if data.points:
        targets = targets @ maps[..., :2].swapaxes(1, 2) + maps[:, None, :, 2]
    rows = np.array(sorted(images), int)
    kept = data.replace(targets=targets, attributes=attributes).select(rows)
    fields = {name: getattr(kept, name) for name in ("subjects", "attributes", "ids", "points")}
    return Dataset([images[row] for row in rows], kept.targets, **fields), rows
