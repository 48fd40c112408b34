"""Frames of video clips, decoded when they are read and never written to disk."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from auditkit.core.errors import InputError, require
from auditkit.datasets.dataset import Dataset, numbered
from auditkit.datasets.images import check_size, file_digest
from auditkit.datasets.readers.request import VIDEO_SUFFIXES, left_out

# FFmpeg also opens playlists, which would let a file under a video's name fetch others.
_CONTAINERS = {"format_whitelist": "mov,matroska,avi,asf,mpeg,mpegts"}


@dataclass(frozen=True, eq=False)
class Clip:
    """A video's frames in the order shown: `times` in seconds, and `stamps` if those allow seeking."""

    path: str
    times: np.ndarray
    stamps: np.ndarray | None
    keyframes: np.ndarray

    def read(self, numbers: np.ndarray) -> dict[int, np.ndarray]:
        """Those of these frames that can be decoded, by number."""
        return dict(self._frames(np.unique(numbers)))

    def stream(self, numbers: np.ndarray) -> Iterator[np.ndarray | None]:
        """Each of these frames, whose numbers never fall; None for one that cannot be decoded."""
        frames = self._frames(np.unique(numbers))
        latest: tuple[float, np.ndarray | None] = -1, None
        for number in numbers.tolist():
            while latest[0] < number:
                latest = next(frames, (np.inf, None))
            yield latest[1] if latest[0] == number else None

    def _frames(self, wanted: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        damage = (require("av", "video").FFmpegError, OSError)
        starts = self.keyframes[(np.searchsorted(self.keyframes, wanted, side="right") - 1).clip(0)]
        # A run ends where a keyframe lets the decoder skip ahead.
        for run in np.split(wanted, np.flatnonzero(starts[1:] > wanted[:-1] + 1) + 1):
            members = set(run.tolist())
            with contextlib.suppress(*damage), _open(self.path) as container:
                for number, frame in self._decode(container, int(starts[np.searchsorted(wanted, run[0])])):
                    if number in members and not frame.is_corrupt:
                        yield number, _displayed(frame)
                    if number >= run[-1]:
                        break

    def _decode(self, container: Any, start: int) -> Iterator[tuple[int, Any]]:
        stream = container.streams.video[0]
        if self.stamps is None:
            yield from enumerate(container.decode(stream))
            return
        if start:
            container.seek(int(self.stamps[start]), stream=stream)
        for packet in container.demux(stream):
            with contextlib.suppress(require("av", "video").InvalidDataError):
                for frame in packet.decode():
                    number = int(np.searchsorted(self.stamps, frame.pts))
                    if number < len(self.stamps) and self.stamps[number] == frame.pts:
                        yield number, frame


@dataclass(frozen=True, eq=False)
class Frames:
    """A source of images, where row i is frame `numbers[i]` of `clips[owners[i]]`."""

    clips: Sequence[Clip]
    owners: np.ndarray
    numbers: np.ndarray

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def times(self) -> np.ndarray:
        """Each row's seconds from the start of its clip."""
        firsts = np.cumsum([0, *(len(clip.times) for clip in self.clips)])
        return np.concatenate([clip.times for clip in self.clips])[firsts[self.owners] + self.numbers]

    def read(self, rows: np.ndarray) -> list[np.ndarray | None]:
        owners, numbers = self.owners[rows], self.numbers[rows]
        found = {owner: self.clips[owner].read(numbers[owners == owner]) for owner in set(owners.tolist())}
        return [found[owner].get(number) for owner, number in zip(owners, numbers, strict=True)]

    def stream(self, rows: np.ndarray) -> Iterator[np.ndarray | None]:
        owners, numbers = self.owners[rows], self.numbers[rows]
        turns = np.flatnonzero((np.diff(owners) != 0) | (np.diff(numbers) < 0)) + 1
        for run in np.split(np.arange(len(rows)), turns):
            yield from self.clips[owners[run[0]]].stream(numbers[run])

    def contents(self, rows: np.ndarray) -> Iterator[bytes]:
        yield self.numbers[rows].tobytes()
        for owner in np.unique(self.owners[rows]):
            yield file_digest(self.clips[owner].path)

    def path(self, row: int) -> str | None:
        return self.clips[self.owners[row]].path


# From a clip and the rows that name it to the first frame of each row, and the frame after its last.
Span = Callable[[Clip, np.ndarray], tuple[np.ndarray, np.ndarray]]


def frames(listing: Dataset, rate: float | None, span: Span | None = None) -> Dataset:
    """Turn a dataset of clips into one of their frames, at most `rate` a second."""
    clips: list[Clip] = []
    parts, damaged, short = [], [], []
    rows_of: dict[str | None, list[int]] = {}
    for row, path in enumerate(listing.paths):
        rows_of.setdefault(path, []).append(row)
    for path, rows in rows_of.items():
        name = str(listing.ids[rows[0]])
        clip, promised = index_clip(str(path))
        if clip is None:
            damaged.append(name)
            continue
        if clip.times[-1] < promised - 2:
            short.append(f"{name} is cut short, at {clip.times[-1]:.0f} of its {promised:.0f} seconds.")
        first, stop = (span or _whole)(clip, np.asarray(rows))
        counts = stop - first
        numbers = np.arange(counts.sum()) + np.repeat(first - (counts.cumsum() - counts), counts)
        part = pd.DataFrame({"row": np.repeat(rows, counts), "number": numbers, "owner": len(clips)})
        parts.append(_thinned(part, clip, rate).assign(clip=name))
        clips.append(clip)
    if not clips:
        raise InputError(f"{damaged[0]} is not a video that can be decoded; check the file.")
    table = pd.concat(parts, ignore_index=True)
    rows = table["row"].to_numpy()
    source = Frames(clips, table["owner"].to_numpy(), table["number"].to_numpy())
    # Several faces in one frame make no single line in time.
    crowded = table.duplicated(["owner", "number"]).any()
    return Dataset(
        source,
        None if listing.targets is None else listing.targets[rows],
        subjects=None if listing.subjects is None else listing.subjects[rows],
        attributes=listing.attributes.iloc[rows].reset_index(drop=True),
        ids=numbered((table["clip"] + "#" + table["number"].astype(str)).tolist()),
        points=listing.points,
        clips=table["clip"],
        times=None if crowded else source.times,
        notes=[*listing.notes, *left_out(damaged, "not a readable video"), *short],
    )


def is_video(dataset: Dataset) -> bool:
    return (dataset.select(slice(1)).paths[0] or "").lower().endswith(VIDEO_SUFFIXES)


def index_clip(path: str) -> tuple[Clip | None, float]:
    """List a video's frames without decoding them. Also gives the seconds that its header promises."""
    av = require("av", "video")
    try:
        with _open(path) as container:
            stream = container.streams.video[0]
            check_size(stream.cctx.width, stream.cctx.height, path)
            packets = [
                (p.pts, p.dts, p.is_keyframe) for p in container.demux(stream) if p.size and not p.is_discard
            ]
            period, tick = 1 / float(stream.guessed_rate or 25), float(stream.time_base)
            promised = float(stream.duration * tick if stream.duration else (container.duration or 0) / 1e6)
            # These formats store no time of showing, and FFmpeg's guess fails when frames are reordered.
            guessed = container.format.name in ("avi", "asf") and stream.codec_context.has_b_frames
            guessed = guessed or container.format.name == "mpeg"
            is_stream = container.format.name == "mpegts"
    except (av.FFmpegError, OSError, IndexError):
        return None, 0
    if not packets:
        return None, 0
    stamps, decoded, keys = zip(*packets, strict=True)
    # Recordings that were joined end to end each bring their own clock.
    guessed |= is_stream and (None in decoded or bool((np.diff(decoded) <= 0).any()))
    if guessed or None in stamps or len(set(stamps)) < len(stamps):
        return Clip(path, np.arange(len(stamps)) * period, None, np.array([0])), promised
    shown = np.sort(stamps)
    if is_stream:  # it has its times, gaps included, but no index to seek by
        return Clip(path, (shown - shown[0]) * tick, None, np.array([0])), promised
    keyframes = np.union1d([0], np.searchsorted(shown, np.compress(keys, stamps)))
    return Clip(path, (shown - shown[0]) * tick, shown, keyframes), promised


def _displayed(frame: Any) -> np.ndarray:
    """A frame's RGB pixels, turned and mirrored as its display matrix says."""
    pixels = frame.to_ndarray(format="rgb24")
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        # The stored pixel (x, y) is shown at (a x + c y, b x + d y).
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        pixels, across, down = (pixels.swapaxes(0, 1), c, b) if abs(b) > abs(a) else (pixels, a, d)
        pixels = pixels[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
    # A frame that needed no conversion is still the decoder's own.
    return pixels.copy() if frame.format.name == "rgb24" else np.require(pixels, requirements=["C", "W"])


def _whole(clip: Clip, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.zeros(len(rows), int), np.full(len(rows), len(clip.times))


def _open(path: str) -> Any:
    return require("av", "video").open(Path(path), container_options=_CONTAINERS)


def _thinned(part: pd.DataFrame, clip: Clip, rate: float | None) -> pd.DataFrame:
    """The rows of the first frame in each 1/rate seconds."""
    if rate is None:
        return part
    # Containers round times to the millisecond.
    ticks = np.floor((clip.times[part["number"]] + 1e-3) * rate)
    return part[part["number"] == part["number"].groupby(ticks).transform("min")]
