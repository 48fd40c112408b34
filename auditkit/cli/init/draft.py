"""The audit.toml for a model and its data, and a summary of it for the terminal."""

import shlex
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import auditkit_models
from auditkit.analyses.framing.sample import Sample
from auditkit.analyses.framing.search import Cropper
from auditkit.auditor import Auditor
from auditkit.cli.init import data, model_settings
from auditkit.cli.init.candidates import SIDES, Setup, Size, Trials
from auditkit.cli.init.contact_sheet import sheet_path, write_sheet
from auditkit.cli.init.stages import Found, compare, search_framings, search_settings
from auditkit.cli.init.task_options import lenient_task
from auditkit.cli.init.toml_file import CONFIRM, Entry, from_file, section
from auditkit.cli.outputs import check_outputs
from auditkit.core.errors import InputError, unknown
from auditkit.core.progress import progress_bars
from auditkit.datasets import Dataset, infer_format
from auditkit.datasets.tables.files import TABLE_SUFFIXES
from auditkit.models import Predictions, load_model
from auditkit.models.predictor import Predictor, live_predictor
from auditkit.report.attributes import comparable_attributes
from auditkit.tasks import TASKS, Task


@dataclass(frozen=True, eq=False)
class ModelDraft:
    """What was found out about a model."""

    task: Task
    model_entries: Sequence[Entry]
    task_entries: Sequence[Entry]
    sample: Sample
    predictor: Predictor | None  # None for stored outputs
    remark: str


def draft_config(
    model: str,
    paths: Sequence[Path],
    config: Path,
    *,
    task: str | None,
    size: Size,
    classes: Sequence[str],
    progress: bool | None,
    pattern: str | None = None,
    outputs: Sequence[str] = (),
) -> tuple[str, str]:
    """The text of the file that will lie at `config`, and what to tell the user. It writes the contact sheet."""
    if task is not None and task not in TASKS:
        raise unknown("task", task, TASKS)
    sheet = sheet_path(config, paths)
    check_outputs([sheet])
    source, loaded = _load_model(model, config, outputs)
    stored, names = isinstance(loaded, Predictions), data.dataset_names(paths)
    reading: dict[str, Any] = {"classes": data.named_classes(classes), "pattern": pattern}
    reading = {key: value for key, value in reading.items() if value}
    datasets = {name: data.load(path, reading, stored) for name, path in zip(names, paths, strict=True)}
    first = datasets[names[0]]
    with progress_bars(progress) as track:
        if isinstance(loaded, Auditor):
            if size or outputs or task not in (None, loaded.task.name):
                raise InputError(
                    f"{model} is a {loaded.task.name} model of its own size; leave out --task, --size and --output."
                )
            draft = _draft_bundled(loaded, names[0], first)
        else:
            chosen = task or data.suggested_task(names[0], first)
            sample = data.search_sample(lenient_task(chosen, first), names[0], first)
            output = (
                None if stored or not outputs else int(outputs[0]) if outputs[0].isdecimal() else outputs[0]
            )
            trials = Trials(loaded, chosen, Cropper(sample), suggested=task is None)
            draft = _draft_model(trials, Setup(size, output=output), track("Trying settings", 1))
    sections = {"model": [source, *draft.model_entries], "task": [*draft.task_entries]}
    if draft.task_entries:
        sections["task"] += data.alarm_advice(draft.task, datasets.values())
    else:
        del sections["task"]
    for (name, dataset), path in zip(draft.task.prepare(datasets, names[0]).items(), paths, strict=True):
        about = data.describe(dataset, draft.task.name, infer_format(path, **reading).name)
        entries = [Entry({"path": from_file(config, path)} | reading, about), *data.subject_advice(dataset)]
        if isinstance(loaded, Auditor):
            comment = "If the model learnt from some of this data, leave out those images and people:"
            entries.append(Entry({"held_out": True}, comment, example=True))
        sections[f"datasets.{name}"] = entries
    settings = [section(*each) for each in sections.items()]
    header = Entry({}, f"Written by `auditkit init`. Paths are relative to this file. {draft.remark}").lines
    defaults = [section(*each) for each in _default_sections(draft.task, first, config, stored)]
    summary = [*settings, textwrap.fill(draft.remark, 110)]
    if draft.predictor:
        write_sheet(sheet, draft.predictor, draft.sample)
        summary.append(f"Look at {sheet}, which shows what the model is fed. Its faces are not blurred.")
    summary.append(f"Wrote {config}. Next: auditkit run {shlex.quote(str(config))}")
    return "\n\n".join(["\n".join(header), *settings, *defaults]) + "\n", "\n\n".join(summary)


