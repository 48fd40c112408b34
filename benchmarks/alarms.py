"""Alarms: the time and memory of a long log, the coverage of intervals, and the rate of false gaps.

python benchmarks/alarms.py scale [--hours 100]
python benchmarks/alarms.py command [--hours 100]
python benchmarks/alarms.py coverage [--audits 300]
python benchmarks/alarms.py gaps [--audits 200]
"""

import argparse
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

import auditkit as ak
from auditkit.views.view import View
from auditkit_dash.screen import located, screen

TASK = ak.Drowsiness("probabilities", alarm=ak.alarms.Sustained(0), min_episode=1, grace=1)
METRICS = ["episode_miss_rate", "false_alarms_per_hour", "delay", "delay_p50", "delay_p90"]
# A simulated drive is a row of slots at 2 frames a second. A slot starts in alert time, and may end in an episode.
STEP, SLOT, EPISODE = 0.5, 40, 16


@contextmanager
def timed(label: str) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    seconds = f"{time.perf_counter() - wall:6.2f} s, {time.process_time() - cpu:6.2f} CPU s"
    print(f"{label:42} {seconds}, peak {peak:.2f} GB", flush=True)


CONFIG = """
model = { predictions = { path = "drives.parquet", columns = ["score"] } }
task = { type = "drowsiness", output = "probabilities", alarm = { type = "sustained", seconds = 1 } }
datasets = { drives = "drives.parquet" }
checks = { episode_miss_rate = { at_most = 0.5, by = "glasses" }, false_alarms_per_hour = { at_most = 0.5 } }
"""


def long_log(hours: int) -> tuple[np.ndarray, ...]:
    """One hour at 30 fps for each driver, with a 4 s episode every 5 minutes and noisy scores."""
    rng, frames = np.random.default_rng(0), 108_000
    times = np.tile(np.arange(frames) / 30, hours)
    targets = (times % 300 >= 296).astype(np.int8)
    scores = (0.2 + 0.6 * targets + 0.13 * rng.standard_normal(len(times), np.float32)).clip(0, 1)
    drivers = np.array([f"driver {number}" for number in range(hours)], object).repeat(frames)
    glasses = np.resize(np.array(["yes", "no"], object), hours).repeat(frames)
    return times, targets, scores, drivers, glasses


def write_log(folder: Path, hours: int) -> None:
    log = dict(zip(["time", "label", "score", "subject", "glasses"], long_log(hours), strict=True))
    pd.DataFrame(log | {"clip": log["subject"]}).to_parquet(folder / "drives.parquet")
    (folder / "audit.toml").write_text(CONFIG)


def command(hours: int) -> None:
    """From a Parquet file to the report, its checks and its page; then the dashboard's Alarms section."""
    with tempfile.TemporaryDirectory() as folder:
        # A child starts with its parent's peak memory, so the log is made in a process of its own.
        writer = multiprocessing.Process(target=write_log, args=(Path(folder), hours))
        writer.start()
        writer.join()
        wall = time.perf_counter()
        run = [sys.executable, "-m", "auditkit", "run", str(Path(folder, "audit.toml"))]
        _, status, used = os.wait4(subprocess.Popen(run, stdout=subprocess.DEVNULL).pid, 0)
        seconds = f"{time.perf_counter() - wall:6.2f} s, {used.ru_utime + used.ru_stime:6.2f} CPU s"
        print(
            f"{'auditkit run':42} {seconds}, peak {used.ru_maxrss / 2**20:.2f} GB, status {status}",
            flush=True,
        )
        report = ak.load_report(Path(folder, "out", "audit.audit"))
    for choice in ("", "rule=sustained,0.5", "rule=perclos,60,0.15", "rule=sustained,0", "threshold=0.45"):
        with timed(f"dashboard: {choice or 'first view'}"):
            screen(report, *located(report, View(live=True), f"section=alarms&by=glasses&{choice}"))


