"""Refuse a check that names something the audit will not produce, before the audit starts."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from auditkit import attacks, corruptions
from auditkit.attacks.plan import WORST
from auditkit.auditor import Auditor
from auditkit.auditor.geometry import eyes_of
from auditkit.checks import Check, scope
from auditkit.checks.limits import REGION, listed
from auditkit.checks.verdicts import one_model
from auditkit.cli.config import Config
from auditkit.core.conditions import CLEAN, POOLED
from auditkit.core.errors import InputError, unknown
from auditkit.datasets import Dataset
from auditkit.models import Predictions
from auditkit.report import Report
from auditkit.report.groups import group
from auditkit.report.schema import RESERVED
from auditkit.similarity import TRAITS


def foresee(
    config: Config, auditor: Auditor, options: Mapping[str, Any], baseline: Path | None
) -> Report | None:
    """Returns the baseline, if a check needs it."""
    reference = options.get("reference", next(iter(options["datasets"])))
    if reference not in options["datasets"]:
        raise unknown("reference dataset", reference, options["datasets"])
    samples = _samples(auditor.task.prepare(options["datasets"], reference))
    measured = _measured(options)
    planned, before = _conditions(auditor, options), None
    for check in config.checks:
        with config.within(f"checks.{check.name}"):
            names = scope.datasets_of(check, auditor.task, [*options["datasets"]], reference)
            if odd := [name for name in listed(check.by) if name not in (*samples, *measured)]:
                raise unknown("attribute", odd[0], [*samples, *measured])
            _all_present(check, names, planned, samples)
            if check.max_regression is not None:
                if baseline is None:
                    raise InputError(
                        "max_regression needs a report; give baseline in [checks], or --baseline."
                    )
                before = before or one_model(baseline)
                if (before.task.name, before.task.headline) != (auditor.task.name, auditor.task.headline):
                    raise InputError(f"{baseline} is an audit of another task; give one of this task.")
                if lacking := [name for name in names if name not in before.datasets]:
                    raise unknown("dataset of the baseline", lacking[0], before.datasets)
    return before


def _all_present(check: Check, datasets: list[str], planned: pd.DataFrame, samples: pd.DataFrame) -> None:
    scope.refuse_ambiguous(check, samples)
    known = {*listed(check.by)} <= {*samples}
    grouping = scope.grouping_of(check, samples) if known else group(samples, None)
    for dataset in datasets:
        own = (samples["dataset"] == dataset).to_numpy()
        for target in scope.scopes_of(check, dataset, planned, samples, grouping, own):
            if target.absent:
                raise InputError(f"On {dataset}, {target.absent}. {target.advice}".strip())


def _measured(options: Mapping[str, Any]) -> list[str]:
    """What the audit adds to each sample, whose groups are known only after it."""
    datasets = options["datasets"].values()
    roll = any(eyes_of(data) is not None for data in datasets)
    yaw = roll and any(data.points is not None and "nose_tip" in data.points.available for data in datasets)
    made = {"roll": roll, "yaw": yaw, "coverage": bool(options["train"])}
    return [name for name in (REGION, *TRAITS, "coverage") if made.get(name, True)]


def _samples(datasets: Mapping[str, Dataset]) -> pd.DataFrame:
    parts = []
    for name, data in datasets.items():
        attributes = data.attributes.rename(columns={each: f"{each}_attribute" for each in RESERVED})
        target = {"target": data.targets} if np.ndim(data.targets) == 1 else {}
        parts.append(attributes.assign(dataset=name, subject=data.subjects, **target))
    return pd.concat(parts, ignore_index=True)


def _conditions(auditor: Auditor, options: Mapping[str, Any]) -> pd.DataFrame:
    """The rows that `Report.conditions` will have for each dataset."""
    rows: list[tuple[str, float, str, str | None]] = [(CLEAN, 0, CLEAN, None)]
    if not isinstance(auditor.model, Predictions):
        for attack in attacks.resolve(options.get("attacks"), auditor.model)[0]:
            rows += [(attack.name, level, attack.kind, attack.norm) for level in attack.levels]
        rows += [(WORST[str(norm)], level, "worst", norm) for _, level, kind, norm in rows if kind in POOLED]
        for corruption in corruptions.resolve(options.get("corruptions")):
            rows += [(corruption.name, level, "corruption", None) for level in corruption.levels]
    return pd.DataFrame(rows, columns=["condition", "level", "kind", "norm"]).assign(headline=True)
