"""From audit.toml to an auditor and the arguments of its run. The keys are those of the signatures themselves.

What needs torch is imported where it is used, so that a log of scores is audited without it.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from auditkit.auditor import Auditor
from auditkit.checks.settings import arguments, built, parameters
from auditkit.cli.config import Config
from auditkit.core.errors import InputError, unknown
from auditkit.core.objects import REFERENCE, import_object
from auditkit.datasets import Dataset, Predictions, load_dataset
from auditkit.tasks import TASKS, Keypoints, Recognition, Task

SOURCES = ("path", "factory", "bundled", "predictions")
MODEL = dict.fromkeys(SOURCES, str) | parameters(Auditor, without=["model", "task"])
MODEL |= {"mean": float | list[float], "std": float | list[float], "device": str}
MODEL |= {"predictions": str | dict, "crop": str | list[str] | dict, "twin": str | dict}
DATASET = parameters(load_dataset) | {"path": str, "join": str | list[str], "filter": dict, "split": dict}
DATASET |= {"format": str, "held_out": bool}
RUN = parameters(Auditor.run, without=["datasets", "train", "progress", "resume", "executor"])
RUN |= {"attacks": list | str, "corruptions": list | str, "features": str | dict, "pool": str | dict}
RUN["max_perturbed"] = int | str


def auditor_of(config: Config) -> Auditor:
    with config.within("task"):
        task = _task(config, config.sections["task"]) if config.sections["task"] else None
    with config.within("model"):
        return _auditor(config, config.sections["model"], task)


def _task(config: Config, entry: Any) -> Task:
    """A built-in task by its name, or the user's as "module:Class". Metrics are named in the same way."""
    name, table = _typed(entry)
    kind = import_object(name, config.path.parent) if ":" in name else _named("task", name, TASKS)
    if not (isinstance(kind, type) and issubclass(kind, Task)):
        raise InputError(f"Found that {name} is {kind!r}; name a subclass of ak.Task.")
    metrics = table.get("extra_metrics")
    if isinstance(metrics, list):
        table = table | {"extra_metrics": [import_object(str(each), config.path.parent) for each in metrics]}
    if isinstance(table.get("alarm"), str):
        table = table | {"alarm": import_object(table["alarm"], config.path.parent)}
    return built(kind, table)


def _auditor(config: Config, table: Any, task: Task | None) -> Auditor:
    given = arguments(table, MODEL)
    if len(sources := [key for key in SOURCES if key in given]) != 1:
        raise InputError(f"Found {' and '.join(sources) or 'no model'}; give one of {', '.join(SOURCES)}.")
    source = given.pop(sources[0])
    if "crop" in given:
        given["crop"] = _crop(config, given["crop"])
    if sources == ["bundled"]:
        import auditkit_models

        return auditkit_models.auditor(_bundled(config, source), **given, **{"task": task} if task else {})
    if task is None:
        raise InputError(f"The model has no task; add [task], with type as one of {', '.join(TASKS)}.")
    if "twin" in given:
        given["twin"] = _twin(config, given["twin"], task)
    if sources == ["predictions"]:
        stored = arguments(_with_path(source), {"path": str, "columns": list[str]}, ["path"])
        return Auditor(Predictions(config.file(stored.pop("path")), **stored), task, **given)
    from auditkit.models import load_model

    model = load_model(source, config.path.parent) if sources == ["factory"] else config.file(source)
    return Auditor(model, task, **given)


def _bundled(config: Config, name: str) -> str | Path:
    return config.file(name) if name.endswith(".safetensors") else name


def _second_model(config: Config, entry: Any, task: Task) -> Any:
    """A function by its name, or a table like [model], which may hold its own task."""
    if not isinstance(entry, dict):
        return import_object(str(entry), config.path.parent)
    table = dict(entry)
    if "task" in table:
        return _auditor(config, table, _task(config, table.pop("task")))
    return _auditor(config, table, None if "bundled" in table else task)


def _twin(config: Config, entry: Any, task: Task) -> Any:
    """A model file, a function of tensors by its name, or a table like [model]."""
    if isinstance(entry, str) and not REFERENCE.fullmatch(entry):
        return config.file(entry)
    return _second_model(config, entry, task)


