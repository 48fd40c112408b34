"""Planted faults for diagnosis.py that have prompted no change to the findings' rules.

python benchmarks/diagnosis_held_out.py

A scenario that prompts a change to those rules is no longer held out, and moves to diagnosis_fresh.py.
"""

import cv2
import numpy as np
import pandas as pd
from diagnosis import (
    FRAMES,
    TASKS,
    WITH_THRESHOLD,
    Planted,
    Scenarios,
    World,
    diagnoses,
    names_group,
    weak_people,
)

import auditkit as ak

FIRST_SEED, SEEDS = 7_000, 3


def one_of_five_mounts(world: World) -> Planted:
    """Each person is seen twice from each."""
    mounts = np.array(["mirror", "pillar", "wheel", "dash", "roof"])[
        np.arange(len(world.person)) % FRAMES // 2
    ]
    world.attributes["mount"] = mounts
    world.weaken(mounts == "roof")
    return world.audit(corruptions=[]), names_group("mount", "roof")


def masks_in_three_datasets(world: World) -> Planted:
    masked = world.rng.random(len(world.person)) < 0.35
    world.attributes["mask"] = np.where(masked, "on", "off")
    world.weaken(masked)
    datasets = {
        name: world.dataset(world.person % 3 == n) for n, name in enumerate(["east", "west", "south"])
    }
    return world.audit(datasets, corruptions=[]), names_group("mask", "on")


def unlabelled_blur(world: World) -> Planted:
    blurred = world.rng.random(len(world.person)) < 0.3
    world.images[blurred] = [cv2.GaussianBlur(image, (0, 0), 1.2) for image in world.images[blurred]]
    world.weaken(blurred)
    return world.audit(corruptions=[]), lambda finding: "less fine detail" in finding.title


def unlabelled_washed_out_images(world: World) -> Planted:
    """They are both brighter and flatter, and either name is right."""
    washed = world.rng.random(len(world.person)) < 0.2
    world.images[washed] = 150 + world.images[washed] // 3
    world.weaken(washed)
    names = "brighter images", "lower contrast"
    return world.audit(corruptions=[]), lambda finding: any(name in finding.title for name in names)


def a_fifth_of_the_people(world: World) -> Planted:
    return weak_people(world, 0.2, "headscarf", "yes", "no")


def strict_threshold_on_few_people(world: World) -> Planted:
    threshold = {"drowsiness": 0.85, "recognition": 0.65}[world.task]
    report = world.audit(world.dataset(world.some_people(0.3)), threshold=threshold, corruptions=[])
    return report, lambda finding: "threshold" in finding.title


def regression_on_one_dataset(world: World) -> Planted:
    night = world.some_people(0.5)
    datasets = {"day": world.dataset(~night), "night": world.dataset(night)}
    before = world.audit(datasets, name="old", corruptions=[])
    world.weaken(night)
    report = ak.compare(before, world.audit(datasets, name="new", corruptions=[]))
    return (
        report,
        lambda finding: finding.title.startswith("new: Worse") and finding.keys["dataset"] == "night",
    )


HELD_OUT: Scenarios = {
    one_of_five_mounts: TASKS,
    masks_in_three_datasets: TASKS,
    unlabelled_blur: TASKS,
    unlabelled_washed_out_images: TASKS,
    a_fifth_of_the_people: TASKS,
    strict_threshold_on_few_people: WITH_THRESHOLD,
    regression_on_one_dataset: TASKS,
}

if __name__ == "__main__":
    rows = pd.DataFrame(diagnoses(HELD_OUT, range(FIRST_SEED, FIRST_SEED + SEEDS)))
    print(f"The first finding names the cause in {rows['named'].sum()} of {len(rows)} audits")
    for row in rows[~rows["named"]].to_dict("records"):
        print(f"  missed {row['scenario']} in {row['task']}: {row['first']}")
