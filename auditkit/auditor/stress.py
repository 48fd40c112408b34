"""Corruptions and attacks on a seeded sample of a dataset, a shard at a time."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from auditkit.attacks import Attack, run_attacks
from auditkit.auditor.clean import Study
from auditkit.auditor.ledger import Ledger
from auditkit.auditor.pipeline import Inputs, Pipeline, box_source, by_shape
from auditkit.auditor.reading import ahead, chunks
from auditkit.corruptions import Corruption, complete_eyes
from auditkit.datasets import Dataset
from auditkit.losses import objective
from auditkit.models import Predictions
from auditkit.tasks import Frame, Scores

SHARD_PIXELS = 64_000_000
PERTURBED_PAIRS = 20_000
EYES = ("left_eye_center", "right_eye_center")

Advance = Callable[[float], None]


def perturbed_rows(study: Study, most: int | None) -> np.ndarray:
    """At most `most` scored rows, evenly spaced through the classes and subjects, so each keeps its share."""
    rows = np.flatnonzero(study.judge.scored)
    if most is None or len(rows) <= most:
        return rows
    targets = study.dataset.targets
    classes = pd.factorize(targets[rows], sort=True)[0] if targets.ndim == 1 else np.zeros(len(rows))
    # A person's place is their least key, so that the sample follows neither the rows' order nor the names'.
    people = pd.Series(study.keys[rows]).groupby(study.units[rows]).transform("min").to_numpy()
    ordered = rows[np.lexsort([study.keys[rows], people, classes])]
    start = np.random.default_rng(study.seed).random()
    return np.sort(ordered[((np.arange(most) + start) * len(rows) / most).astype(int)])


def eyes_of(dataset: Dataset) -> np.ndarray | None:
    """N×2×2 eye centres, if the dataset labels them."""
    if (
        dataset.points is not None
        and np.ndim(dataset.targets) == 3
        and {*EYES} <= {*dataset.points.available}
    ):
        return dataset.points.take(dataset.targets, EYES)
    columns = [f"{eye}_{axis}" for eye in EYES for axis in "xy"]
    if {*columns} <= {*dataset.attributes}:
        return dataset.attributes[columns].to_numpy(float, na_value=np.nan).reshape(-1, 2, 2)
    return None


def _in_input(points: np.ndarray | None, frame: Frame) -> np.ndarray | None:
    """N×K×2 source points in the pixels of the model's input."""
    if points is None:
        return None
    return (points - frame.to_source[:, None, :, 2]) @ np.linalg.inv(frame.to_source[:, :, :2]).swapaxes(1, 2)


def follows_points(pipeline: Pipeline, dataset: Dataset) -> bool:
    """Whether a corruption must say where it moved things."""
    crop = pipeline.preparation.crop
    return pipeline.task.locates or (crop is not None and box_source(crop, dataset.attributes) is not None)


@dataclass
class _Outcome:
    """One condition at one level, as its shards come in."""

    about: dict[str, Any]
    shards: list[Scores] = field(default_factory=list)
    doubts: dict[str, None] = field(default_factory=dict)
    predictions: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)
    broken: list[np.ndarray] = field(default_factory=list)

    def close_shard(self, study: Study, rows: np.ndarray, most_pairs: int) -> None:
        like = study.clean.predictions
        predictions = np.full((len(rows), *like.shape[1:]), np.nan, like.dtype)
        for found, values in self.predictions:
            predictions[np.searchsorted(rows, found)] = values
        scores = study.judge.score(rows, predictions, most_pairs)
        if self.broken:
            # The attack's own verdict stands where rounding puts a sample a hair on the safe side.
            trials = pd.Series(scores.columns["row"])
            hit = trials.isin(np.concatenate(self.broken)) & ~trials.duplicated(keep=False)
            event = "impersonated" if self.about["event"] == "impersonation" else "error"
            scores.columns[event] = scores.columns[event] | hit.to_numpy()
        # A search stops at its one event, so its pairs mean nothing.
        self.shards.append(Scores(scores.columns) if self.about.get("event") else scores)
        self.predictions, self.broken = [], []


