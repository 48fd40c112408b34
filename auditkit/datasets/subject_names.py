"""File names in which a person's name does not end at the first separator."""

import re
from collections.abc import Sequence

# YawDD numbers its women and its men apart.
_NUMBER_AND_SEX = r"(?:^|/)(?P<subject>\d+-(?:Female|Male))[^/]*$"
_FULL_NAME = r"(?:^|/)(?P<subject>[^/\d]+)_\d+\.\w+$"


def name_pattern(paths: Sequence[str]) -> str | None:
    """A pattern for the subject, if the files are named like 1-FemaleGlasses.avi or First_Last_3.jpg."""
    if _subjects(_NUMBER_AND_SEX, paths):
        return _NUMBER_AND_SEX
    names = {name for name in _subjects(_FULL_NAME, paths) if "_" in name}
    # Most surnames belong to one person, whereas the day and night of ann_day_3.jpg recur for everyone.
    surnames = {name.partition("_")[2] for name in names}
    return _FULL_NAME if 2 * len(surnames) > len(names) else None


def merged_people(paths: Sequence[str], subjects: Sequence[str]) -> list[str]:
    """A note, if subjects that a pattern found cut short names that tell people apart."""
    if (pattern := name_pattern(paths)) is None:
        return []
    first: dict[str, str] = {}
    for subject, name in zip(subjects, _subjects(pattern, paths), strict=True):
        if name.startswith(str(subject)) and first.setdefault(subject, name) != name:
            return [
                f"The pattern takes {first[subject]} and {name} for one person, {subject}; "
                f"if they are two, give the pattern {pattern}"
            ]
    return []


def _subjects(pattern: str, paths: Sequence[str]) -> list[str]:
    """The subject in each path, or none at all unless every path fits."""
    compiled, found = re.compile(pattern), []
    for path in paths:
        if (match := compiled.search(path)) is None:
            return []
        found.append(match["subject"])
    return found