def scale(hours: int) -> None:
    times, targets, scores, drivers, glasses = long_log(hours)
    task = ak.Drowsiness("probabilities", alarm=ak.alarms.Sustained(1.0))
    with timed("all"), tempfile.TemporaryDirectory() as folder:
        with timed(f"Dataset and Predictions, {len(times):,} rows"):
            drives = ak.Dataset(
                None, targets, subjects=drivers, clips=drivers, times=times, attributes={"glasses": glasses}
            )
            stored = ak.Predictions(pd.DataFrame({"id": drives.ids, "score": scores}))
            del times, targets, scores, drivers, glasses
        with timed("run"):
            report = ak.Auditor(stored, task).run(drives)
        with timed("metrics"):
            report.metrics()
        with timed("findings and saving"):
            report.save(Path(folder) / "log.audit")
    for rule in (ak.alarms.Sustained(0.5), ak.alarms.Perclos(60, 0.15)):
        with timed(f"another rule: {type(rule).__name__}"):
            report.metrics(alarm=rule)
    with timed("another rule and threshold"):
        report.metrics(alarm=ak.alarms.Perclos(60, 0.15), threshold=0.3)
    with timed("another rule by glasses, false alarms"):
        report.metrics("glasses", alarm=ak.alarms.Sustained(0.5), metric="false_alarms_per_hour")
    print("torch was imported" if "torch" in sys.modules else "torch was not imported")


def simulate(
    rng: np.random.Generator, people: int, slots: int, spread: float
) -> tuple[ak.Dataset, pd.DataFrame]:
    """Drivers whose drives, episodes, misses, false alarms and delays all differ; more so with a larger `spread`."""
    lengths = rng.integers(slots // 2, slots * 3 // 2 + 1, people)
    driver = np.arange(people).repeat(lengths)
    count, shape = len(driver), 1 / spread**2
    episode = rng.random(count) < rng.uniform(0.1, 0.5, people)[driver]
    missed = rng.random(count) < rng.beta(shape, 5 * shape, people)[driver]
    false = rng.random(count) < rng.gamma(shape, 0.05 / shape, people)[driver]
    delay = rng.binomial(EPISODE - 1, rng.beta(2 * shape, 6 * shape, people)[driver])
    place, start = np.arange(SLOT), SLOT - EPISODE - 2
    targets = episode[:, None] & (place >= start) & (place < start + EPISODE)
    on = (targets & ~missed[:, None] & (place >= start + delay[:, None])) | (false[:, None] & (place == 5))
    subjects = driver.repeat(SLOT)
    halves = {"half": subjects % 2, "third": rng.permutation(people)[subjects] % 3}
    drives = ak.Dataset(
        None, targets.ravel(), subjects=subjects, times=np.arange(count * SLOT) * STEP, attributes=halves
    )
    return drives, pd.DataFrame({"id": drives.ids, "alarm": on.ravel().astype(float)})


def audit(rng: np.random.Generator, people: int, slots: int, spread: float) -> ak.Report:
    drives, outputs = simulate(rng, people, slots, spread)
    return ak.Auditor(ak.Predictions(outputs), TASK).run(drives)


def coverage(audits: int) -> None:
    """How often the 95% intervals hold the value of 8,000 such drivers."""
    rng = np.random.default_rng(0)
    for spread in (0.7, 1.4):
        truth = audit(rng, 8000, 30, spread).metrics(metric=METRICS).set_index("metric")["value"]
        for people in (10, 30, 100):
            rows = pd.concat([audit(rng, people, 30, spread).metrics(metric=METRICS) for _ in range(audits)])
            held = rows["metric"].map(truth).between(rows["low"], rows["high"]).groupby(rows["metric"]).mean()
            print(
                f"spread {spread}, {people:3} drivers:",
                *(f"{name} {held[name]:.1%}" for name in METRICS),
                flush=True,
            )


def gaps(audits: int) -> None:
    """How often an audit of two attributes that change nothing reports a gap."""
    rng = np.random.default_rng(0)
    for people in (10, 30, 100):
        reports = (audit(rng, people, 30, 1.4) for _ in range(audits))
        found = [any(report.gaps(by)["significant"].any() for by in ("half", "third")) for report in reports]
        print(f"{people:3} drivers: {np.mean(found):.1%} of {audits} audits report a gap", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["scale", "command", "coverage", "gaps"])
    parser.add_argument("--hours", type=int, default=100)
    parser.add_argument("--audits", type=int, default=200)
    given = parser.parse_args()
    {"scale": scale, "command": command, "coverage": coverage, "gaps": gaps}[given.part](
        given.hours if given.part in ("scale", "command") else given.audits
    )
