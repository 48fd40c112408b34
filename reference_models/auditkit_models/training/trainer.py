"""From a recipe and data to a trained model."""

import copy
import hashlib
import json
import platform
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from auditkit.analyses.leakage import Training, subject_digests
from auditkit.core.errors import InputError
from auditkit.evaluation.reading import hashes_of
from auditkit.models import adapt

from ..model import TrainedModel, build_network, learnt_parameters, load, stored_weights
from ..networks import FrozenBackbone
from .examples import Weights, gather
from .goals import Goal, find_goal
from .loop import Checkpoint, Progress, fit, mixes_precision, training_attack
from .recipes import Recipe
from .splits import Datasets, people_of


def train(
    recipe: Recipe,
    datasets: Datasets,
    *,
    name: str = "model",
    seed: int = 0,
    device: Any = None,
    checkpoint: Path | None = None,
    progress: Progress | None = None,
    start: TrainedModel | None = None,
    weights: Weights | None = None,
) -> TrainedModel:
    """Train on all of `datasets`; `split` holds people out beforehand. Mixed precision is used where it is fast.

    Parameters
    ----------
    recipe : Recipe
        The network, its input and its schedule, such as one of `RECIPES`.
    datasets : dict of str to Dataset
        The training data.
    name : str
        What reports call the model.
    seed : int
        Decides the first weights, the batches and the augmentation.
    device : str or torch.device, optional
        By default a GPU, if there is one.
    checkpoint : Path, optional
        The run keeps its state in this file and resumes from it. Remove it once the model is saved.
    progress : callable, optional
        Called after each epoch with the number done and that epoch's mean loss.
    start : TrainedModel, optional
        Training goes on from a copy of this model, whose network and input the recipe must describe. `fine_tune`
        makes such a recipe.
    weights : dict of str to array, optional
        For any of the datasets, how often each image is drawn against the others; by default 1.

    >>> from auditkit.synthetic import draw_faces
    >>> from auditkit_models import RECIPES
    >>> brief = replace(RECIPES["eyes-cnn"], epochs=1)
    >>> train(brief, {"synthetic": draw_faces(4).dataset("drowsiness")}).task.name
    'drowsiness'
    """
    device = adapt(torch.nn.Identity(), device=device).device  # chosen and checked as for an audit
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        training_attack(recipe)
        goal = find_goal(recipe, datasets, start.record["task"] if start else None)
        model = _untrained(recipe, goal, name, start)
        if goal.points and not _can_mirror(goal.points):
            recipe = replace(recipe, augmentation=replace(recipe.augmentation, flip=False))
        examples = gather(recipe, goal, datasets, model.preprocessing(device), device, weights)
        keeping = None
        if checkpoint:
            keeping = Checkpoint(checkpoint, run_digest(recipe, datasets, seed, start, weights))
        fit(model.network, goal.loss, examples, recipe, seed, keeping, progress)
    # What is audited now must be what the file will hold.
    model.network.cpu().eval().zero_grad()
    model.network.load_state_dict(stored_weights(model.network), strict=False)
    card = {
        "images": len(examples),
        "recipe": _recipe_record(recipe),
        "seed": seed,
        "parameters": learnt_parameters(model.network),
        "hardware": describe_hardware(device),
    }
    model = with_training_data(replace(model, record=model.record | {"card": card}), recipe, datasets)
    return _descended(model, start) if start else model


def _untrained(recipe: Recipe, goal: Goal, name: str, start: TrainedModel | None) -> TrainedModel:
    aligner = None
    if recipe.crop not in (None, "box"):
        # A model keeps the aligner that it learnt with, though a later one has the same name.
        inherited = start and recipe.crop == start.record["card"]["recipe"]["crop"] and start.aligner
        aligner = inherited or load(str(recipe.crop))
    if aligner and aligner.task.name != "keypoints":
        raise InputError(f"{recipe.crop} is a {aligner.task.name} model; aligning needs a keypoint model.")
    crop = {"template": "level", "margin": recipe.margin} if aligner else recipe.crop
    seeing = {"size": [recipe.size] * 2, "color": recipe.color, "crop": crop}
    architecture = {"name": recipe.architecture, "outputs": goal.outputs, "options": dict(recipe.options)}
    record = {"name": name, "architecture": architecture, "task": goal.task, "preparation": seeing}
    if start is None:
        return TrainedModel(record, _network(recipe, record), aligner)
    own = start.record["preparation"] | {"crop": crop}
    if (architecture, seeing) != (start.record["architecture"], own):
        raise InputError(
            f"The recipe describes another network, size or colour than {start.name}'s; keep those to fine-tune it."
        )
    return TrainedModel(record, copy.deepcopy(start.network), aligner)


