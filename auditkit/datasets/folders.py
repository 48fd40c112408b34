"""Folders whose names are classes or people."""

from collections.abc import Callable, Mapping
from itertools import compress, takewhile
from typing import Any

from auditkit.datasets.classes import class_key, meaning
from auditkit.datasets.dataset import Dataset
from auditkit.datasets.enrich import pattern_fields
from auditkit.datasets.request import VIDEO_SUFFIXES, Request, left_out
from auditkit.datasets.video import frames
from auditkit.errors import InputError

_SPLITS = {"train", "training", "val", "valid", "validation", "dev", "eval", "test", "testing"}


def read_folders(request: Request) -> Dataset:
    """Images, labelled by their folders if they have any."""
    videos = left_out(request.files(*VIDEO_SUFFIXES), 'videos among images; format="video" reads them')
    return _labelled(request, request.images, videos)


def has_clips(request: Request) -> bool:
    return len(request.files(*VIDEO_SUFFIXES)) >= max(1, len(request.images))


def read_clips(request: Request) -> Dataset:
    notes = left_out(request.images, "images among videos")
    clips = _labelled(request, request.files(*VIDEO_SUFFIXES), notes)
    # A lone clip is taken to show one person; of several, we cannot tell who appears twice.
    return frames(clips.replace(subjects="distinct") if len(clips) == 1 else clips, request.rate)


def read_identities(request: Request) -> Dataset:
    people = read_clips(request) if has_clips(request) else read_folders(request)
    if people.targets is None:
        raise InputError(f"Found no folders of people in {request.path}; expected one for each person.")
    return people.replace(subjects=people.targets)


def has_drowsy_folders(request: Request) -> bool:
    return any(meaning(name) is not None for parts in _levels(request.images).values() for name in parts)


def folder_classes(files: list[str], classes: Mapping[Any, Any] | None) -> list[str | None]:
    """Each file's class: its folder on the level that is named for classes, or else on the top level."""
    levels = _levels(files)
    keys = {class_key(name): target for name, target in (classes or {}).items()}
    sense: Callable[[str], Any] = (lambda name: keys.get(class_key(name))) if keys else meaning
    depths = range(max(map(len, levels.values()), default=0))
    names = [{parts[depth] for parts in levels.values() if depth < len(parts)} for depth in depths]
    shares = [sum(sense(name) is not None for name in level) / len(level) for level in names]
    if not any(shares) and len(set(levels.values()) - {()}) < 2:
        return [None] * len(files)
    depth, *rivals = [depth for depth in depths if shares[depth] == max(shares)]
    for folder, parts in levels.items():
        if len({sense(parts[level]) for level in (depth, *rivals) if level < len(parts)} - {None}) > 1:
            raise InputError(f"The folders {folder} name both classes; say which level counts with classes=.")
    chosen = {folder: parts[depth] if depth < len(parts) else None for folder, parts in levels.items()}
    return [chosen[_folder(name)] for name in files]


def _labelled(request: Request, files: list[str], notes: list[str]) -> Dataset:
    targets = None
    found = [] if "target" in pattern_fields(request.pattern) else folder_classes(files, request.classes)
    if any(found):
        notes += left_out([name for name, target in zip(files, found, strict=True) if not target], "no class")
        files, targets = list(compress(files, found)), list(filter(None, found))
    splits = {
        folder: next((part for part in folder.lower().split("/") if part in _SPLITS), None)
        for folder in set(map(_folder, files))
    }
    attributes = {"split": [splits[_folder(name)] for name in files]} if any(splits.values()) else None
    return request.dataset(files, targets, attributes=attributes, notes=notes)


def _folder(name: str) -> str:
    return name.rpartition("/")[0]


def _levels(files: list[str]) -> dict[str, tuple[str, ...]]:
    """Each folder's parts, without those that name a split or that wrap the whole dataset."""
    levels = {
        folder: tuple(part for part in folder.split("/") if part and part.lower() not in _SPLITS)
        for folder in set(map(_folder, files))
    }
    nested = {parts for parts in levels.values() if parts}
    shared = sum(1 for _ in takewhile(lambda level: len(set(level)) == 1, zip(*nested, strict=False)))
    shared = shared if len(nested) > 1 else max(shared - 1, 0)
    return {folder: parts[shared:] for folder, parts in levels.items()}
