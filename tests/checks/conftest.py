"""Reports with planted results, made without a model."""

import numpy as np
import pandas as pd
import pytest

from auditkit.core.record import AuditRecord, DatasetRecord, Settings
from auditkit.report import Report
from auditkit.tasks import Drowsiness, Keypoints, task_record

FRAMES = 10


def people(count=60):
    """Ten frames of each person, drowsy and alert in turn. Every second person wears glasses."""
    person, frame = np.divmod(np.arange(count * FRAMES), FRAMES)
    columns = {"subject": [f"Ada Person{n}" for n in person], "glasses": np.where(person % 2, "yes", "no")}
    return pd.DataFrame({"person": person, "frame": frame, "target": frame % 2, **columns})


def planted(
    samples=None,
    wrong="frame < 0",
    under=(),
    *,
    no_face="frame < 0",
    task=None,
    reason="",
    name="net",
    **audit,
):
    """`wrong` and `no_face` are queries on `samples`: a table, or one for each dataset. Each entry of `under`
    is a condition's name, level and kind, its own `wrong`, and optionally more columns of `conditions`."""
    datasets = samples if isinstance(samples, dict) else {"day": people() if samples is None else samples}
    task, tables = task or Drowsiness(), {"samples": [], "conditions": [], "scores": []}
    for dataset, rows in datasets.items():
        rows = rows.reset_index(drop=True).assign(model=name, dataset=dataset, row=np.arange(len(rows)))
        tables["samples"].append(rows.assign(id=rows["row"].astype(str), unit=rows["subject"]))
        for condition, level, kind, query, *more in [("clean", 0, "clean", wrong), *under]:
            keys = {"model": name, "dataset": dataset, "condition": condition, "level": float(level)}
            norm = "" if kind in ("clean", "corruption") else "Linf"
            about = {"kind": kind, "norm": norm, "event": "", "reason": reason, "headline": True}
            about["white_box"] = kind in ("gradient", "worst")
            about |= dict(*more)
            about["caveats"] = "other" if about["reason"] else ""
            tables["conditions"].append(pd.DataFrame([keys | about]))
            lost = rows.eval(no_face)
            error = rows.eval(query) | lost
            if isinstance(task, Keypoints):
                nme = np.where(lost, np.nan, 0.03 + rows["person"] % 3 / 1000 + error * 0.2)
                own = {"nme": nme, "squared_error": nme**2, "closeness": 1.0 - error}
                own |= {f"trivial_{key}": 0.5 for key in own}
            else:
                margin = np.where(error != (rows["target"] == 1), 1.0, -1.0)
                own = {"target": rows["target"], "score": margin, "margin": margin}
            tables["scores"].append(
                pd.DataFrame(keys | {"row": rows["row"], "error": error, "no_face": lost} | own)
            )
    fingerprint = audit.get("fingerprint", "same")
    record = AuditRecord(
        task_record(task),
        next(iter(datasets)),
        {
            key: DatasetRecord(fingerprint, len(rows), rows["subject"].nunique())
            for key, rows in datasets.items()
        },
        attributes=("glasses",),
        versions={"auditkit": "0.2.0"},
        settings=Settings(faces=audit.get("faces", "blur")),
    )
    return Report({name: record}, {key: pd.concat(rows, ignore_index=True) for key, rows in tables.items()})


@pytest.fixture(name="planted")
def planted_fixture():
    return planted


@pytest.fixture(name="people")
def people_fixture():
    return people
