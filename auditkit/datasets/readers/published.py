"""Published datasets whose file names hold their labels."""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import pandas as pd

from auditkit.core.errors import InputError
from auditkit.datasets.dataset import BOX, Dataset
from auditkit.datasets.readers.request import Request, left_out
from auditkit.datasets.tables.files import word_rows

Fields = dict[str, Any]


@dataclass(frozen=True)
class NamingScheme:
    """A pattern for the end of a path, and a function from its groups to target, subject and attributes."""

    pattern: str
    fields: Callable[[pd.DataFrame, Request], Fields]

    def matches(self, request: Request) -> bool:
        # A large folder need not be searched whole for each scheme that it does not follow.
        sample = request.images[:: 1 + len(request.images) // 200]
        return sum(map(bool, self.match(sample))) > 0.75 * len(sample)

    def read(self, request: Request) -> Dataset:
        found = self.match(request.images)
        files = list(compress(request.images, found))
        others = [name for name, match in zip(request.images, found, strict=True) if not match]
        fields = self.describe(files, request) or {}
        target, subject = fields.pop("target", None), fields.pop("subject", None)
        notes = left_out(others, "not named like the rest")
        return request.dataset(files, target, subjects=subject, attributes=fields, notes=notes)

    def describe(self, files: list[str], request: Request) -> Fields | None:
        """The fields of these files, if all of them are named in this way."""
        found = list(filter(None, self.match(files)))
        if not found or len(found) < len(files):
            return None
        return self.fields(pd.DataFrame([match.groupdict() for match in found]).assign(file=files), request)

    def match(self, files: list[str]) -> list[re.Match[str] | None]:
        return list(map(re.compile(rf"(?:.*/)?(?:{self.pattern})\.\w+").fullmatch, files))


def _words(codes: pd.Series, *words: str) -> pd.Series:
    return pd.to_numeric(codes).map(dict(enumerate(words)))


def _cew(name: pd.DataFrame, request: Request) -> Fields:
    face = name["eye"].fillna(name["closed"]).fillna(name["open"])
    folder = name["file"].str.split("/").str[-2]
    # Open faces come from LFW, so their names tell the person; for closed ones, only the face is known.
    person = face.str.replace(r"^([A-Z].*)_\d{4}$", r"\1", regex=True)
    return {"target": folder, "subject": person.where(folder.str.lower().str.startswith("open"), face)}


def _mrl(name: pd.DataFrame, request: Request) -> Fields:
    return {
        "target": _words(name["state"], "closed", "open"),
        "subject": name["subject"],
        "gender": _words(name["gender"], "male", "female"),
        "glasses": _words(name["glasses"], "no", "yes"),
        "reflections": _words(name["reflections"], "none", "low", "high"),
        "lighting": _words(name["lighting"], "bad", "good"),
        "sensor": _words(name["sensor"], "", "RealSense", "IDS", "Aptina"),
    }


def _person(name: pd.DataFrame, request: Request) -> Fields:
    return {"target": name["subject"], "subject": name["subject"]}


def _lfw(name: pd.DataFrame, request: Request) -> Fields:
    return _person(name, request) | lfw_gender(name["subject"], request.root)


def lfw_gender(people: pd.Series, root: Path) -> Fields:
    """Gender from Afifi and Abdelhamed's lists, if they lie in the root, or in lfw_gender in or beside it."""
    for folder in (root, root / "lfw_gender", root.parent / "lfw_gender"):
        lists = {gender: folder / f"{gender}_names.txt" for gender in ("female", "male")}
        if all(path.is_file() for path in lists.values()):
            votes: Counter[str] = Counter()
            # The lists are of images, and a few contradict each other, so a person's images vote.
            for gender, path in lists.items():
                for _, words in word_rows(path):
                    votes[words[0].rpartition("_")[0]] += 1 if gender == "female" else -1
            genders = {person: "female" if vote > 0 else "male" for person, vote in votes.items() if vote}
            return {"gender": people.map(genders)} if people.isin(genders).any() else {}
    return {}


def _pointing04(name: pd.DataFrame, request: Request) -> Fields:
    boxes = [_pointing_box(request.file(file).with_suffix(".txt")) for file in name["file"]]
    return {
        **_person(name, request),
        "pan": name["pan"].astype(int),
        "tilt": name["tilt"].astype(int),
        "series": name["series"].astype(int),
        **dict(zip(BOX, zip(*boxes, strict=True), strict=True)),
    }


def _pointing_box(path: Path) -> tuple[float, ...]:
    if not path.is_file():
        return (math.nan,) * 4
    last = [word for _, words in word_rows(path) for word in words][-4:]
    try:
        x, y, width, height = map(float, last)
    except ValueError as error:
        raise InputError(f"{path} ends with {last}; expected a box as x, y, width and height.") from error
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def _yaleb(name: pd.DataFrame, request: Request) -> Fields:
    return _person(name, request) | {angle: name[angle].astype(int) for angle in ("azimuth", "elevation")}


def _utkface(name: pd.DataFrame, request: Request) -> Fields:
    return {
        "age": name["age"].astype(int),
        "gender": _words(name["gender"], "male", "female"),
        "race": _words(name["race"], "White", "Black", "Asian", "Indian", "Others"),
    }


NAMING_SCHEMES = {
    "cew": NamingScheme(
        r"(?i:(?:closed|open)(?:left|right)eyes)/(?P<eye>[^/]+)_[LR]"
        r"|(?i:closedface)/(?P<closed>closed_eye_[^/]+)|(?i:openface)/(?P<open>[A-Z][^/]*_\d{4})",
        _cew,
    ),
    "mrl": NamingScheme(
        r"(?P<subject>s\d+)_\d+_(?P<gender>[01])_(?P<glasses>[01])_(?P<state>[01])"
        r"_(?P<reflections>[012])_(?P<lighting>[01])_(?P<sensor>0[123])",
        _mrl,
    ),
    "lfw": NamingScheme(r"(?P<subject>[A-Z][^/]*)/(?P=subject)_\d{4}", _lfw),
    "orl": NamingScheme(r"(?P<subject>s\d+)/\d+(?=\.pgm)", _person),
    "pointing04": NamingScheme(
        r"(?P<subject>person(?:ne)?\d\d)(?P<series>\d)\d\d(?P<tilt>[+-]\d+)(?P<pan>[+-]\d+)", _pointing04
    ),
    "yaleb": NamingScheme(
        r"(?P<subject>yaleB\d\d)_P\d\dA(?P<azimuth>[+-]\d+)E(?P<elevation>[+-]\d+)", _yaleb
    ),
    # A name that lacks a field does not say which, so its gender and race are both unknown.
    "utkface": NamingScheme(
        r"(?P<age>\d{1,3})_(?:(?P<gender>[01])_(?P<race>[0-4])|\d?_?\d?)_\d{15,17} ?(?:\.jpg\.chip)?",
        _utkface,
    ),
}
