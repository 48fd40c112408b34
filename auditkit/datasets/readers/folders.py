"""Folders whose names are classes or people."""

import functools
from collections.abc import Callable, Mapping
from itertools import compress, takewhile, zip_longest
from typing import Any

from auditkit.core.errors import InputError
from auditkit.datasets.classes import UnclearClassesError, class_key, meaning, read_class
from auditkit.datasets.dataset import Dataset
from auditkit.datasets.readers.joins import pattern_fields
from auditkit.datasets.readers.request import VIDEO_SUFFIXES, Request, left_out
from auditkit.datasets.readers.video import frames

_SPLITS = {"train", "training", "val", "valid", "validation", "dev", "eval", "test", "testing"}
_ALSO_FIRST_NAMES = {"dev", "val"}  # People are called so too.


def read_folders(request: Request, *, people: bool = False) -> Dataset:
    """Images, labelled by their folders if they have any."""
    videos = left_out(request.files(*VIDEO_SUFFIXES), 'videos among images; format="video" reads them')
    return _labelled(request, request.images, videos, people)


def has_clips(request: Request) -> bool:
    return len(request.files(*VIDEO_SUFFIXES)) >= max(1, len(request.images))


def read_clips(request: Request, *, people: bool = False) -> Dataset:
    notes = left_out(request.images, "images among videos")
    clips = _labelled(request, request.files(*VIDEO_SUFFIXES), notes, people)
    # A lone clip is taken to show one person; of several, we cannot tell who appears twice.
    return frames(clips.replace(subjects="distinct") if len(clips) == 1 else clips, request.rate)


def read_identities(request: Request) -> Dataset:
    people = (read_clips if has_clips(request) else read_folders)(request, people=True)
    if people.targets is None:
        raise InputError(f"Found no folders of people in {request.path}; expected one for each person.")
    return people.replace(subjects=people.targets)


def has_class_folders(request: Request, files: list[str] | None = None) -> bool:
    """Whether a folder of `files` (the images) is named for drowsy or alert, or `classes` says so of most."""
    names = {name for parts in _levels(request.images if files is None else files).values() for name in parts}
    classes = request.classes or {}
    keys = set(map(class_key, classes)) if set(map(read_class, classes.values())) == {0, 1} else set()
    mapped = sum(class_key(name) in keys for name in names)
    return 2 * mapped > len(names) or any(meaning(name) is not None for name in names)


def folder_classes(files: list[str], classes: Mapping[Any, Any] | None) -> list[str | None]:
    """Each file's class: its folder on the level that is named for classes, or else on the top level."""
    levels = _levels(files)
    keys = {class_key(name): target for name, target in (classes or {}).items()}
    class_of: Callable[[str], Any] = (lambda name: keys.get(class_key(name))) if keys else meaning
    names = _by_depth(levels)
    shares = [_share(level, class_of) for level in names]
    if not any(shares) and len(set(levels.values()) - {()}) < 2:
        return [None] * len(files)
    depth, *others = [depth for depth, share in enumerate(shares) if share == max(shares)]
    for folder, parts in levels.items():
        if len({class_of(parts[level]) for level in (depth, *others) if level < len(parts)} - {None}) > 1:
            raise UnclearClassesError(
                f"The folders {folder} name both classes; say which level counts with classes=."
            )
    # A folder that ends above that level may still bear one of its names, as open/ does beside extra/open/.
    known = set(keys) or {class_key(name) for name in names[depth] if class_of(name) is not None}
    chosen = {
        folder: parts[depth]
        if depth < len(parts)
        else next((p for p in parts if class_key(p) in known), None)
        for folder, parts in levels.items()
    }
    return [chosen[_folder(name)] for name in files]


def _folder_people(files: list[str]) -> list[str | None]:
    """Each file's person: its folder on the top level that is not named for drowsy and alert."""
    levels = _levels(files)
    depths = [depth for depth, level in enumerate(_by_depth(levels)) if _share(level, meaning) < 0.5]
    if not depths or len(set(levels.values()) - {()}) < 2:
        return [None] * len(files)
    chosen = {folder: next(iter(parts[depths[0] :]), None) for folder, parts in levels.items()}
    return [chosen[_folder(name)] for name in files]


def _labelled(request: Request, files: list[str], notes: list[str], people: bool) -> Dataset:
    targets, found, splits = None, [], split_attribute(files)
    if "target" not in pattern_fields(request.pattern):
        by_person = people and not request.classes
        found = _folder_people(files) if by_person else folder_classes(files, request.classes)
    if any(found):
        notes += left_out([name for name, target in zip(files, found, strict=True) if not target], "no class")
        files, targets = list(compress(files, found)), list(filter(None, found))
        splits = {name: list(compress(values, found)) for name, values in splits.items()}
    return request.dataset(files, targets, attributes=splits or None, notes=notes)


def split_attribute(files: list[str]) -> dict[str, list[str | None]]:
    """The attribute `split`, if the files lie in folders such as train and test."""
    splits = {
        folder: next((name.lower() for name, is_split in parts if is_split), None)
        for folder, parts in _mark_splits(files).items()
    }
    return {"split": [splits[_folder(name)] for name in files]} if any(splits.values()) else {}


def _folder(name: str) -> str:
    return name.rpartition("/")[0]


def _by_depth(levels: dict[str, tuple[str, ...]]) -> list[set[str]]:
    return [set(level) - {""} for level in zip_longest(*levels.values(), fillvalue="")]


def _share(names: set[str], class_of: Callable[[str], Any]) -> float:
    return sum(class_of(name) is not None for name in names) / len(names)


def _mark_splits(files: list[str]) -> dict[str, list[tuple[str, bool]]]:
    """Each folder's parts, and for each whether it names a split."""
    folders = {folder: tuple(filter(None, folder.lower().split("/"))) for folder in set(map(_folder, files))}
    children: dict[tuple[str, ...], set[str]] = {}
    for parts in folders.values():
        for depth, name in enumerate(parts):
            children.setdefault(parts[:depth], set()).add(name)

    @functools.cache
    def is_split(path: tuple[str, ...]) -> bool:
        if path[-1] not in _SPLITS:
            return False
        siblings = children[path[:-1]]
        # A split may stand beside the folders that it repeats.
        if path[-1] not in _ALSO_FIRST_NAMES and not siblings.isdisjoint(children.get(path, ())):
            return True
        if siblings <= _ALSO_FIRST_NAMES:
            return path in children
        among_splits = siblings & (_SPLITS - _ALSO_FIRST_NAMES) and 2 * len(siblings & _SPLITS) >= len(
            siblings
        )
        return bool(among_splits) or _share(siblings - _SPLITS, read_class) > 0.5

    return {
        folder: [
            (name, is_split(parts[:depth])) for depth, name in enumerate(filter(None, folder.split("/")), 1)
        ]
        for folder, parts in folders.items()
    }


def _levels(files: list[str]) -> dict[str, tuple[str, ...]]:
    """Each folder's parts, without those that name a split or that wrap the whole dataset."""
    levels = {
        folder: tuple(name for name, is_split in parts if not is_split)
        for folder, parts in _mark_splits(files).items()
    }
    nested = {parts for parts in levels.values() if parts}
    shared = sum(1 for _ in takewhile(lambda level: len(set(level)) == 1, zip(*nested, strict=False)))
    shared = shared if len(nested) > 1 else max(shared - 1, 0)
    return {folder: parts[shared:] for folder, parts in levels.items()}
