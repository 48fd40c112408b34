"""The table of samples: who and what each one is, and how the model did on it when clean."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from auditkit.auditor.clean import Study
from auditkit.auditor.ledger import Ledger
from auditkit.core.caveats import Code, caveat
from auditkit.datasets import Dataset
from auditkit.report.groups import one_type
from auditkit.report.schema import RESERVED

RESULTS = ("score", "nme", "rank")


def sample_columns(study: Study) -> dict[str, Any]:
    """`error` and `no_face` are false for a sample that is not `scored`, such as one in the gallery."""
    dataset, scores, count = study.dataset, study.scores.columns, len(study.dataset)
    columns: dict[str, Any] = {"row": np.arange(count), "id": dataset.ids}
    columns["subject"] = pd.array([None] * count if dataset.subjects is None else dataset.subjects, "string")
    columns |= study.scorer.describe(study.clean.predictions, study.scores) | {"scored": study.scorer.scored}
    for name in ("error", "no_face"):
        columns[name] = np.bincount(scores["row"], scores[name], count) > 0
    single = np.bincount(scores["row"])[scores["row"]] == 1  # a probe in several pairs has no one score
    for name in filter(scores.__contains__, RESULTS):
        columns[name] = np.full(count, np.nan)
        columns[name][scores["row"][single]] = scores[name][single]
    width, height = study.clean.sizes.T
    columns["duplicate"] = study.clean.duplicate
    return columns | {"damaged": ~study.clean.readable, "width": width, "height": height, "unit": study.units}


def attribute_names(datasets: Iterable[Dataset]) -> list[str]:
    """As the report will call them."""
    names = dict.fromkeys(name for dataset in datasets for name in map(str, dataset.attributes))
    return [f"{name}_attribute" if name in RESERVED else name for name in names]


def attribute_table(ledger: Ledger, studies: Sequence[Study]) -> pd.DataFrame:
    """All datasets' attributes, each with one type that a report file can hold."""
    parts = [study.dataset.attributes.rename(columns=str) for study in studies]
    table = pd.concat([part.astype(object) for part in parts], ignore_index=True)
    for name, values in table.items():
        table[name] = one_type(values)
    renamed = {name: f"{name}_attribute" for name in table if name in RESERVED}
    for name, new in renamed.items():
        ledger.note(caveat(Code.ATTRIBUTE_RENAMED, name=name, new=new))
    return table.rename(columns=renamed)
