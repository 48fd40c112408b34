"""The default audit on one core, two cores and a busy core; the corruptions; the command's start; full-HD memory.

python -m benchmarks.speed [--only cores corruptions command frames] [--images 300]

It needs Linux and two idle cores, and takes about three minutes. The faces are synthetic.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import torch

import auditkit as ak
from auditkit.corruptions import NAMES
from benchmarks.files import Files

# benchmarks.breadth is imported only where it is needed, so that its peers add nothing to the peak memory.
TASK = "drowsiness"
# For the command, in a module of its own that imports nothing but torch.
UNTRAINED = """
from torch import nn

def load():
    layers = [nn.Conv2d(1, 16, 3, 2, 1), nn.ReLU(), nn.Conv2d(16, 32, 3, 2, 1), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * 12 * 12, 2))
"""


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def python(*arguments: object, cores: int = 2) -> str:
    """The output of a fresh Python on so many of this machine's cores, with no setting for threads."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    unset = ("_NUM_THREADS", "PYTHONDONTWRITEBYTECODE")  # an installed package has its bytecode
    settings = {name: value for name, value in os.environ.items() if not name.endswith(unset)}
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=settings | {"PYTHONPATH": os.pathsep.join([os.getcwd(), *sys.path[1:]])},
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


@contextmanager
def one_core_busy() -> Iterator[None]:
    spinner = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    try:
        os.sched_setaffinity(spinner.pid, sorted(os.sched_getaffinity(0))[:1])
        yield
    finally:
        spinner.kill()
        spinner.wait()


def default_audit(files: Files) -> None:
    """Print the seconds of a default audit, after a small one has loaded every library."""
    from benchmarks.breadth import networks

    side, color = networks.TINY[TASK]
    auditor = ak.Auditor(networks.tiny(TASK), ak.Drowsiness(), size=(side, side), color=color)
    faces = ak.load_dataset(files.table(TASK))
    auditor.run(faces.select(np.arange(0, len(faces), 4)), max_perturbed=8)
    print(seconds(lambda: auditor.run(faces)))


def full_hd_audit(files: Files) -> None:
    """Print the peak gigabytes of a default audit of eight frames, by a function that takes them whole.

    The search of `Square` is shortened, as each of its steps takes the same memory.
    """
    faces = ak.load_dataset(files.table(TASK)).select(np.arange(8) * 21)
    frames = ak.Dataset([cv2.resize(face, (1920, 1080)) for face in faces.read()], np.arange(8) % 2)
    auditor = ak.Auditor(lambda images: images[:, ::8, ::8].mean(axis=(1, 2, 3)) - 100, ak.Drowsiness())
    auditor.run(frames, attacks=[ak.attacks.Square(steps=2), ak.attacks.GN()])
    # Unlike getrusage's peak, this one does not start from the parent's.
    print(int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9)


def in_child(work: Callable[[Files], None], files: Files, cores: int = 2) -> float:
    options = "--child", work.__name__, "--images", files.count, "--folder", files.root
    return float(python("-m", "benchmarks.speed", *options, cores=cores).split()[-1])


def compare_cores(files: Files) -> None:
    one, two = (in_child(default_audit, files, cores) for cores in (1, 2))
    with one_core_busy():
        busy = in_child(default_audit, files)
    print(
        f"Default audit of {files.count} faces: {one:.1f} s on one core, {two:.1f} s on two ({one / two:.2f}× as fast)"
    )
    print(f"With one of the two busy: {busy:.1f} s ({busy / one:.2f}× the time on one core)")


def compare_corruptions(files: Files) -> None:
    from benchmarks.breadth import corruptions

    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    for label, framed, count in (("faces of 112 pixels", False, 200), ("frames of 640×480", True, 20)):
        some, times = Files(files.root, count), {}
        for name in filter(corruptions.has_peer, NAMES):
            pair = [side(some, framed, name) for side in (corruptions.ours, corruptions.theirs)]
            times[name] = np.min([[seconds(work) for work in pair] for _ in range(5)], axis=0)
        ours, theirs = np.sum(list(times.values()), axis=0)
        print(f"Corruptions against Albumentations, {label}, one thread: {theirs / ours:.1f}× together")
        print("   " + ", ".join(f"{name} {other / own:.2f}×" for name, (own, other) in times.items()))


def time_command(files: Files) -> None:
    some = Files(files.root, 200)
    table = some.table(TASK)
    (some.folder / "tiny_network.py").write_text(UNTRAINED)
    config = some.folder / "start.toml"
    config.write_text(
        '[model]\nfactory = "tiny_network:load"\nsize = [48, 48]\ncolor = "gray"\n'
        f'[task]\ntype = "{TASK}"\n[datasets]\ndata = "{table.name}"\n'
        '[run]\nattacks = []\ncorruptions = []\n[output]\nreport = "start.audit"\n'
    )
    runs = [("-c", "import torch"), ("-m", "auditkit", "run", config)]
    bare, command = np.median([[seconds(lambda: python(*run)) for run in runs] for _ in range(3)], axis=0)  # noqa: B023
    print(
        f"The command on 200 clean images, with its page: {command:.2f} s, or import torch plus {command - bare:.2f} s"
    )


def measure_frames(files: Files) -> None:
    print(f"Eight full-HD frames: {in_child(full_hd_audit, files):.2f} GB at the peak")


def main() -> None:
    parts = {
        "cores": compare_cores,
        "corruptions": compare_corruptions,
        "command": time_command,
        "frames": measure_frames,
    }
    children = {work.__name__: work for work in (default_audit, full_hd_audit)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--images", type=int, default=300)
    parser.add_argument("--folder", type=Path, default=Path("out/faces"))
    parser.add_argument("--child", choices=children, help=argparse.SUPPRESS)
    options = parser.parse_args()
    files = Files(options.folder, options.images)
    for work in [children[options.child]] if options.child else map(parts.__getitem__, options.only):
        work(files)


if __name__ == "__main__":
    main()
