"""Does the first finding name the cause? Audits of simulated models on synthetic faces, each with one planted fault.

    python benchmarks/diagnosis.py [--seeds 2] [--sound 14] [--set development|later|sound|standard]

The development scenarios were used while the ranking was written, and the later ones prompted changes to it.
Those of diagnosis_held_out.py did neither.
`--set standard` instead lists the findings of the bundled models' audits on real data, from AUDITKIT_DATA.
"""

import argparse
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import auditkit as ak
import auditkit_models
from auditkit.report import Finding, Report
from auditkit.synthetic import Faces, draw_faces
from auditkit.tasks import TASKS as ALL_TASKS

TASKS = ("drowsiness", "keypoints", "recognition")
ANALYSES = ("leakage", "traits", "weak_regions", "framing")
WITH_THRESHOLD = ("drowsiness", "recognition")
PEOPLE, FRAMES, SIDE, DIMENSIONS = 48, 10, 32, 32
# How many times its usual noise makes each task's model clearly worse.
HARM = {"drowsiness": (3.0, 5.0), "keypoints": (1.8, 3.5), "recognition": (1.6, 2.2)}


@cache
def faces(number: int) -> Faces:
    return draw_faces(PEOPLE, FRAMES, size=SIDE, seed=number)


def unit_rows(images: np.ndarray) -> np.ndarray:
    rows = images.reshape(len(images), -1).astype(np.float32)
    rows -= rows.mean(axis=1, keepdims=True)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-6)


