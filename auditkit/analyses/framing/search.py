"""The search for a model's framing: a few crops of each kind, and then small steps from the best."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from auditkit.analyses.framing.crops import crop_words, first_crops, neighbours
from auditkit.analyses.framing.sample import RANKED_BY, Outputs, Sample, Score
from auditkit.models import Aligner, Box, Detector, Eyes, LabelBox, Zoom
from auditkit.models.crops import Patch
from auditkit.models.predictor import LivePredictor
from auditkit.models.yolo import Yolo

MOST_STEPS = 4  # of each length, from one crop
LOST_FACES = 0.05  # the share of faces that a crop may lose, beyond those that the model's own framing does
# How much better than other crops these must do. A box from the labels helps the model, and a zoom does not follow
# the face, so it holds less well on further images.
PENALTIES = {LabelBox: 1.1, Zoom: 1.05}


@dataclass(frozen=True, eq=False)
class Framing:
    """A crop, or None for the whole image, and the model's score with it."""

    crop: Any
    score: Score

    @property
    def cost(self) -> float:
        return self.score.error * PENALTIES.get(type(self.crop), 1)


@dataclass(frozen=True, eq=False)
class _Located:
    """A crop whose detector or landmarks have run already."""

    crop: Any
    found: np.ndarray
    views: int

    def cut(self, images: Sequence[np.ndarray], attributes: pd.DataFrame) -> list[list[Patch]]:
        return self.crop.cut_at(images, self.found)


@dataclass(frozen=True, eq=False)
class Cropper:
    """Runs models on one sample under any crop. Its faces are located only once."""

    sample: Sample
    _located: dict[int, np.ndarray] = field(default_factory=dict)

    def outputs(self, predictor: LivePredictor, crop: Any) -> Outputs | None:
        if isinstance(crop, Aligner | Eyes | Detector):
            finder = id(crop.find if isinstance(crop, Detector) else crop.landmarks)
            if finder not in self._located:
                self._located[finder] = crop.locate(self.sample.images, self.sample.dataset.attributes)
            crop = _Located(crop, self._located[finder], crop.views)
        return self.sample.outputs(self.framed(predictor, crop))

    def framed(self, predictor: LivePredictor, crop: Any) -> LivePredictor:
        """The predictor with another crop. A model without a size goes on getting that of the images."""
        size = predictor.preprocessing.size if crop is None else self.input_size(predictor)
        preprocessing = replace(predictor.preprocessing, crop=crop, size=size)
        return replace(predictor, model=preprocessing.wrap(predictor.model), preprocessing=preprocessing)

    def input_size(self, predictor: LivePredictor) -> tuple[int, int]:
        return predictor.preprocessing.size or self.sample.typical_size

    def first_crops(self, predictor: LivePredictor) -> list[Any]:
        """The whole image, and then the other crops to start from. A detector finds the face by itself."""
        yolo = Yolo.of(predictor.model.network)
        if yolo and yolo.detects:
            return [None]
        return [None, *first_crops(self.sample, predictor.task, self.input_size(predictor))]


@dataclass(frozen=True, eq=False)
class FramingSearch:
    """The crops that one model has been tried with. `own` is the framing that they are to beat."""

    cropper: Cropper
    predictor: LivePredictor
    own: Framing
    ranked_by: tuple[str, ...] = RANKED_BY
    tried: dict[Any, Framing | None] = field(default_factory=dict)

    def framing(self, crop: Any) -> Framing | None:
        """None if the crop loses faces, or gives no score that compares with the model's own."""
        if crop == self.own.crop:
            return self.own
        key = _key(crop)
        if key not in self.tried:
            outputs = self.cropper.outputs(self.predictor, crop)
            score = outputs and self.cropper.sample.score(self.predictor.task, outputs, self.ranked_by)
            self.tried[key] = None
            if score and score.no_face_rate <= self.own.score.no_face_rate + LOST_FACES:
                self.tried[key] = Framing(crop, score)
        return self.tried[key]

    def best_of_each_kind(self, crops: Iterable[Any]) -> list[Framing]:
        """The best comes first."""
        kinds: dict[str, Framing] = {}
        for framing in sorted(filter(None, map(self.framing, crops)), key=lambda each: each.cost):
            kinds.setdefault(crop_words(framing.crop), framing)
        return list(kinds.values())

    def refined(self, framing: Framing, steps: Sequence[float] = (1, 0.5)) -> Framing:
        """Step to the best neighbour for as long as that gains."""
        for step in steps:
            for _ in range(MOST_STEPS):
                near = filter(None, map(self.framing, neighbours(framing.crop, step)))
                better = [each for each in near if _is_worth_a_step(framing, each)]
                if not better:
                    break
                framing = min(better, key=lambda each: each.score.error)
        return framing


def _is_worth_a_step(start: Framing, end: Framing) -> bool:
    """A face box as it stands, and a centred crop, are likely to be right. Any other first size is a mere guess."""
    moved = getattr(start.crop, "down", 0) != getattr(end.crop, "down", 0)
    return end.score.beats(start.score, 0.5 if moved or isinstance(start.crop, Box | Detector) else 0)


def _key(crop: Any) -> Any:
    """A user's detector or landmarks need not be hashable."""
    values = vars(crop).values() if crop else ()
    return type(crop), *(each if isinstance(each, str | float | int) else id(each) for each in values)
