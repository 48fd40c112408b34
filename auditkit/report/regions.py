"""Confirmed weak regions and the images to collect for them, read back from a report's tables."""

import os
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pandas as pd

from auditkit.core.conditions import CLEAN
from auditkit.core.errors import InputError, unknown
from auditkit.core.writing import csv_text, replacing
from auditkit.report.blocks import KEYS
from auditkit.report.data import ReportData
from auditkit.report.finding import gap_text, harm, level_text
from auditkit.tasks import Metric

# How each trait reads when it is lower, and when it is higher.
WORDS = {
    "skin_lightness": ("darker apparent skin", "lighter apparent skin"),
    "exposure": ("darker images", "brighter images"),
    "contrast": ("lower contrast", "higher contrast"),
    "sharpness": ("less fine detail", "more fine detail"),
    "color_cast": ("a bluer cast", "a yellower cast"),
    "yaw": ("more frontal heads", "more turned heads"),
    "roll": ("more level heads", "more tilted heads"),
}
LABELS = {
    "error_rate": "error rate",
    "nme": "NME",
    "broken_rate": "error rate on faces that were right when clean",
    "added_nme": "added NME",
}


@dataclass(frozen=True, eq=False)
class Region:
    """Similar faces on which a model errs more than on the rest of their dataset and class.

    `rows` are positions in the dataset, most typical first; they are a `share` of those searched. `value`,
    from `low` to `high`, is the region's `metric`, and `other` that of the rest at the region's mix of classes.
    `p` allows for every search of the audit. `traits` lists what sets the region apart, as `description` does
    in words.
    """

    model: str
    dataset: str
    condition: str
    level: float
    region: int
    metric: str
    value: float
    low: float
    high: float
    other: float
    difference: float
    difference_low: float
    difference_high: float
    p: float
    n: int
    share: float
    subjects: int
    no_face_rate: float
    reliable: bool
    reason: str
    caveats: str
    true_class: str  # such as "drowsy" if the region lies within one class; else empty
    description: str
    class_matched: bool = field(repr=False)  # whether the dataset has several true classes
    setting: str = field(repr=False)  # the condition and level in words; empty when clean
    rows: np.ndarray = field(repr=False)
    traits: pd.DataFrame = field(repr=False)

    @property
    def definition(self) -> Metric:
        size = self.metric.endswith("nme")
        return Metric(self.metric, LABELS[self.metric], lambda _: None, percent=not size, skips_no_face=size)

    @property
    def harm(self) -> float:
        return harm(self.definition, self.difference, self.other)

    @property
    def summary(self) -> str:
        metric = self.definition
        where = f"On {self.dataset} under {self.setting}" if self.setting else f"On {self.dataset}"
        gap = gap_text(metric, self.difference, self.difference_low, self.difference_high)
        images = f"{self.true_class} images".strip()
        rest = "the rest at the same mix of classes" if self.class_matched else "the rest"
        rest = f"the other {images}" if self.true_class else rest
        doubt = (
            "A test confirms the weakness, but the interval reaches zero, so its size is uncertain. "
            if self.difference_low <= 0
            else ""
        )
        traits = (
            f"It stands out by {self.description}."
            if self.description
            else "No measured trait sets it apart."
        )
        return (
            f"{where}, weak region {self.region} holds {self.n:,} similar {images} ({self.share:.0%}) of "
            f"{self.subjects:,} {'person' if self.subjects == 1 else 'people'}. Its {metric.label} is "
            f"{metric.text(self.value)}, against {metric.text(self.other)} for {rest}: worse by {gap}. {doubt}{traits}"
        )


def describe(traits: pd.DataFrame, most: int = 3) -> str:
    """The strongest rows of `similarity.distinguishing` as a phrase."""
    phrases = []
    for trait, value, inside, outside, effect in traits.head(most).itertuples(index=False):
        if value:
            phrases.append(f"{trait} = {value} ({inside:.0%} against {outside:.0%})")
        else:
            words = WORDS.get(trait, (f"lower {trait}", f"higher {trait}"))[int(effect > 0)]
            digits = int(np.clip(1 - np.floor(np.log10(abs(inside - outside))), 0, 6))
            phrases.append(f"{words} ({inside:.{digits}f} against {outside:.{digits}f})")
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))


def weak_regions(report: ReportData, condition: str | None) -> list[Region]:
    conditions = report.conditions.set_index(KEYS)
    if condition is not None and condition not in (known := report.conditions["condition"].unique().tolist()):
        raise unknown("condition", condition, known)
    found, keys = report.tables["regions"], [*KEYS, "region"]
    found = found if condition is None else found[found["condition"] == condition]
    if found.empty:
        return []
    members, traits = report.tables["region_rows"], report.tables["region_traits"]
    rows_of, traits_of = members.groupby(keys).indices, traits.groupby(keys).indices
    about = dict(zip(conditions.index, conditions[["kind", "norm"]].to_numpy(), strict=True))
    classes = {(b.model, b.dataset): b.task.classes(b.trials) for b in report.blocks if b.kind == CLEAN}
    mixed = {where for where, codes in classes.items() if codes is not None and codes.min() < codes.max()}
    regions = []
    for entry in found.to_dict("records"):
        key = tuple(entry[name] for name in keys)
        parts: dict[str, Any] = {
            "setting": "" if key[2] == CLEAN else f"{key[2]} at {level_text(key[3], *about[key[:4]])}",
            "class_matched": key[:2] in mixed,
            "rows": members["row"].to_numpy()[rows_of[key]],
            "traits": traits.iloc[traits_of.get(key, [])].drop(columns=keys).reset_index(drop=True),
        }
        regions.append(Region(**{each.name: (entry | parts)[each.name] for each in fields(Region)}))
    return sorted(regions, key=lambda region: -region.harm)


def to_collect(report: ReportData, count: int | None, model: str | None) -> pd.DataFrame:
    if model is not None and model not in report.models:
        raise unknown("model", model, report.models)
    if count is not None and count < 1:
        raise InputError(f"Found count={count}; ask for 1 image or more.")
    if not any(audit.pool for name, audit in report.audits.items() if model in (None, name)):
        raise InputError(
            "This audit had no pool to choose from; run it with pool=, a Dataset of unlabelled images."
        )
    pool = report.tables["pool"]
    pool = pool if model is None else pool[pool["model"] == model]
    return (pool if count is None else pool[pool["rank"] <= count]).reset_index(drop=True)


def save_collection(table: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    with replacing(path) as draft:
        draft.write_text(csv_text(table.round(4)), "utf-8")
