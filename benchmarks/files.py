"""Synthetic faces as JPEG files, with a table of labels for each task."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from PIL import Image

from auditkit.datasets import point_scheme
from auditkit.synthetic import draw_faces

FRAMES, BATCH = 20, 1000
GROUPS = ["skin_tone", "glasses", "lighting"]
POINTS = [f"{name}_{axis}" for name in point_scheme("kaggle15").names for axis in "xy"]


@dataclass(frozen=True)
class Files:
    """The first `count` faces of one endless series, which is drawn as far as needed and kept under `root`."""

    root: Path
    count: int
    side: int = 112

    @property
    def folder(self) -> Path:
        return self.root.resolve() / str(self.side)

    def labels(self) -> pd.DataFrame:
        batches = range(-(-self.count // BATCH))
        return pd.concat(map(self._batch, batches), ignore_index=True)[: self.count]

    def table(self, task: str) -> Path:
        if not (path := self.folder / f"{task}-{self.count}.csv").exists():
            labels = self.labels()
            labels = labels.assign(label=labels["subject"]) if task == "recognition" else labels
            targets = POINTS if task == "keypoints" else ["label"]
            labels[["path", "subject", *GROUPS, *targets]].to_csv(path, index=False)
        return path

    def _batch(self, seed: int) -> pd.DataFrame:
        if not (path := self.folder / f"batch-{seed}.parquet").exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            faces = draw_faces(BATCH // FRAMES, FRAMES, size=self.side, seed=seed)
            names = [f"{seed * BATCH + row}.jpg" for row in range(BATCH)]
            for name, image in zip(names, faces.images, strict=True):
                Image.fromarray(image).save(self.folder / name, quality=90)
            labels = faces.attributes.assign(
                path=names, label=faces.drowsy.astype(int), subject=faces.subjects
            )
            labels.join(pd.DataFrame(faces.keypoints.reshape(BATCH, -1), columns=POINTS)).to_parquet(path)
        return pd.read_parquet(path)
