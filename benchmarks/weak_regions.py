"""Plant errors on hidden groups of UTKFace, or on nobody, and count the weak regions that are confirmed.

python benchmarks/weak_regions.py planted [--runs 100] [--audit] [--half]
python benchmarks/weak_regions.py nothing [--runs 1000] [--audit]
python benchmarks/weak_regions.py peers [--runs 5]      (pip install sliceline)
python benchmarks/weak_regions.py speed

AUDITKIT_DATA names a folder with utkface and mrl_eyes. Each run repeats only the search, on features that are
computed once; with --audit, each is a whole `Auditor.run` on stored predictions.
"""

import argparse
import os
import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

import auditkit as ak
from auditkit import similarity
from auditkit.analyses.weak_regions import CLEAN_ALPHA, PERTURBED_ALPHA
from auditkit.evaluation.reading import small_faces

FIRST_SEED = 2000  # The method was developed on lower seeds.
RUNS_A_SPLIT = 20  # Folds, and UTKFace's made-up classes, are drawn again after this many runs.


class Trial:
    """A dataset without its labels of race, gender and age, on which errors can be planted."""

    def __init__(self, name: str, audit: bool = False, half: bool = False) -> None:
        dataset = ak.load_dataset(Path(os.environ["AUDITKIT_DATA"]) / name)
        faces = small_faces(dataset.read())
        copies = similarity.duplicate_groups(similarity.fingerprints(faces))
        rows = ~developed_on(dataset, faces) if half else np.ones(len(dataset), bool)
        self.dataset, self.faces, self.audit = dataset.select(rows), faces[rows], audit
        self.people = pd.factorize((copies if dataset.subjects is None else dataset.subjects)[rows])[0]
        self.features = similarity.pixel_features(self.faces)
        self.search = lru_cache(1)(self._search)

    def classes(self, run: int) -> np.ndarray:
        drawn = np.random.default_rng([FIRST_SEED, run // RUNS_A_SPLIT]).integers(2, size=len(self.faces))
        return drawn if self.dataset.targets is None else self.dataset.targets

    def regions(self, errors: np.ndarray, run: int, alpha: float = CLEAN_ALPHA) -> list[np.ndarray]:
        if not self.audit:
            return [region.rows for region in self.search(run // RUNS_A_SPLIT).find(errors, alpha)]
        classes = self.classes(run)
        hidden = ak.Dataset(self.faces, classes, subjects=self.dataset.subjects)
        stored = ak.Predictions(pd.DataFrame({"id": hidden.ids, "output": 2.0 * (classes ^ errors) - 1}))
        report = ak.Auditor(stored, ak.Drowsiness()).run(
            hidden, faces="none", seed=FIRST_SEED + run, progress=False
        )
        return [region.rows for region in report.weak_regions()]

    def _search(self, split: int) -> similarity.RegionSearch:
        classes = self.classes(split * RUNS_A_SPLIT)
        return similarity.RegionSearch(self.features, classes, self.people, FIRST_SEED + split)

    def groups(self) -> dict[str, np.ndarray]:
        race, gender, age = (self.dataset.attributes[name] for name in ("race", "gender", "age"))
        races, genders = (sorted(set(column.dropna())) for column in (race, gender))
        groups = {name: race == name for name in races} | {name: gender == name for name in genders}
        groups |= {f"{r} {g}": (race == r) & (gender == g) for r in races for g in genders}
        return {
            name: mask.to_numpy(bool, na_value=False)
            for name, mask in (groups | {"60 or more": age >= 60}).items()
        }


def developed_on(dataset: ak.Dataset, faces: np.ndarray) -> np.ndarray:
    """The half of UTKFace on which the features and the search were chosen."""
    labelled = np.array([name.count("_") == 3 for name in dataset.ids])
    copies = similarity.duplicate_groups(similarity.fingerprints(faces[labelled]))
    used = np.zeros(len(dataset), bool)
    used[labelled] = (np.random.default_rng(0).random(copies.max() + 1) < 0.5)[copies]
    return used


def plant(group: np.ndarray, run: int) -> tuple[np.ndarray, np.ndarray]:
    chance = np.where(group, 0.35, 0.05)
    return np.random.default_rng([FIRST_SEED + run, *np.flatnonzero(group)[:50]]).random(
        len(group)
    ) < chance, chance


def planted(options: argparse.Namespace) -> None:
    trial, results = Trial("utkface", options.audit, options.half), []
    groups = trial.groups()
    for run in range(options.runs or 100):
        for name, group in groups.items():
            errors, chance = plant(group, run)
            found = trial.regions(errors, run)
            results.append(
                {"group": name, "share": group.mean(), "confirmed": bool(found), "regions": len(found)}
            )
            if found:
                top = found[0]
                lift, overstated = group[top].mean() / group.mean(), (errors - chance)[top].mean()
                results[-1] |= {"size": len(top) / len(group), "lift": lift, "overstated": overstated}
    runs = pd.DataFrame(results)
    table = runs.groupby("group", sort=False).mean()
    print(table.round(3).to_string())
    print(f"Mean lift for groups of up to a fifth: {table['lift'][table['share'] < 0.21].mean():.2f}")
    print(
        f"Smallest top region: {runs['size'].min():.2%}; error overstated by {runs['overstated'].mean():.4f}"
    )


def nothing(options: argparse.Namespace) -> None:
    # At the whole of an audit's alpha, though the clean search is given only a part.
    alpha, table = CLEAN_ALPHA + PERTURBED_ALPHA, {}
    for name in ("utkface", "mrl_eyes"):
        trial, results = Trial(name, options.audit), []
        for run in range(options.runs or 1000):
            random, people = np.random.default_rng(FIRST_SEED + run), trial.people
            chances = {
                "10% for all": 0.1,
                "35% in one class, 5% in the other": np.where(trial.classes(run), 0.35, 0.05),
                "a rate for each person": random.beta(1, 6, people.max() + 1)[people],
                "a few people hold most errors": random.beta(0.2, 2, people.max() + 1)[people],
                "97% for all": 0.97,
            }
            results.append(
                {
                    k: bool(trial.regions(random.random(len(people)) < p, run, alpha))
                    for k, p in chances.items()
                }
            )
        table[name] = pd.DataFrame(results).mean()
    print(pd.DataFrame(table).to_string())


def peers(options: argparse.Namespace) -> None:
    """SliceLine on the quartiles of our features' first 32 components, and the worst cells of the paper's plane."""
    from sliceline.slicefinder import Slicefinder

    from auditkit.similarity.features import reduced

    trial = Trial("utkface")
    binned = (pd.DataFrame(reduced([trial.features], 32)[0]).rank(pct=True) * 4 - 1e-9).to_numpy().astype(int)
    cells = similarity.equal_cells(similarity.principal_plane(trial.faces).points, 10) @ [1, 10]

    def sliceline(errors: np.ndarray, run: int) -> np.ndarray:
        finder = Slicefinder(alpha=0.95, k=1, max_l=2, min_sup=0.05, verbose=False).fit(binned, errors * 1.0)
        return (
            np.flatnonzero(finder.transform(binned)[:, 0]) if len(finder.top_slices_) else np.array([], int)
        )

    def ours(errors: np.ndarray, run: int) -> np.ndarray:
        found = similarity.find_regions(
            trial.features, errors, None, trial.people, FIRST_SEED + run, CLEAN_ALPHA
        )
        return found[0].rows if found else np.array([], int)

    def plane(errors: np.ndarray, run: int) -> np.ndarray:
        return np.flatnonzero(
            np.isin(cells, np.argsort(np.bincount(cells, errors) / np.bincount(cells))[-5:])
        )

    groups = [group for group in trial.groups().values() if group.mean() < 0.21] + [
        np.zeros(len(cells), bool)
    ] * 8
    sliceline(plant(groups[0], 0)[0], 0)
    results = []
    for run in range(options.runs or 5):
        for position, group in enumerate(groups):
            errors, chance = plant(group, run * len(groups) + position)
            for finder in (ours, sliceline, plane):
                rows, cpu, wall = timed(finder, errors, run)
                results.append({"finder": finder.__name__, "cpu": cpu, "wall": wall})
                if not group.any():
                    results[-1]["reports with nothing planted"] = float(len(rows) > 0)
                elif len(rows):
                    results[-1] |= {
                        "lift": group[rows].mean() / group.mean(),
                        "overstated": (errors - chance)[rows].mean(),
                    }
    print(pd.DataFrame(results).groupby("finder").mean().round(3).to_string())


def speed(_: argparse.Namespace) -> None:
    trial = Trial("mrl_eyes")

    def everything(rows: np.ndarray) -> None:
        faces, errors = (
            trial.faces[rows],
            plant((trial.dataset.attributes["glasses"] == "yes").to_numpy()[rows], 0)[0],
        )
        similarity.duplicate_groups(similarity.fingerprints(faces))
        similarity.greedy_grid(similarity.principal_plane(faces).points, 20)
        similarity.traits(faces)
        search = similarity.RegionSearch(
            similarity.pixel_features(faces), trial.classes(0)[rows], trial.people[rows]
        )
        similarity.equal_cells(search.axes(errors, search.find(errors)), 12)

    for count in (500, 5000):
        rows = np.linspace(0, len(trial.faces) - 1, count).astype(int)
        cpu, wall = np.median([timed(everything, rows)[1:] for _ in range(5)], axis=0)
        print(f"{count} faces: {cpu:.2f} s of CPU, {wall:.2f} s of wall time")


def timed(work: Callable, *arguments: object) -> tuple:
    cpu, wall = time.process_time(), time.perf_counter()
    return work(*arguments), time.process_time() - cpu, time.perf_counter() - wall


if __name__ == "__main__":
    parts = {part.__name__: part for part in (planted, nothing, peers, speed)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("--runs", type=int)
    parser.add_argument("--audit", action="store_true", help="run a whole audit each time")
    parser.add_argument(
        "--half", action="store_true", help="use only the half that the method was not chosen on"
    )
    given = parser.parse_args()
    parts[given.part](given)
