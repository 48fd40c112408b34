"""From the candidates to the keys of [model] and [task], each beside the evidence for it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from auditkit import stats
from auditkit.cli.init.candidates import Candidate
from auditkit.cli.init.toml_file import Entry


def _comparison_rows(candidates: Sequence[Candidate], choice: Callable[[Candidate], str]) -> list[str]:
    """The best score of each choice, whatever the other settings, and whether the first can be told from it."""
    firsts: dict[str, Candidate] = {}
    for candidate in candidates:
        firsts.setdefault(choice(candidate), candidate)
    best, width, rows = candidates[0], max(map(len, firsts)), []
    for name, candidate in firsts.items():
        gap = stats.difference(best.score, candidate.score)
        remark = "chosen" if candidate is best else "too close to tell" if gap.low <= 0 <= gap.high else ""
        rows.append(
            f"{name:{width}}  {candidate.metric.label} {candidate.metric.text(candidate.score.value)}  {remark}".strip()
        )
    return rows


def preprocessing_entries(candidates: Sequence[Candidate], colors: Sequence[str]) -> Iterator[Entry]:
    best = candidates[0]
    if len(colors) == 1:
        yield Entry({"color": best.color}, "The only kind of image that the model accepts.")
    else:
        comment = "the colour order of its training images. OpenCV reads bgr; most other libraries, rgb."
        yield Entry(
            {"color": best.color},
            comment,
            _comparison_rows(candidates, lambda candidate: candidate.color),
            confirm=True,
        )
    if best.scale:

        def written(candidate: Candidate) -> str:
            return f"{candidate.scale} ({', '.join(Entry(candidate.normalisation).settings)})"

        comment = "the normalisation in training, as (pixel - mean) / std, with pixels from 0 to 1."
        yield Entry(best.normalisation, comment, _comparison_rows(candidates, written), confirm=True)


def task_entries(task: str, candidates: Sequence[Candidate]) -> Iterator[Entry]:
    best = candidates[0]
    task_options: dict[str, Any] = best.task_options
    low, high = np.nanmin(best.outputs), np.nanmax(best.outputs)
    found = f"Its output has length {best.outputs[0].size}, with values from {low:.3g} to {high:.3g}."
    if task == "drowsiness":
        kinds = '"logits", "probabilities", or "scores" for a measure such as an eye aspect ratio.'
        yield Entry(
            {"output": task_options["output"]}, f"what the numbers are: {kinds} {found}", confirm=True
        )
        single = " A single output is the score of class 1." if best.outputs[0].size == 1 else ""
        evidence = _comparison_rows(
            candidates, lambda candidate: f"drowsy = {candidate.task_options['drowsy']}"
        )
        comment = f"which output class, or list of classes, means drowsy.{single}"
        yield Entry({"drowsy": task_options["drowsy"]}, comment, evidence, confirm=True)
        yield Entry(
            {"threshold": 0.5}, "the threshold that you ship. This is only the default.", confirm=True
        )
    elif task == "keypoints":
        comment = f"the model's points in order, as a scheme or a list of names. {found}"
        yield Entry({"points": task_options["points"]}, comment, confirm=True)
        evidence = _comparison_rows(
            candidates,
            lambda candidate: f"{candidate.task_options['units']}, {candidate.task_options['order']}",
        )
        units = {key: task_options[key] for key in ("units", "order")}
        yield Entry(units, "how its coordinates are written.", evidence, confirm=True)
    else:
        comment = (
            f'that its numbers are an embedding. {found} If they score known people, set output = "scores" and list '
            "them in identities."
        )
        yield Entry(task_options, comment, confirm=True)
        comment = '"cosine" or "euclidean", as you ship it. Without a threshold, one is set for the rate fmr.'
        yield Entry({"distance": "cosine", "fmr": 0.01}, comment, confirm=True)


def failure_warning(best: Candidate) -> str:
    """A warning if even the best settings do not work."""
    if best.metric.name == "nme":
        works = best.score.value < 0.2
    else:
        works = best.score.low > 0.5 if best.metric.higher_is_better else best.score.high < 0.5
    return (
        ""
        if works
        else "No setting that was tried makes the model work on this data, so the choices mean little."
    )
