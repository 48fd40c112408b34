"""A clean audit of one long video against a bare loop that only decodes it and runs the model.

    python -m benchmarks.video [--minutes 1] [--models frames window state]

Each model runs on a synthetic 640×480 H.264 video at 30 frames a second, and on a quarter of it, each time in a
process of its own. The difference between the two gives what one more frame costs, and from that an hour. That errs
high under `--minutes 4`, as saliency grows up to 1,500 frames. `--minutes 60` measures the hour itself.
"""

import argparse
import copy
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import av
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import auditkit as ak

RATE, HEIGHT, WIDTH, SIZE, WINDOW, BATCH = 30, 480, 640, (96, 96), 8, 32
HOUR = 3600 * RATE  # frames
LOOPED = 250  # frames that are encoded, and then repeated; also the distance between keyframes


def encoder() -> nn.Sequential:
    layers = [(nn.Conv2d(a, b, 3, 2, 1), nn.ReLU()) for a, b in ((3, 32), (32, 64), (64, 128), (128, 128))]
    return nn.Sequential(*(each for pair in layers for each in pair), nn.AdaptiveAvgPool2d(1), nn.Flatten())


class CnnLstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.lstm, self.head = encoder(), nn.LSTM(128, 32, batch_first=True), nn.Linear(32, 2)

    def forward(self, clips: Tensor) -> Tensor:
        features = self.encoder(clips.flatten(0, 1)).unflatten(0, clips.shape[:2])
        return self.head(self.lstm(features)[0][:, -1])


class Tracker(CnnLstm):
    state = None

    def reset(self) -> None:
        self.state = None

    def forward(self, frame: Tensor) -> Tensor:
        features, self.state = self.lstm(self.encoder(frame)[:, None], self.state)
        return self.head(features[:, 0])


MODELS: dict[str, Callable[[], nn.Module]] = {
    "frames": lambda: nn.Sequential(encoder(), nn.Linear(128, 2)),
    "window": CnnLstm,
    "state": Tracker,
}


def write_videos(paths: list[Path], lengths: list[int]) -> None:
    """A drifting texture with sensor noise. Its first seconds are encoded once, and their packets repeated."""
    rng, first = np.random.default_rng(0), paths[0].with_suffix(".first.mp4")
    coarse = torch.from_numpy(rng.uniform(30, 220, (1, 3, 24, 44)))
    scene = (
        functional.interpolate(coarse, (HEIGHT, WIDTH + LOOPED), mode="bilinear")[0].permute(1, 2, 0).byte()
    )
    noise = rng.integers(0, 6, (HEIGHT + LOOPED, WIDTH, 1), np.uint8)
    with av.open(first, "w") as container:
        stream = container.add_stream("libx264", RATE, {"preset": "veryfast", "g": str(LOOPED), "bf": "0"})
        stream.codec_context.width, stream.codec_context.height = WIDTH, HEIGHT
        for step in range(LOOPED):
            image = scene.numpy()[:, step : step + WIDTH] + noise[rng.integers(LOOPED) :][:HEIGHT]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())
    for path, frames in zip(paths, lengths, strict=True):
        _repeat(first, path, frames)


def _repeat(first: Path, path: Path, frames: int) -> None:
    with av.open(first) as source, av.open(path, "w") as container:
        own = source.streams.video[0]
        stream, packets = (
            container.add_stream_from_template(own),
            [each for each in source.demux(own) if each.size],
        )
        for number in range(frames):
            packet = av.Packet(bytes(packets[number % LOOPED]))
            packet.stream, packet.time_base, packet.is_keyframe = stream, own.time_base, number % LOOPED == 0
            packet.pts = packet.dts = round(number / RATE / own.time_base)
            container.mux(packet)


@torch.no_grad()
def bare_loop(kind: str, model: nn.Module, path: Path) -> None:
    def frames() -> Iterator[Tensor]:
        with av.open(path) as container:
            for frame in container.decode(video=0):
                image = torch.from_numpy(frame.to_ndarray(format="rgb24")).permute(2, 0, 1)[None]
                yield functional.interpolate(image, SIZE, mode="bilinear", antialias=True)[0] / 255

    def windows() -> Iterator[Tensor]:
        recent: deque[Tensor] = deque(maxlen=WINDOW)
        for frame in frames():
            recent.extend([frame] * (1 if recent else WINDOW))
            yield torch.stack(list(recent))

    inputs = windows() if kind == "window" else frames()
    size = {"frames": BATCH, "window": BATCH // WINDOW, "state": 1}[kind]
    while batch := list(islice(inputs, size)):
        model(torch.stack(batch))


def audit(kind: str, model: nn.Module, path: Path) -> None:
    """From the file to the alarm's metrics, with the default analyses."""
    data = ak.load_dataset(path)
    data = data.replace(targets=data.times % 20 > 16, subjects=np.zeros(len(data), int))
    task = ak.Drowsiness(alarm=ak.alarms.Sustained(1))
    auditor = ak.Auditor(model, task, size=SIZE, window=WINDOW if kind == "window" else None)
    auditor.run(data, attacks=[], corruptions=[], progress=False).metrics()


def measure(kind: str, warm_up: Path, video: Path) -> dict[str, float]:
    """The wall and CPU seconds of both sides, and the peak memory."""
    torch.manual_seed(0)
    model, row = MODELS[kind]().eval(), {}
    for path in (warm_up, video):
        for side in (bare_loop, audit):
            wall, cpu = time.perf_counter(), time.process_time()
            side(kind, copy.deepcopy(model), path)
            row[f"{side.__name__} wall"] = time.perf_counter() - wall
            row[f"{side.__name__} CPU"] = time.process_time() - cpu
    return row | {"MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--measure", nargs="+", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        print(json.dumps(measure(arguments.models[0], *arguments.measure)))
        return
    frames = round(arguments.minutes * 60 * RATE)
    lengths = [RATE, frames // 4, frames]  # the first only warms both sides up
    with tempfile.TemporaryDirectory() as folder:
        videos = [Path(folder, f"{length}.mp4") for length in lengths]
        write_videos(videos, lengths)
        for kind in arguments.models:
            command = [sys.executable, __file__, "--models", kind, "--measure", videos[0]]
            short, long = (json.loads(subprocess.check_output([*command, video])) for video in videos[1:])
            print(
                f"{kind}: peak {short['MB']:.0f} MB at {lengths[1]:,} frames, {long['MB']:.0f} MB at {frames:,}"
            )
            scale = (HOUR - frames) / (frames - lengths[1])
            for clock in ("wall", "CPU"):
                bare, ours = (f"{side} {clock}" for side in ("bare_loop", "audit"))
                hour = {key: long[key] + scale * (long[key] - short[key]) for key in (bare, ours)}
                print(
                    f"  {clock}: {long[ours]:.1f} s against {long[bare]:.1f} s, {long[ours] / long[bare]:.2f}x; "
                    f"projected to an hour, {hour[ours] / hour[bare]:.2f}x"
                )


if __name__ == "__main__":
    main()
