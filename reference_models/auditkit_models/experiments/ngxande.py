"""Ngxande, Tapamo and Burke: train on each drowsiness dataset, and test on all of them."""

from typing import Any

import pandas as pd

from auditkit.core.errors import InputError
from auditkit.report import Report

from ..training import Datasets, Recipe, split
from .trials import Experiment, Trial, with_intervals


def ngxande(
    recipe: Recipe, datasets: Datasets, test_only: Datasets | None = None, seed: int = 0, **audit: Any
) -> Experiment:
    """One model for each of `datasets`, audited on the held-out people of each, and on all of `test_only`.

    The report's grid shows each model's errors over similar faces; the paper's layout is "greedy".
    """
    if recipe.goal != "drowsiness":
        raise InputError(f"This experiment needs a drowsiness recipe, and this one learns {recipe.goal}.")
    training, held_out = split(recipe, datasets, seed=seed)
    tests = {**held_out, **(test_only or {})}
    trials = [
        Trial(f"trained on {name}", recipe, {name: data}, tests, {"reference": name, **audit}, seed)
        for name, data in training.items()
    ]
    return Experiment(trials, _tables)


def _tables(report: Report) -> dict[str, pd.DataFrame]:
    accuracy = report.metrics(condition="clean", metric="accuracy")
    return {"Accuracy on held-out people": with_intervals(accuracy, "model", "dataset", ".1%")}
