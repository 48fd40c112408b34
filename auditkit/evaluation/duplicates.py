"""Copies of one picture within a dataset: which of them is scored, and whose evidence they join."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from auditkit import similarity
from auditkit.datasets import BOX, Dataset
from auditkit.evaluation.disk_array import DiskArray

MOST_GROUPS = 20  # An attribute with more values, such as a time, does not set a copy apart.


@dataclass(frozen=True, eq=False)
class Signatures:
    """What is kept of each whole source image, to compare it with others."""

    digests: np.ndarray  # `similarity.pixel_digests`; 0 for an image that is damaged or was not read
    fingerprints: np.ndarray
    thumbnails: DiskArray


@dataclass(frozen=True, eq=False)
class Duplicates:
    """A blank image, as from a covered camera, is a copy of nothing; nor is another face in the same photo."""

    dataset: Dataset
    signatures: Signatures
    sizes: np.ndarray

    @cached_property
    def _rows(self) -> np.ndarray:
        """The images that can be copies. Originals come first: a gallery image, or else the shortest id."""
        rows = np.flatnonzero(self.signatures.digests != 0)
        rows = rows[similarity.has_detail(self.signatures.thumbnails.view(rows))]
        ids, attributes = self.dataset.ids[rows], self.dataset.attributes
        keys = [ids, np.char.str_len(ids)]
        if "role" in attributes:
            keys.append(attributes["role"].astype(str).str.strip().str.lower().ne("gallery").to_numpy()[rows])
        return rows[np.lexsort(keys)]

    @cached_property
    def _centres(self) -> np.ndarray:
        """Of each face's box, in fractions of its image; 0 without a box."""
        if not set(BOX) <= set(self.dataset.attributes):
            return np.zeros((len(self.dataset), 2))
        boxes = self.dataset.attributes[list(BOX)].apply(pd.to_numeric, errors="coerce").fillna(0)
        return boxes.to_numpy(float).reshape(-1, 2, 2).mean(axis=1) / self.sizes.clip(1)

    def _firsts(self, shown: np.ndarray, *traits: np.ndarray) -> np.ndarray:
        """For each sample, the first row whose `shown` row has the same pixels and box, and with its `traits`."""
        rows, firsts, digests = self._rows, np.arange(len(self.dataset)), self.signatures.digests[shown]
        rows = rows[pd.Index(digests[rows]).duplicated(keep=False)]
        keys = [each[rows] for each in (digests, *self._centres[shown].T, *traits)]
        firsts[rows] = pd.Series(rows).groupby(keys).transform("first")
        return firsts

    @cached_property
    def pictures(self) -> np.ndarray:
        """For each sample, the first row that shows its picture, exactly or saved again."""
        firsts = self._firsts(np.arange(len(self.dataset)))
        rows = self._rows[firsts[self._rows] == self._rows]
        fingerprints, thumbnails = self.signatures.fingerprints[rows], self.signatures.thumbnails.view(rows)
        earlier = rows[similarity.resaved_from(fingerprints, thumbnails)]
        same_face = np.abs(self._centres[rows] - self._centres[earlier]).max(axis=1) < 0.05
        firsts[rows[same_face]] = earlier[same_face]
        while (firsts != firsts[firsts]).any():
            firsts = firsts[firsts]
        return firsts

    def repeats(self, stored: np.ndarray | None) -> np.ndarray:
        """For each sample, the first row that it repeats in everything that a result could depend on.

        That is its picture, label, groups and `stored` prediction, so that leaving it out hides no error. Within
        one subject only equal pixels are a repeat, as a video's next frame may be as alike as a copy saved again.
        """
        shown, subjects = np.arange(len(self.dataset)), self.dataset.subjects
        if subjects is not None:
            shown = np.where(subjects[self.pictures] != subjects, self.pictures, shown)
        if not pd.Index(self.signatures.digests[shown[self._rows]]).has_duplicates:
            return np.arange(len(self.dataset))
        groups = [pd.factorize(values)[0] for _, values in self.dataset.attributes.astype(str).items()]
        values = [self.dataset.targets] if stored is None else [self.dataset.targets, stored]
        traits = [codes for codes in groups if codes.max() < MOST_GROUPS] + [*map(row_codes, values)]
        if self.dataset.times is None:
            return self._firsts(shown, *traits, self._moments())
        return self._of_whole_clips(self._firsts(shown, *traits, self.dataset.times))

    def _of_whole_clips(self, firsts: np.ndarray) -> np.ndarray:
        """A frame left out would be a hole in its clip, so only a clip that repeats one other in full is a copy."""
        rows, clips = np.arange(len(firsts)), pd.factorize(np.asarray(self.dataset.clips))[0]
        sources = pd.Series(clips[firsts]).groupby(clips)
        sizes = pd.Series(self.dataset.times).groupby(clips).nunique().to_numpy()
        copied = (sources.transform("nunique") == 1).to_numpy() & (sizes[clips] == sizes[clips[firsts]])
        return np.where(copied | (clips[firsts] == clips), firsts, rows)

    def _moments(self) -> np.ndarray:
        """Numbers the frames of one video file that have the same pixels: a frozen camera's time still counts."""
        if self.dataset.clips is None:
            return np.zeros(len(self.dataset))
        # `Dataset.select` puts ~2, ~3 and so on after the id of a frame that it takes again.
        frames = pd.factorize(pd.Series(self.dataset.ids).str.replace(r"(~\d+)+$", "", regex=True), sort=True)
        files = pd.Series(self.dataset.paths, dtype=object)
        return (
            pd.Series(frames[0]).groupby([files, self.signatures.digests]).rank("dense").fillna(1).to_numpy()
        )

    def units(self, name: str, subjects: np.ndarray | None) -> np.ndarray:
        """Each sample's unit of evidence: subjects who share a picture or, without any, clips and near duplicates."""
        if subjects is not None:
            groups = _connected(subjects, self.pictures)
            names, codes = np.unique(subjects, return_inverse=True)
            return names[pd.Series(codes).groupby(groups).transform("min").to_numpy()]
        groups = similarity.duplicate_groups(self.signatures.fingerprints)
        if self.dataset.clips is not None:
            groups = _connected(groups, self.dataset.clips)
        return np.array([f"{name}~{group}" for group in groups.tolist()])


def row_codes(values: np.ndarray) -> np.ndarray:
    """A number for each row of an array, shared by equal rows."""
    table = pd.DataFrame(values.reshape(len(values), -1))
    return pd.util.hash_pandas_object(table, index=False).to_numpy()


def _connected(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A number for each sample, shared by all that a value of `first` or of `second` links."""
    count, ours, theirs = len(first), pd.factorize(first)[0], pd.factorize(second)[0]
    links = sparse.coo_array((np.ones(count), (ours, count + theirs)), (2 * count,) * 2)
    return csgraph.connected_components(links, directed=False)[1][ours]
