"""Checks results against the original data, and puts those that pass into the repository."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from auditkit.core.writing import replacing

from ..experiments.bundle import CARD_AUDIT, carded, folds_of
from ..experiments.public_data import Load
from ..experiments.sources import SOURCES
from ..model import TrainedModel, load
from .jobs import CUDA_TESTS, all_jobs, model_job, scaled_stages
from .results import Results

WEIGHTS = Path("reference_models/auditkit_models/weights")
PAGE = Path("docs/gpu-results.md")
# What a new model must match, on each dataset of its card, and whether higher is better.
DECIDING = {"accuracy": True, "balanced_accuracy": True, "rank1": True, "nme": False, "eer": False}


@dataclass(frozen=True)
class Verdict:
    name: str
    objections: Sequence[str] = ()  # with none, it was put in place


def install(results: Results, data: Load, root: Path, accepted: Sequence[str] = ()) -> Iterator[Verdict]:
    """Each finished model gets its card, and replaces the one under `root` if it is no worse or is `accepted`."""
    for name in SOURCES:
        jobs = [model_job(name, fold) for fold in folds_of(name)]
        if not set(jobs) <= set(results.files):
            continue
        models = [_opened(results.files[job]) for job in jobs]
        if any(_stages(model) != _expected_stages(name, results) for model in models):
            yield Verdict(name, ["its recipe has changed since it was trained"])
            continue
        model = carded(name, models, data, {} if results.settings.rehearsal else CARD_AUDIT)
        target = root / WEIGHTS / f"{name}.safetensors"
        worse = list(_regressions(load(target), model)) if target.exists() and name not in accepted else []
        if not worse:
            model.save(target)
        yield Verdict(name, worse)
    with replacing(root / PAGE) as draft:
        draft.write_text(_page(results), "utf-8")
    yield Verdict(PAGE.as_posix())


def _opened(content: bytes) -> TrainedModel:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.safetensors")
        path.write_bytes(content)
        return load(path)


def _stages(model: TrainedModel) -> list[dict[str, Any]]:
    card = model.record["card"]
    return [stage["recipe"] for stage in (*card.get("earlier", []), card)]


def _expected_stages(name: str, results: Results) -> list[dict[str, Any]]:
    return json.loads(json.dumps([asdict(recipe) for recipe in scaled_stages(name, results.settings)]))


def _regressions(old: TrainedModel, new: TrainedModel) -> Iterator[str]:
    before, after = (
        {
            (row["dataset"], row["metric"]): row["value"]
            for row in model.record["card"]["audit"]
            if row["condition"] == "clean" and row["metric"] in DECIDING
        }
        for model in (old, new)
    )
    for (dataset, metric), value in before.items():
        now = after.get((dataset, metric))
        if now is None or (now < value if DECIDING[metric] else now > value):
            yield f"{metric} on {dataset} is {now}, against {value}"


def _page(results: Results) -> str:
    jobs = all_jobs(results.settings)
    shown = [job.name for job in jobs if job.name == CUDA_TESTS or job.alone or job.sums_up]
    scale = (
        "This is a rehearsal: slim networks, trained for one epoch."
        if results.settings.rehearsal
        else "The experiments have the papers' sizes and recipes, on recompressed copies of the images."
    )
    lines = ["# Results of the GPU jobs", "", f"The device was `{results.settings.device}`. {scale}"]
    for name in shown:
        if name in results.files:
            lines += ["", f"## {name}", "", "```text", results.files[name].decode().rstrip(), "```"]
    if missing := [
        f"{name} (failed)" if name in results.failures else name
        for name in shown
        if name not in results.files
    ]:
        lines += ["", "## Without a result", "", ", ".join(missing) + "."]
    return "\n".join(lines) + "\n"
