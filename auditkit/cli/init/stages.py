"""The order in which settings are searched. A wrong framing hides the right normalisation, and the reverse."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from auditkit.analyses.framing.crops import crop_words
from auditkit.analyses.framing.sample import DOES_WELL, RANKED_BY, Score
from auditkit.analyses.framing.search import Cropper, Framing, FramingSearch
from auditkit.cli.init.candidates import LEAST_GAIN, Candidate, Setup, Trials, chosen_first
from auditkit.core.errors import InputError
from auditkit.models.predictor import LivePredictor
from auditkit.tasks import TASKS

SCREENED = 48  # images on which normalisations are crossed with crops
WORTH_REFINING = 1.5  # times the least error so far
WITHOUT_THRESHOLD = ("auc",)


@dataclass(frozen=True, eq=False)
class Found:
    """What a search tried. The chosen one comes first in each list."""

    candidates: Sequence[Candidate]
    framings: Sequence[Framing] = ()  # the best of each kind


def search_settings(
    trials: Trials, start: Setup, colors: Sequence[str], advance: Callable[[float], None]
) -> Found:
    """A rough look at a few images, and then the framing and the other settings in turn."""
    setups = [replace(start, color=color, scale=scale) for color in colors for scale in trials.scales(color)]
    heads = trials.heads(setups[0])
    setups = [replace(setup, output=head) for head in heads for setup in setups]
    few = trials.on_fewer(SCREENED)
    best = _screened(few, [setup for setup in setups if setup.color == colors[0]])
    if TASKS[trials.task].locates and not _does_well(best.score):  # MTCNN's landmarks, in most of its exports
        turned = [replace(setup, transposed=True, size=setup.size and setup.size[::-1]) for setup in setups]
        other = _screened(few, [setup for setup in turned if setup.color == colors[0]])
        if other.score.skill and other.score.error < best.score.error / 2:
            best, setups = other, turned
    advance(0.25)
    found = Found([best])
    for _ in range(2):
        task = TASKS[trials.task](**best.task_options)
        framings = search_framings(trials.cropper, trials.predictor(best.setup, task))
        crop = framings[0].crop if framings else None
        same = bool(found.framings) and crop == best.setup.crop
        candidates = (
            found.candidates if same else compare(trials, [replace(each, crop=crop) for each in setups])
        )
        found, before, best = Found(candidates, framings), best, candidates[0]
        advance(0.375)
        if (replace(before.setup, crop=crop), before.task_options) == (best.setup, best.task_options):
            break
    return found


def compare(trials: Trials, setups: Sequence[Setup]) -> list[Candidate]:
    """If the default threshold suits no set-up, the order of the scores may still tell them apart."""
    found = [candidate for setup in setups for candidate in trials.candidates(setup)]
    if not found:
        raise InputError(f"The model found no face in the {len(trials.sample)} images tried; check the data.")
    if not any(each.score.skill for each in found):
        scores = [Score.of(TASKS[trials.task](), each.score.table, WITHOUT_THRESHOLD) for each in found]
        if any(score and score.skill for score in scores):
            found = [replace(each, score=score) for each, score in zip(found, scores, strict=True) if score]
    return chosen_first(found)


def _screened(trials: Trials, setups: Sequence[Setup]) -> Candidate:
    """The best of these set-ups under the first crops. It stops at one that does well."""
    found: list[Candidate] = []
    for crop in trials.cropper.first_crops(trials.predictor(setups[0])):
        found += [candidate for setup in setups for candidate in trials.candidates(replace(setup, crop=crop))]
        if any(_does_well(each.score) for each in found):
            break
    if not found:
        raise InputError(f"The model found no face in the {len(trials.sample)} images tried; check the data.")
    return min(found, key=lambda each: (not each.score.skill, each.score.error))


def _does_well(score: Score) -> bool:
    return score.skill and score.error <= 2 * DOES_WELL


def search_framings(cropper: Cropper, predictor: LivePredictor) -> list[Framing]:
    """The framing to choose, and then the best of each other kind. The predictor's own stays unless it is beaten."""
    own_crop: Any = predictor.preprocessing.crop
    outputs = cropper.outputs(predictor, own_crop)
    # audit.toml can give a bundled model another crop, but cannot take its own away.
    crops = [crop for crop in cropper.first_crops(predictor) if crop or not own_crop]
    scores = {
        ranked_by: outputs and cropper.sample.score(predictor.task, outputs, ranked_by)
        for ranked_by in (RANKED_BY, WITHOUT_THRESHOLD)
    }
    searches = [
        FramingSearch(cropper, predictor, Framing(own_crop, score), ranked_by)
        for ranked_by, score in scores.items()
        if score
    ]
    if not searches:
        return []
    found = _chosen_first(searches[0], crops)
    best = found[0].score
    if len(searches) == 1 or _does_well(best):
        return found
    # A threshold that does not suit these images can hide a framing in which the scores are in a far better order.
    by_order = _chosen_first(searches[1], crops)
    if not best.skill:
        return by_order if by_order[0].score.skill else found
    at_threshold, rival = searches[0].framing(by_order[0].crop), searches[1].framing(found[0].crop)
    gains = rival is not None and by_order[0].score.beats(rival.score, 2)
    return by_order if gains and at_threshold and not best.beats(at_threshold.score, 2) else found


def _chosen_first(search: FramingSearch, crops: Sequence[Any]) -> list[Framing]:
    own, kinds = search.own, [each for each in search.best_of_each_kind(crops) if each is not search.own]
    least = min(each.cost for each in (own, *kinds))
    for place, framing in enumerate(kinds):
        if (place == 0 or framing.score.skill) and framing.cost < WORTH_REFINING * least:
            kinds[place] = search.refined(framing)
    best_of_kind: dict[str, Framing] = {}
    for framing in sorted(kinds, key=lambda each: each.cost):
        best_of_kind.setdefault(crop_words(framing.crop), framing)
    better = (
        each
        for each in best_of_kind.values()
        if each.score.skill and each.cost < LEAST_GAIN * own.cost and each.score.beats(own.score, 2)
    )
    chosen = next(better, own)
    others = [each for each in (own, *best_of_kind.values()) if each is not chosen]
    return [chosen, *sorted(others, key=lambda each: each.score.error)]
