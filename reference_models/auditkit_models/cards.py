"""A model's card: what it learnt from, how, on what machine, and what its own audit found."""

import json
import os
from dataclasses import replace
from typing import Any

import pandas as pd

from auditkit.report import Report
from auditkit.report.groups import MISSING

from .model import TrainedModel, load
from .training import Datasets

_KEPT = ["dataset", "condition", "metric", "value", "low", "high", "baseline", "n", "subjects"]
_GROUPS = ("glasses", "sex", "gender")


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
    headline, parts = report.task.headline, [report.metrics(condition="clean")]
    for by in (name for name in _GROUPS if name in report.attributes):
        rows = report.metrics(by, condition="clean", metric=headline)
        parts.append(rows.assign(condition=f"{by}: " + rows[by].astype(str))[rows[by] != MISSING])
    stresses = report.conditions[~report.conditions["kind"].isin(["clean", "worst"])]
    for name, level, norm in stresses[["condition", "level", "norm"]].drop_duplicates().values:
        strength = f"{level * 255:g}/255" if pd.notna(norm) and norm == "Linf" else f"{level:g}"
        rows = report.metrics(condition=name, level=level, metric=headline)
        parts.append(rows.assign(condition=f"{name} at {strength}"))
    table = pd.concat(parts).sort_values("dataset", kind="stable")[_KEPT]
    return json.loads(table.to_json(orient="records", double_precision=5))


def card(model: str | os.PathLike[str] | TrainedModel) -> str:
    """The card of `model` (a bundled name, a model file or a `TrainedModel`), as Markdown."""
    model = model if isinstance(model, TrainedModel) else load(model)
    facts = model.record["card"]
    recipe, crop = facts["recipe"], facts["recipe"]["crop"]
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
        "Input": f"{recipe['size']} pixels square, {recipe['color']}"
        + (f", cropped by {crop}" if crop else ""),
        "Trained on": "; ".join(data),
        "Terms": facts.get("terms"),
        "Faults": facts.get("faults"),
        "Split": facts.get("split"),
        "Recipe": _listed({key: recipe[key] for key in _TRAINING}) + f", seed {facts['seed']}",
        "Augmentation": _listed(recipe["augmentation"]),
        "Hardware": facts["hardware"],
    }
    text = [f"# {model.name}", "", *(f"- **{key}**: {value}" for key, value in lines.items() if value)]
    for title, key in (
        ("Audit on held-out data, with 95% intervals", "audit"),
        ("Pooled over five folds", "folds"),
    ):
        if facts.get(key):
            text += ["", f"## {title}", "", *_table(facts[key])]
    return "\n".join(text) + "\n"


_TRAINING = ("loss", "epochs", "batch_size", "learning_rate", "schedule", "weight_decay", "attack", "budget")


def _listed(settings: dict[str, Any]) -> str:
    return ", ".join(f"{key.replace('_', ' ')} {value}" for key, value in settings.items() if value)


def _table(rows: list[dict[str, Any]]) -> list[str]:
    heads = ["Dataset", "Condition", "Metric", "Value", "Low", "High", "Trivial model", "Samples", "People"]
    cells = [[_cell(row[key]) for key in _KEPT] for row in rows]
    return [f"| {' | '.join(line)} |" for line in (heads, ["---"] * len(heads), *cells)]


def _cell(value: object) -> str:
    return f"{value:.4f}" if isinstance(value, float) else "" if value is None else str(value)
