"""A model's card: what it learnt from, how, on what machine, and what its own audit found."""

import os
from dataclasses import replace
from typing import Any

import pandas as pd

from auditkit.report import Report

from .model import TrainedModel, load
from .training import Datasets

_KEPT = ["dataset", "condition", "metric", "value", "low", "high", "n", "subjects"]


def with_card(model: TrainedModel, **entries: Any) -> TrainedModel:
    return replace(model, record=model.record | {"card": model.record["card"] | entries})


def audited(
    model: TrainedModel, held_out: Datasets, split: str, device: Any = None, **run: Any
) -> TrainedModel:
    """The model, with an audit of its held-out data on its card. Unless `run` says more, a clean one."""
    fair = {name: model.held_out(data) for name, data in held_out.items()}
    run = {"attacks": [], "corruptions": [], "faces": "none", "progress": False, **run}
    return with_card(model, split=split, audit=audit_rows(model.auditor(device=device).run(fair, **run)))


def audit_rows(report: Report) -> list[dict[str, Any]]:
    """What a card keeps of a report: every clean metric, and the headline by group and under each condition."""
    headline = report.task.headline
    groups = [
        rows.assign(condition=f"clean, {by}: " + rows[by].astype(str))
        for by in ("glasses", "sex", "gender")
        if by in report.attributes
        for rows in [report.metrics(by, condition="clean", metric=headline)]
    ]
    overall = report.metrics()
    clean = overall["condition"] == "clean"
    stressed = overall[~clean & (overall["metric"] == headline)]
    norms = report.conditions.groupby("condition", observed=True)["norm"].first()
    stressed = stressed.assign(
        condition=[
            f"{name}, {level * 255:g}/255" if norms[name] == "Linf" else f"{name}, {level:g}"
            for name, level in stressed[["condition", "level"]].values
        ]
    )
    rows = pd.concat([overall[clean], *groups, stressed])[_KEPT]
    return rows.round(5).to_dict("records")  # type: ignore[return-value]


def card(model: str | os.PathLike[str] | TrainedModel) -> str:
    """The card of a bundled model or a model file, as Markdown."""
    model = model if isinstance(model, TrainedModel) else load(model)
    facts = model.record["card"]
    recipe = facts["recipe"]
    paper = (
        f", against {facts['paper_parameters']:,} at the paper's size" if "paper_parameters" in facts else ""
    )
    data = [
        f"{name}, {count['images']:,} images" + (f" of {count['people']:,} people" if count["people"] else "")
        for name, count in facts["data"].items()
    ]
    lines = {
        "Purpose": facts.get("purpose"),
        "Network": f"{recipe['architecture']} ({_listed(recipe['options'])})",
        "Size": f"{facts['parameters']:,} trained parameters{paper}",
        "Input": _listed({key: recipe[key] for key in ("size", "color", "crop")}),
        "Trained on": "; ".join(data),
        "Terms": facts.get("terms"),
        "Faults": facts.get("faults"),
        "Split": facts.get("split"),
        "Recipe": _listed({key: recipe[key] for key in _TRAINING} | {"seed": facts["seed"]}),
        "Augmentation": _listed(recipe["augmentation"]),
        "Hardware": facts["hardware"],
    }
    text = [f"# {model.name}", "", *(f"- **{key}**: {value}" for key, value in lines.items() if value)]
    for title, key in (("Audit on held-out data", "audit"), ("Pooled over five folds", "folds")):
        if facts.get(key):
            text += ["", f"## {title}", "", *_table(facts[key])]
    return "\n".join(text) + "\n"


_TRAINING = ("loss", "epochs", "batch_size", "learning_rate", "schedule", "weight_decay", "attack", "budget")


def _listed(settings: dict[str, Any]) -> str:
    return ", ".join(f"{key.replace('_', ' ')} {value}" for key, value in settings.items() if value)


def _table(rows: list[dict[str, Any]]) -> list[str]:
    lines = ["| Dataset | Condition | Metric | Value | 95% interval | Samples | People |", "|---" * 7 + "|"]
    for row in rows:
        lines.append(
            f"| {row['dataset']} | {row['condition']} | {row['metric']} | {row['value']:.4f} "
            f"| {row['low']:.4f} to {row['high']:.4f} | {row['n']:,} | {row['subjects']:,} |"
        )
    return lines
