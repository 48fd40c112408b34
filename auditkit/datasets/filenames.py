"""File names as text that can be stored, and that is the same wherever the files lie."""

import contextlib
import os
import re
from collections.abc import Sequence
from itertools import takewhile

# A part of a path with bytes that are not UTF-8, which Python keeps as lone surrogates.
_UNDECODED = re.compile(r"(?<![^/])[^/]*[\udc80-\udcff][^/]*")


def legible(name: str) -> str:
    """A path whose parts are read as Latin-1 where they are not UTF-8, as in old archives."""
    if name.isascii():
        return name
    return _UNDECODED.sub(lambda part: part[0].encode(errors="surrogateescape").decode("latin-1"), name)


def on_disk(path: str) -> str:
    """The path that `legible` made this one from."""
    if path.isascii() or os.path.lexists(path):
        return path
    folder, name = os.path.split(path)
    folder = on_disk(folder)
    with contextlib.suppress(UnicodeError):
        if os.path.lexists(original := os.path.join(folder, os.fsdecode(name.encode("latin-1")))):
            return original
    return os.path.join(folder, name)


def from_common_folder(paths: Sequence[str]) -> list[str]:
    """Absolute paths, from the deepest folder that holds them all."""
    # What the first and the last in order share, all share.
    root = os.path.join(os.path.commonpath([os.path.dirname(end(paths)) for end in (min, max)]), "")
    return [legible(path[len(root) :].replace(os.sep, "/")) for path in paths]


def from_folder(path: str, folder: str) -> str:
    """An absolute path from `folder`, which ends in a separator, or from the deepest folder above both."""
    if path.startswith(folder):
        return legible(path[len(folder) :].replace(os.sep, "/"))
    parts = path.split(os.sep)
    shared = list(takewhile(lambda pair: pair[0] == pair[1], zip(parts, folder.split(os.sep), strict=False)))
    return legible("/".join(parts[len(shared) :]))