def _load_model(model: str, config: Path, outputs: Sequence[str]) -> tuple[Entry, Any]:
    """The key that names the model, and the model. The `outputs` of a table are its columns."""
    path = Path(model).expanduser()
    if path.suffix.lower() in TABLE_SUFFIXES:
        name = from_file(config, path)
        source = {"path": name, "columns": list(outputs)} if outputs else name
        try:
            return Entry({"predictions": source}), Predictions(path, outputs or None)
        except InputError as error:
            raise InputError(str(error).replace("columns=", "--output COLUMN")) from error
    if len(outputs) > 1:
        raise InputError(f"Found --output {len(outputs)} times; an audit reads one of a model's outputs.")
    if model in auditkit_models.names() or path.suffix == ".safetensors":
        name = from_file(config, path) if path.suffix == ".safetensors" else model
        return Entry({"bundled": name}), auditkit_models.auditor(model)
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


def _draft_bundled(auditor: Auditor, name: str, dataset: Dataset) -> ModelDraft:
    """Its file gives every setting, but these images may be framed otherwise than its training images were."""
    predictor = live_predictor(auditor)
    assert predictor is not None
    cropper = Cropper(data.search_sample(auditor.task, name, dataset))
    framings, own = search_framings(cropper, predictor), predictor.preprocessing.crop
    crop = framings[0].crop if framings else own
    remark = "The model's own file says how it sees images and what its outputs mean."
    entries = [*model_settings.framing_entries(framings, own)]
    return ModelDraft(auditor.task, entries, [], cropper.sample, cropper.framed(predictor, crop), remark)


def _draft_model(trials: Trials, given: Setup, advance: Callable[[float], None]) -> ModelDraft:
    predictor = None
    if isinstance(trials.model, Predictions):
        entries, found = list[Entry](), Found(compare(trials, [Setup()]))
    else:
        size, colors, size_entry = _input_size(trials, given)
        if size and size[0] * size[1] > data.SMALL_INPUT:
            trials = trials.on_fewer(data.LARGE_IMAGES)
        found = search_settings(trials, Setup(size, output=given.output), colors, advance)
        setup = found.candidates[0].setup
        predictor = trials.cropper.framed(trials.predictor(setup), setup.crop)
        if size is None and setup.crop:
            size_entry = Entry({"size": predictor.preprocessing.size}, size_entry.comment, confirm=True)
        elif setup.transposed and size:
            size_entry = replace(size_entry, values={"size": setup.size})
        entries = [*_input_entries(trials, found, colors, size_entry, given)]
    best, sample = found.candidates[0], trials.sample
    why = f"Suggested by the labels of {sample.name}." if trials.suggested else "As given with --task."
    counted = f"{len(sample)} {'images' if sample.dataset.has_images else 'rows'} of {sample.name}"
    remark = (
        f"Each {CONFIRM} is a guess that changes the results. Its scores come from {counted}. They are evidence, "
        "not proof, and choosing on test data is optimistic: set what yours was trained with, and then delete the "
        f"word. {model_settings.failure_warning(best.score)}"
    )
    task_entries = [
        Entry({"type": trials.task}, why),
        *model_settings.task_entries(trials.task, found.candidates, trials.yolo),
    ]
    return ModelDraft(
        TASKS[trials.task](**best.task_options), entries, task_entries, sample, predictor, remark
    )


def _input_size(trials: Trials, given: Setup) -> tuple[Size, list[str], Entry]:
    """The size to try, the colours that the model accepts at it, and the key that says so."""
    known = given.size or trials.network.size or (trials.yolo.size if trials.yolo else None)
    if known:
        entry = Entry(
            {"size": known}, f"Height and width, from {'--size' if given.size else 'the model file'}."
        )
        return known, trials.accepted([known], given.output)[known], entry
    typical = trials.sample.typical_size
    natural = None if trials.network.raw else typical
    accepted = trials.accepted([*dict.fromkeys([natural, *((side, side) for side in SIDES)])], given.output)
    sizes = ", ".join("the images' own" if size is None else f"{size[0]}×{size[1]}" for size in accepted)
    comment = (
        f"the height and width that it was trained at; its file does not say. Of those tried, it runs at: "
        f"{sizes}. The scores below are for the first; `init --size` gives them for another."
    )
    size, colors = next(iter(accepted.items()))
    return size, colors, Entry({"size": size or typical}, comment, confirm=True, example=size is None)


def _input_entries(
    trials: Trials, found: Found, colors: list[str], size: Entry, given: Setup
) -> Iterator[Entry]:
    """The keys that say how the model sees images."""
    yield size
    if found.candidates[0].setup.transposed:
        comment = "that it takes images with their rows as columns, as MTCNN does. It fails on upright ones."
        yield Entry({"transposed": True}, comment, confirm=True)
    yield from model_settings.output_entries(found.candidates, given.output is not None)
    yield from model_settings.framing_entries(found.framings)
    if trials.yolo:
        grey = {"color": "gray"} if colors == ["gray"] else {}
        yield Entry(grey, "A YOLO export is resized and normalised as its own library does.")
    else:
        yield Entry(
            {"resize": "stretch"}, 'Or "letterbox" or "crop"; they differ for images of another shape.'
        )
        yield from model_settings.preprocessing_entries(found.candidates, colors)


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
            {"max_perturbed": 1000},
            "By default 1000 images of each dataset are attacked and corrupted, or fewer if that is slow. To fix it:",
            example=True,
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
