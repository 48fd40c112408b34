"""Errors for a log. A sample's path often names a person, and CI logs are shared."""

import glob
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from auditkit.core.errors import InputError

if TYPE_CHECKING:
    from auditkit.datasets import Dataset

HIDDEN = "<sample>"
ADVICE = "Samples are named only on a terminal."
WORD = re.compile(r"""[^\s'"(\[](?:\S*[^\s'")\],;:.?])?""")
QUOTED = re.compile(r"""(?<!\w)(['"])(.+?)\1(?!\w)""")
MOST_WORDS = 8  # in a path with spaces


class RedactedError(InputError):
    """Its message is fit for wherever stderr goes."""


@dataclass(frozen=True)
class Redactor:
    """Finds samples in any message, by what the text stands for on the disk and in the datasets."""

    inputs: Sequence[Path]  # the files and folders that the user named, which may be shown
    datasets: Sequence["Dataset"] = field(default_factory=list)

    def __call__(self, message: str) -> str:
        if sys.stderr.isatty():
            return message
        names = self._names()

        def quoted(match: re.Match[str]) -> str:
            text = match[2].replace("\\\\", "\\")
            return HIDDEN if text in names or _is_media(text) or self._is_sample(text) else match[0]

        hidden = "\n".join(map(self._without_paths, QUOTED.sub(quoted, message).split("\n")))
        return message if hidden == message else f"{hidden} {ADVICE}"

    def _names(self) -> set[str]:
        columns = (column for data in self.datasets for column in (data.ids, data.subjects, data.clips))
        return {str(name) for column in columns if column is not None for name in column}

    def _without_paths(self, line: str) -> str:
        """Hide the longest run of words, from each word on, that is a sample's path."""
        words, kept, position = list(WORD.finditer(line)), [], 0
        for number, first in enumerate(words):
            if first.start() < position:
                continue
            ends = [last.end() for last in words[number : number + MOST_WORDS]]
            spans = [line[first.start() : end] for end in ends]
            found = [span for span in spans if self._is_sample(span)] or self._missing(spans)
            if found:
                kept += [line[position : first.start()], HIDDEN]
                position = first.start() + len(found[-1])
        return "".join([*kept, line[position:]])

    @cached_property
    def _given(self) -> set[Path]:
        return {Path(form(path)) for path in self.inputs for form in (os.path.abspath, os.path.realpath)}

    @cached_property
    def _roots(self) -> set[Path]:
        return {path if os.path.isdir(path) else path.parent for path in self._given}

    def _places(self, text: str) -> Iterator[Path]:
        """What a text may stand for inside the data's folders. A bare word is not taken for a path."""
        if Path(text).name == text and not Path(text).suffix:
            return
        for root in self._roots:
            for place in (root / text, Path(os.path.abspath(text))):
                if root in place.parents and not any(path.is_relative_to(place) for path in self._given):
                    yield place

    def _is_sample(self, text: str) -> bool:
        """An image or a video, a file of labels beside one, or a folder of them."""
        return any(
            os.path.exists(place) and any(map(_is_media, _related(place))) for place in self._places(text)
        )

    def _missing(self, spans: list[str]) -> list[str]:
        """The first span that names an image: one word, or a path that starts in the data's folders."""
        for span in spans:
            if not _is_media(span):
                if any(os.path.isfile(root / span) for root in (*self._roots, Path())):
                    break
                continue
            starts = (root / parent for root in (*self._roots, Path()) for parent in Path(span).parents[:-1])
            if span == spans[0] or any(map(self._is_data_folder, starts)):
                return [span]
        return []

    def _is_data_folder(self, path: Path) -> bool:
        return os.path.isdir(path) and any(map(Path(os.path.abspath(path)).is_relative_to, self._roots))


@contextmanager
def redacting(redactor: Redactor | None) -> Iterator[None]:
    """Without a redactor, messages are shown as they are."""
    try:
        yield
    except RedactedError:
        raise
    except InputError as error:
        raise RedactedError(redactor(str(error)) if redactor else str(error)) from error


def _related(place: Path) -> Iterable[str]:
    if place.is_dir():
        return (name for _, _, names in os.walk(place) for name in names)
    from auditkit.datasets.tables.files import TABLE_SUFFIXES

    # A clip's labels are named after it, with a longer name. A table for many samples names nobody.
    if place.suffix.lower() == ".txt":
        return os.listdir(place.parent)
    if place.suffix.lower() in TABLE_SUFFIXES:
        return glob.glob(f"{glob.escape(str(place.with_suffix('')))}.*")
    return [place.name]


def _is_media(text: str) -> bool:
    from auditkit.datasets.readers.request import MEDIA_SUFFIXES

    # A frame's id is its video's path and a number. Patterns and bare endings are advice.
    name = Path(re.sub(r"[#@:][\d.]+$", "", text))
    return name.suffix.lower() in (*MEDIA_SUFFIXES, ".pts") and not {"*", "{"} & {*text}
