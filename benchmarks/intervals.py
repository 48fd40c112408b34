"""How often intervals cover the truth, and how often an audit without a true gap reports one.

People have log-normal numbers of frames and beta-distributed error rates; a lower `spread` makes them less alike.
"""

import argparse

import numpy as np
import pandas as pd

import auditkit as ak
from auditkit import stats


def crowd(
    rng: np.random.Generator, people: int, error: float, spread: float, frames: int = 20
) -> tuple[np.ndarray, np.ndarray]:
    who = np.repeat(np.arange(people), rng.lognormal(np.log(frames), 0.8, people).astype(int).clip(1))
    return rng.random(len(who)) < rng.beta(error * spread, (1 - error) * spread, people)[who], who


def coverage(rng: np.random.Generator, runs: int) -> pd.DataFrame:
    rows = []
    for spread in (3, 10, 30):
        for error in (0.02, 0.1, 0.2, 0.5):
            row = {"spread": spread, "error": error}
            for people in (10, 30, 100):
                found = [stats.rate(*crowd(rng, people, error, spread)) for _ in range(runs)]
                row[f"{people} people"] = np.mean([each.low <= error <= each.high for each in found])
            rows.append(row)
    return pd.DataFrame(rows)


def reports_a_gap(rng: np.random.Generator, people: int) -> bool:
    """A whole audit of two datasets and two attributes, of a model that reads its answer from a pixel."""
    datasets = {}
    for name in ("day", "night"):
        wrong, who = crowd(rng, people, 0.15, 5, frames=8)
        drowsy = rng.random(len(who)) < 0.5
        images = rng.integers(0, 256, (len(who), 8, 8), np.uint8)
        images[:, 0, 0] = np.where(drowsy != wrong, 128, 0) + rng.integers(0, 128, len(who))
        attributes = {"cap": who % 2, "seat": who % 3}
        datasets[name] = ak.Dataset(
            images, drowsy, subjects=[f"{name}{n}" for n in who], attributes=attributes
        )
    auditor = ak.Auditor(lambda images: images[:, 0, 0, 0] - 127.5, ak.Drowsiness(), color="gray")
    report = auditor.run(datasets, attacks=[], corruptions=[], faces="none", progress=False)
    return any(report.gaps(by)["significant"].any() for by in (None, *report.attributes))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=4000)
    parser.add_argument("--audits", type=int, default=200)
    options, rng = parser.parse_args(), np.random.default_rng(2024)
    print(coverage(rng, options.runs).to_string(index=False, float_format="{:.3f}".format))
    for people in (10, 30, 100):
        false = sum(reports_a_gap(rng, people) for _ in range(options.audits))
        print(f"{people} people a dataset: {false} of {options.audits} audits report a gap that is not there")
