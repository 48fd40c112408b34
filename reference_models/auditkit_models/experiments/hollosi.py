"""Hollósi and others: four keypoint networks and seven attacks, at test time or in training."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from auditkit import attacks
from auditkit.auditor import Auditor
from auditkit.core.errors import InputError
from auditkit.report import Report

from ..model import load
from ..training import RECIPES, Datasets, Recipe, split
from .trials import Experiment, Train, Trial, with_intervals

NETWORKS = {
    "Wide-ResNet": "keypoints-wideresnet",
    "SimpleCNN": "keypoints-simplecnn",
    "CapsNet": "keypoints-capsnet",
    "CapsNet, uniform": "keypoints-capsnet-uniform",
}
ATTACKS = ("FGSM", "FFGSM", "TPGD", "PGD", "GN", "BIM", "PGDL2")
NO_ATTACK = "no attack"


def hollosi(
    datasets: Datasets, *, paper: bool = False, bundled: bool = False, seed: int = 0, **audit: Any
) -> Experiment:
    """Each network trained on clean faces, then attacked: an audit of robustness.

    With `bundled`, the bundled weights stand in for training, on the people whom they never saw.
    """
    recipes, training, tests = _setting(datasets, paper, seed)
    audit = {"attacks": attacks.PAPER, **audit}
    if bundled:
        tests = {name: load(NETWORKS["CapsNet"]).held_out(data) for name, data in datasets.items()}
        trials = [Trial(name, each, {}, tests, audit, seed, _bundled) for name, each in recipes.items()]
        return Experiment(trials, _attacked)
    return Experiment(
        [Trial(name, each, training, tests, audit, seed) for name, each in recipes.items()], _attacked
    )


def hollosi_tables(datasets: Datasets, *, paper: bool = False, seed: int = 0, **audit: Any) -> Experiment:
    """The paper's Tables 3 and 4: each network trained under each attack or none, and scored on clean faces.

    Those tables attack no finished model, so each is also put under PGD.
    """
    recipes, training, tests = _setting(datasets, paper, seed)
    audit = {"attacks": [attacks.PGD(eps=8 / 255)], **audit}
    trials = [
        Trial(f"{name} / {attack or NO_ATTACK}", replace(recipe, attack=attack), training, tests, audit, seed)
        for name, recipe in recipes.items()
        for attack in (None, *ATTACKS)
    ]
    return Experiment(trials, _trained_under_attack)


def efficiency(targets: np.ndarray, predictions: np.ndarray) -> float:
    """The paper does not define it. We read it as one less the mean absolute error in image fractions."""
    return float(1 - np.nanmean(np.abs(predictions - targets)))


def _setting(datasets: Datasets, paper: bool, seed: int) -> tuple[dict[str, Recipe], Datasets, Datasets]:
    if any(np.ndim(data.targets) != 3 for data in datasets.values()):
        raise InputError("This experiment needs keypoints, and a dataset has none.")
    complete = {name: data.select(np.isfinite(data.targets).all((1, 2))) for name, data in datasets.items()}
    recipes = {name: RECIPES[f"{recipe}-paper" if paper else recipe] for name, recipe in NETWORKS.items()}
    recipes = {name: replace(recipe, epochs=recipes["CapsNet"].epochs) for name, recipe in recipes.items()}
    return recipes, *split(recipes["CapsNet"], complete, seed=seed)


def _bundled(trial: Trial, trained: Train, device: str | None) -> Auditor:
    return load(NETWORKS[trial.name]).auditor(name=trial.name, device=device)


def _attacked(report: Report) -> dict[str, pd.DataFrame]:
    # The worst case over attacks is no column of the paper's.
    keys: dict[str, Any] = {"metric": "nme", "condition": ["clean", *ATTACKS]}
    rows = ["dataset", "condition", "level"]
    return {
        "NME": with_intervals(report.metrics(**keys), rows, "model", ".3f"),
        f"NME less that of {report.models[0]}, on the same faces": with_intervals(
            report.model_gaps(**keys), rows, "model", "+.3f", "difference"
        ),
    }


def _trained_under_attack(report: Report) -> dict[str, pd.DataFrame]:
    scores = {}
    for model in report.models:
        samples = report.samples[(report.samples["model"] == model) & report.samples["scored"]]
        targets, predictions = (np.stack(samples[column].tolist()) for column in ("target", "prediction"))
        scores[tuple(model.split(" / "))] = efficiency(targets, predictions)
    third = pd.Series(scores).unstack(sort=False)
    fourth = 1 - third.drop(columns=NO_ATTACK).div(third[NO_ATTACK], axis=0)
    third.loc["mean shape"] = efficiency(targets, np.nanmean(targets, 0))
    attacked = report.metrics(metric="nme", condition="PGD")
    attacked[["network", "trained under"]] = attacked["model"].str.split(" / ", expand=True)
    return {
        "Table 3: efficiency on clean faces, by the attack trained under": third.map("{:.4f}".format),
        "Table 4: its relative drop": fourth.map("{:.2%}".format),
        "NME under PGD at 8/255": with_intervals(attacked, ["dataset", "trained under"], "network", ".3f"),
    }
