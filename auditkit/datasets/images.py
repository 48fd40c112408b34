"""Files and arrays as uint8 H×W×C pixels, grey or RGB."""

import contextlib
import hashlib
import io
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from PIL import Image, ImageOps

from auditkit.errors import InputError

try:
    import simplejpeg
except ImportError:  # It only saves time, so a machine without it can still audit.
    simplejpeg = None

MAX_PIXELS = 80_000_000
MAX_IMAGE_BYTES = 2**29
# HEIC is listed although Pillow cannot read it, so that such files are counted as unreadable, not overlooked.
IMAGE_SUFFIXES: tuple[str, ...] = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".pgm", ".ppm", ".pnm")
IMAGE_SUFFIXES += (".tif", ".tiff", ".gif", ".webp", ".avif", ".heic")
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

    items: Any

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
    if isinstance(item, bytes):
        return _decode(item, "An image")
    try:
        with open(item, "rb", buffering=0) as file:
            if (size := os.fstat(file.fileno()).st_size) > MAX_IMAGE_BYTES:
                raise InputError(f"{item} has {size:,} bytes; an image may have {MAX_IMAGE_BYTES:,} at most.")
            return _decode(file.read(), item)
    except OSError:
        return None


def _decode(data: bytes, name: object) -> np.ndarray | None:
    # The same pixels as Pillow's in half the time or less. Turned, CMYK and damaged files are left to Pillow.
    if simplejpeg and data.startswith(b"\xff\xd8") and data.find(b"Exif\0", 0, 1 << 17) < 0:
        with contextlib.suppress(ValueError, KeyError):
            height, width, space, _ = simplejpeg.decode_jpeg_header(data)
            if space in ("Gray", "YCbCr") and height * width <= MAX_PIXELS:
                return simplejpeg.decode_jpeg(data, "GRAY" if space == "Gray" else "RGB")
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            check_size(*image.size, name)
            image.load()
            return _pixels(ImageOps.exif_transpose(image) if "exif" in image.info else image)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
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


def as_picture(image: np.ndarray) -> Image.Image:
    """uint8 H×W×C pixels, grey or RGB, as Pillow takes them."""
    return Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)


def _pixels(image: Image.Image) -> np.ndarray:
    if image.mode == "F":
        raise InputError("Found an image of floats, whose range is unknown; save it with 8 or 16 bits.")
    if image.mode.startswith("I"):
        # Pillow's own conversion clips 16-bit pixels at 255.
        return ((np.asarray(image, np.int64).clip(0, 65535) + 128) // 257).astype(np.uint8)[..., None]
    if image.mode in ("1", "LA"):
        image = image.convert("L")
    elif image.mode not in ("L", "RGB"):
        image = image.convert("RGBA").convert("RGB")  # Directly, a palette with transparency gives a warning.
    return np.frombuffer(bytearray(image.tobytes()), np.uint8).reshape(image.height, image.width, -1)
