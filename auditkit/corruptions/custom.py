"""A user's function or Albumentations transform as a corruption."""

import copy
import inspect
import random
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image

from auditkit.core.errors import InputError, unknown
from auditkit.corruptions.batch import draws
from auditkit.corruptions.protocol import Corrupted, severities

_PARTS = ("eyes", "nose", "mouth")
_IDENTITY = np.eye(2, 3)
_GLOBAL_GENERATORS = threading.Lock()

# Takes an image, a severity and a seed; gives the result and its map, which is None if nothing was said.
_Call = Callable[[np.ndarray, int, int], tuple[Any, Any]]


@dataclass(frozen=True)
class Custom:
    """A corruption of your own.

    Args:
        transform: An Albumentations transform, or a function of a uint8 H×W×C image. A function may also take
            `severity` and `rng`, a NumPy generator seeded for the sample or its clip. It returns a uint8 image or,
            if it moves the face, the image and the 2×3 affine map from old points to new, in pixels.
        name: The condition's name in a report. By default the function's or the transform's.
        levels: Severities from 1 to 5. By default 1, 3 and 5 for a function that takes `severity`, and otherwise 1.
        covers: What it hides, among "eyes", "nose" and "mouth".

    >>> Custom(lambda image, severity: image >> severity, name="darker").levels
    (1, 3, 5)
    """

    transform: Callable[..., Any]
    name: str = ""
    levels: Sequence[int] = ()
    covers: Collection[str] = ()

    slips = False

    def __post_init__(self) -> None:
        if not callable(self.transform) or isinstance(self.transform, type):
            raise InputError(
                f"A corruption is a name, a function or a transform object, not {self.transform!r}."
            )
        inner = getattr(self.transform, "func", self.transform)
        name = self.name or getattr(inner, "__name__", type(inner).__name__).replace("<lambda>", "custom")
        if _comes_from(self.transform, "torchvision"):
            raise InputError(
                f"{name} would ignore a NumPy image; wrap it in a function that converts the image."
            )
        graded = "severity" in _extras(self.transform, name)
        levels = severities(name, self.levels) or ((1, 3, 5) if graded else (1,))
        if len(levels) > 1 and not graded:
            raise InputError(f"{name} has no argument named severity, so it can run at only one level.")
        covers = (self.covers,) if isinstance(self.covers, str) else tuple(self.covers)
        for part in set(covers) - set(_PARTS):
            raise unknown("part of a face", part, _PARTS)
        for field, value in (("name", name), ("levels", levels), ("covers", covers)):
            object.__setattr__(self, field, value)

    def hides(self, level: float, located: bool = True) -> frozenset[str]:
        return frozenset(self.covers)

    def apply(
        self,
        images: Sequence[np.ndarray],
        level: float,
        keys: np.ndarray,
        eyes: np.ndarray | None = None,
        *,
        boxes: np.ndarray | None = None,
        follow: bool = True,
    ) -> Corrupted:
        if _comes_from(self.transform, "albumentations"):
            call = _albumentations(self.transform, follow)
        else:
            call = _function(self.transform, _extras(self.transform, self.name))
        corrupted, maps = [], np.tile(_IDENTITY, (len(images), 1, 1))
        seeds = (draws(self.name, keys, 1)[:, 0] * 2**31).long().tolist()
        with _restored_generators():
            for row, (image, seed) in enumerate(zip(images, seeds, strict=True)):
                for reseed in (random.seed, np.random.seed, torch.default_generator.manual_seed):
                    reseed(seed)
                try:
                    result, moved = call(image.copy(), int(level), seed)
                except Exception as error:
                    raise InputError(
                        f"The corruption {self.name} failed on a uint8 image of shape {image.shape}: {error!r}."
                    ) from error
                corrupted.append(self._checked(result))
                if follow and (moved is not None or corrupted[-1].shape[:2] != image.shape[:2]):
                    maps[row] = self._checked_map(moved)
        return corrupted, None if (maps == _IDENTITY).all() else maps

    def _checked(self, result: Any) -> np.ndarray:
        image = np.asarray(result)
        if (
            image.dtype != np.uint8
            or not image.size
            or image.ndim < 2
            or image.shape[2:] not in ((), (1,), (3,))
        ):
            found = "None" if result is None else f"{image.dtype} of shape {image.shape}"
            raise InputError(
                f"The corruption {self.name} returned {found}; it must return a uint8 H×W×C image, grey or RGB."
            )
        return np.atleast_3d(image).copy()

    def _checked_map(self, moved: Any) -> np.ndarray:
        if np.shape(moved) != (2, 3) or not np.isfinite(moved).all():
            raise InputError(
                f"The corruption {self.name} moves or resizes the face, and no 2×3 map says how, so keypoints "
                "and face boxes cannot follow; return (image, map) from a function, or use an affine transform."
            )
        return moved


