"""Five folds by person, pooled, so that every person is tested once by a model that never saw them."""

from collections.abc import Iterable

import pandas as pd

from auditkit.auditor import Auditor
from auditkit.core.errors import InputError
from auditkit.models import Predictions
from auditkit.report import Report
from auditkit.tasks import Drowsiness

from ..model import TrainedModel
from ..training import Datasets


def pooled(
    folds: Iterable[tuple[TrainedModel, Datasets]], datasets: Datasets, device: str | None = None
) -> Report:
    """One audit of `datasets`, from each fold's drowsiness model and the part that it held out."""
    scores = []
    for model, held_out in folds:
        if model.task.name != "drowsiness":
            raise InputError(f"Folds are pooled for drowsiness models, and this one does {model.task.name}.")
        tests = {name: held_out[name] for name in datasets}
        report = model.auditor(device=device).run(
            tests, attacks=[], corruptions=[], faces="none", progress=False
        )
        scores.append(report.samples[["dataset", "id", "score"]])
    auditor = Auditor(
        Predictions(pd.concat(scores)), Drowsiness("probabilities"), name=f"{model.name}, pooled"
    )
    return auditor.run(datasets, faces="none", progress=False)