@dataclass
class World:
    """Synthetic faces, and a model that gives the truth plus noise. People differ in how much noise they get."""

    task: str
    seed: int
    attributes: dict[str, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.rng = np.random.default_rng([self.seed, TASKS.index(self.task)])
        self.faces = faces(self.seed % 3)
        self.images = self.faces.images.copy()
        self.person = pd.factorize(self.faces.subjects)[0]
        self.harm = self.rng.uniform(*HARM[self.task])
        self.noise = np.exp(self.rng.normal(0, 0.1, PEOPLE))[self.person]
        self.signal, self.draws = self._signal_and_draws()
        for name, values in (
            ("gender", ["female", "male"]),
            ("seat", ["left", "right"]),
            ("age", [25, 45, 65]),
        ):
            self.attributes[name] = self.rng.choice(np.array(values), PEOPLE)[self.person]

    def _signal_and_draws(self) -> tuple[np.ndarray, np.ndarray]:
        if self.task == "drowsiness":
            signal, spread = (
                4.0 * self.faces.drowsy[:, None] - 2,
                np.ones((1, 1)) * self.rng.uniform(0.9, 1.2),
            )
        elif self.task == "keypoints":
            signal = self.faces.keypoints
            spread = 0.035 * np.linalg.norm(signal[:, 0] - signal[:, 1], axis=1)[:, None, None]
        else:
            signal, spread = self.rng.normal(size=(PEOPLE, DIMENSIONS))[self.person], np.full((1, 1), 0.7)
        return signal, spread * self.rng.normal(size=signal.shape)

    def some_people(self, share: float) -> np.ndarray:
        """A mask of the images of this share of the people."""
        return (self.rng.permutation(PEOPLE) < share * PEOPLE)[self.person]

    def weaken(self, chosen: np.ndarray) -> None:
        self.noise = np.where(chosen, self.harm * self.noise, self.noise)

    def dataset(self, chosen: Any = slice(None)) -> ak.Dataset:
        labelled = self.faces.dataset(self.task)
        return ak.Dataset(
            self.images,
            labelled.targets,
            subjects=self.faces.subjects,
            attributes=pd.DataFrame(self.attributes),
            points="kaggle15" if self.task == "keypoints" else None,
        ).select(np.arange(len(self.images))[chosen])

    def model(self, fails_in_the_dark: bool) -> Callable[[np.ndarray], np.ndarray]:
        """It recognises each image by correlation, which survives the corruptions."""
        known, brightness, noise = unit_rows(self.images), self.images.mean(axis=(1, 2, 3)), self.noise

        def answer(images: np.ndarray) -> np.ndarray:
            rows = (unit_rows(images) @ known.T).argmax(axis=1)
            dark = fails_in_the_dark & (images.mean(axis=(1, 2, 3)) < 0.5 * brightness[rows])
            scale = noise[rows] * np.where(dark, 1.5 * self.harm, 1)
            return self.signal[rows] + (scale * self.draws[rows].T).T

        return answer

    def audit(
        self,
        datasets: Any = None,
        *,
        threshold: float | None = None,
        fails_in_the_dark: bool = False,
        name: str = "model",
        **settings: Any,
    ) -> Report:
        chosen: dict[str, Any] = {} if threshold is None else {"threshold": threshold}
        task = {"drowsiness": ak.Drowsiness, "keypoints": ak.Keypoints, "recognition": ak.Recognition}[
            self.task
        ]
        corruptions = [ak.corruptions.Builtin(each, [3]) for each in ("low_light", "jpeg")]
        return ak.Auditor(self.model(fails_in_the_dark), task(**chosen), name=name).run(
            self.dataset() if datasets is None else datasets,
            **{"attacks": [], "corruptions": corruptions, "faces": "none", "seed": self.seed} | settings,
            analyses=ANALYSES,
        )


# A scenario plants a fault, and returns the audit with a test of whether a finding names that fault.
Planted = tuple[Report, Callable[[Finding], bool]]


def weak_people(world: World, share: float, attribute: str, theirs: str, others: str) -> Planted:
    weak = world.some_people(share)
    world.attributes[attribute] = np.where(weak, theirs, others)
    world.weaken(weak)
    return world.audit(corruptions=[]), names_group(attribute, theirs)


def names_group(by: str, value: str) -> Callable[[Finding], bool]:
    return lambda finding: finding.kind == "group gap" and f"{by} = {value}" in finding.title


def weak_group(world: World) -> Planted:
    weak = world.some_people(0.3)
    world.attributes["glasses"] = np.where(weak, "yes", "no")
    world.weaken(weak)
    return world.audit(), names_group("glasses", "yes")


def second_camera(world: World) -> Planted:
    weak = world.some_people(0.5)
    world.weaken(weak)
    report = world.audit({"old camera": world.dataset(~weak), "new camera": world.dataset(weak)})
    return report, lambda finding: "on new camera than" in finding.title


def low_light(world: World) -> Planted:
    report = world.audit(fails_in_the_dark=True)
    return report, lambda finding: finding.kind == "corruption" and "low light" in finding.title


def strict_threshold(world: World) -> Planted:
    least, most = {"drowsiness": (0.82, 0.92), "recognition": (0.62, 0.68)}[world.task]
    return world.audit(threshold=world.rng.uniform(least, most)), lambda finding: "threshold" in finding.title


def trained_on_test_images(world: World) -> Planted:
    seen = world.some_people(0.4)
    world.noise[seen] /= 3
    return world.audit(train=world.dataset(seen)), lambda finding: finding.kind == "leakage"


def names_regression(finding: Finding) -> bool:
    return finding.kind == "model gap" and finding.title.startswith("new: Worse")


def regression(world: World) -> Planted:
    before = world.audit(name="old")
    world.noise = world.noise * np.sqrt(world.harm)
    return ak.compare(before, world.audit(name="new")), names_regression


def wrong_framing(world: World) -> Planted:
    """The model knows the faces, and is given each in a frame 1.7 times as wide, amid noise."""
    model, border = world.model(fails_in_the_dark=False), round(0.35 * SIDE)
    side = SIDE + 2 * border
    frames = world.rng.integers(0, 256, (len(world.images), side, side, 3), np.uint8)
    frames[:, border:-border, border:-border] = world.images
    faces = world.dataset()
    targets = faces.targets + border if world.task == "keypoints" else faces.targets
    framed = ak.Dataset(
        frames, targets, subjects=faces.subjects, attributes=faces.attributes, points=faces.points
    )
    auditor = ak.Auditor(model, ALL_TASKS[world.task](), size=(SIDE, SIDE))
    report = auditor.run(framed, attacks=[], corruptions=[], faces="none", analyses=ANALYSES)
    return report, lambda finding: finding.kind == "framing"


Scenarios = dict[Callable[[World], Planted], tuple[str, ...]]
DEVELOPMENT: Scenarios = {
    weak_group: TASKS,
    second_camera: TASKS,
    low_light: TASKS,
    strict_threshold: WITH_THRESHOLD,
    trained_on_test_images: TASKS,
    regression: TASKS,
    wrong_framing: TASKS,
}


def weak_group_with_a_proxy(world: World) -> Planted:
    """A hat is the cause, and most of those who wear one, with a few others, have a beard."""
    weak = world.some_people(0.25)
    world.attributes["beard"] = np.where(weak ^ world.some_people(0.12), "yes", "no")
    world.attributes["hat"] = np.where(weak, "yes", "no")
    world.weaken(weak)
    return world.audit(), names_group("hat", "yes")


def one_of_four_cameras(world: World) -> Planted:
    """Everyone is seen by each camera, and the audit has two datasets that share them."""
    cameras = world.rng.choice(np.array(["a", "b", "c", "d"]), len(world.person))
    world.attributes["camera"] = cameras
    world.weaken(cameras == "c")
    first = world.some_people(0.5)
    return world.audit({"spring": world.dataset(first), "autumn": world.dataset(~first)}), names_group(
        "camera", "c"
    )


def unlabelled_darkness(world: World) -> Planted:
    """A quarter of the test images are dark, and no attribute says so."""
    dark = world.rng.random(len(world.person)) < 0.25
    world.images[dark] //= 4
    world.weaken(dark)
    return world.audit(), lambda finding: "darker images" in finding.title


def lax_threshold(world: World) -> Planted:
    least, most = {"drowsiness": (0.08, 0.2), "recognition": (0.1, 0.2)}[world.task]
    return world.audit(threshold=world.rng.uniform(least, most)), lambda finding: "threshold" in finding.title


def trained_on_other_frames(world: World) -> Planted:
    """A fifth of the people are in the training data, with other images. A recogniser leaks by identity too."""
    seen, early = world.some_people(0.2), np.arange(len(world.person)) % FRAMES < 3
    world.noise = world.noise * np.where(seen, 0.5, np.sqrt(world.harm))
    report = world.audit(world.dataset(~early), train=world.dataset(seen & early))
    return report, lambda finding: finding.kind == "leakage"


def regression_for_some(world: World) -> Planted:
    before = world.audit(name="old")
    world.weaken(world.attributes["seat"] == "left")
    return ak.compare(before, world.audit(name="new")), names_regression


LATER: Scenarios = {
    weak_group_with_a_proxy: TASKS,
    one_of_four_cameras: TASKS,
    unlabelled_darkness: TASKS,
    lax_threshold: WITH_THRESHOLD,
    trained_on_other_frames: TASKS,
    regression_for_some: TASKS,
}


def diagnoses(scenarios: Scenarios, seeds: range) -> Iterator[dict[str, Any]]:
    for number, (scenario, tasks) in enumerate(scenarios.items()):
        for task in tasks:
            for seed in seeds:
                report, names_cause = scenario(World(task, 100 * number + seed))
                first = report.findings[0]
                named = not first.is_minor and names_cause(first)
                yield {"scenario": scenario.__name__, "task": task, "named": named, "first": first.title}


def false_alarms(seeds: range) -> Iterator[bool]:
    """For each audit of a sound model, whether it has a critical finding on clean data."""
    for task in TASKS:
        for seed in seeds:
            findings = World(task, 10_000 + seed).audit(corruptions=[]).findings
            yield any(finding.severity == "critical" for finding in findings)


def show_standard_audits(root: Path, max_perturbed: int) -> None:
    audits = {
        "eyes-cnn": ["cew_eyes", "mrl_eyes"],
        "keypoints-capsnet": ["muct15"],
        "recognition-cnn": ["lfw", "pointing04"],
    }
    for name, folders in audits.items():
        model = auditkit_models.load(name)
        datasets = {folder: model.held_out(ak.load_dataset(root / folder)) for folder in folders}
        report = model.auditor().run(datasets, max_perturbed=max_perturbed, faces="none")
        findings = [finding for finding in report.findings if finding.severity != "note"]
        print(f"{name}: {len(findings)} findings above a note", flush=True)
        for finding in findings:
            print(
                f"  {finding.standing}: {finding.title}\n    {finding}\n    {finding.next_step}", flush=True
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=2, help="audits of each scenario and task")
    parser.add_argument("--sound", type=int, default=14, help="audits of each task with nothing planted")
    parser.add_argument("--set", choices=["development", "later", "sound", "standard"], help="run only these")
    parser.add_argument("--max-perturbed", type=int, default=200, help="in the standard audits")
    options = parser.parse_args()
    if options.set == "standard":
        show_standard_audits(Path(os.environ["AUDITKIT_DATA"]), options.max_perturbed)
    for name, scenarios in (("development", DEVELOPMENT), ("later", LATER)):
        if options.set in (None, name):
            rows = pd.DataFrame(diagnoses(scenarios, range(options.seeds)))
            print(f"{name}: the first finding names the cause in {rows['named'].sum()} of {len(rows)} audits")
            for row in rows[~rows["named"]].to_dict("records"):
                print(f"  missed {row['scenario']} in {row['task']}: {row['first']}")
    if options.set in (None, "sound"):
        alarms = list(false_alarms(range(options.sound)))
        print(
            f"sound: {len(alarms) - sum(alarms)} of {len(alarms)} audits have no critical finding on clean data"
        )


if __name__ == "__main__":
    main()
