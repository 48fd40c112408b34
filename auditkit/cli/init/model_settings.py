"""From the candidates to the keys of [model] and [task], each beside the evidence for it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from auditkit import stats
from auditkit.analyses.framing.crops import crop_table, crop_words
from auditkit.analyses.framing.sample import Score
from auditkit.analyses.framing.search import Framing
from auditkit.cli.init.candidates import Candidate
from auditkit.cli.init.toml_file import Entry
from auditkit.datasets.classes import meaning
from auditkit.models import Aligner, Eyes, LabelBox
from auditkit.models.yolo import Yolo

THRESHOLD_GAIN = 0.1  # of balanced accuracy, for which another threshold is worth a remark


def _score_rows(scores: Iterable[tuple[str, Score]]) -> list[str]:
    """The first score of each name, and whether the very first, which was chosen, can be told from it."""
    firsts: dict[str, Score] = {}
    for name, score in scores:
        firsts.setdefault(name, score)
    best, width, rows = next(iter(firsts.values())), max(map(len, firsts)), []
    for name, score in firsts.items():
        gap = stats.difference(best.estimate, score.estimate)
        remark = "chosen" if score is best else "too close to tell" if gap.low <= 0 <= gap.high else ""
        rows.append(f"{name:{width}}  {score.metric.label} {score.text}  {remark}".strip())
    return rows


def _comparison_rows(candidates: Sequence[Candidate], choice: Callable[[Candidate], str]) -> list[str]:
    """The best score of each choice, whatever the other settings."""
    return _score_rows((choice(candidate), candidate.score) for candidate in candidates)


def framing_entries(framings: Sequence[Framing], own: Any = None) -> Iterator[Entry]:
    """`own` is the crop that a bundled model brings."""
    if len(framings) < 2:
        return
    rows = _score_rows(
        ("its own crop" if own and each.crop is own else crop_words(each.crop), each.score)
        for each in framings
    )
    crop = framings[0].crop
    if crop is own:
        works = any(each.score.skill for each in framings)
        verdict = "No other that was tried is surely better" if works else "The model works in none of these"
        comment = f"The framing. {verdict}. To crop as your product does, add crop."
        yield Entry({}, comment, rows)
        return
    comment = (
        "the framing of its training images. Crop as your product does, with its own detector if you can."
    )
    if isinstance(crop, LabelBox):
        comment += " A box made from the labels helps the model, so the results will be optimistic."
    if isinstance(crop, Aligner | Eyes):
        comment += " The results will include the errors of the bundled landmarks."
    yield Entry({"crop": crop_table(crop)}, comment, rows, confirm=True)


def output_entries(candidates: Sequence[Candidate], given: bool) -> Iterator[Entry]:
    output = candidates[0].setup.output
    rows = _comparison_rows(candidates, lambda candidate: str(candidate.setup.output))
    if output is None:
        return
    if len(rows) > 1:
        yield Entry({"output": output}, "which of the model's outputs to read.", rows, confirm=True)
    else:
        why = (
            "As given with --output." if given else "The only one of the model's outputs that suits the task."
        )
        yield Entry({"output": output}, why)


def preprocessing_entries(candidates: Sequence[Candidate], colors: Sequence[str]) -> Iterator[Entry]:
    best = candidates[0].setup
    if len(colors) == 1:
        yield Entry({"color": best.color}, "The only kind of image that the model accepts.")
    else:
        comment = "the colour order of its training images. OpenCV reads bgr; most other libraries, rgb."
        rows = _comparison_rows(candidates, lambda candidate: candidate.setup.color)
        yield Entry({"color": best.color}, comment, rows, confirm=True)
    if best.scale:

        def written(candidate: Candidate) -> str:
            return f"{candidate.setup.scale} ({', '.join(Entry(candidate.setup.normalisation).settings)})"

        comment = "the normalisation in training, as (pixel - mean) / std, with pixels from 0 to 1."
        yield Entry(best.normalisation, comment, _comparison_rows(candidates, written), confirm=True)


def task_entries(task: str, candidates: Sequence[Candidate], yolo: Yolo | None) -> Iterator[Entry]:
    best = candidates[0]
    task_options: dict[str, Any] = best.task_options
    values = best.outputs[np.isfinite(best.outputs)]
    found = f"Its output has length {best.outputs[0].size}"
    found += f", with values from {values.min():.3g} to {values.max():.3g}." if len(values) else "."
    if task == "drowsiness":
        yield from _yolo_classes(best, yolo) if yolo else _drowsy_output(candidates, found)
        comment = f"the threshold that you ship. This is only the default.{_threshold_remark(best.score)}"
        yield Entry({"threshold": 0.5}, comment, confirm=True)
    elif task == "keypoints":
        comment = f"the model's points in order, as a scheme or a list of names. {found}"
        yield Entry({"points": task_options["points"]}, comment, confirm=True)
        evidence = _comparison_rows(
            candidates,
            lambda candidate: f"{candidate.task_options['units']}, {candidate.task_options['order']}",
        )
        units = {key: task_options[key] for key in ("units", "order")}
        yield Entry(units, "how its coordinates are written.", evidence[:4], confirm=True)
    else:
        comment = (
            f'that its numbers are an embedding. {found} If they score known people, set output = "scores" and list '
            "them in identities."
        )
        yield Entry(task_options, comment, confirm=True)
        comment = '"cosine" or "euclidean", as you ship it. Without a threshold, one is set for the rate fmr.'
        yield Entry({"distance": "cosine", "fmr": 0.01}, comment, confirm=True)


def _threshold_remark(score: Score) -> str:
    """Says if another threshold divides the scores far better. To set it from test data would be optimistic."""
    table = score.table
    drowsy, found = table["target"] == 1, ~table["no_face"]
    if drowsy.all() or not drowsy.any() or not found.any():
        return ""
    median = np.median(table["score"][found])
    right = found & ((table["margin"] > np.median(table["margin"][found])) == drowsy)
    balanced = (right[drowsy].mean() + right[~drowsy].mean()) / 2
    if score.metric.name != "auc" and balanced < 1 - score.error + THRESHOLD_GAIN:
        return ""
    return (
        f" The scores are in a useful order, but it does not divide them: their median is {median:.4g}, at which "
        f"the balanced accuracy would be {balanced:.1%}."
    )


def _drowsy_output(candidates: Sequence[Candidate], found: str) -> Iterator[Entry]:
    best = candidates[0]
    kinds = '"logits", "probabilities", or "scores" for a measure such as an eye aspect ratio.'
    yield Entry(
        {"output": best.task_options["output"]}, f"what the numbers are: {kinds} {found}", confirm=True
    )
    single = " A single output is the score of class 1." if best.outputs[0].size == 1 else ""
    evidence = _comparison_rows(candidates, lambda candidate: f"drowsy = {candidate.task_options['drowsy']}")
    comment = f"which output class, or list of classes, means drowsy.{single}"
    yield Entry({"drowsy": best.task_options["drowsy"]}, comment, evidence, confirm=True)


def _yolo_classes(best: Candidate, yolo: Yolo) -> Iterator[Entry]:
    score = f"That gives a {best.score.metric.label} of {best.score.text}."
    if best.task_options:
        comment = f"which of the export's classes mean drowsy: {dict(enumerate(yolo.names))}. {score}"
        yield Entry(best.task_options, comment, confirm=True)
    else:
        drowsy = ", ".join(name for name in yolo.names if meaning(name) == 1)
        yield Entry(
            {}, f"Of the export's classes, these are taken as drowsy by their names: {drowsy}. {score}"
        )


def failure_warning(best: Score) -> str:
    """A warning if even the best settings do not work."""
    works = best.error < 0.2 if best.metric.name == "nme" else best.skill
    return (
        ""
        if works
        else "No setting that was tried makes the model work on this data, so the choices mean little."
    )