@dataclass
class Stress:
    """One dataset under every perturbation."""

    pipeline: Pipeline
    study: Study
    attacks: Sequence[Attack]
    corruptions: Sequence[Corruption]
    outcomes: dict[tuple[str, float], _Outcome] = field(default_factory=dict)
    # Perturbed inputs of a few samples: (condition, level, row) to uint8 C×H×W.
    examples: dict[tuple[str, float, int], np.ndarray] = field(default_factory=dict)

    def run(self, rows: np.ndarray, track: Callable[[str, float], Advance]) -> None:
        study, dataset = self.study, self.study.dataset
        source = study.clean.sizes[rows].prod(axis=1).max()
        corrupted = track(f"{study.name}: corruptions", len(rows)) if self.corruptions else None
        attacked = track(f"{study.name}: attacks", len(rows)) if self.attacks else None
        for shard in chunks(rows, np.prod(self.pipeline.preparation.size or source), budget=SHARD_PIXELS):
            parts = []
            for chunk, images in ahead(dataset.read, chunks(shard, source, most=256)):
                if corrupted:
                    self._corrupt(chunk, images, corrupted)
                if attacked:
                    parts += self.pipeline.inputs(dataset, chunk, images)
            for inputs in by_shape(parts):
                assert attacked is not None
                self._attack(inputs, attacked)
            for outcome in self.outcomes.values():
                outcome.close_shard(study, shard, PERTURBED_PAIRS * len(shard) // len(rows))

    def _corrupt(self, rows: np.ndarray, images: list[Any], advance: Advance) -> None:
        pipeline, study, dataset = self.pipeline, self.study, self.study.dataset
        eyes = eyes_of(dataset.select(rows))
        source = box_source(pipeline.preparation.crop, dataset.attributes)
        boxes = None if source is None else source.boxes(dataset.attributes.iloc[rows])
        located = eyes is not None or boxes is not None
        eyes = complete_eyes(images, eyes, boxes)
        conditions = [(corruption, level) for corruption in self.corruptions for level in corruption.levels]
        for corruption, level in conditions:
            follow = follows_points(pipeline, dataset)
            changed, moved = corruption.apply(images, level, study.keys[rows], eyes, follow=follow)
            parts = pipeline.inputs(dataset, rows, changed, moved)
            about = {
                "kind": "corruption",
                "headline": not corruption.hides(level, located) & pipeline.task.needs,
            }
            if (corruption.name, level) not in self.outcomes and parts:
                shown = zip(parts[0].rows[:2].tolist(), parts[0].pixels[:2].clone().numpy(), strict=True)
                self._keep(corruption.name, level, shown)
            outcome = self.outcomes.setdefault((corruption.name, level), _Outcome(about))
            outcome.predictions += pipeline.predictions(study.name, dataset, parts)
            advance(len(rows) / len(conditions))

    def _attack(self, inputs: Inputs, advance: Advance) -> None:
        pipeline, rows = self.pipeline, inputs.rows
        assert not isinstance(pipeline.model, Predictions)
        curves = run_attacks(
            self.attacks,
            pipeline.model,
            inputs.pixels,
            objective(self.study.judge, rows, inputs.frame),
            self.study.keys[rows],
            batch_size=pipeline.batch_for(inputs.pixels),
            eyes=_in_input(eyes_of(self.study.dataset.select(rows)), inputs.frame),
            advance=lambda share: advance(share * len(rows)),
        )
        for curve in curves:
            about: dict[str, Any] = {"kind": curve.kind, "norm": curve.norm or "", "event": curve.event or ""}
            about["white_box"] = curve.white_box
            for level, outputs, broken in zip(curve.levels, curve.outputs, curve.broken, strict=True):
                if (curve.name, level) not in self.outcomes:
                    shown = curve.examples.get(level, {}).items()
                    self._keep(curve.name, level, ((int(rows[position]), image) for position, image in shown))
                outcome = self.outcomes.setdefault((curve.name, level), _Outcome(about))
                outcome.predictions.append((rows, pipeline.task.decode(np.asarray(outputs), inputs.frame)))
                outcome.broken.append(rows[np.asarray(broken)])
                outcome.doubts.update({curve.reason: None} if curve.reason else {})

    def _keep(self, condition: str, level: float, images: Iterable[tuple[int, Any]]) -> None:
        self.examples |= {(condition, level, row): np.asarray(image) for row, image in images}

    def record(self, ledger: Ledger, reasons: list[str]) -> None:
        doubted: dict[str, dict[str, None]] = {}
        for (condition, level), outcome in self.outcomes.items():
            doubts = [doubt.rstrip(".") for doubt in outcome.doubts][:1]
            reason = "; ".join([*doubts, *reasons])
            ledger.block(self.study.name, condition, level, outcome.shards, reason=reason, **outcome.about)
            for doubt in doubts:
                doubted.setdefault(doubt, {})[condition] = None
        for doubt, names in doubted.items():
            text = (
                f"the results of {', '.join(names)} cannot be relied on: {doubt}. "
                "The model may be far easier to break than they show."
            )
            ledger.note(text, "unreliable attack", "critical", self.study.name, next(iter(names)))
