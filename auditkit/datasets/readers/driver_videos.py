"""The layouts of the NTHU-DDD and DROZY driver videos."""

import functools
import re
from itertools import pairwise
from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from auditkit.core.errors import InputError
from auditkit.datasets.dataset import Dataset
from auditkit.datasets.readers.request import VIDEO_SUFFIXES, Request, left_out
from auditkit.datasets.readers.video import Clip, frames
from auditkit.datasets.tables.files import line_error, word_rows

_SCENARIOS = {
    "glasses": ("glasses", "yes", "day"),
    "noglasses": ("noglasses", "no", "day"),
    "sunglasses": ("sunglasses", "sunglasses", "day"),
    "nightglasses": ("night_glasses", "yes", "night"),
    "nightnoglasses": ("night_noglasses", "no", "night"),
}
_SLACK = 5  # Frames by which a clip and its labels may differ, as decoders disagree about the last few.


def is_nthu(request: Request) -> bool:
    return bool(request.files("_drowsiness.txt") and request.files(*VIDEO_SUFFIXES))


def read_nthu(request: Request) -> Dataset:
    """Clips, each with a file of one digit a frame, 1 for drowsy.

    The training set has <subject>/<scenario>/<behaviour>.avi beside its labels. The evaluation and test sets have
    <subject>_<scenario>_mix.mp4, with the labels beside it or under test_label_txt.
    """
    labels = request.files("_drowsiness.txt")
    runs, others = [], []
    for video in request.files(*VIDEO_SUFFIXES):
        path = PurePosixPath(video)
        if mixed := re.fullmatch(r"(\d+)_(.+)_mix(?:ing)?", path.stem, re.IGNORECASE):
            subject, scenario, behaviour = mixed[1], mixed[2], "mix"
            names = [f"{subject}_{scenario}_{end}_drowsiness.txt" for end in ("mixing", "mix")]
        else:
            subject, scenario, behaviour = *("", "", *(request.root / video).parts)[-3:-1], path.stem.lower()
            names = [f"{subject}_{middle}{path.stem}_drowsiness.txt" for middle in ("", f"{scenario}_")]
        if _plain(scenario) not in _SCENARIOS:
            others.append(video)
            continue
        found = _label_files(path, names, labels, anywhere=mixed is not None)
        if not found:
            raise InputError(f"Found no labels for {request.path / video}; expected {names[0]} beside it.")
        digits = _digits(request, found[0])
        for copy in found[1:]:
            if not np.array_equal(digits, _digits(request, copy)):
                raise InputError(f"{found[0]} and {copy} label {video} differently; delete the wrong one.")
        edges = [0, *np.flatnonzero(np.diff(digits)) + 1, len(digits)]
        about = (subject, *_SCENARIOS[_plain(scenario)], behaviour)
        runs += [(video, found[0], first, stop, digits[first], *about) for first, stop in pairwise(edges)]
    attributes = ["scenario", "glasses", "lighting", "behaviour"]
    table = pd.DataFrame(runs, columns=["video", "labels", "first", "stop", "drowsy", "subject", *attributes])

    def span(clip: Clip, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        first, stop = table[["first", "stop"]].to_numpy()[rows].T
        if abs(stop[-1] - len(clip.times)) > _SLACK:
            raise InputError(
                f"{request.path / table['labels'][rows[0]]} has {stop[-1]} labels for a clip of "
                f"{len(clip.times)} frames; expected one digit a frame."
            )
        return first.clip(max=len(clip.times)), stop.clip(max=len(clip.times))

    listing = request.dataset(
        table["video"].tolist(),
        np.where(table["drowsy"], "drowsy", "alert"),
        subjects=table["subject"],
        attributes=table[attributes],
        notes=left_out(others, "of no known scenario"),
    )
    return frames(listing, request.rate, span)


def is_drozy(request: Request) -> bool:
    return bool(request.files("kss.txt") and request.files(*VIDEO_SUFFIXES))


def read_drozy(request: Request) -> Dataset:
    """videos_i8/<subject>-<test>.mp4, and KSS.txt with a row of three sleepiness scores for each subject."""
    if not 2 <= request.drowsy_from <= 9:
        raise InputError(f"Found drowsy_from={request.drowsy_from}; give a sleepiness score from 2 to 9.")
    if not (names := request.files("kss.txt")):
        raise InputError(f"Found no KSS.txt in {request.path}; give the folder that holds it and videos_i8.")
    path = request.file(names[0])
    scores = word_rows(path)
    for line, words in scores:
        if not re.fullmatch(r"\d \d \d", " ".join(words)):
            raise line_error(path, line, f"found {' '.join(words)!r}; expected three scores from 1 to 9.")
    rows, others = [], []
    for video in request.files(*VIDEO_SUFFIXES):
        if not (match := re.fullmatch(r"(\d+)-([123])", PurePosixPath(video).stem)):
            others.append(video)
            continue
        subject, test = map(int, match.groups())
        # A missing recording is scored 0.
        if not 1 <= subject <= len(scores) or not (score := int(scores[subject - 1][1][test - 1])):
            raise InputError(f"{path} has no score for {video}; put one in row {subject}, column {test}.")
        rows.append((video, subject, test, score))
    table = pd.DataFrame(rows, columns=["video", "subject", "test", "kss"])
    listing = request.dataset(
        table["video"].tolist(),
        np.where(table["kss"] >= request.drowsy_from, "drowsy", "alert"),
        subjects=table["subject"],
        attributes=table[["test", "kss"]],
        notes=left_out(others, "not named <subject>-<test>"),
    )
    return frames(listing, request.rate)


def _label_files(video: PurePosixPath, names: list[str], labels: list[str], anywhere: bool) -> list[str]:
    """The label files with one of these names beside the video, or failing that, if allowed, in any folder."""
    # Whole names are compared, since sleepyCombination is the end of nonsleepyCombination.
    wanted = set(map(_plain, names))
    named = [label for label in labels if _plain(label.rpartition("/")[2]) in wanted]
    beside = [label for label in named if PurePosixPath(label).parent == video.parent]
    return beside or (named if anywhere else [])


@functools.lru_cache(maxsize=4096)
def _plain(name: str) -> str:
    return re.sub(r"[_\s-]", "", name.lower())


def _digits(request: Request, name: str) -> np.ndarray:
    rows = [(line, "".join(words)) for line, words in word_rows(request.file(name))]
    for line, text in rows or [(1, "nothing")]:
        if strange := text.strip("01"):
            raise line_error(request.path / name, line, f"found {strange[:10]!r}; expected 0s and 1s.")
    return np.frombuffer("".join(text for _, text in rows).encode(), np.uint8) == ord("1")
