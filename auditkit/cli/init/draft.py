"""The audit.toml for a model and its data, and a summary of it for the terminal."""

import shlex
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import auditkit_models
from auditkit.auditor import Auditor
from auditkit.cli.init import data, model_settings
from auditkit.cli.init.candidates import SIDES, Candidate, SettingsSearch
from auditkit.cli.init.toml_file import CONFIRM, Entry, from_file, section
from auditkit.core.errors import InputError, unknown
from auditkit.core.progress import progress_bars
from auditkit.datasets import Dataset, infer_format
from auditkit.datasets.tables.files import TABLE_SUFFIXES
from auditkit.models import Predictions, load_model
from auditkit.report.attributes import comparable_attributes
from auditkit.tasks import TASKS, Task

Size = tuple[int, int] | None


def draft_config(
    model: str,
    paths: Sequence[Path],
    config: Path,
    *,
    task: str | None,
    size: Size,
    classes: Sequence[str],
    progress: bool | None,
) -> tuple[str, str]:
    """The text of the file that will lie at `config`, and what to tell the user."""
    if task is not None and task not in TASKS:
        raise unknown("task", task, TASKS)
    source, loaded = _load_model(model, config)
    mapping, names = data.named_classes(classes), data.dataset_names(paths)
    stored = isinstance(loaded, Predictions)
    datasets = {name: data.load(path, mapping) for name, path in zip(names, paths, strict=True)}
    first = datasets[names[0]]
    if isinstance(loaded, Auditor):
        if size or task not in (None, loaded.task.name):
            raise InputError(
                f"{model} is a {loaded.task.name} model of its own size; leave out --task and --size."
            )
        found_task, sections = loaded.task, {"model": [source]}
        caveat = "The model's own file says how it sees images and what its outputs mean."
    else:
        why = "As given with --task." if task else f"Suggested by the labels of {names[0]}."
        task = task or data.suggested_task(names[0], first)
        search = _settings_search(loaded, task, names[0], first)
        with progress_bars(progress) as track:
            preprocessing, candidates = _preprocessing_entries(search, size, track("Trying settings", 1))
        found_task = TASKS[task](**candidates[0].task_options)
        caveat = (
            f"Each {CONFIRM} is a guess that changes the results. Its scores come from {len(search.images)} images "
            f"of {names[0]}. They are evidence, not proof, and choosing on test data is optimistic: set what "
            f"yours was trained with, and then delete the word. {model_settings.failure_warning(candidates[0])}"
        )
        sections = {
            "model": [source, *preprocessing],
            "task": [Entry({"type": task}, why), *model_settings.task_entries(task, candidates)],
        }
    if all(map(data.has_boxes, datasets.values())) and not stored:
        comment = (
            "the data has face boxes, which are not used. If the model expects faces cut out by them, add:"
        )
        sections["model"].append(Entry({"crop": "box"}, comment, confirm=True, example=True))
    for (name, dataset), path in zip(found_task.prepare(datasets, names[0]).items(), paths, strict=True):
        keys = {"path": from_file(config, path)} | ({"classes": mapping} if mapping else {})
        found = Entry(
            keys, data.describe(dataset, found_task.name, infer_format(path, classes=mapping or None).name)
        )
        sections[f"datasets.{name}"] = [found, *data.subject_advice(dataset)]
        if isinstance(loaded, Auditor):
            comment = "If the model learnt from some of this data, leave out those images and people:"
            sections[f"datasets.{name}"].append(Entry({"held_out": True}, comment, example=True))
    settings = [section(*each) for each in sections.items()]
    header = "\n".join(
        Entry({}, f"Written by `auditkit init`. Paths are relative to this file. {caveat}").lines
    )
    text = [
        header,
        *settings,
        *(section(*each) for each in _default_sections(found_task, first, config, stored)),
    ]
    summary = [
        *settings,
        textwrap.fill(caveat, 110),
        f"Wrote {config}. Next: auditkit run {shlex.quote(str(config))}",
    ]
    return "\n\n".join(text) + "\n", "\n\n".join(summary)


