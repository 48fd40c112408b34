"""Exact copies, and near duplicates: the same picture resized, recompressed, brightened, mirrored or turned grey.

A fingerprint holds an image's 120 lowest cosine frequencies, weighted so that coarse and fine ones count
alike. It keeps their sizes, where the usual perceptual hash keeps only signs: aligned faces share too many
signs. It can be turned back into a small picture, so no file may keep it. Model files of format 1 did, and
are still compared by it, so it must not change.
"""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from auditkit.core.errors import InputError
from auditkit.similarity.faces import FACE, grey, in_chunks, some_rows

_ORDER = 12
_MIN_COSINE = 0.97  # The least cosine between two fingerprints of one picture.
_CERTAIN_COSINE = 0.994
_THUMBNAIL = 16
_MAX_PIXEL_CHANGE = (
    0.35  # The most that saving again changes a thumbnail's pixel, in standard deviations of them all.
)
_BLOCK = 512
_HASH_TABLES = 16

_BASIS = np.cos(np.pi * np.outer(np.arange(_ORDER), np.arange(FACE) + 0.5) / FACE).astype(np.float32)
_DOWN, _ACROSS = np.nonzero(np.hypot(*np.mgrid[:_ORDER, :_ORDER]) < _ORDER)
_WEIGHTS = np.hypot(_DOWN, _ACROSS) ** 1.5
_MIRRORED = _ACROSS % 2 == 1  # These change sign when the image is mirrored.


def fingerprints(faces: np.ndarray) -> np.ndarray:
    """Perceptual hashes, by which near duplicates are found.

    Args:
        faces: uint8 N×48×48×3, RGB.

    Returns:
        uint8 N×121.
    """
    return in_chunks(_fingerprint, faces)


def pixel_digests(images: Iterable[np.ndarray | None]) -> np.ndarray:
    """A one-way int64 hash of each image's shape and pixels; 0 where it is missing."""

    def digest(image: np.ndarray) -> bytes:
        hashed = hashlib.sha256(str(image.shape).encode())
        hashed.update(np.ascontiguousarray(image).data)
        return hashed.digest()[:8]

    return np.frombuffer(b"".join(bytes(8) if image is None else digest(image) for image in images), "<i8")


def byte_digests(values: Iterable[bytes]) -> np.ndarray:
    """A one-way int64 hash of each value."""
    return np.frombuffer(b"".join(hashlib.blake2b(value, digest_size=8).digest() for value in values), "<i8")


