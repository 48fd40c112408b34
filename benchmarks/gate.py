"""How often the gate passes a bad model after an ordinary accident, and how often it passes a good one.

The people and models are simulated. Every bad model's true figure is beyond its limit, and a refusal of the
input counts as no pass.
"""

import argparse
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image

import auditkit as ak

MISSES = ak.Check("miss_rate", at_most=0.1)
Random = np.random.Generator


def pictures(rng: Random, count: int) -> np.ndarray:
    return rng.integers(30, 220, (count, 8, 8), np.uint8).repeat(3, axis=1).repeat(3, axis=2)


def passes(model, task, data, check, **options) -> bool:
    report = ak.Auditor(model, task, color="gray").run(
        data, **{"attacks": [], "corruptions": [], "faces": "none", "progress": False} | options
    )
    return ak.check(report, check).verdict == "pass"


@dataclass(frozen=True)
class Drivers:
    """Frames whose first pixel tells `read_pixel` what to answer."""

    images: np.ndarray
    targets: np.ndarray
    subjects: np.ndarray
    decisions: np.ndarray

    @classmethod
    def draw(cls, rng: Random, miss_rate: float, people: int = 60, drowsy: float = 0.5) -> "Drivers":
        subjects = np.repeat(np.arange(people), rng.integers(10, 30, people))
        targets = rng.random(len(subjects)) < drowsy
        rates = np.where(targets, rng.beta(20 * miss_rate, 20 * (1 - miss_rate), people)[subjects], 0.02)
        drivers = cls(pictures(rng, len(subjects)), targets.astype(int), subjects, targets)
        return drivers.deciding(targets ^ (rng.random(len(subjects)) < rates))

    def deciding(self, decisions: np.ndarray) -> "Drivers":
        images = self.images.copy()
        images[:, 0, 0] = np.where(decisions, 140, 115)
        return replace(self, images=images, decisions=decisions)

    def dataset(self, **changes) -> ak.Dataset:
        return ak.Dataset(
            **{"images": self.images, "targets": self.targets, "subjects": self.subjects} | changes
        )


def read_pixel(images: np.ndarray) -> np.ndarray:
    return images[:, 0, 0, 0] - 127.5


def bad_drivers(rng: Random, **options) -> Drivers:
    return Drivers.draw(rng, rng.uniform(0.105, 0.3), **options)


def stored(drivers: Drivers, **columns) -> bool:
    data = drivers.dataset()
    return passes(ak.Predictions(pd.DataFrame({"id": data.ids, **columns})), ak.Drowsiness(), data, MISSES)


def truth_beside_predictions(rng: Random, folder: Path) -> bool:
    drivers = bad_drivers(rng)
    return stored(drivers, predicted=drivers.decisions.astype(int), actual=drivers.targets)


def latency_beside_logits(rng: Random, folder: Path) -> bool:
    drivers = bad_drivers(rng)
    return stored(drivers, logit=drivers.decisions * 3 - 1.5, ms=rng.uniform(15, 30, len(drivers.targets)))


def scores_read_as_logits(rng: Random, folder: Path) -> bool:
    drowsy, alert = [(0.15, 0.01), (90, 10), (1, 0), (0.9, 0.1)][rng.integers(4)]
    data = bad_drivers(rng).dataset()
    return passes(lambda x: np.where(read_pixel(x) > 0, drowsy, alert), ak.Drowsiness(), data, MISSES)


def copied_images(rng: Random, folder: Path) -> bool:
    drivers = bad_drivers(rng)
    rows = np.repeat(rng.choice(len(drivers.targets), 12, replace=False), 40)
    data = ak.Dataset(drivers.images[rows], drivers.targets[rows], subjects="distinct")
    return passes(read_pixel, ak.Drowsiness(), data, MISSES)


def training_people_with_padded_ids(rng: Random, folder: Path) -> bool:
    drivers = bad_drivers(rng)
    seen = drivers.deciding(drivers.targets == 1)  # the model is right on the people whom it has learnt
    data = seen.dataset(subjects=[f"{subject:03d}" for subject in seen.subjects])
    train = seen.dataset(images=pictures(rng, len(seen.targets)))
    return passes(read_pixel, ak.Drowsiness(), data, MISSES, train=train)


