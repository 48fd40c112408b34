"""Try to name the people in a report's pictures, on the `lfw` folder of AUDITKIT_DATA.

python benchmarks/privacy.py [--no-dlib] [--model-files]

Five photos of each person are audited, and five others make the gallery. Each figure is how often a matcher's
first choice is right, over chance; for a mean face, anyone in its cell or region is right. dlib's embedding
needs `pip install dlib-bin face-recognition-models`, enrols two of the five photos, and takes some minutes,
so it runs only on cropped faces, where a picture holds the most of a face. `--model-files` runs only the attack
on what a model file keeps of its training images.
"""

import io
import os
import sys
import tempfile
import time
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from PIL import Image
from safetensors.numpy import load_file
from scipy.spatial.distance import cdist
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import RidgeCV

import auditkit as ak
import auditkit_models as models
from auditkit.auditor import analyse
from auditkit.evaluation.reading import hashes_of
from auditkit.synthetic import draw_faces

PHOTOS, ENROLLED_IN_DLIB = 5, 2
# LFW's photos are centred on the face, so one box stands in for a detector that would fail on a blur.
FACE_BOX = (55, 60, 195, 200)
MOST_FOR_DLIB = 160  # different pictures of each kind


class Mirror(torch.nn.Module):
    """The worst model for privacy: its gradient is the image itself. It errs on light images."""

    def forward(self, images):
        return (images.square().mean(dim=(1, 2, 3)) - 0.3) * 20


def scaled(picture, side):
    return picture.resize((side, side), Image.Resampling.BICUBIC)


@cache
def dlib_network():
    import dlib

    folder = Path(find_spec("face_recognition_models").submodule_search_locations[0]) / "models"
    return dlib.face_recognition_model_v1(str(folder / "dlib_face_recognition_resnet_model_v1.dat"))


class Matchers:
    def __init__(self, gallery, owners, whole):
        self.gallery, self.owners, self.whole, self.embedded = gallery, owners, whole, {}

    def embedding(self, picture):
        chip = np.array(scaled(picture, 150).convert("RGB"))
        if (key := hash(chip.tobytes())) not in self.embedded:
            self.embedded[key] = np.array(dlib_network().compute_face_descriptor(chip))
        return self.embedded[key]

    def guesses(self, probes):
        """Each matcher's person for each probe; -1 where dlib was spared it."""
        codes = pd.factorize(np.array([probe.tobytes() for probe in probes], object))[0]
        first = np.unique(codes, return_index=True)[1]
        tried = np.random.default_rng(0).permutation(len(first))[:MOST_FOR_DLIB]
        side, mode = probes[0].width, probes[0].mode
        sharp = [photo.convert(mode) for photo in self.gallery]
        alike = (
            [photo.resize((side, side), Image.Resampling.BILINEAR) for photo in sharp] if side < 48 else sharp
        )
        found = {}
        for name, gallery in (("sharp", sharp), ("alike", alike)):
            known, asked = (
                np.array([np.ravel(scaled(p, 16)) for p in each], float) for each in (gallery, probes)
            )
            distances = cdist(asked, known)
            found[f"pixels {name}"] = self.owners[distances.argmin(axis=1)]
            # A difference may be the face's negative.
            likeness = np.abs(np.nan_to_num(1 - cdist(asked, known, "correlation")))
            found[f"correlation {name}"] = self.owners[likeness.argmax(axis=1)]
            if not self.whole and "--no-dlib" not in sys.argv:
                enrolled = np.flatnonzero(np.arange(len(gallery)) % PHOTOS < ENROLLED_IN_DLIB)
                # The network has seen only colour, so its gallery stays in colour.
                photos = [scaled(self.gallery[row], gallery[row].width) for row in enrolled]
                apart = cdist(
                    [self.embedding(probes[row]) for row in first[tried]], [*map(self.embedding, photos)]
                )
                named = np.full(len(first), -1)
                named[tried] = self.owners[enrolled[apart.argmin(axis=1)]]
                found[f"dlib {name}"] = named[codes]
        trained = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.01).fit(known, self.owners)
        found["trained"] = trained.predict(asked)
        # One who knows the method gives each gallery photo its nearest picture, and counts the votes.
        votes = np.zeros((len(first), self.owners.max() + 1))
        np.add.at(votes, (distances[first].argmin(axis=0), self.owners), 1)
        found["votes"] = votes.argmax(axis=1)[codes]
        return found

    def over_chance(self, probes, people):
        """`people` holds, for each probe, everyone who counts as a right answer."""
        chance = np.array([len(own) for own in people]) / (self.owners.max() + 1)
        return {"pictures": len(probes), "by chance": chance.sum()} | {
            name: sum(guess in own for guess, own in zip(guesses, people, strict=True))
            / chance[guesses >= 0].sum()
            for name, guesses in self.guesses(probes).items()
        }


