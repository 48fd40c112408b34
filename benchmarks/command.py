"""How long `auditkit --help` takes, from the start of Python. The goal is under half a second."""

import os
import statistics
import subprocess
import sys
import time


def timed() -> tuple[float, float]:
    start, before = time.perf_counter(), os.times()
    subprocess.run([sys.executable, "-m", "auditkit", "--help"], check=True, capture_output=True)
    after = os.times()
    return time.perf_counter() - start, sum(after[2:4]) - sum(before[2:4])


if __name__ == "__main__":
    wall, cpu = map(statistics.median, zip(*(timed() for _ in range(11)), strict=True))
    print(f"auditkit --help, median of 11: {wall:.2f} s wall, {cpu:.2f} s CPU")
