"""An experiment is a list of trials, each of which trains one model and audits it."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from auditkit.auditor import Auditor
from auditkit.report import Report, compare, load_report

from ..model import TrainedModel
from ..training import Datasets, Recipe, train
from ..training.trainer import run_digest

Train = Callable[[], TrainedModel]


def _as_trained(trial: "Trial", trained: Train, device: str | None) -> Auditor:
    return trained().auditor(device=device)


@dataclass(frozen=True, eq=False)
class Trial:
    name: str
    recipe: Recipe
    training: Datasets
    tests: Datasets
    audit: Mapping[str, Any] = field(default_factory=dict)  # arguments of `Auditor.run`
    seed: int = 0
    auditor: Callable[["Trial", Train, str | None], Auditor] = _as_trained

    def run(self, folder: Path, device: str | None = None) -> Report:
        """Train and audit. `folder` keeps unfinished training and finished reports, for a later run to reuse."""
        marks = [run_digest(self.recipe, part, self.seed) for part in (self.training, self.tests)]
        stem = folder / hashlib.sha256(repr([self.name, marks, self.audit]).encode()).hexdigest()[:16]
        kept, checkpoint = stem.with_suffix(".audit"), stem.with_suffix(".resume")
        if kept.exists():
            return load_report(kept)

        def trained() -> TrainedModel:
            options: dict[str, Any] = {"seed": self.seed, "device": device, "checkpoint": checkpoint}
            return train(self.recipe, self.training, name=self.name, **options)

        options = {"attacks": [], "corruptions": [], "seed": self.seed, "progress": False, **self.audit}
        report = self.auditor(self, trained, device).run(self.tests, **options)
        report.save(kept)
        checkpoint.unlink(missing_ok=True)
        return report


@dataclass(frozen=True)
class Experiment:
    """`tables` reads the paper's tables, by title, from the report of all the trials."""

    trials: Sequence[Trial]
    tables: Callable[[Report], dict[str, pd.DataFrame]]

    def shortened(self, epochs: int) -> "Experiment":
        """The same, with every network trained for `epochs`."""
        trials = [replace(trial, recipe=replace(trial.recipe, epochs=epochs)) for trial in self.trials]
        return replace(self, trials=trials)

    def run(
        self, folder: Path, device: str | None = None, announce: Callable[[Trial], None] = lambda trial: None
    ) -> Report:
        reports = []
        for trial in self.trials:
            announce(trial)
            reports.append(trial.run(folder, device))
        return compare(*reports)


def with_intervals(
    rows: pd.DataFrame, index: Any, columns: Any, form: str, value: str = "value"
) -> pd.DataFrame:
    """A table of "value (low to high)", in the order of `rows`."""
    cells = [
        f"{x:{form}} ({low:{form}} to {high:{form}})" for x, low, high in rows[[value, "low", "high"]].values
    ]
    return rows.assign(cell=cells).pivot_table("cell", index, columns, "first", sort=False, observed=True)
