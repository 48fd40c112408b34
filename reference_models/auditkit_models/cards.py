"""A model's card: what it learnt from, how, on what machine, and what its own audit found."""

import json
import os
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from auditkit.core.errors import InputError
from auditkit.report import Report, compare
from auditkit.report.groups import MISSING

from .model import TrainedModel, load
from .training import Datasets

_KEPT = ["dataset", "condition", "metric", "value", "low", "high", "baseline", "n", "subjects"]
PLAIN_AUDIT: dict[str, Any] = {
    "attacks": [],
    "corruptions": [],
    "analyses": [],
    "faces": "none",
    "progress": False,
}
_GROUPS = ("glasses", "sex", "gender")


def with_card(model: TrainedModel, **entries: Any) -> TrainedModel:
    return replace(model, record=model.record | {"card": model.record["card"] | entries})


def audited(
    model: TrainedModel, held_out: Datasets, split: str, device: Any = None, **run: Any
) -> TrainedModel:
    """The model, with an audit of its held-out data on its card. Unless `run` says more, a clean one."""
    report = model.auditor(device=device).run(fair_tests(model, held_out), **PLAIN_AUDIT | run)
    return with_card(model, split=split, audit=audit_rows(report))


def fair_tests(model: TrainedModel, held_out: Datasets) -> Datasets:
    """What the model never saw. The model that it was tuned from may have seen all of one dataset."""
    fair = {}
    for name, data in held_out.items():
        with suppress(InputError):
            fair[name] = model.held_out(data)
    if not fair:
        raise InputError(f"None of the held-out images is a fair test of {model.name}; add other people.")
    return fair


def comparison(before: TrainedModel, after: TrainedModel, held_out: Datasets, device: Any = None) -> str:
    """As Markdown, the headline metric of both models on the held-out samples that neither saw."""
    fair = fair_tests(after, held_out)
    report = compare(*(model.auditor(device=device).run(fair, **PLAIN_AUDIT) for model in (before, after)))
    metric = report.task.headline
    gaps = report.model_gaps(condition="clean", metric=metric)
    rows = gaps[["dataset", "other", "value", "difference", "low", "high"]].to_numpy().tolist()
    table = _markdown(["Dataset", "Before", "After", "Difference", "Low", "High"], rows)
    title = f"## Against {before.name}: {report.definitions[metric].label} on the same held-out samples"
    return "\n".join([title, "", *table, ""])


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
    lines = {
        "Purpose": facts.get("purpose"),
        "Network": f"{recipe['architecture']} ({_listed(recipe['options'])})",
        "Size": f"{facts['parameters']:,} trained parameters{paper}",
        "Input": f"{recipe['size']} pixels square, {recipe['color']}"
        + (f", cropped by {crop}" if crop else ""),
        "Trained on": _data(facts),
        "Recompressed for training": ", ".join(facts.get("recompressed", [])),
        "From its audit": facts.get("remedies"),
        "Terms": facts.get("terms"),
        "Faults": facts.get("faults"),
        "Split": facts.get("split"),
        "Recipe": _schedule(facts),
        "Sampling": facts.get("sampling"),
        "Augmentation": _listed(recipe["augmentation"]),
        "Hardware": facts["hardware"],
    }
    earlier = [
        f"- **Fine-tuned from**: {stage['name']}, trained on {_data(stage)}. Recipe: {_schedule(stage)}. "
        f"Augmentation: {_listed(stage['recipe']['augmentation']) or 'none'}. Hardware: {stage['hardware']}"
        for stage in reversed(facts.get("earlier", []))
    ]
    text = [f"# {model.name}", "", *(f"- **{key}**: {value}" for key, value in lines.items() if value)]
    text += earlier
    for title, key in (
        ("Audit on held-out data, with 95% intervals", "audit"),
        ("Pooled over five folds", "folds"),
    ):
        if facts.get(key):
            text += ["", f"## {title}", "", *_table(facts[key])]
    return "\n".join(text) + "\n"


_TRAINING = ("loss", "epochs", "batch_size", "learning_rate", "schedule", "weight_decay", "attack", "budget")


def _data(stage: dict[str, Any]) -> str:
    return "; ".join(
        f"{name}, {count['images']:,} images" + (f" of {count['people']:,} people" if count["people"] else "")
        for name, count in stage["data"].items()
    )


def _schedule(stage: dict[str, Any]) -> str:
    return _listed({key: stage["recipe"][key] for key in _TRAINING}) + f", seed {stage['seed']}"


def _listed(settings: dict[str, Any]) -> str:
    return ", ".join(f"{key.replace('_', ' ')} {value}" for key, value in settings.items() if value)


def _table(rows: list[dict[str, Any]]) -> list[str]:
    heads = ["Dataset", "Condition", "Metric", "Value", "Low", "High", "Trivial model", "Samples", "People"]
    return _markdown(heads, [[row[key] for key in _KEPT] for row in rows])


def _markdown(heads: list[str], rows: list[list[Any]]) -> list[str]:
    cells = [list(map(_cell, row)) for row in rows]
    return [f"| {' | '.join(line)} |" for line in (heads, ["---"] * len(heads), *cells)]


def _cell(value: object) -> str:
    return f"{value:.4f}" if isinstance(value, float) else "" if value is None else str(value)
