"""Step 3, the evaluation: every sample when clean, and a sample of each dataset under every perturbation."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from auditkit.attacks import HideEpisodes
from auditkit.auditor.plan import Plan
from auditkit.auditor.preflight import Preflight
from auditkit.core.caveats import Code, Note, caveat
from auditkit.corruptions.selection import applicable
from auditkit.evaluation.cache import ShardCache
from auditkit.evaluation.cache_key import run_key
from auditkit.evaluation.clean import clean_pass
from auditkit.evaluation.content import content_of
from auditkit.evaluation.corrupted import is_camera_fault
from auditkit.evaluation.episodes import episode_pass
from auditkit.evaluation.geometry import eyes_of
from auditkit.evaluation.perturbed import attack_pass, corruption_pass, perturbed_rows, thinned
from auditkit.evaluation.results import CleanResult, ConditionResult, DatasetResult
from auditkit.evaluation.runner import ShardRunner
from auditkit.evaluation.workload import Stage
from auditkit.tasks.protocol import has_face


def shard_cache(plan: Plan, checked: Preflight, folder: Path) -> ShardCache:
    """The cache of this run's shards, under a key of all that they depend on."""
    # What the model just gave catches changes that its weights and its files do not show.
    outputs = [preview.outputs for preview in checked.previews.values()]
    data = [plan.fingerprints, plan.reference, plan.settings.seed]
    key = run_key([plan.predictor, plan.attacks, plan.corruptions, data, outputs], plan.settings.version)
    return ShardCache(folder, key)


def evaluate(
    plan: Plan, checked: Preflight, runner: ShardRunner, hash_all: bool, strides: Mapping[str, int] = {}
) -> list[DatasetResult]:
    """Each dataset's scores. With `hash_all`, every image is hashed, even beside stored predictions.

    A stage in `strides` takes only one of every so many of the samples that are perturbed.
    """
    cleans = clean_pass(runner, plan.datasets, checked.previews, plan.reference, plan.settings.seed, hash_all)
    results = []
    for clean in cleans:
        perturbed, cuts = _perturb(plan, runner, clean, strides)
        caveats = list(checked.caveats)
        # A sound classifier that gives hard labels may give one label to all of the preflight's few images.
        if clean.name in checked.constant and (plan.predictor.task.locates or _one_prediction(cleans)):
            caveats.append(caveat(Code.CONSTANT_OUTPUTS))
        results.append(
            DatasetResult(clean, perturbed, caveats, [*cuts, *_attack_notes(plan, clean, perturbed)])
        )
    return results


def _perturb(
    plan: Plan, runner: ShardRunner, clean: CleanResult, strides: Mapping[str, int]
) -> tuple[list[ConditionResult], list[Note]]:
    """One dataset under every corruption and attack, and a note for each that was cut or left out."""
    if not (plan.corruptions or plan.attacks):
        return [], []
    content = content_of(plan.predictor, clean) if plan.corruptions else set()
    corruptions, left_out = applicable(plan.corruptions, content)
    attacks = [each for each in plan.attacks if clean.labelled and not isinstance(each, HideEpisodes)]
    has_episodes = clean.labelled and clean.dataset.times is not None
    on_episodes = [each for each in plan.attacks if has_episodes and isinstance(each, HideEpisodes)]
    whole_clips = clean.needs_whole_clips or bool(on_episodes) or any(map(is_camera_fault, corruptions))
    rows = perturbed_rows(clean, plan.settings.max_perturbed, whole_clips, plan.fewest_people)
    cuts = [Note(each, clean.name) for each in left_out]

    def rows_for(stage: Stage) -> np.ndarray:
        kept = thinned(clean, rows, strides[stage], whole_clips) if stage in strides else rows
        if len(kept) < len(rows):
            cut = caveat(Code.SAMPLES_CUT, stage=str(stage), kept=len(kept), samples=len(rows))
            cuts.append(Note(cut, clean.name))
        return kept

    # The attacks start first, so that the corruptions' small pieces fill the cores that they leave idle.
    attacked_rows = rows_for(Stage.ATTACKS) if attacks or on_episodes else rows
    attacked = attack_pass(runner, clean, attacked_rows, attacks) if attacks else ()
    corrupted = (
        corruption_pass(runner, clean, rows_for(Stage.CORRUPTIONS), corruptions) if corruptions else ()
    )
    hidden = (result for each in on_episodes for result in episode_pass(runner, clean, attacked_rows, each))
    under_attack = list(attacked)
    return [*corrupted, *under_attack, *hidden], cuts


def _one_prediction(cleans: Sequence[CleanResult]) -> bool:
    predictions = np.concatenate([each.clean.predictions for each in cleans])
    found = predictions[has_face(predictions)]
    return np.allclose(found, found[:1], 1e-6, 0)


def _attack_notes(plan: Plan, clean: CleanResult, perturbed: Sequence[ConditionResult]) -> Iterator[Note]:
    masked = [attack.name for attack in plan.attacks if attack.mask == "eyes"]
    if masked and eyes_of(clean.dataset) is None:
        yield Note(caveat(Code.MASK_GUESSED, attacks=", ".join(masked)), clean.name, masked[0])
    by_reason: dict[str, list[str]] = {}
    for result in perturbed:
        # The want of gradients has a note of its own.
        if result.caveats and result.caveats[0].code != Code.ATTACK_WITHOUT_GRADIENTS:
            by_reason.setdefault(result.caveats[0].text, []).append(result.condition.name)
    for reason, names in by_reason.items():
        unreliable = caveat(Code.ATTACK_UNRELIABLE, attacks=", ".join(dict.fromkeys(names)), reason=reason)
        yield Note(unreliable, clean.name, names[0])
