"""The public data behind each bundled model, with its terms and faults as the cards state them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from auditkit.datasets import Dataset, load_dataset

from ..training import Datasets

CEW = "CEW (Song, Tan, Liu and Chen, 2014) is for research only."
MRL = "MRL Eye (Fusek, 2018; a subset) states no terms."
MUCT = "MUCT (Milborrow, Morkel and Nicolls, 2010) forbids reproducing its images in public."
LFW = "LFW (Huang, Ramesh, Berg and Learned-Miller, 2007; a subset) states no licence."
CEW_FAULTS = (
    "CEW's open eyes come from LFW and its closed eyes from other web pictures, so the source gives the class "
    "away and its scores are optimistic. Its closed faces have no names, so each counts as a person. The faces are "
    "crops rebuilt from a public copy. A closed eye in one frame is not drowsiness."
)
LFW_FAULTS = "LFW shows public figures in press photographs, mostly light-skinned men."
# The side of an eye crop, as a share of the distance between the eyes.
EYE_FRAMINGS = (0.6, 1.0)


@dataclass(frozen=True)
class TrainingSource:
    purpose: str
    terms: str
    faults: str
    read: Callable[[Path], Datasets]  # from the folder that holds the datasets
    paper: str | None = None  # the recipe at the paper's size
    untested: tuple[str, ...] = ()  # datasets that only add to training


def eye_crops(faces: Dataset, centres: pd.DataFrame) -> Dataset:
    """Each face's two eyes at each of `EYE_FRAMINGS`, with the face's class and subject.

    `centres` has a row for each face: `L_x, L_y, R_x, R_y`.
    """
    eyes = centres[["L_x", "L_y", "R_x", "R_y"]].to_numpy(float).reshape(-1, 2, 2)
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


def _folders(*names: str) -> Callable[[Path], Datasets]:
    return lambda root: {name: load_dataset(root / name) for name in names}


def _eyes(root: Path) -> Datasets:
    faces = load_dataset(root / "cew_faces")
    centres = pd.read_csv(root / "cew_faces_eye_centres.csv", index_col="path")
    crops = eye_crops(faces, centres.loc[[f"cew_faces/{name}" for name in faces.ids]])
    return {**_folders("cew_eyes", "mrl_eyes")(root), "eyes cut from cew_faces": crops}


def _identities(root: Path) -> Datasets:
    muct = load_dataset(root / "muct15")
    return {"lfw": load_dataset(root / "lfw"), "muct15": muct.replace(targets=muct.subjects, points=None)}


def _keypoints(paper: str) -> TrainingSource:
    return TrainingSource(
        "Places Kaggle's 15 points on a tightly cropped face.",
        MUCT,
        "muct15 is MUCT cropped to Kaggle's framing, with 15 of its 76 points: adults in one studio, near frontal.",
        _folders("muct15"),
        paper,
    )


_DROWSY = "Tells closed eyes from open ones in a cropped face."
SOURCES = {
    "landmarks5-cnn": TrainingSource(
        "Places five points on a face that fills a quarter of the image's width or more, for alignment.",
        f"{LFW} Its five points are by Sun, Wang and Tang (2013). {MUCT}",
        f"{LFW_FAULTS} It has seen no profiles, and gives five points even where there is no face.",
        _folders("lfw_points5", "muct15"),
    ),
    "eyes-cnn": TrainingSource(
        "Tells a closed eye from an open one in a crop of one eye, in visible or infrared light.",
        f"{CEW} {MRL}",
        f"{CEW_FAULTS} The eyes cut from cew_faces carry their face's class, at computed centres. "
        "MRL has only 30 people here, and its frames are near duplicates.",
        _eyes,
        untested=("eyes cut from cew_faces",),
    ),
    "drowsiness-cnn": TrainingSource(_DROWSY, CEW, CEW_FAULTS, _folders("cew_faces")),
    "drowsiness-resnet": TrainingSource(
        f"{_DROWSY} The file holds the head; the frozen ImageNet backbone downloads through timm.",
        f"{CEW} The backbone has its own terms.",
        CEW_FAULTS,
        _folders("cew_faces"),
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
        lambda root: {"lfw": load_dataset(root / "lfw").filter(min_images=25)},
        "recognition-capsnet-paper",
    ),
    "recognition-cnn": TrainingSource(
        "Gives a 128-number embedding of a face, to compare by cosine.",
        f"{LFW} {MUCT}",
        f"{LFW_FAULTS} It learnt from a few hundred people, so it is far weaker than a production recogniser.",
        _identities,
        untested=("muct15",),
    ),
}
