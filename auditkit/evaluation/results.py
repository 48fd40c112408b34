"""What the evaluation gives to the analyses and the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from auditkit.core.caveats import Caveat, Note
from auditkit.core.conditions import Condition
from auditkit.datasets import Dataset
from auditkit.evaluation.clips import ClipFrames
from auditkit.evaluation.disk_array import DiskArray
from auditkit.tasks import Clean, Scorer, Scores
from auditkit.tasks.score_table import UNLABELLED

CLEAN_PAIRS = 1_000_000


@dataclass(frozen=True, eq=False)
class CleanResult:
    """One dataset after the clean pass. Each array has a row for each of its samples."""

    name: str
    clean: Clean
    scorer: Scorer
    faces: DiskArray  # N×FACE×FACE×3, cropped as for the model; blank where not `viewed`
    viewed: np.ndarray  # a mask of the samples that are compared by appearance
    hashes: np.ndarray  # perceptual, of the whole source images
    digests: np.ndarray  # of their exact pixels
    units: np.ndarray  # of evidence; see `Duplicates.units`
    keys: np.ndarray  # which seed each sample's random draws
    frames: ClipFrames
    seed: int
    needs_whole_clips: bool = False  # an alarm or a model with state, so no sample of frames will do

    @property
    def dataset(self) -> Dataset:
        return self.clean.dataset

    @cached_property
    def scores(self) -> Scores:
        rows = np.flatnonzero(self.scorer.scored)
        return self.scorer.score(rows, self.clean.predictions[rows], CLEAN_PAIRS)

    @cached_property
    def people(self) -> np.ndarray:
        """`units` as integer codes."""
        return pd.factorize(self.units)[0]

    @property
    def labelled(self) -> bool:
        """False for footage without labels, in which an attack has no error to aim at."""
        return not np.array_equal(self.scores.columns.get("target", [])[:1], [UNLABELLED])

    def most_pixels(self, rows: np.ndarray) -> int:
        """Those of the largest source image among these rows."""
        return int(self.clean.sizes[rows].prod(axis=1).max())

    def whole_clips(self, most: int | None, people: int = 1) -> np.ndarray:
        """The scored rows of as many whole clips as fit in `most` rows, and one each of so many `people` at least.

        Each person gives one clip before any gives a second, and clips with and without drowsy frames take turns.
        """
        rows = np.flatnonzero(self.scorer.scored)
        if most is None or len(rows) <= most:
            return rows
        names = np.asarray(self.dataset.clips)[rows]
        frames = {"key": self.keys[rows], "person": self.units[rows], "target": self.dataset.targets[rows]}
        by_clip = pd.DataFrame(frames).groupby(names)
        clips = by_clip.agg({"person": "min", "target": "max"}).assign(size=by_clip.size())
        # A clip's least key would favour long clips, so it is hashed again.
        clips = clips.assign(key=pd.util.hash_array(by_clip["key"].min().to_numpy())).sort_values("key")
        clips = clips.assign(round=clips.groupby("person").cumcount())
        clips = clips.assign(turn=clips.groupby(["round", "target"]).cumcount())
        clips = clips.sort_values(["round", "turn", "target"], ascending=[True, True, False])
        fewest = min(people, clips["person"].nunique())
        taken = clips.index[: max(np.count_nonzero(clips["size"].cumsum() <= most), fewest)]
        return rows[np.isin(names, taken.to_numpy(str))]

    @cached_property
    def analysed(self) -> np.ndarray:
        """The rows that the layouts, the weak regions and the pictures draw on."""
        return np.flatnonzero(self.scorer.scored & self.viewed)


@dataclass(frozen=True, eq=False)
class ConditionResult:
    """One dataset under one corruption or attack, at one level."""

    condition: Condition
    shards: Sequence[Scores]  # in order
    caveats: Sequence[Caveat]  # why an attack's result is unreliable
    examples: Mapping[int, np.ndarray]  # a few rows' perturbed inputs, uint8 C×H×W


@dataclass(frozen=True, eq=False)
class DatasetResult:
    """One dataset under every condition."""

    clean: CleanResult
    perturbed: Sequence[ConditionResult]
    caveats: Sequence[Caveat]  # about the model, which make all of these results unreliable
    notes: Sequence[Note]