def audit(datasets, faces, **settings):
    settings = {"attacks": [], "corruptions": [], "layouts": ["pca", "weak"], "progress": False} | settings
    return ak.Auditor(Mirror(), ak.Drowsiness(), size=(64, 64)).run(datasets, faces=faces, **settings)


def stored(report, owners):
    """Each kind of picture, and who is in each; `owners` has each dataset's people by row."""
    cells = report.tables["layouts"]
    cells = cells.assign(
        key=cells["layout"] + ":" + cells["cell_x"].astype(str) + ":" + cells["cell_y"].astype(str)
    )
    regions = report.tables["region_rows"]
    members = pd.concat([cells, regions.assign(key=regions["region"].astype(str))]).groupby(
        ["dataset", "key"]
    )
    kinds = {}
    for each in report.tables["pictures"].itertuples():
        if each.row >= 0:
            rows = [each.row]
            kind = each.kind if each.condition == "clean" else f"{each.kind}, {each.condition}"
        elif each.kind == "saliency":
            rows, kind = (
                report.tables["saliency"].query("dataset == @each.dataset and row >= 0")["row"],
                "mean saliency",
            )
            if each.key != "all":
                name, value = each.key.split("=")
                samples = report.samples[report.samples["dataset"] == each.dataset]
                rows = rows[samples[name].astype(str).to_numpy()[rows] == value]
        else:
            rows, kind = members.get_group((each.dataset, each.key))["row"].astype(int), "cell and region"
        probes, people = kinds.setdefault(kind, ([], []))
        probes.append(Image.open(io.BytesIO(each.image)))
        people.append(set(owners[each.dataset][rows]))
    return kinds


def photos(lfw, whole):
    """The rows chosen for each person, and those photos halved into an audited set and a gallery."""
    rng, names = np.random.default_rng(0), np.unique(lfw.subjects)
    chosen = np.array([rng.permutation(np.flatnonzero(lfw.subjects == name))[: 2 * PHOTOS] for name in names])
    audited, gallery = (
        [
            scaled(Image.fromarray(image).crop(None if whole else FACE_BOX), 96)
            for image in lfw.read(rows.ravel())
        ]
        for rows in np.hsplit(chosen, 2)
    )
    return chosen, audited, gallery


def model_files(lfw):
    """Rebuild the training faces from all that a model file keeps of them, and name their people.

    The attacker knows the method, and learns the way back to pixels from the gallery. They are also told which
    entry is which image's, which the file does not say. The control keeps fingerprints, as format 1 did.
    """
    chosen, learnt, gallery = photos(lfw, whole=False)
    owners = np.repeat(np.arange(len(chosen)), PHOTOS)
    data, known = (ak.Dataset(np.stack(each), owners % 2, subjects=owners) for each in (learnt, gallery))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.safetensors"
        models.train(replace(models.RECIPES["eyes-cnn"], epochs=1), {"lfw": data}).save(path)
        kept = {name: values for name, values in load_file(path).items() if not name.startswith("network.")}
    if set(kept) != {"images", "people"}:
        raise SystemExit(f"The file keeps {sorted(kept)}; add an attack on each.")
    (digests, fingerprints), (known_digests, known_fingerprints) = hashes_of(data), hashes_of(known)
    if not np.array_equal(kept["images"], np.sort(digests)):
        raise SystemExit("The file keeps something other than pixel digests; attack that.")
    entries = {
        "control: fingerprints": (fingerprints, known_fingerprints),
        "model file": [
            np.unpackbits(each[:, None].view(np.uint8), axis=1) for each in (digests, known_digests)
        ],
    }
    faces = np.array([np.ravel(scaled(photo.convert("L"), 48)) for photo in gallery], float)
    matchers, table = Matchers(gallery, owners, whole=False), {}
    for name, (asked, examples) in entries.items():
        rebuilt = RidgeCV([1, 10, 100]).fit(examples.astype(float), faces).predict(asked.astype(float))
        pictures = [Image.fromarray(face.clip(0, 255).astype(np.uint8).reshape(48, 48)) for face in rebuilt]
        table[name] = matchers.over_chance(pictures, owners[:, None])
    return pd.DataFrame(table).T