def _crop(config: Config, entry: Any) -> Any:
    from auditkit.models import Aligner, Box, Detector, Eyes, LabelBox, Zoom
    from auditkit.models.backends import names_a_model

    if isinstance(entry, str) and names_a_model(entry):
        return config.file(entry)
    if not isinstance(entry, dict):
        return import_object(entry, config.path.parent) if ":" in entry else entry
    name, table = _typed(entry)
    models = {
        key: config.file(table[key])
        if key == "find" and names_a_model(str(table[key]))
        else _second_model(config, table[key], Keypoints())
        for key in ("find", "landmarks")
        if key in table
    }
    crops = {kind.__name__.lower(): kind for kind in (Box, LabelBox, Zoom, Detector, Aligner, Eyes)}
    return built(_named("crop", name, crops), table | models)


def run_options(config: Config, task: Task) -> dict[str, Any]:
    """Every argument of `Auditor.run` that the file gives."""
    with config.within("run"):
        options = arguments(config.sections["run"], RUN)
        if isinstance(most := options.get("max_perturbed"), str):
            options["max_perturbed"] = _named("max_perturbed", most, {"all": None, "auto": "auto"})
        for key, read in (("attacks", _attack), ("corruptions", _corruption)):
            listed = options.pop(key, "standard")
            if listed != "standard":
                options[key] = [
                    read(config, each, task) for each in (listed if isinstance(listed, list) else [listed])
                ]
        if isinstance(features := options.get("features", ""), dict) or ":" in features:
            options["features"] = _second_model(config, features, Recognition())
        if "pool" in options:
            options["pool"] = _dataset(config, options["pool"])
    if not (datasets := datasets_of(config, "datasets")):
        raise InputError(f"{config.path} names no dataset; add one, as [datasets.NAME] with its path.")
    return options | {"datasets": datasets, "train": datasets_of(config, "train") or None}


def datasets_of(config: Config, section: str) -> dict[str, Dataset]:
    """The datasets of [datasets] or [train], by name."""
    datasets = {}
    for name, table in config.sections[section].items():
        with config.within(f"{section}.{name}"):
            datasets[name] = _dataset(config, table)
    return datasets


def _dataset(config: Config, table: Any) -> Dataset:
    given = arguments(_with_path(table), DATASET, ["path"])
    conditions, split, held_out = (given.pop(key, None) for key in ("filter", "split", "held_out"))
    if "join" in given:
        tables = given["join"] if isinstance(given["join"], list) else [given["join"]]
        given["join"] = [config.file(name) for name in tables]
    if ":" in given.get("format", ""):
        given["format"] = import_object(given["format"], config.path.parent)
    dataset = load_dataset(config.file(given.pop("path")), **given)
    config.datasets.append(dataset)
    if conditions:
        dataset = dataset.filter(
            **arguments(conditions, dict.fromkeys(conditions, Any) | parameters(Dataset.filter))
        )
    if split is not None:
        split = arguments(split, parameters(Dataset.split) | {"part": str}, ["fraction", "part"])
        part = _named("part", split.pop("part"), {"rest": 0, "held_out": 1})
        dataset = dataset.split(**split)[part]
    if held_out:
        import auditkit_models

        if not isinstance(name := config.sections["model"].get("bundled"), str):
            raise InputError("held_out needs a bundled model, which knows what it learnt from; use split.")
        dataset = auditkit_models.held_out(_bundled(config, name), dataset)
    return dataset


def _attack(config: Config, entry: Any, task: Task) -> Any:
    from auditkit import attacks

    if entry == "paper":
        return attacks.PAPER
    name, table = _typed(entry)
    kinds = {
        key: each
        for key, each in vars(attacks).items()
        if isinstance(each, type) and attacks.Attack in each.__mro__[1:]
    }
    kind = _named("attack", name, kinds)
    if "surrogate" in table:
        return built(kind, table | {"surrogate": _second_model(config, table["surrogate"], task)})
    return built(kind, table)


def _corruption(config: Config, entry: Any, task: Task) -> Any:
    from auditkit import corruptions

    name, table = _typed(entry)
    if ":" in name:
        return built(corruptions.Custom, table, transform=import_object(name, config.path.parent))
    return built(corruptions.Builtin, table, name=name)


def _with_path(entry: Any) -> Any:
    return {"path": entry} if isinstance(entry, str) else entry


def _typed(entry: Any) -> tuple[str, dict[str, Any]]:
    """What an entry is, and its other keys. A bare name has none."""
    table = dict(entry) if isinstance(entry, dict) else {"type": entry}
    if not isinstance(table.get("type"), str):
        raise InputError(f'Found {entry!r}, which does not say what it is; give its name as type = "...".')
    return table.pop("type"), table


def _named(kind: str, name: str, known: Mapping[str, Any]) -> Any:
    if name not in known:
        raise unknown(kind, name, known)
    return known[name]
