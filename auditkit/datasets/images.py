"""Files and arrays as uint8 H×W×C pixels, grey or RGB."""

import contextlib
import hashlib
import io
import os
import re
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from PIL import ExifTags, Image, ImageOps

from auditkit.core.errors import InputError
from auditkit.datasets.bit_depth import BitDepth, measure_bit_depth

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
_MEASURING = threading.Lock()


@runtime_checkable
class ImageSource(Protocol):
    """Where a dataset's pixels come from. It must pickle, and be safe to read from several threads."""

    def __len__(self) -> int: ...

    def read(self, rows: np.ndarray) -> list[np.ndarray | None]:
        """The images at these positions; None for a damaged one."""

    def contents(self, rows: np.ndarray) -> Iterator[bytes]:
        """Bytes that change whenever one of these images does."""

    def path(self, row: int) -> str | None:
        """The file that holds this image, if one does."""


class Decoded(NamedTuple):
    """Upright H×W×C pixels, uint8 or uint16, and the EXIF orientation that was applied to them."""

    pixels: np.ndarray
    orientation: int = 1


@dataclass(eq=False)
class Images:
    """A sequence of paths, encoded files, PIL images or uint8 arrays.

    `bits` is how many bits its 16-bit images use. It is measured on all of them together, so that a dark
    frame stays dark.
    """

    items: Any
    bits: int | None = None

    def __len__(self) -> int:
        return len(self.items)

    def read(self, rows: np.ndarray, *, refuse_turned: bool = False) -> list[np.ndarray | None]:
        return [self._read(row, refuse_turned) for row in rows.tolist()]

    def contents(self, rows: np.ndarray) -> Iterator[bytes]:
        # The scale of 16-bit images also depends on those that are left out.
        partial, has_16_bit = len(np.unique(rows)) < len(self), False
        for row in rows.tolist():
            item = self.items[row]
            has_16_bit = has_16_bit or (partial and _is_16_bit(item))
            if isinstance(item, str):
                yield file_digest(item)
            elif (image := decoded(item)) is not None:
                yield str(image.pixels.shape).encode() + image.pixels.tobytes()
        if has_16_bit:
            yield f"{self._measured_bits()} bits".encode()

    def subset(self, rows: np.ndarray) -> "Images":
        """Only these images, which read as they do among the rest."""
        items = [self.items[row] for row in rows.tolist()]
        return Images(items, self._measured_bits() if any(map(_is_16_bit, items)) else None)

    def orientations(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each image's EXIF orientation, and its displayed width and height."""
        found = np.ones((len(rows), 3), int)
        for place, row in enumerate(rows.tolist()):
            if (image := decoded(self.items[row])) is not None:
                found[place] = image.orientation, *image.pixels.shape[1::-1]
        return found[:, 0], found[:, 1:]

    def _read(self, row: int, refuse_turned: bool) -> np.ndarray | None:
        if (image := decoded(self.items[row])) is None:
            return None
        if refuse_turned and image.orientation != 1:
            raise InputError(
                f"{self.path(row) or f'Image {row}'} is turned by an EXIF tag, and labelling tools differ on "
                'whether keypoints and boxes turn with it; give the dataset exif="displayed" if they are in pixels '
                'of the image as a viewer shows it, or exif="stored" if they are in pixels as the file stores them.'
            )
        if image.pixels.dtype == np.uint8:
            return image.pixels
        return _eight_bits(image.pixels, self._measured_bits())

    def depth_notes(self) -> list[str]:
        """A note on the scale of 16-bit files. Only a few headers are read, so that other datasets load quickly."""
        if not isinstance(self.items, list) or not any(map(_is_16_bit, self.items[:: 1 + len(self) // 16])):
            return []
        depth = self._measure_depth()
        self.bits = depth.bits
        return [depth.note]

    def _measured_bits(self) -> int:
        with _MEASURING:
            if self.bits is None:
                self.bits = self._measure_depth().bits
            return self.bits

    def _measure_depth(self) -> BitDepth:
        items = ((self.path(row), self.items[row]) for row in range(len(self)))
        images = ((path, decoded(item)) for path, item in items if _is_16_bit(item))
        return measure_bit_depth((path, image.pixels) for path, image in images if image)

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
    """Decode one image, upright.

    Args:
        item: A path, an encoded file's bytes, a PIL image or a uint8 array. 16 bits are scaled over their full
            range, since one image does not tell how many its camera uses.

    Returns:
        New uint8 H×W×C pixels, grey or RGB; None if the file is damaged.
    """
    if (image := decoded(item)) is None:
        return None
    return image.pixels if image.pixels.dtype == np.uint8 else _eight_bits(image.pixels, 16)


def decoded(item: Any) -> Decoded | None:
    if isinstance(item, Image.Image):
        orientation = _orientation(item)
        return Decoded(_pixels(ImageOps.exif_transpose(item)), orientation)
    if not isinstance(item, str | os.PathLike | bytes):
        return None if item is None else Decoded(as_pixels(item).copy())
    if isinstance(item, bytes):
        return _decode(item, "An image")
    try:
        with open(item, "rb", buffering=0) as file:
            if (size := os.fstat(file.fileno()).st_size) > MAX_IMAGE_BYTES:
                raise InputError(f"{item} has {size:,} bytes; an image may have {MAX_IMAGE_BYTES:,} at most.")
            return _decode(file.read(), item)
    except OSError:
        return None


def _decode(data: bytes, name: object) -> Decoded | None:
    # The same pixels as Pillow's in half the time or less. Turned, CMYK and damaged files are left to Pillow.
    if simplejpeg and data.startswith(b"\xff\xd8") and data.find(b"Exif\0", 0, 1 << 17) < 0:
        with contextlib.suppress(ValueError, KeyError):
            height, width, space, _ = simplejpeg.decode_jpeg_header(data)
            if space in ("Gray", "YCbCr") and height * width <= MAX_PIXELS:
                return Decoded(simplejpeg.decode_jpeg(data, "GRAY" if space == "Gray" else "RGB"))
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            check_size(*image.size, name)
            color_16_bit = _has_16_bit_color(image)
            found = _upright(image)
        if not color_16_bit:
            return found
        return Decoded(found.pixels.astype(np.uint16) << 8 | _low_bytes(data), found.orientation)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise InputError(f"{name} is too large; scale it to {MAX_PIXELS:,} pixels or fewer.") from error
    except (InputError, MemoryError):
        raise
    except Exception:  # Pillow's decoders raise many kinds of error on damaged files.
        return None


def _upright(image: Any) -> Decoded:
    # Pillow turns a TIFF image as it loads it, and then drops the tag.
    orientation = _orientation(image) if image.format == "TIFF" else 1
    image.load()
    if "exif" in image.info:
        orientation = max(orientation, _orientation(image))
        image = ImageOps.exif_transpose(image)
    return Decoded(_pixels(image), orientation)


def _orientation(image: Image.Image) -> int:
    tag = image.getexif().get(ExifTags.Base.Orientation, 1)
    return int(tag) if tag in range(1, 9) else 1


def _has_16_bit_color(image: Any) -> bool:
    return image.mode.startswith("RGB") and any(re.search(r"RGB\w?;16[BLN]", str(t.args)) for t in image.tile)


def _low_bytes(data: bytes) -> np.ndarray:
    """Pillow keeps only the high byte of 16-bit colour. Told the other byte order, it keeps the low one."""
    other = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}

    def swapped(args: Any) -> Any:
        return args[:-1] + other[args[-1]] if isinstance(args, str) else (swapped(args[0]), *args[1:])

    with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
        image.tile = [tile._replace(args=swapped(tile.args)) for tile in image.tile]
        return _upright(image).pixels


def _is_16_bit(item: Any) -> bool:
    """Whether an image has 16 bits a channel, from its header."""
    if isinstance(item, Image.Image):
        return item.mode.startswith("I")
    if not isinstance(item, str | os.PathLike | bytes):
        return False
    try:
        with io.BytesIO(item) if isinstance(item, bytes) else open(item, "rb", buffering=0) as file:
            head = file.read(25)
            # The commonest formats are known without Pillow, which is slower.
            if head.startswith(b"\xff\xd8") or (head.startswith(b"\x89PNG") and head[24] < 16):
                return False
            image = Image.open(file, formats=_FORMATS)
            return image.mode.startswith("I") or _has_16_bit_color(image)
    except Exception:  # A damaged file, as in _decode.
        return False


def _eight_bits(pixels: np.ndarray, bits: int) -> np.ndarray:
    scaled = (pixels.astype(np.int32) + 128) // 257 if bits == 16 else pixels >> (bits - 8)
    return scaled.clip(max=255).astype(np.uint8)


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
        return np.asarray(image, np.int64).clip(0, 65535).astype(np.uint16)[..., None]
    if image.mode in ("1", "LA"):
        image = image.convert("L")
    elif image.mode not in ("L", "RGB"):
        image = image.convert("RGBA").convert("RGB")  # Directly, a palette with transparency gives a warning.
    return np.frombuffer(bytearray(image.tobytes()), np.uint8).reshape(image.height, image.width, -1)
