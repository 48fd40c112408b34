"""More planted faults for diagnosis.py.

python benchmarks/diagnosis_fresh.py
"""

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

FIRST_SEED = 5_000


def oldest_of_three_ages(world: World) -> Planted:
    world.weaken(world.attributes["age"] == 65)
    return world.audit(corruptions=[]), names_group("age", "65")


def weak_majority(world: World) -> Planted:
    return weak_people(world, 0.7, "site", "north", "south")


def last_of_three_datasets(world: World) -> Planted:
    third = world.person % 3
    world.weaken(third == 2)
    datasets = {name: world.dataset(third == number) for number, name in enumerate(["car", "van", "truck"])}
    return world.audit(datasets, corruptions=[]), lambda finding: "on truck than" in finding.title


def labelled_night(world: World) -> Planted:
    """Everyone has a few dark images, and an attribute says which. Either name for the cause is right."""
    night = np.arange(len(world.person)) % FRAMES >= 7
    world.attributes["light"] = np.where(night, "night", "day")
    world.images[night] //= 3
    world.weaken(night)
    named = names_group("light", "night")
    return world.audit(corruptions=[]), lambda finding: named(finding) or "darker images" in finding.title


def leak_beside_a_weak_group(world: World) -> Planted:
    """A doubt on the set-up must lead."""
    world.weaken(world.attributes["gender"] == "male")
    report = world.audit(train=world.dataset(world.some_people(0.1)), corruptions=[])
    return report, lambda finding: finding.kind == "leakage"


def strict_threshold_on_two_datasets(world: World) -> Planted:
    first, threshold = world.some_people(0.5), {"drowsiness": 0.8, "recognition": 0.6}[world.task]
    datasets = {"day": world.dataset(first), "dusk": world.dataset(~first)}
    report = world.audit(datasets, threshold=threshold, corruptions=[])
    return report, lambda finding: "threshold" in finding.title


def relapse_in_the_third_release(world: World) -> Planted:
    """It is as poor as the first release, after a good second one."""
    good, reports = world.noise, []
    for version, harm in enumerate([np.sqrt(world.harm), 1, np.sqrt(world.harm)], 1):
        world.noise = good * harm
        reports.append(world.audit(corruptions=[], tags={"version": str(version)}))
    return ak.compare(
        *reports
    ), lambda finding: finding.kind == "model gap" and finding.title.startswith("Worse")


FRESH: Scenarios = {
    oldest_of_three_ages: TASKS,
    weak_majority: TASKS,
    last_of_three_datasets: TASKS,
    labelled_night: TASKS,
    leak_beside_a_weak_group: TASKS,
    strict_threshold_on_two_datasets: WITH_THRESHOLD,
    relapse_in_the_third_release: TASKS,
}

if __name__ == "__main__":
    rows = pd.DataFrame(diagnoses(FRESH, range(FIRST_SEED, FIRST_SEED + 2)))
    print(f"The first finding names the cause in {rows['named'].sum()} of {len(rows)} audits")
    for row in rows[~rows["named"]].to_dict("records"):
        print(f"  missed {row['scenario']} in {row['task']}: {row['first']}")
