"""Saliency in an audit: a few samples' maps, and their means by group and by weak region."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any

import cv2
import numpy as np
import pandas as pd

from auditkit import saliency
from auditkit.analyses import face_blurring
from auditkit.analyses.face_blurring import (
    FEWEST_PEOPLE,
    Anonymiser,
    known_people,
    mean_by_person,
    sample_by_person,
)
from auditkit.analyses.pictures import Picture, encode, picture_table, resized
from auditkit.analyses.result import AnalysisResult
from auditkit.analyses.weak_regions import MeasuredRegion
from auditkit.core.caveats import Code, Note, caveat
from auditkit.core.conditions import CLEAN
from auditkit.evaluation.geometry import eyes_of
from auditkit.evaluation.playback import inputs_at
from auditkit.evaluation.results import CleanResult
from auditkit.losses import objective
from auditkit.models.inputs import box_source
from auditkit.models.predictor import LivePredictor
from auditkit.report.attributes import comparable_attributes
from auditkit.report.groups import group
from auditkit.report.pseudonyms import hidden_values
from auditkit.report.schema import attribute_name

FEWEST_DRAWN, MOST_DRAWN, MOST_GRADIENTS = 24, 150, 200
FEWEST_IN_GROUP = 5
MOST_GROUPS = 24
HOT_PIXELS = 20


def measure_saliency(
    predictor: LivePredictor,
    result: CleanResult,
    regions: Sequence[MeasuredRegion],
    faces: str,
    public: Collection[str],
) -> tuple[AnalysisResult, np.ndarray]:
    """The `saliency` table with the pictures that `faces` allows, and the rows that have a map."""
    clean = {region.number: region.rows for region in regions if region.condition.name == CLEAN}
    samples = _samples(result, clean, public)
    rows, maps, shares = _measured(result, predictor, np.unique(np.concatenate(list(samples.values()))))
    if not len(rows):
        return AnalysisResult(notes=[Note(caveat(Code.SALIENCY_VANISHED), result.name)]), rows
    people = result.people[rows]
    table = shares.assign(key="", row=rows, n=1, subjects=1).to_dict("records")
    pictures: list[Picture] = []
    for key, among in samples.items():
        own = np.isin(rows, among)
        if own.sum() < FEWEST_IN_GROUP:
            continue
        counts = {"n": own.sum(), "subjects": len(np.unique(people[own]))}
        table.append(_mean_shares(shares, own, people) | {"key": key, "row": -1} | counts)
        if faces == "original":
            pictures += encode("saliency", _drawn(mean_by_person(maps[own], people[own])), key=key)
        elif faces == "blur" and known_people(result, rows[own]) >= FEWEST_PEOPLE:
            mean = _drawn(mean_by_person(maps[own], people[own]))
            pictures += encode("saliency", resized(mean, face_blurring.SIDE), key=key)
    if faces == "original":
        for row, single in zip(rows, _drawn(maps), strict=True):
            pictures += encode("saliency", single, [row], lossy=True)
    elif faces == "blur" and known_people(result, rows) >= FEWEST_PEOPLE:
        # A gradient can trace the face that it came from, so maps are anonymised as faces are.
        clusters, means = Anonymiser.of(result, rows, _drawn(maps)).cluster_means()
        for cluster, mean in enumerate(means):
            pictures += encode("saliency", mean, rows[clusters == cluster])
    return AnalysisResult({"saliency": pd.DataFrame(table), "pictures": picture_table(pictures)}), rows


def _mean_shares(shares: pd.DataFrame, own: np.ndarray, people: np.ndarray) -> dict[Hashable, Any]:
    means: dict[Hashable, Any] = dict.fromkeys(saliency.SHARES, np.nan)
    for name, values in zip(saliency.SHARES, shares.to_numpy().T, strict=True):
        if (known := own & np.isfinite(values)).any():
            means[name] = float(mean_by_person(values[known], people[known]))
    return means


def _samples(
    result: CleanResult, regions: Mapping[int, np.ndarray], public: Collection[str]
) -> dict[str, np.ndarray]:
    """The rows behind each mean. A rare group gets more, which stay out of other means so as not to tilt them."""
    scored = result.analysed
    drawn = sample_by_person(result, scored, int(np.clip(len(scored) // 10, FEWEST_DRAWN, MOST_DRAWN)))
    samples, taken = {"all": drawn}, drawn
    groups = [
        *((f"region={number}", rows) for number, rows in regions.items()),
        *_groups(result, scored, public),
    ]
    for key, rows in groups[:MOST_GROUPS]:
        own = np.intersect1d(drawn, rows)
        more = np.union1d(own, sample_by_person(result, rows, FEWEST_PEOPLE))
        fits = len(np.union1d(taken, more)) <= min(2 * len(drawn), MOST_GRADIENTS)
        samples[key] = more if fits else own
        taken = np.union1d(taken, samples[key])
    return samples


def _measured(
    result: CleanResult, predictor: LivePredictor, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, pd.DataFrame]:
    """Those of `rows` that have a gradient, their maps, and their shares."""
    dataset, model = result.dataset, predictor.model
    source = box_source(predictor.preprocessing.crop, dataset.attributes)
    found, maps = [np.zeros(0, int)], [np.zeros((0, saliency.SIDE, saliency.SIDE), np.float32)]
    shares = [pd.DataFrame(columns=saliency.SHARES, dtype=float)]
    for inputs in inputs_at(predictor, dataset, rows, result.most_pixels(rows)):
        loss, pixels = (
            objective(result.scorer, inputs.rows, inputs.input_map),
            inputs.pixels.to(model.device),
        )
        maps.append(
            saliency.saliency_maps(model.gradient_model, pixels, loss, predictor.batch_size_for(pixels))
        )
        found.append(inputs.rows)
        some = dataset.select(inputs.rows)
        known = eyes_of(some), None if source is None else source.boxes(some.attributes)
        # Two eye crops side by side have no one frame, and nothing but eyes in them.
        known = known if predictor.preprocessing.views == 1 else (None, None)
        shares.append(saliency.shares(maps[-1], inputs.input_map, *known))
    alive = np.isfinite(np.concatenate(maps)).all(axis=(1, 2))
    return (
        np.concatenate(found)[alive],
        np.concatenate(maps)[alive],
        pd.concat(shares, ignore_index=True)[alive],
    )


def _groups(
    result: CleanResult, scored: np.ndarray, public: Collection[str]
) -> Iterator[tuple[str, np.ndarray]]:
    """A hidden value gets no mean map: its group may be one person, whose face a gradient can trace."""
    attributes = result.dataset.attributes.rename(columns=attribute_name)
    subjects = pd.Series(result.dataset.subjects, attributes.index)
    for name in comparable_attributes(attributes, list(attributes)):
        grouping = group(attributes, name)
        hidden = set() if name in public else hidden_values(attributes[name], subjects)
        for code, label in enumerate(grouping.labels):
            rows = scored[grouping.codes[scored] == code]
            if label[name] not in hidden and len(rows) >= FEWEST_IN_GROUP:
                yield f"{name}={label[name]}", rows


def _drawn(values: np.ndarray) -> np.ndarray:
    """A map, or several, in grey, scaled so that a few hot pixels do not leave the rest black."""
    blur = cv2.GaussianBlur(np.eye(saliency.SIDE), (1, 3), 0.7, borderType=cv2.BORDER_REFLECT)
    smooth = blur @ values @ blur.T
    ranked = np.sort(smooth.reshape(*smooth.shape[:-2], 1, 1, -1))
    top = np.maximum(ranked[..., -HOT_PIXELS], ranked[..., -1] / 4)
    return (255 * smooth / top).clip(0, 255).round().astype(np.uint8)[..., None]