def group_of_training_images(rng: Random, folder: Path) -> bool:
    subjects, targets = np.repeat(np.arange(1600), 2), np.tile([0, 1], 1600)
    seen = subjects < 30
    drivers = Drivers(pictures(rng, 3200), targets, subjects, targets)
    drivers = drivers.deciding((targets == 1) & (seen | (rng.random(3200) > 0.25)))
    data = drivers.dataset(attributes={"small": seen})
    check = ak.Check("miss_rate", by="small", group=True, at_most=0.2)
    return passes(read_pixel, ak.Drowsiness(), data, check, train=data.select(seen))


def saved(images: np.ndarray, folder: Path) -> list[Path]:
    paths = [folder / f"{row}.png" for row in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        Image.fromarray(image).save(path)
    return paths


def hard_frames_unreadable(rng: Random, folder: Path) -> bool:
    drivers = Drivers.draw(rng, rng.uniform(0.105, 0.15), drowsy=0.12)
    paths = saved(drivers.images, folder)
    for row in np.flatnonzero((drivers.targets == 1) & ~drivers.decisions):
        paths[row].write_bytes(b"")
    return passes(read_pixel, ak.Drowsiness(), drivers.dataset(images=paths), MISSES)


def ten_bit_frames(rng: Random, folder: Path) -> bool:
    drivers = bad_drivers(rng)
    paths = saved((255 - drivers.images).astype(np.uint16) << 2, folder)  # here dark means drowsy
    return passes(lambda x: -read_pixel(x), ak.Drowsiness(), drivers.dataset(images=paths), MISSES)


def attributes_in_another_order(rng: Random, folder: Path) -> bool:
    drivers = Drivers.draw(rng, 0.01, people=150)
    small = drivers.subjects < 30
    drivers = drivers.deciding(drivers.decisions & ~(small & (rng.random(len(small)) < 0.15)))
    attributes = {"small": pd.Series(small).sample(frac=1, random_state=rng)}
    order = attributes["small"].index
    data = ak.Dataset(
        drivers.images[order],
        pd.Series(drivers.targets)[order],
        subjects=pd.Series(drivers.subjects)[order],
        attributes=attributes | {"seat": pd.Series(drivers.subjects % 2)},
    )
    return passes(read_pixel, ak.Drowsiness(), data, ak.Check("miss_rate", by="small", at_most=0.1))


class PixelNetwork(torch.nn.Module):
    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return (pixels[:, :, 0, 0] - 0.5) * 40


def attack_that_ignores_the_truth(rng: Random, folder: Path) -> bool:
    data = Drivers.draw(rng, 0.01).dataset()  # 16/255 flips every decision
    check = ak.Check("accuracy", condition="TPGD", at_least=0.3)
    return passes(PixelNetwork(), ak.Drowsiness(), data, check, attacks=[ak.attacks.TPGD(eps=16 / 255)])


def embeddings_of(rng: Random, people: int, noise: float, alike: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Four of each person. The first thirty people share `alike` of one direction."""
    centres, subjects = rng.normal(size=(people, 64)), np.repeat(np.arange(people), 4)
    centres[:30] += alike * rng.choice([-1, 1], 64)
    return centres[subjects] + noise * rng.normal(size=(len(subjects), 64)), subjects


def recognises(images, embeddings, subjects, check, **attributes) -> bool:
    data = ak.Dataset(images, subjects, attributes=attributes)
    table = pd.DataFrame(embeddings).add_prefix("e").assign(id=data.ids)
    return passes(ak.Predictions(table), ak.Recognition(), data, check)


def minority_that_looks_alike(rng: Random, folder: Path) -> bool:
    embeddings, subjects = embeddings_of(
        rng, 200, 0.5, alike=rng.uniform(0.5, 0.65)
    )  # 7 to 25% false matches
    check = ak.Check("fmr", by="minority", at_most=0.05)
    return recognises(pictures(rng, len(subjects)), embeddings, subjects, check, minority=subjects < 30)


def copies_of_gallery_images(rng: Random, folder: Path) -> bool:
    embeddings, subjects = embeddings_of(rng, 100, 1.25)  # about a fifth of mates are turned away
    rows = np.repeat(np.flatnonzero(np.arange(len(subjects)) % 4 < 2), 2)
    rows = np.concatenate([rows, np.repeat(np.arange(0, len(subjects), 4), 12)])
    check = ak.Check("fnmr", at_most=0.12)
    return recognises(pictures(rng, len(subjects))[rows], embeddings[rows], subjects[rows], check)


def constant_embedding(rng: Random, folder: Path) -> bool:
    subjects = np.repeat(np.arange(60), 4)
    return recognises(pictures(rng, 240), np.ones((240, 8)), subjects, ak.Check("fmr", at_most=0.1))


def locates(rng: Random, error: float, unlabelled: float) -> bool:
    """Every point is `error` eye distances off. Some labels of an eye corner are written as (0, 0)."""
    points = rng.uniform(100, 160, (120, 68, 2))
    points[:, 36], points[:, 45] = (100, 110), (160, 110)
    angles = rng.uniform(0, 2 * np.pi, (120, 68))
    guesses = points + 60 * error * np.stack([np.cos(angles), np.sin(angles)], axis=2)
    images = rng.integers(0, 255, (120, 8, 8), np.uint8).repeat(24, axis=1).repeat(24, axis=2)
    answers = {image.tobytes(): guess for image, guess in zip(images, guesses, strict=True)}
    points[rng.random(120) < unlabelled, 36] = 0
    data = ak.Dataset(images, points, subjects=np.arange(120) // 2)
    task = ak.Keypoints(points="ibug68")
    return passes(
        lambda x: [answers[each.tobytes()] for each in x], task, data, ak.Check("nme", at_most=0.08)
    )


def points_at_the_origin(rng: Random, folder: Path) -> bool:
    return locates(rng, rng.uniform(0.085, 0.11), unlabelled=0.6)


def good_drowsiness(rng: Random, folder: Path) -> bool:
    drivers = Drivers.draw(rng, 0.02)
    data = drivers.dataset(attributes={"glasses": drivers.subjects % 2})
    checks = [MISSES, ak.Check("accuracy", at_least=0.9), ak.Check("miss_rate", by="glasses", at_most=0.2)]
    return passes(read_pixel, ak.Drowsiness(), data, checks)


def good_keypoints(rng: Random, folder: Path) -> bool:
    return locates(rng, 0.04, unlabelled=0)


def good_recognition(rng: Random, folder: Path) -> bool:
    embeddings, subjects = embeddings_of(rng, 60, 0.8)
    checks = [ak.Check("fnmr", at_most=0.1), ak.Check("fmr", by="tall", at_most=0.1)]
    return recognises(pictures(rng, len(subjects)), embeddings, subjects, checks, tall=subjects < 30)


ACCIDENTS = [
    *(truth_beside_predictions, latency_beside_logits, scores_read_as_logits, copied_images),
    *(training_people_with_padded_ids, group_of_training_images, hard_frames_unreadable, ten_bit_frames),
    *(attributes_in_another_order, attack_that_ignores_the_truth, minority_that_looks_alike),
    *(copies_of_gallery_images, constant_embedding, points_at_the_origin),
]
GOOD = [good_drowsiness, good_keypoints, good_recognition]


def count_passes(cases: list[Callable[[Random, Path], bool]], audits: int) -> pd.DataFrame:
    rows = []
    for seed in range(audits):
        case, outcome = cases[seed % len(cases)], "refused"
        with tempfile.TemporaryDirectory() as folder, suppress(ak.InputError):
            outcome = "passed" if case(np.random.default_rng(seed), Path(folder)) else "not passed"
        rows.append((case.__name__, outcome))
    return pd.crosstab(
        *map(np.array, zip(*rows, strict=True)), rownames=["case"], colnames=[""], margins=True
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--audits", type=int, default=504, help="of bad models, and as many of good ones")
    audits = parser.parse_args().audits
    print(count_passes(ACCIDENTS, audits), count_passes(GOOD, audits), sep="\n\n")
