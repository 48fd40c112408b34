"""Each corruption at severity 3, on 2,000 faces at most, and on a tenth as many frames of 640×480.

The peer is the nearest effect in Albumentations, at about the same strength. Its pictures are not the same.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from auditkit.corruptions import NAMES, Builtin
from benchmarks.breadth.case import Case, at_most, peer
from benchmarks.files import Files

FRAME = (640, 480)


def _likenesses(side: int) -> dict[str, list[tuple[str, dict[str, Any]]]]:
    def both(value: float) -> tuple[float, float]:
        return value, value

    noise = ("GaussNoise", {"std_range": both(6 / 255)})
    scales = {"scale_range": both(min(40 / side, 0.5)), "interpolation_pair": {"downscale": 3, "upscale": 1}}
    return {
        "low_resolution": [("Downscale", scales)],
        "defocus": [("Defocus", {"radius": both(round(0.025 * side))})],
        "motion_blur": [("MotionBlur", {"blur_limit": both(round(0.08 * side) | 1)})],
        "low_light": [("RandomBrightnessContrast", {"contrast_limit": both(-0.6)}), noise],
        "overexposure": [("RandomBrightnessContrast", {"contrast_limit": both(0.8)})],
        "glare": [("RandomSunFlare", {"src_radius": side // 3, "method": "physics_based"})],
        "side_light": [("Illumination", {})],
        "hard_shadow": [("RandomShadow", {"num_shadows_limit": (1, 1)})],
        "colour_cast": [("PlanckianJitter", {})],
        "infrared": [("ToGray", {}), ("Illumination", {"mode": "gaussian"}), noise],
        "dirty_lens": [("Spatter", {"mode": "mud"})],
        "jpeg": [("ImageCompression", {"quality_range": (15, 15)})],
        "occlusion": [("Erasing", {"scale": both(0.09)})],
        "roll": [("Rotate", {"limit": both(10), "border_mode": 1})],
        "shift": [("Affine", {"translate_percent": 0.07, "interpolation": 0, "border_mode": 1})],
    }


def has_peer(name: str) -> bool:
    return name in _likenesses(1)


def _images(files: Files, framed: bool) -> list[np.ndarray]:
    pictures = (Image.open(files.folder / name) for name in files.labels()["path"])
    return [np.array(picture.resize(FRAME) if framed else picture) for picture in pictures]


def ours(files: Files, framed: bool, name: str) -> Callable[[], object]:
    images, corruption = _images(files, framed), Builtin(name)
    corruption.apply(images[:2], 3, np.arange(2))
    return partial(corruption.apply, images, 3, np.arange(len(images)))


def theirs(files: Files, framed: bool, name: str) -> Callable[[], object]:
    import albumentations

    images = _images(files, framed)
    effects = _likenesses(len(images[0]))[name]
    transform = albumentations.Compose([getattr(albumentations, kind)(p=1, **how) for kind, how in effects])
    transform(image=images[0])
    return lambda: [transform(image=image)["image"] for image in images]


def cases(files: Files) -> Iterator[Case]:
    files = at_most(files, 2000)
    for framed, some in ((False, files), (True, at_most(files, max(files.count // 10, 1)))):
        for name in NAMES:
            given = some, framed, name
            other = peer("albumentations", partial(theirs, *given)) if has_peer(name) else None
            yield Case(
                f"corruption/{name}/{'frames' if framed else 'faces'}",
                some.count,
                partial(ours, *given),
                other,
            )
