"""The work on one shard: some fixed samples when clean, corrupted or attacked.

Each function needs only its arguments and returns plain arrays, so it can run anywhere and be kept on disk.
Rows count from the start of the shard.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from auditkit import similarity
from auditkit.attacks import Attack, Curve, run_attacks
from auditkit.attacks.problem import CHECK_SAMPLES
from auditkit.auditor.geometry import eyes_of, face_boxes, follows_points, in_input
from auditkit.auditor.pipeline import Inputs, Pipeline, box_source, by_shape, trimmed
from auditkit.auditor.progress import Advance
from auditkit.auditor.reading import ahead, chunks, small_faces, with_small_faces
from auditkit.corruptions import Corruption, complete_eyes
from auditkit.datasets import Dataset
from auditkit.losses import objective
from auditkit.similarity import FACE
from auditkit.tasks import Scorer, trial_rows

EXAMPLES = 2


def clean(
    pipeline: Pipeline, data: Dataset, advance: Advance, name: str, pixels: int, viewed: np.ndarray
) -> dict[str, Any]:
    """Predictions, sizes and signatures, and a small face for each sample that is `viewed`."""
    sizes, faces = np.zeros((len(data), 2), int), np.zeros((len(data), FACE, FACE, 3), np.uint8)
    hashes: list[np.ndarray] = []
    digests: list[np.ndarray] = []
    thumbnails: list[np.ndarray] = []
    predictions: list[tuple[np.ndarray, np.ndarray]] = []

    def load(rows: np.ndarray) -> Sequence[np.ndarray | None]:
        images, small = with_small_faces(data, rows)
        sizes[rows] = [(0, 0) if image is None else image.shape[1::-1] for image in images]
        faces[rows] = small
        hashes.append(similarity.fingerprints(small))
        digests.append(similarity.pixel_digests(images))
        thumbnails.append(similarity.thumbnails(small))
        return images

    for rows, images in ahead(load, chunks(np.arange(len(data)), pixels, most=512)):
        parts = pipeline.inputs(data, rows, images)
        predictions += pipeline.predictions(name, data, parts)
        for part in parts if pipeline.preprocessing.crop is not None else []:
            faces[part.rows] = small_faces(list(part.pixels.permute(0, 2, 3, 1).numpy()))
        advance(len(rows) / len(data))
    return {
        "predictions": predictions,
        "sizes": sizes,
        "faces": faces[viewed],
        "hashes": np.concatenate(hashes),
        "digests": np.concatenate(digests),
        "thumbnails": np.concatenate(thumbnails),
    }


def corrupted(
    pipeline: Pipeline, data: Dataset, advance: Advance, keys: np.ndarray, corruptions: Sequence[Corruption]
) -> list[dict[str, Any]]:
    """An entry for each corruption and level. The images are decoded once for all of them."""
    rows = np.arange(len(data))
    images: list[Any] = data.read_again(rows)
    eyes, boxes = eyes_of(data), face_boxes(pipeline, data, images)
    located = eyes is not None or boxes is not None
    # The box around two eye crops is no face to search in.
    strips = pipeline.preprocessing.views > 1 and box_source(None, data.attributes) is None
    eyes = complete_eyes(images, eyes, None if strips else boxes)
    follow, device = follows_points(pipeline, data), pipeline.device
    conditions = [(corruption, level) for corruption in corruptions for level in corruption.levels]
    entries = []
    for corruption, level in conditions:
        changed, moved = corruption.apply(
            images, level, keys, eyes, boxes=boxes, follow=follow, device=device
        )
        parts = pipeline.inputs(data, rows, changed, moved, still=corruption.slips)
        hidden = corruption.hides(level, located) & pipeline.task.needs
        shown = [
            (row, image)
            for part in parts[:1]
            for row, image in zip(part.rows[:EXAMPLES], part.pixels, strict=False)
        ]
        entries.append(
            {
                "condition": corruption.name,
                "level": level,
                "about": {"kind": "corruption", "headline": not hidden},
                "predictions": list(pipeline.predictions("", data, parts)),
                "examples": [(int(row), image.clone().numpy()) for row, image in shown],
            }
        )
        advance(1 / len(conditions))
    return entries


def attacked(
    pipeline: Pipeline,
    data: Dataset,
    advance: Advance,
    keys: np.ndarray,
    attacks: Sequence[Attack],
    pixels: int,
    scorer: Scorer,
    judged: np.ndarray,
) -> list[dict[str, Any]]:
    """An entry for each attack and level, with results by trial. `judged` are these rows in the judge's dataset."""
    places, labelled = np.searchsorted(judged, trial_rows(scorer, judged)), eyes_of(data)

    def curves(inputs: Inputs, weight: float) -> list[Curve]:
        rows = inputs.rows
        given = (
            attacks,
            pipeline.model,
            inputs.pixels,
            objective(scorer, judged[rows], inputs.input_map),
            keys[rows],
        )
        eyes = None if labelled is None else in_input(labelled[rows], inputs.input_map)
        run = partial(run_attacks, *given, eyes=eyes, advance=lambda share: advance(share * weight))
        return pipeline.fitting(inputs.pixels, lambda batch: run(batch_size=batch))

    reads = ahead(data.read_again, chunks(np.arange(len(data)), pixels, most=256))
    parts = by_shape([part for rows, images in reads for part in pipeline.inputs(data, rows, images)])
    entries: dict[tuple[str, float], dict[str, Any]] = {}
    for part in parts:
        trials = np.flatnonzero(np.isin(places, part.rows))
        inputs = part[np.searchsorted(part.rows, places[trials])]
        for curve in curves(inputs, len(trials) / len(places)):
            about = {
                "kind": curve.kind,
                "norm": curve.norm or "",
                "event": curve.event or "",
                "white_box": curve.white_box,
            }
            for level, outputs, broken in zip(curve.levels, curve.outputs, curve.broken, strict=True):
                shown = [(int(inputs.rows[at]), image) for at, image in curve.examples.get(level, {}).items()]
                first = {"condition": curve.name, "level": level, "about": about, "examples": shown}
                entry = entries.setdefault(
                    (curve.name, level), first | {"predictions": [], "broken": [], "doubts": []}
                )
                entry["predictions"].append((trials, pipeline.task.decode(outputs, inputs.input_map)))
                entry["broken"].append(trials[broken])
                entry["doubts"] += [curve.caveat.row] if curve.caveat else []
    # The self-checks compare samples within a batch, and where few images share a shape they could never fail.
    if len(parts) > 1 and max(len(part.rows) for part in parts) < 2 * CHECK_SAMPLES:
        for curve in curves(trimmed(parts, 4 * CHECK_SAMPLES), 0):
            for level in curve.levels:
                entries[curve.name, level]["doubts"] += [curve.caveat.row] if curve.caveat else []
    return list(entries.values())