def thumbnails(faces: np.ndarray) -> np.ndarray:
    """Each face as uint8 16×16 grey, which tells a copy from a picture that only has a like fingerprint."""
    shrink = np.kron(np.eye(_THUMBNAIL), np.full(FACE // _THUMBNAIL, _THUMBNAIL / FACE)).astype(np.float32)
    return in_chunks(lambda some: np.rint(shrink @ grey(some) @ shrink.T).astype(np.uint8), faces)


def has_detail(thumbnails: Any) -> np.ndarray:
    """A mask of the images that are not blank."""
    return in_chunks(lambda some: np.ptp(some, axis=(1, 2)) > 2, thumbnails)


def resaved_from(hashes: np.ndarray, thumbnails: Any) -> np.ndarray:
    """For each image, the position of an earlier one that is the same picture, or else its own.

    This is far stricter than `duplicate_groups`: the two must agree everywhere, up to brightness and mirroring,
    which two people in one cabin or two poses of one person do not. No image may be blank.
    """
    distinct, positions = _distinct(hashes)
    vectors, sources = distinct[positions], np.arange(len(hashes))
    best = np.full(len(hashes), _MIN_COSINE, np.float32)
    for rows, _ in _buckets(vectors, vectors):
        ours = vectors[rows]
        for start in range(0, len(rows), _BLOCK):
            block, earlier = rows[start : start + _BLOCK], ours[: start + _BLOCK]
            even, odd = (vectors[block][:, part] @ earlier[:, part].T for part in (~_MIRRORED, _MIRRORED))
            cosines = even + np.abs(odd)  # the better of the image and its mirror image
            cosines[:, start:] = np.tril(cosines[:, start:], -1)
            nearest, highest = cosines.argmax(axis=1), cosines.max(axis=1)
            closer = highest > best[block]
            best[block[closer]], sources[block[closer]] = highest[closer], rows[nearest[closer]]
    candidates = np.flatnonzero(sources != np.arange(len(sources)))
    for start in range(0, len(candidates), _BLOCK):
        block = candidates[start : start + _BLOCK]
        others = block[
            _greatest_difference(thumbnails[block], thumbnails[sources[block]]) > _MAX_PIXEL_CHANGE
        ]
        sources[others] = others
    return sources


def _greatest_difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    first, second = (each - each.mean(axis=(1, 2), keepdims=True) for each in (first, second))
    first, second = (each / each.std(axis=(1, 2), keepdims=True) for each in (first, second))
    return np.minimum(*(np.abs(first - other).max(axis=(1, 2)) for other in (second, second[..., ::-1])))


def duplicate_groups(hashes: np.ndarray) -> np.ndarray:
    """Group near duplicates, and chains of them, as in a video.

    Args:
        hashes: uint8 N×121, from `fingerprints`.

    Returns:
        N group numbers, counted from 0.
    """
    distinct, positions = _distinct(hashes)
    groups = np.arange(len(distinct))
    links, count = [], 0
    for first, second in _near_pairs(distinct, distinct, np.full(len(distinct), _MIN_COSINE, np.float32)):
        apart = groups[first] != groups[second]
        links.append(np.stack([first[apart], second[apart]]))
        count += links[-1].shape[1]
        if count > 4 * len(distinct):  # The frames of a video have too many pairs to keep them all.
            groups, links, count = _merged(groups, links), [], 0
    return (_merged(groups, links) if links else groups)[positions]


def _merged(groups: np.ndarray, links: list[np.ndarray]) -> np.ndarray:
    """Each image's group once those that the 2×M `links` connect are one, numbered by their first members."""
    from scipy.sparse import coo_array, csgraph  # Slow to import, and not needed to read a report.

    first, second = groups[np.hstack(links)]
    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(groups.max() + 1,) * 2)
    return csgraph.connected_components(graph, directed=False)[1].astype(np.int64)[groups]


def matches(hashes: np.ndarray, other_hashes: np.ndarray) -> np.ndarray:
    """Find the images that have a near duplicate in another set.

    Args:
        hashes: uint8 N×121, from `fingerprints`.
        other_hashes: uint8 M×121, those of the other set.

    Returns:
        N booleans.
    """
    distinct, positions = _distinct(hashes)
    others = _distinct(other_hashes)[0]
    found = np.zeros(len(distinct), bool)
    for first, _ in _near_pairs(distinct, others, _least_cosines(distinct, others)):
        found[first] = True
    return found[positions]


def _fingerprint(faces: np.ndarray) -> np.ndarray:
    spectrum = (_BASIS @ grey(faces) @ _BASIS.T)[:, _DOWN, _ACROSS] * _WEIGHTS
    spectrum[:, 0] = 1  # In place of the brightness: it vanishes unless the image is blank.
    spectrum *= 31 / np.abs(spectrum).max(axis=1, keepdims=True)
    return (np.rint(spectrum) + 128).astype(np.uint8)


def _distinct(hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The different fingerprints as unit vectors, and the position of each hash among them."""
    width = len(_WEIGHTS)
    if hashes.dtype != np.uint8 or hashes.shape[1:] != (width,):
        raise InputError(
            f"Found fingerprints of {hashes.dtype} and shape {hashes.shape}, expected uint8 N×{width}; "
            "make them with auditkit.similarity.fingerprints."
        )
    rows = np.ascontiguousarray(hashes).view(f"V{width}").ravel()
    _, firsts, positions = np.unique(rows, return_index=True, return_inverse=True)
    vectors = hashes[firsts].astype(np.float32) - 128
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True), positions


def _least_cosines(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """How close a copy of each image must be: 24 times as close as the nearest hundredth of `theirs`.

    Different faces in one frame, mask or drawing style all lie close, and must not pass for copies.
    """
    sample = theirs[some_rows(len(theirs), 500, 0)]
    if len(sample) < 10:
        return np.full(len(ours), _MIN_COSINE, np.float32)
    usual = in_chunks(lambda block: np.partition(block @ sample.T, -5)[:, -5], ours)
    return np.clip(1 - (1 - usual) / 24, _MIN_COSINE, _CERTAIN_COSINE)


def _near_pairs(
    ours: np.ndarray, theirs: np.ndarray, least: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of positions (in `ours`, in `theirs`) that show one picture. A pair may come more than once."""
    signs = np.where(_MIRRORED, -1, 1).astype(np.float32)
    for rows, columns in _buckets(ours, theirs):
        candidates = theirs[columns]
        for start in range(0, len(rows), _BLOCK):
            block = rows[start : start + _BLOCK]
            near = ours[block] @ candidates.T > least[block, None]
            near |= (ours[block] * signs) @ candidates.T > least[block, None]
            first, second = np.divmod(np.flatnonzero(near), len(columns))
            yield block[first], columns[second]


def _buckets(ours: np.ndarray, theirs: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Sets of positions to compare: everything while that is cheap, else the buckets of a locality-sensitive hash."""
    smaller = min(len(ours), len(theirs))
    if smaller <= _HASH_TABLES * _BLOCK:
        if smaller:
            yield np.arange(len(ours)), np.arange(len(theirs))
        return
    bits = int(np.log2(smaller / _BLOCK)) + 2
    random = np.random.default_rng(0)
    centre = ours.mean(axis=0) * ~_MIRRORED
    for _ in range(_HASH_TABLES):
        hyperplanes = (random.standard_normal((bits, len(_MIRRORED))) * ~_MIRRORED).astype(np.float32).T
        rows, columns = (
            (side @ hyperplanes > centre @ hyperplanes) @ (1 << np.arange(bits)) for side in (ours, theirs)
        )
        for key in np.intersect1d(rows, columns):
            yield np.flatnonzero(rows == key), np.flatnonzero(columns == key)