def _descended(model: TrainedModel, start: TrainedModel) -> TrainedModel:
    """The model has also seen all that its starting point saw, and is bound by the same terms."""
    facts, own, before = start.record["card"], model.trained_on, start.trained_on
    stage = {key: facts[key] for key in ("data", "recipe", "seed", "hardware", "remedies") if key in facts}
    inherited = {"terms": facts["terms"]} if "terms" in facts else {}
    card = (
        model.record["card"]
        | inherited
        | {"earlier": [*facts.get("earlier", []), stage | {"name": start.name}]}
    )
    # Without fingerprints, near duplicates are found from the exact copies, of both models' images alike.
    seen = Training(np.union1d(own.images, before.images), np.union1d(own.people, before.people))
    return replace(model, record=model.record | {"card": card}, trained_on=seen)


def with_training_data(model: TrainedModel, recipe: Recipe, datasets: Datasets) -> TrainedModel:
    """The model with the hashes, people and counts of the data that it learnt from."""
    digests, fingerprints = map(np.concatenate, zip(*map(hashes_of, datasets.values()), strict=True))
    people = {name: people_of(recipe, data) for name, data in datasets.items()}
    counts = {
        name: {"images": len(data), "people": None if (own := people[name]) is None else len(set(own))}
        for name, data in datasets.items()
    }
    # subjects="distinct" numbers the people, and those numbers mean nobody in another dataset.
    named = {
        person
        for name, own in people.items()
        if own is not None and not np.array_equal(own, datasets[name].ids)
        for person in own
    }
    record = model.record | {"card": model.record["card"] | {"data": counts}}
    return replace(model, record=record, trained_on=Training(digests, subject_digests(named), fingerprints))


def run_digest(
    recipe: Recipe,
    datasets: Datasets,
    seed: int,
    start: TrainedModel | None = None,
    weights: Weights | None = None,
) -> str:
    """Changes when anything that decides the model does."""
    marks = {name: data.fingerprint() for name, data in datasets.items()}
    digest = hashlib.sha256(json.dumps([_recipe_record(recipe), marks, seed]).encode())
    files = [Path(name) for name in (recipe.crop, recipe.backbone_weights) if name and Path(name).is_file()]
    for file in files:
        digest.update(file.read_bytes())
    for tensor in stored_weights(start.network).values() if start else ():
        digest.update(tensor.numpy().tobytes())
    for name, each in (weights or {}).items():
        digest.update(name.encode() + np.asarray(each, float).tobytes())
    return digest.hexdigest()


def _network(recipe: Recipe, record: dict[str, Any]) -> torch.nn.Module:
    try:
        network = build_network(record)
    except RuntimeError as error:
        raise InputError(
            f"This {recipe.architecture} cannot be built for {recipe.size} pixels ({error}); change the size."
        ) from error
    waits = isinstance(network, FrozenBackbone) and not network.downloads
    if waits != (recipe.backbone_weights is not None):
        raise InputError('The backbone "vgg-face" and its weights go together; give both or neither.')
    if isinstance(network, FrozenBackbone) and recipe.backbone_weights:
        network.load_vgg_face(Path(recipe.backbone_weights))
    return network


def _can_mirror(points: Any) -> bool:
    try:
        return points.mirrored is not None
    except InputError:
        return False


def _recipe_record(recipe: Recipe) -> dict[str, Any]:
    """The recipe without the folders of the machine that ran it."""
    files = {key: Path(value).stem for key in ("crop", "backbone_weights") if (value := getattr(recipe, key))}
    return asdict(recipe) | files


def describe_hardware(device: torch.device) -> str:
    machine = f"{platform.machine()} {device.type.upper()}, threads: {torch.get_num_threads()}"
    machine = torch.cuda.get_device_name(device) if device.type == "cuda" else machine
    precision = "bfloat16 mixed precision" if mixes_precision(device) else "float32"
    return f"{machine}, {precision}, torch {torch.__version__}"