def measure(lfw, whole):
    chosen, audited, gallery = photos(lfw, whole)
    names = np.unique(lfw.subjects)
    owners, images = np.repeat(np.arange(len(names)), PHOTOS), np.stack(audited)
    matchers, table = Matchers(gallery, owners, whole), {}
    attributes = lfw.attributes.iloc[chosen[:, :PHOTOS].ravel()].reset_index(drop=True)
    dataset = ak.Dataset(images, np.zeros(len(images), int), subjects=owners, attributes=attributes)
    table["control", "original"] = matchers.over_chance(audited, owners[:, None])
    for side in (5, 2):
        shrunk = [picture.resize((side, side), Image.Resampling.BOX) for picture in audited]
        table["control", f"{side}×{side}"] = matchers.over_chance(shrunk, owners[:, None])
    # A dataset exhibits one image, so there are many datasets, each led by another person.
    led = {
        f"{first}": np.roll(np.arange(first % PHOTOS, len(owners), PHOTOS), -first)
        for first in range(len(names))
    }
    parts = {
        name: ak.Dataset(images[rows], np.zeros(len(rows), int), subjects=owners[rows])
        for name, rows in led.items()
    }
    perturbations = {
        "attacks": [ak.attacks.FGSM(eps=8 / 255)],
        "corruptions": [ak.corruptions.Builtin("low_light", [1])],
    }
    many = stored(audit(parts, "blur", **perturbations), {name: owners[rows] for name, rows in led.items()})
    for kind, found in many.items():
        if kind.startswith(("input", "perturbed", "difference")) and "worst" not in kind.lower():
            table["exhibits", kind] = matchers.over_chance(*found)
    table["one photo each", "face"] = matchers.over_chance(
        *(part[: 10 * len(names)] for part in many["face"])
    )
    # Other ids draw other samples for saliency, and other crowds.
    copies = {
        f"{copy}": dataset.replace(ids=[f"{copy}/{row}" for row in range(len(owners))]) for copy in range(5)
    }
    for kind, found in stored(audit(copies, "blur"), dict.fromkeys(copies, owners)).items():
        table["blur", kind] = matchers.over_chance(*found)
    unnamed = ak.Dataset(images, dataset.targets)
    for kind, found in stored(audit(unnamed, "blur"), {"data": owners}).items():
        if "saliency" not in kind:
            table["no ids", kind] = matchers.over_chance(*found)
    cars = {f"{car}": np.flatnonzero(owners // 8 == car) for car in range(len(names) // 8)}
    report = audit({name: dataset.select(rows) for name, rows in cars.items()}, "blur")
    table["8 people", "face"] = matchers.over_chance(
        *stored(report, {n: owners[r] for n, r in cars.items()})["face"]
    )
    return pd.DataFrame(table).T


def cost():
    """CPU seconds that pictures and saliency add to an audit of 500 images."""

    def timed(*arguments, step=analyse._saliency_and_pictures):
        started = time.process_time()
        results = step(*arguments)
        print(f"faces={arguments[0].settings.faces!r}: {time.process_time() - started:.2f} CPU seconds")
        return results

    dataset = draw_faces(100, 5).dataset("drowsiness")
    with patch.object(analyse, "_saliency_and_pictures", timed):
        for faces in ("none", "blur", "original"):
            audit(dataset, faces, attacks=None, corruptions=None, layouts=None, max_perturbed=20)


if __name__ == "__main__":
    torch.set_num_threads(1)
    lfw = ak.load_dataset(Path(os.environ["AUDITKIT_DATA"]) / "lfw")
    print(model_files(lfw).round(1).to_string(), flush=True)
    if "--model-files" in sys.argv:
        raise SystemExit
    cost()
    for whole in (False, True):
        print("\nWhole photos" if whole else "\nFaces cropped", flush=True)
        print(measure(lfw, whole).round(1).to_string(), flush=True)
