"""The public data behind each bundled model, with its terms and faults as the cards state them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from auditkit.datasets import Dataset, drowsy_targets

from ..training import RECIPES, Datasets
from ..training.examples import Weights
from .public_data import EYE_COLUMNS, Load, blink_test
from .swapped_eyes import swapped_eyes
from .turned_faces import infrared_faces, turned_faces

CEW = "CEW (Song, Tan, Liu and Chen, 2014) is for research only."
MRL = "MRL Eye (Fusek, 2018; a subset) states no terms."
MUCT = "MUCT (Milborrow, Morkel and Nicolls, 2010) forbids reproducing its images in public."
LFW = "LFW (Huang, Ramesh, Berg and Learned-Miller, 2007; a subset) states no licence."
ZJU = "It was tested on ZJU Eyeblink (Pan, Sun, Wu and Lao, 2007; re-encoded), labelled by Fogelton and Benesova."
ZJU_TEST = (
    "On zju_blinks, fully shut eyes stand against frames outside blinks, in the dataset's boxes, so half-shut eyes are "
    "not tested. The result is on its ten even-numbered people; the other ten chose the recipe."
)
CEW_FAULTS = (
    "CEW's open eyes come from LFW and its closed eyes from other web pictures, so the source gives the class "
    "away and its scores are optimistic. Its closed faces have no names, so each counts as a person. The faces are "
    "crops rebuilt from a public copy. A closed eye in one frame is not drowsiness."
)
LFW_FAULTS = "LFW shows public figures in press photographs, mostly light-skinned men."
# The side of an eye crop, as a share of the distance between the eyes.
EYE_FRAMINGS = (0.6, 1.0)


@dataclass(frozen=True)
class Refinement:
    """A further stage of training: how its recipe differs from the first, and its synthetic data and weights."""

    changes: Mapping[str, Any]
    synthesise: Callable[[Datasets], tuple[Datasets, Weights]]  # from the training part alone


@dataclass(frozen=True)
class TrainingSource:
    purpose: str
    terms: str
    faults: str
    folders: tuple[str, ...]
    paper: str | None = None  # the recipe at the paper's size
    untested: tuple[str, ...] = ()  # datasets that only add to training
    prepare: Callable[[Datasets], Datasets] = dict
    refinements: tuple[Refinement, ...] = ()
    sampling: str | None = None  # the refinements' weights, in words for the card
    boxed_tests: Callable[[Load], Datasets] | None = None  # never trained on, and cropped by their face boxes

    def read(self, load: Load) -> Datasets:
        return self.prepare({name: load(name) for name in self.folders})


def eye_crops(faces: Dataset) -> Dataset:
    """Each face's two eyes at each of `EYE_FRAMINGS`, with the face's class and subject.

    The faces have the attributes `EYE_COLUMNS`.
    """
    eyes = faces.attributes[EYE_COLUMNS].to_numpy(float).reshape(-1, 2, 2)[:, ::-1]
    crops = []
    for image, pair in zip(faces.read(), eyes, strict=True):
        picture = Image.fromarray(np.squeeze(np.asarray(image))).convert("L")
        for reach in np.linalg.norm(pair[0] - pair[1]) * np.array(EYE_FRAMINGS) / 2:
            for x, y in pair + 0.5:
                box = (x - reach, y - reach, x + reach, y + reach)
                crops.append(
                    picture.transform((40, 40), Image.Transform.EXTENT, box, Image.Resampling.BICUBIC)
                )
    each = faces.select(np.repeat(np.arange(len(faces)), 2 * len(EYE_FRAMINGS)))
    return Dataset(np.array(crops), each.targets, subjects=each.subjects, ids=each.ids)


def _with_eye_crops(read: Datasets) -> Datasets:
    return {name: read[name] for name in ("cew_eyes", "mrl_eyes")} | {
        "eyes cut from cew_faces": eye_crops(read["cew_faces"])
    }


def _as_identities(read: Datasets) -> Datasets:
    return {**read, "muct15": read["muct15"].replace(targets=read["muct15"].subjects, points=None)}


def _profiles_and_infrared(training: Datasets, muct_weight: float = 1.0) -> tuple[Datasets, Weights]:
    faces = training["lfw_points5"]
    synthetic = {
        "lfw_points5 turned (synthetic)": turned_faces(faces, 3),
        "lfw_points5 as infrared (synthetic)": infrared_faces(faces),
    }
    return synthetic, {
        "lfw_points5": np.full(len(faces), 3.0),
        "muct15": np.full(len(training["muct15"]), muct_weight),
    }


def _other_eyes(
    training: Datasets, copies: int, closed_weight: float | None = None
) -> tuple[Datasets, Weights]:
    faces = training["cew_faces"]
    synthetic = {"cew_faces with swapped eyes (synthetic)": swapped_eyes(faces, [faces], copies)}
    if closed_weight is None:
        return synthetic, {}
    both = {**training, **synthetic}
    return synthetic, {
        name: np.where(drowsy_targets(data.targets), closed_weight, 1) for name, data in both.items()
    }


def _on_other_eyes(
    epochs: int, learning_rate: float, copies: int, closed_weight: float | None = None
) -> Refinement:
    webcam: dict[str, Any] = {
        "zoom": (0.85, 1.3),
        "shear": 0.15,
        "shift": 0.09,
        "light": 0.5,
        "blur": 0.012,
        "fading": 0.4,
    }
    augmentation = replace(RECIPES["drowsiness-cnn"].augmentation, **webcam)
    changes = {"epochs": epochs, "learning_rate": learning_rate, "augmentation": augmentation}
    return Refinement(changes, partial(_other_eyes, copies=copies, closed_weight=closed_weight))


def _drowsiness(
    purpose: str, terms: str, refinements: tuple[Refinement, ...], paper: str | None = None
) -> TrainingSource:
    return TrainingSource(
        purpose,
        f"{terms} {ZJU}",
        f"{CEW_FAULTS} {ZJU_TEST}",
        ("cew_faces",),
        paper,
        refinements=refinements,
        boxed_tests=lambda load: {"zju_blinks": blink_test(load("zju_blinks"))},
    )


def _keypoints(paper: str) -> TrainingSource:
    return TrainingSource(
        "Places Kaggle's 15 points on a tightly cropped face.",
        MUCT,
        "muct15 is MUCT cropped to Kaggle's framing, with 15 of its 76 points: adults in one studio, near frontal.",
        ("muct15",),
        paper,
    )


_MILDER = replace(RECIPES["landmarks5-cnn"].augmentation, rotation=22, zoom=(0.7, 1.4), occlusion=0.2)
_DROWSY = "Tells closed eyes from open ones in a cropped face."
SOURCES = {
    "landmarks5-cnn": TrainingSource(
        "Places five points on a face that fills a quarter of the image's width or more, for alignment.",
        f"{LFW} Its five points are by Sun, Wang and Tang (2013). {MUCT}",
        f"{LFW_FAULTS} Its only profiles and infrared faces were synthetic, and no labelled real ones have tested it. "
        "In profile it also places the hidden eye and mouth corner. It gives five points even where there is no face.",
        ("lfw_points5", "muct15"),
        sampling="After the first stage, lfw_points5 had a weight of 3; in the last, muct15 had 4.",
        refinements=(
            Refinement({"epochs": 14, "learning_rate": 2e-3}, _profiles_and_infrared),
            # The new faces cost some precision on MUCT's, which this wins back.
            Refinement(
                {"epochs": 3, "learning_rate": 6e-4, "augmentation": _MILDER},
                partial(_profiles_and_infrared, muct_weight=4.0),
            ),
        ),
    ),
    "eyes-cnn": TrainingSource(
        "Tells a closed eye from an open one in a crop of one eye, in visible or infrared light.",
        f"{CEW} {MRL}",
        f"{CEW_FAULTS} The eyes cut from cew_faces carry their face's class, at computed centres. "
        "MRL has only 30 people here, and its frames are near duplicates.",
        ("cew_eyes", "mrl_eyes", "cew_faces"),
        untested=("eyes cut from cew_faces",),
        prepare=_with_eye_crops,
    ),
    "drowsiness-cnn": replace(
        _drowsiness(
            _DROWSY,
            CEW,
            (_on_other_eyes(5, 2e-3, 6, 1.5), _on_other_eyes(3, 3e-4, 1, 1.5)),
        ),
        sampling="After the first stage, closed eyes were drawn 1.5 times as often as open ones.",
    ),
    "drowsiness-resnet": _drowsiness(
        f"{_DROWSY} The file holds the head; the frozen ImageNet backbone downloads through timm.",
        f"{CEW} The backbone has its own terms.",
        (_on_other_eyes(3, 2e-3, 3),),
        "drowsiness-resnet-paper",
    ),
    **{
        f"keypoints-{name}": _keypoints(f"keypoints-{name}-paper")
        for name in ("capsnet", "capsnet-uniform", "wideresnet", "simplecnn")
    },
    "recognition-capsnet": TrainingSource(
        "Names which of the 42 LFW people with 25 images or more a photograph shows. It knows nobody else.",
        LFW,
        f"{LFW_FAULTS} A fifth of the images show one man, and photographs of one event can lie on both sides.",
        ("lfw",),
        "recognition-capsnet-paper",
        prepare=lambda read: {"lfw": read["lfw"].filter(min_images=25)},
    ),
    "recognition-cnn": TrainingSource(
        "Gives a 128-number embedding of a face, to compare by cosine.",
        f"{LFW} {MUCT}",
        f"{LFW_FAULTS} It learnt from a few hundred people, so it is far weaker than a production recogniser.",
        ("lfw", "muct15"),
        untested=("muct15",),
        prepare=_as_identities,
    ),
}
