"""Saliency in an audit: a few samples' maps, and their means by group and by weak region."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter

from auditkit import saliency
from auditkit.auditor.album import Album
from auditkit.auditor.crowds import FEWEST_PEOPLE, mean_by_person
from auditkit.auditor.geometry import eyes_of
from auditkit.auditor.ledger import Ledger
from auditkit.auditor.pipeline import Pipeline, box_source, by_shape
from auditkit.auditor.reading import chunks
from auditkit.core.caveats import Code, caveat
from auditkit.losses import objective
from auditkit.models import Predictions
from auditkit.report.attributes import comparable_attributes
from auditkit.report.groups import group
from auditkit.report.pseudonyms import hidden_values
from auditkit.report.schema import RESERVED

FEWEST_DRAWN, MOST_DRAWN, MOST_GRADIENTS = 24, 150, 200
FEWEST_IN_GROUP = 5
MOST_GROUPS = 24
HOT_PIXELS = 20


def add_saliency(
    ledger: Ledger,
    album: Album,
    pipeline: Pipeline,
    regions: Mapping[int, np.ndarray],
    public: Collection[str],
) -> np.ndarray:
    """Record the shares and the maps, and return the rows that have one. `regions` are the clean ones."""
    study = album.study
    samples = _samples(album, regions, public)
    rows, maps, shares = _measured(album, pipeline, np.unique(np.concatenate(list(samples.values()))))
    if not len(rows):
        ledger.note(caveat(Code.SALIENCY_VANISHED), study.name)
        return rows
    people = album.people[rows]
    table = shares.assign(key="", row=rows, n=1, subjects=1).to_dict("records")
    for key, among in samples.items():
        if (own := np.isin(rows, among)).sum() < FEWEST_IN_GROUP:
            continue
        subjects = len(np.unique(people[own]))
        means = _mean_shares(shares, own, people)
        table.append(means | {"key": key, "row": -1, "n": own.sum(), "subjects": subjects})
        if album.faces == "original":
            album.add("saliency", _drawn(mean_by_person(maps[own], people[own])), key=key)
        elif album.faces == "blur" and subjects >= FEWEST_PEOPLE:
            mean = mean_by_person(maps[own], people[own])
            album.add("saliency", album.crowd(maps, rows).shrunk(_drawn(mean)), key=key)
    ledger.add("saliency", study.name, pd.DataFrame(table).to_dict("series"))
    if album.faces == "original":
        for row, single in zip(rows, _drawn(maps), strict=True):
            album.add("saliency", single, [row], photo=True)
    elif album.faces == "blur" and len(np.unique(people)) >= FEWEST_PEOPLE:
        # A gradient can trace the face that it came from, so maps hide in crowds as faces do.
        codes, blends = album.crowd(_drawn(maps), rows).stand_ins()
        for code, blend in enumerate(blends):
            album.add("saliency", blend, rows[codes == code])
    return rows


def _mean_shares(shares: pd.DataFrame, own: np.ndarray, people: np.ndarray) -> dict[Hashable, Any]:
    means: dict[Hashable, Any] = dict.fromkeys(saliency.SHARES, np.nan)
    for name, values in zip(saliency.SHARES, shares.to_numpy().T, strict=True):
        if (known := own & np.isfinite(values)).any():
            means[name] = float(mean_by_person(values[known], people[known]))
    return means


def _samples(
    album: Album, regions: Mapping[int, np.ndarray], public: Collection[str]
) -> dict[str, np.ndarray]:
    """The rows behind each mean. A rare group gets more, which stay out of other means so as not to tilt them."""
    scored = album.study.mapped
    drawn = album.spread(scored, int(np.clip(len(scored) // 10, FEWEST_DRAWN, MOST_DRAWN)))
    samples, taken = {"all": drawn}, drawn
    groups = [
        *((f"region={number}", rows) for number, rows in regions.items()),
        *_groups(album, scored, public),
    ]
    for key, rows in groups[:MOST_GROUPS]:
        own = np.intersect1d(drawn, rows)
        more = np.union1d(own, album.spread(rows, FEWEST_PEOPLE))
        fits = len(np.union1d(taken, more)) <= min(2 * len(drawn), MOST_GRADIENTS)
        samples[key] = more if fits else own
        taken = np.union1d(taken, samples[key])
    return samples


def _measured(
    album: Album, pipeline: Pipeline, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, pd.DataFrame]:
    """Those of `rows` that have a gradient, their maps, and their shares."""
    study, dataset, model = album.study, album.study.dataset, pipeline.model
    assert not isinstance(model, Predictions)
    source = box_source(pipeline.preprocessing.crop, dataset.attributes)
    found, maps = [np.zeros(0, int)], [np.zeros((0, saliency.SIDE, saliency.SIDE), np.float32)]
    shares = [pd.DataFrame(columns=saliency.SHARES, dtype=float)]
    for chunk in chunks(rows, study.clean.sizes[rows].prod(axis=1).max()):
        for inputs in by_shape(pipeline.inputs(dataset, chunk, dataset.read(chunk))):
            loss, pixels = (
                objective(study.scorer, inputs.rows, inputs.input_map),
                inputs.pixels.to(model.device),
            )
            maps.append(saliency.saliency_maps(model, pixels, loss, pipeline.batch_for(pixels)))
            found.append(inputs.rows)
            some = dataset.select(inputs.rows)
            known = eyes_of(some), None if source is None else source.boxes(some.attributes)
            # Two eye crops side by side have no one frame, and nothing but eyes in them.
            known = known if pipeline.preprocessing.views == 1 else (None, None)
            shares.append(saliency.shares(maps[-1], inputs.input_map, *known))
    alive = np.isfinite(np.concatenate(maps)).all(axis=(1, 2))
    return (
        np.concatenate(found)[alive],
        np.concatenate(maps)[alive],
        pd.concat(shares, ignore_index=True)[alive],
    )


def _groups(album: Album, scored: np.ndarray, public: Collection[str]) -> Iterator[tuple[str, np.ndarray]]:
    """A hidden value gets no mean map: its group may be one person, whose face a gradient can trace."""
    attributes = album.study.dataset.attributes.rename(columns=str)
    attributes = attributes.rename(columns={name: f"{name}_attribute" for name in RESERVED})
    subjects = pd.Series(album.study.dataset.subjects, attributes.index)
    for name in comparable_attributes(attributes, list(attributes)):
        grouping = group(attributes, name)
        hidden = set() if name in public else hidden_values(attributes[name], subjects)
        for code, label in enumerate(grouping.labels):
            rows = scored[grouping.codes[scored] == code]
            if label[name] not in hidden and len(rows) >= FEWEST_IN_GROUP:
                yield f"{name}={label[name]}", rows


def _drawn(values: np.ndarray) -> np.ndarray:
    """A map, or several, in grey, scaled so that a few hot pixels do not leave the rest black."""
    smooth = gaussian_filter(values, 0.7, axes=(-2, -1), truncate=2)
    ranked = np.sort(smooth.reshape(*smooth.shape[:-2], 1, 1, -1))
    top = np.maximum(ranked[..., -HOT_PIXELS], ranked[..., -1] / 4)
    return (255 * smooth / top).clip(0, 255).round().astype(np.uint8)[..., None]
