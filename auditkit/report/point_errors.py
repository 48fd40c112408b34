"""Keypoint error for each point, or each part of the face."""

import re

import numpy as np
import pandas as pd

from auditkit import stats
from auditkit.core.errors import InputError, unknown
from auditkit.report.blocks import Block, evidence_columns, undetected_faces
from auditkit.report.data import ReportData
from auditkit.report.groups import Grouping
from auditkit.report.metrics import EVIDENCE, table

# The part of the face for a word in a point's name. A point without any of these is a part of its own.
PARTS = {
    **dict.fromkeys(["eyebrow", "brow"], "eyebrows"),
    **dict.fromkeys(["eye", "pupil"], "eyes"),
    **dict.fromkeys(["nose", "nostril"], "nose"),
    **dict.fromkeys(["mouth", "lip"], "mouth"),
    **dict.fromkeys(["jaw", "chin", "contour"], "jaw"),
}


def part_of(point: str) -> str:
    words = re.findall("[a-z]+", point.lower())
    return next((part for word, part in PARTS.items() if word in words), point)


def point_errors(report: ReportData, blocks: list[Block], grouping: Grouping, per: str) -> pd.DataFrame:
    if per not in ("point", "part"):
        raise unknown("per", per, ("point", "part"))
    if per in grouping.columns:
        raise InputError(f"The attribute {per!r} has the name of this table's own column; rename it.")
    rows = []
    for block in blocks:
        points = report.audits[block.model].datasets[block.dataset].facts.get("points")
        if points is None:
            raise InputError(
                f"Found an audit of {block.task.name}; only keypoints have an error for each point."
            )
        labels = np.array(points if per == "point" else [part_of(point) for point in points])
        metric = report.definitions["nme"]
        for code, group in block.split(grouping):
            errors = _errors(report.samples.iloc[group.trials["sample"]], group.trials["nme"])
            for label in dict.fromkeys(labels.tolist()):
                own = errors[:, labels == label]
                known = np.isfinite(own).any(axis=1)
                if estimate := stats.mean(np.nanmean(own[known], axis=1), group.trials["person"][known]):
                    keys = block.keys | grouping.labels[code] | {"metric": metric.name, per: label}
                    interval = {"value": estimate.value, "low": estimate.low, "high": estimate.high}
                    caveats = group.caveats_for(metric) + undetected_faces(metric, group.trials)
                    rows.append(keys | interval | evidence_columns(estimate, caveats))
    return table(rows, grouping, [per, "value", "low", "high", *EVIDENCE])


def _errors(samples: pd.DataFrame, nme: np.ndarray) -> np.ndarray:
    """N×P normalised errors, from the points that the samples hold; NaN where there is no label or no face."""
    offsets = np.stack(samples["prediction"].tolist()).astype(float) - np.stack(samples["target"].tolist())
    sizes = samples[["width", "height"]].to_numpy(float)[:, None]
    pixels = np.linalg.norm(offsets.reshape(len(samples), -1, 2) * sizes, axis=2)
    # A face's NME is its mean error in pixels over its normaliser, which is not stored itself.
    mean = np.nansum(pixels, axis=1) / np.isfinite(pixels).sum(axis=1).clip(1)
    return pixels * (nme / np.where(mean > 0, mean, 1))[:, None]
