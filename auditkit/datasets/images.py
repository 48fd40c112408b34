"""Files and arrays as uint8 H×W×C pixels, grey or RGB."""

import hashlib
import io
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from PIL import Image, ImageOps

from auditkit.errors import InputError

MAX_PIXELS = 80_000_000
# HEIC is listed although Pillow cannot read it, so that such files are counted as unreadable, not overlooked.
IMAGE_SUFFIXES = tuple(
    f".{suffix}"
    for suffix in [
        "jpg",
        "jpeg",
        "jpe",
        "jfif",
        "png",
        "bmp",
        "pgm",
        "ppm",
        "pbm",
        "pnm",
        "tif",
        "tiff",
        "webp",
        "gif",
        "avif",
        "heic",
    ]
)
# Pillow's other decoders include one that runs Ghostscript.
_FORMATS = ("JPEG", "PNG", "PPM", "BMP", "GIF", "TIFF", "WEBP", "AVIF")


@runtime_checkable
class Source(Protocol):
    """Where a dataset's pixels come from. It must pickle, and be safe to read from several threads."""

    def __len__(self) -> int: ...

    def read(self, rows: np.ndarray) -> list[np.ndarray | None]:
        """The images at these positions; None for a damaged one."""

    def contents(self, rows: np.ndarray) -> Iterator[bytes]:
        """Bytes that change whenever one of these images does."""

    def path(self, row: int) -> str | None:
        """The file that holds this image, if one does."""


@dataclass(frozen=True, eq=False)
class Images:
    """A sequence of paths, encoded files, PIL images or uint8 arrays."""

    items: Sequence[Any] | np.ndarray

    def __len__(self) -> int:
        return len(self.items)

    def read(self, rows: np.ndarray) -> list[np.ndarray | None]:
        return [read_image(self.items[row]) for row in rows.tolist()]

    def contents(self, rows: np.ndarray) -> Iterator[bytes]:
        for row in rows.tolist():
            item = self.items[row]
            if isinstance(item, str):
                yield file_digest(item)
            elif (pixels := read_image(item)) is not None:
                yield str(pixels.shape).encode() + pixels.tobytes()

    def path(self, row: int) -> str | None:
        item = self.items[row] if isinstance(self.items, list) else None
        return item if isinstance(item, str) else None


def file_digest(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            digest = hashlib.sha256()
            while block := file.read(1 << 16):
                digest.update(block)
            return digest.digest()
    except OSError:
        return b"unreadable"


def check_size(width: int, height: int, name: object) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"{name} is {width}×{height}; scale it to {MAX_PIXELS:,} pixels or fewer.")


def read_image(item: Any) -> np.ndarray | None:
    """A path, encoded file, PIL image or array as new uint8 H×W×C pixels, upright; None if it is damaged."""
    if isinstance(item, Image.Image):
        return _pixels(ImageOps.exif_transpose(item))
    if not isinstance(item, str | os.PathLike | bytes):
        return None if item is None else as_pixels(item).copy()
    file, name = (io.BytesIO(item), "An image") if isinstance(item, bytes) else (item, item)
    try:
        with Image.open(file, formats=_FORMATS) as image:
            check_size(*image.size, name)
            image.load()
            return _pixels(ImageOps.exif_transpose(image) if "exif" in image.info else image)
    except Image.DecompressionBombError as error:
        raise InputError(f"{name} is too large; scale it to {MAX_PIXELS:,} pixels or fewer.") from error
    except (InputError, MemoryError):
        raise
    except Exception:  # Pillow's decoders raise many kinds of error on damaged files.
        return None


def as_pixels(array: Any) -> np.ndarray:
    """A checked H×W×C view of one image."""
    pixels = np.asarray(array)
    if pixels.dtype != np.uint8:
        raise InputError(
            f"Found an image of type {pixels.dtype}; give uint8 pixels from 0 to 255, "
            "and leave normalisation to the auditor's mean and std."
        )
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or not pixels.size:
        raise InputError(f"Found an image of shape {np.shape(array)}; expected H×W or H×W×C, channels last.")
    check_size(pixels.shape[1], pixels.shape[0], "An image")
    return pixels[..., :3]


def _pixels(image: Image.Image) -> np.ndarray:
    if image.mode == "F":
        raise InputError("Found an image of floats, whose range is unknown; save it with 8 or 16 bits.")
    if image.mode.startswith("I"):
        # Pillow's own conversion clips 16-bit pixels at 255.
        return ((np.asarray(image, np.int64).clip(0, 65535) + 128) // 257).astype(np.uint8)[..., None]
    if image.mode not in ("L", "RGB"):
        image = image.convert("L" if image.mode in ("1", "LA") else "RGBA").convert(
            "L" if image.mode in ("1", "LA") else "RGB"
        )
    return np.frombuffer(bytearray(image.tobytes()), np.uint8).reshape(image.height, image.width, -1)
