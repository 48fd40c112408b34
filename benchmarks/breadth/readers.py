"""Each layout, listed and decoded. Class folders and CSV take every image, and the others 10,000 at most.

The files are links to the same JPEGs, whatever their endings. Clips hold 100 frames each.
"""

import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torchvision.datasets import ImageFolder
from torchvision.io import decode_image

import auditkit as ak
from benchmarks.attack_networks import installed
from benchmarks.breadth.case import Case, at_most, peer
from benchmarks.files import FRAMES, POINTS, Files

CLIP = 100
# A file's name from its number, its person's, its number within the person, and its class.
NAMES: dict[str, Callable[[int, int, int, int], str]] = {
    "folders": lambda n, who, nth, drowsy: f"{('alert', 'drowsy')[drowsy]}/{n}.jpg",
    "identities": lambda n, who, nth, drowsy: f"{who}/{n}.jpg",
    "cew": lambda n, who, nth, drowsy: f"{('open', 'closed')[drowsy]}LeftEyes/P{who}_{nth:04}_L.jpg",
    "mrl": lambda n, who, nth, drowsy: f"s{who}/s{who}_{n}_0_0_{1 - drowsy}_0_0_01.png",
    "lfw": lambda n, who, nth, drowsy: f"P{who}/P{who}_{nth + 1:04}.jpg",
    "orl": lambda n, who, nth, drowsy: f"s{who}/{nth}.pgm",
    "pointing04": lambda n, who, nth, drowsy: f"{who}/person{who % 100:02}1{nth:02}+0+15.jpg",
    "yaleb": lambda n, who, nth, drowsy: f"{who}/yaleB{who % 100:02}_P00A+{nth:03}E+00.pgm",
    "utkface": lambda n, who, nth, drowsy: f"all/{20 + nth}_0_0_{n:017}.jpg.chip.jpg",
    "muct": lambda n, who, nth, drowsy: f"images/i{who:03}{'qrst'[nth // 5]}{'abcde'[nth % 5]}-fn.jpg",
}
CLIPS = {
    "video": lambda n: f"{('alert', 'drowsy')[n % 2]}/{n}.mp4",
    "nthu": lambda n: f"{n:03}/glasses/yawning.avi",
    "drozy": lambda n: f"videos_i8/{n // 3 + 1}-{n % 3 + 1}.mp4",
}
TABLES = {"csv": pd.DataFrame.to_csv, "parquet": pd.DataFrame.to_parquet, "xlsx": pd.DataFrame.to_excel}
LISTS = ("pts", "lfw_points", "lfw_pairs")


def _linked(files: Files, root: Path, layout: str) -> pd.DataFrame:
    labels = files.labels()
    name = NAMES.get(layout, NAMES["lfw"])
    names = [name(n, *divmod(n, FRAMES), drowsy) for n, drowsy in enumerate(labels["label"])]
    for source, target in zip(labels["path"], names, strict=True):
        (root / target).parent.mkdir(parents=True, exist_ok=True)
        (root / target).hardlink_to(files.folder / source)
    return labels.assign(path=names)


def _filmed(files: Files, root: Path, layout: str) -> None:
    import av

    images = [decode_image(str(files.folder / f"{n}.jpg")).permute(1, 2, 0).numpy() for n in range(CLIP)]
    with av.open(str(clip := root / f"clip{Path(CLIPS[layout](0)).suffix}"), "w") as container:
        stream = container.add_stream("mpeg4", rate=25, width=files.side, height=files.side)
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")))
        container.mux(stream.encode())
    for number in range(count := files.count // CLIP):
        (path := root / CLIPS[layout](number)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(clip, path)
        if layout == "nthu":
            path.with_name(f"{number:03}_yawning_drowsiness.txt").write_text("01" * (CLIP // 2))
    if layout == "drozy":
        (root / "KSS.txt").write_text("3 6 8\n" * (count // 3 + 1))
    clip.unlink()


def _described(labels: pd.DataFrame, root: Path, layout: str) -> None:
    """The files that a layout keeps beside its images."""
    points = labels[POINTS].to_numpy().round(2).reshape(len(labels), -1, 2)
    if layout in TABLES:
        TABLES[layout](labels.drop(columns=POINTS), root / f"labels.{layout}", index=False)
    elif layout == "muct":
        labels[["path", "subject", *POINTS]].assign(sex="f").to_csv(root / "labels.csv", index=False)
    elif layout == "pts":
        for name, own in zip(labels["path"], points, strict=True):
            lines = "".join(f"{x} {y}\n" for x, y in own)
            (root / name).with_suffix(".pts").write_text(f"version: 1\nn_points: 15\n{{\n{lines}}}\n")
    elif layout == "lfw_points":
        numbers = (" ".join(map(str, own[[1, 0, 10, 12, 11]].ravel())) for own in points)
        lines = "".join(
            f"{name} 9 99 9 99 {own}\n" for name, own in zip(labels["path"], numbers, strict=True)
        )
        (root / "trainImageList.txt").write_text(lines)
    elif layout == "lfw_pairs":
        people, firsts = len(labels) // FRAMES, range(1, FRAMES, 2)
        same = [f"P{who}\t{n}\t{n + 1}" for who in range(people) for n in firsts]
        others = [f"P{who}\t{n}\tP{(who + 1) % people}\t{n}" for who in range(people) for n in firsts]
        (root / "pairs.txt").write_text("\n".join([str(len(same)), *same, *others]))


def _laid_out(files: Files, layout: str) -> Path:
    root = files.folder.with_name("layouts") / f"{layout}-{files.count}"
    if not root.exists():
        shutil.rmtree(draft := root.with_suffix(".draft"), ignore_errors=True)
        draft.mkdir(parents=True)
        if layout in CLIPS:
            _filmed(files, draft, layout)
        else:
            _described(_linked(files, draft, layout), draft, layout)
        draft.rename(root)
    return root / {"lfw_pairs": "pairs.txt", **{kind: f"labels.{kind}" for kind in TABLES}}.get(layout, "")


def ours(files: Files, layout: str) -> Callable[[], object]:
    path = _laid_out(files, layout)

    def work() -> None:
        data = ak.load_dataset(path, format="identities" if layout == "identities" else None)
        for start in range(0, len(data), 512):
            data.read(slice(start, start + 512))

    return work


def with_torchvision(files: Files, layout: str) -> Callable[[], object]:
    path = _laid_out(files, layout)
    if layout in TABLES:
        read: Any = getattr(pd, f"read_{layout.replace('xlsx', 'excel')}")
        return lambda: sum(len(decode_image(f"{path.parent}/{name}")) for name in read(path)["path"])
    return lambda: sum(len(image) for image, _ in ImageFolder(path, loader=decode_image))


def with_av(files: Files, layout: str) -> Callable[[], object]:
    import av

    clips = [_laid_out(files, layout) / CLIPS[layout](n) for n in range(files.count // CLIP)]
    return lambda: sum(
        len(frame.to_ndarray(format="rgb24")) for clip in clips for frame in av.open(clip).decode()
    )


def cases(files: Files) -> Iterator[Case]:
    for layout in (*NAMES, *TABLES, *LISTS, *(CLIPS if installed("av") else ())):
        given = (files if layout in ("folders", "csv") else at_most(files, 10_000)), layout
        other = peer("av", partial(with_av, *given)) if layout in CLIPS else None
        # A plain loader reads no keypoints or pairs.
        if layout not in (*CLIPS, *LISTS, "muct"):
            other = peer("torchvision", partial(with_torchvision, *given))
        yield Case(f"reader/{layout}", given[0].count, partial(ours, *given), other)