def _comes_from(transform: object, package: str) -> bool:
    return any(kind.__module__.partition(".")[0] == package for kind in type(transform).__mro__)


def _extras(transform: Callable[..., Any], name: str) -> set[str]:
    """Which of `severity` and `rng` a function takes."""
    if _comes_from(transform, "albumentations"):
        return set()
    try:
        signature = inspect.signature(transform)
    except ValueError:  # some compiled functions have none
        return set()
    extras = {"severity", "rng"} & set(signature.parameters)
    try:
        signature.bind(None, **dict.fromkeys(extras))
    except TypeError as error:
        raise InputError(
            f"The corruption {name} takes {signature}; it must take an image, and may take severity and rng."
        ) from error
    return extras


def _function(function: Callable[..., Any], extras: set[str]) -> _Call:
    def call(image: np.ndarray, severity: int, seed: int) -> tuple[Any, Any]:
        offered = {"severity": severity, "rng": np.random.default_rng(seed)}
        result = function(image, **{name: offered[name] for name in extras})
        picture, moved = result if isinstance(result, tuple) else (result, None)
        return picture, moved

    return call


def _albumentations(transform: Any, follow: bool) -> _Call:
    import albumentations

    transform = copy.deepcopy(transform)
    transform.p = 1.0  # the usual 0.5 would leave half of the images clean, and the result optimistic
    pipeline = albumentations.Compose([transform], mask_interpolation=1)

    def call(image: np.ndarray, severity: int, seed: int) -> tuple[Any, Any]:
        pipeline.set_random_seed(seed)
        grey = image.shape[2] == 1
        inputs = {"image": image.repeat(3, axis=2) if grey else image}  # many transforms refuse grey
        if follow:
            # A mask that holds each pixel's own coordinates shows where every pixel went.
            y, x = np.indices(image.shape[:2], np.float32)
            inputs["mask"] = np.dstack([x, y, np.ones_like(x)])
        outputs = pipeline(**inputs)
        result = outputs["image"]
        if grey and result.dtype == np.uint8:
            result = Image.fromarray(result).convert("L")
        moved = follow and not np.array_equal(outputs["mask"], inputs["mask"])
        return result, _fit_map(outputs["mask"]) if moved else None

    return call


def _fit_map(origins: np.ndarray) -> np.ndarray:
    """The affine map that explains H×W×3 `origins` (x, y, 1), or NaN if none does within a pixel."""
    # The rim may be padding, reflected or plain, so only the middle is read.
    rows, columns = (np.linspace(0.3 * n, 0.7 * n, 12).astype(int) for n in origins.shape[:2])
    new = np.stack(np.meshgrid(columns, rows), axis=-1).reshape(-1, 2)
    old = origins[new[:, 1], new[:, 0]].astype(float)
    real = np.abs(old[:, 2] - 1) < 1e-4
    fitted, _, rank, _ = np.linalg.lstsq(old[real], new[real])
    fits = rank == 3 and np.abs(old[real] @ fitted - new[real]).max() < 1
    return fitted.T if fits else np.full((2, 3), np.nan)


@contextmanager
def _restored_generators() -> Iterator[None]:
    """Lets the global generators be seeded for each sample, and restores them on exit."""
    with _GLOBAL_GENERATORS, torch.random.fork_rng(devices=[]):
        python, numpy = random.getstate(), np.random.get_state()
        try:
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)