def _load_model(model: str, config: Path) -> tuple[Entry, Any]:
    """The key that names the model, and the model."""
    path = Path(model).expanduser()
    if model in auditkit_models.names() or path.suffix == ".safetensors":
        name = from_file(config, path) if path.suffix == ".safetensors" else model
        return Entry({"bundled": name}), auditkit_models.auditor(model)
    if path.suffix.lower() in TABLE_SUFFIXES:
        return Entry({"predictions": from_file(config, path)}), Predictions(path)
    if ":" in path.name and not path.exists():
        module, _, function = model.rpartition(":")
        if (
            not module.endswith(".py")
            and Path(f"{module}.py").is_file()
            and config.resolve().parent != Path.cwd()
        ):
            module += ".py"
        name = f"{from_file(config, Path(module))}:{function}" if module.endswith(".py") else model
        return Entry({"factory": name}), load_model(name, folder=config.parent)
    if not path.exists() and not path.suffix:
        raise unknown("model", model, auditkit_models.names())
    return Entry({"path": from_file(config, path)}), load_model(path)


def _settings_search(model: Any, task: str, name: str, dataset: Dataset) -> SettingsSearch:
    lenient: dict[str, Any] = {
        "recognition": {"threshold": 0},
        "keypoints": {"points": dataset.points or "kaggle15"},
    }
    sample = data.search_sample(TASKS[task](**lenient.get(task, {})).prepare({name: dataset}, name)[name])
    images = sample.read()
    if not (readable := [image for image in images if image is not None]):
        raise InputError(f"None of the images of {name} that were tried could be read; check the files.")
    return SettingsSearch(model, task, name, sample.select([image is not None for image in images]), readable)


def _preprocessing_entries(
    search: SettingsSearch, given: Size, advance: Any
) -> tuple[list[Entry], list[Candidate]]:
    """The keys that say how the model sees images, and the candidates behind them."""
    if isinstance(search.model, Predictions):
        return [], search.candidates(None, ["rgb"], advance)
    own = search.network.size
    height, width = np.median([image.shape[:2] for image in search.images], axis=0).astype(int).tolist()
    if given or own:
        accepted = search.accepted([given or own])
        entry = Entry(
            {"size": given or own}, f"Height and width, from {'--size' if given else 'the model file'}."
        )
    else:
        natural = None if search.network.raw else (height, width)
        accepted = search.accepted([*dict.fromkeys([natural, *((side, side) for side in SIDES)])])
        sizes = ", ".join("the images' own" if size is None else f"{size[0]}×{size[1]}" for size in accepted)
        comment = (
            f"the height and width that it was trained at; its file does not say. Of those tried, it runs at: "
            f"{sizes}. The scores below are for the first; `init --size` gives them for another."
        )
        first = next(iter(accepted))
        entry = Entry({"size": first or (height, width)}, comment, confirm=True, example=first is None)
    size, colors = next(iter(accepted.items()))
    candidates = search.candidates(size, colors, advance)
    resize = Entry(
        {"resize": "stretch"}, 'Or "letterbox" or "crop"; they differ for images of another shape.'
    )
    return [entry, resize, *model_settings.preprocessing_entries(candidates, colors)], candidates


def _default_sections(
    task: Task, dataset: Dataset, config: Path, stored: bool
) -> Iterator[tuple[str, list[Entry]]]:
    """The sections that hold defaults and examples."""
    comment = "The training data is never scored. Without it, leakage and coverage are not checked."
    yield "train", [Entry({"own": {"path": "training/images"}}, comment, example=True)]
    perturbations = [
        Entry(
            {"attacks": "standard"},
            'Or [] for none, or a list such as [{ type = "PGD", eps = ["2/255", "8/255"] }].',
        ),
        Entry({"corruptions": "standard"}, 'Or [] for none, or a list such as ["low_light", "glare"].'),
        Entry(
            {"max_perturbed": "auto"},
            "Images of each dataset that are attacked and corrupted: 1000, or fewer if that is slow. Or a number.",
        ),
    ]
    faces = Entry({"faces": "blur"}, 'Pictures in the report: "blur", "none" or "original".')
    yield "run", [faces] if stored else [*perturbations, faces]
    metric = next(each for each in task.metrics if each.name == task.headline)
    limit = {"at_least": 0.9} if metric.higher_is_better else {"at_most": 0.1}
    examples = [Entry({metric.name: limit}, "Limits that decide the exit code. Set your own.", example=True)]
    for by in comparable_attributes(dataset.attributes, list(dataset.attributes.columns))[:1]:
        examples.append(Entry({"fair": {"metric": metric.name, "by": by, "max_gap": 0.05}}, example=True))
    yield "checks", examples
    yield "output", [Entry({"report": f"out/{config.stem}.audit", "html": f"out/{config.stem}.html"})]
