"""UTA-RLDD and YawDD, whose clips are labelled as a whole, by their names."""

import re

import pandas as pd

from auditkit.datasets.classes import class_key
from auditkit.datasets.dataset import Dataset
from auditkit.datasets.readers.folders import has_class_folders
from auditkit.datasets.readers.request import VIDEO_SUFFIXES, Request, left_out
from auditkit.datasets.readers.video import frames

# A long recording is in parts, such as 10_1 and 10_2.
_RLDD = re.compile(r"(?:/fold(?P<fold>\d)[^/]*)?/(?P<subject>[^/]+)/(?P<level>0|5|10)(?:_\d)?\.\w+$", re.I)
_LEVELS = {"0": "alert", "5": "low_vigilant", "10": "drowsy"}
_YAWDD = re.compile(
    r"/(?P<number>\d+)-(?P<gender>male|female)(?P<glasses>no|sun|)glasses(?P<hair>[a-z]*)"
    r"(?: ?- ?(?P<behaviour>normal|yawning|talking\W?yawning|talking))?(?:\.\w+)+$",
    re.I,
)


def _named(request: Request, pattern: re.Pattern[str]) -> tuple[pd.DataFrame, list[str]]:
    """The fields of each video that is named in this way, and the other videos."""
    found = {name: pattern.search(request.file(name).as_posix()) for name in request.files(*VIDEO_SUFFIXES)}
    rows = [{"video": name, **match.groupdict("")} for name, match in found.items() if match]
    table = pd.DataFrame(rows, columns=["video", *pattern.groupindex], dtype=object)
    return table, [name for name, match in found.items() if not match]


def _is_named(request: Request, pattern: re.Pattern[str]) -> bool:
    """Where someone has sorted the clips into classes, or gives a pattern, that outranks the names."""
    table, others = _named(request, pattern)
    labelled_otherwise = request.pattern or has_class_folders(request, table["video"].tolist())
    return len(table) > 3 * len(others) and not labelled_otherwise


def is_rldd(request: Request) -> bool:
    return _is_named(request, _RLDD) and _named(request, _RLDD)[0]["level"].nunique() > 1


def read_rldd(request: Request) -> Dataset:
    """<person>/0, 5 and 10: alert, low vigilant and drowsy. The middle one is read only if `classes` places it."""
    table, others = _named(request, _RLDD)
    notes = left_out(others, "not named 0, 5 or 10")
    if request.classes is None:
        middle = table["level"] == "5"
        why = "low vigilant, which makes the task easier; classes={0: 0, 5: 1, 10: 1} counts that as drowsy"
        table, notes = table[~middle], notes + left_out(table["video"][middle].tolist(), why)
    by_number = {*_LEVELS} & {*map(class_key, request.classes or {})}
    listing = request.dataset(
        table["video"].tolist(),
        (table["level"] if by_number else table["level"].map(_LEVELS)).tolist(),
        subjects=table["subject"].tolist(),
        attributes={"fold": table["fold"].astype(int).tolist()} if table["fold"].all() else None,
        notes=notes,
    )
    return frames(listing, request.rate)


def is_yawdd(request: Request) -> bool:
    return _is_named(request, _YAWDD)


def read_yawdd(request: Request) -> Dataset:
    """<number>-<gender><glasses>-<behaviour>.avi from the mirror. The dashboard's clips have no behaviour."""
    table, others = _named(request, _YAWDD)
    notes = left_out(others, "not named as in YawDD")
    behaviour = (
        table["behaviour"].str.lower().str.replace(r"talking\W?yawning", "talking_yawning", regex=True)
    )
    glasses = table["glasses"].str.lower().map({"no": "no", "": "yes", "sun": "sunglasses"})
    table = table.assign(behaviour=behaviour, glasses=glasses, gender=table["gender"].str.lower())
    attributes, targets = ["gender", "glasses"], None
    if behaviour.any():
        notes += left_out(table["video"][behaviour == ""].tolist(), "from the dashboard, with no label")
        table = table[behaviour != ""]
        yawns = table["behaviour"].str.contains("yawning").map({True: "drowsy", False: "alert"})
        by_behaviour = {*map(class_key, table["behaviour"])} & {*map(class_key, request.classes or {})}
        attributes, targets = (
            [*attributes, "behaviour"],
            (table["behaviour"] if by_behaviour else yawns).tolist(),
        )
        notes.append(
            "YawDD labels whole clips, and many frames of a yawning clip show no yawn, "
            "so a miss rate over frames is too high."
        )
    listing = request.dataset(
        table["video"].tolist(),
        targets,
        # Women and men are numbered apart.
        subjects=[f"{int(row.number)}-{row.gender}" for row in table.itertuples()],
        attributes=table[attributes].reset_index(drop=True),
        notes=notes,
    )
    return frames(listing, request.rate)
