"""Where the training set is thin, and which new images would fill the weak regions."""

import numpy as np
import pandas as pd

from auditkit.similarity.faces import in_chunks, some_rows
from auditkit.similarity.features import reduced

_REFERENCES = 1500
_NEIGHBOURS = 30
_LANDMARKS = 1500


def training_density(
    features: np.ndarray, train_features: np.ndarray, subjects: np.ndarray | None = None, seed: int = 0
) -> np.ndarray:
    """For each audited face, the training set's share of the faces around it, from 0 to 1.

    Both sets get the same total weight, so 0.5 means that such faces are as common in training as in the
    audit, and 0 is a hole. A person's own frames are not their neighbours.
    """
    if not len(train_features):
        return np.zeros(len(features))
    people = np.unique(np.arange(len(features)) if subjects is None else subjects, return_inverse=True)[1]
    rows = some_rows(len(features), _REFERENCES, seed)
    ours, theirs = reduced(
        [features, train_features[some_rows(len(train_features), _REFERENCES, seed)]], 24, seed
    )
    references = np.concatenate([ours[rows], theirs])
    count = int(np.clip(len(references) // 8, 1, _NEIGHBOURS))

    def share(block: np.ndarray) -> np.ndarray:
        distances = _squared_distances(ours[block], references)
        own = people[block, None] == people[rows]
        distances[:, : len(rows)][own] = np.inf
        trained = (np.argpartition(distances, count - 1)[:, :count] >= len(rows)).sum(axis=1)
        audited = (count - trained) / np.maximum(len(rows) - own.sum(axis=1), 1)
        return trained / (trained + audited * len(theirs))

    return in_chunks(share, np.arange(len(features)))


def resemblance(
    features: np.ndarray, weak: np.ndarray, pool_features: np.ndarray, seed: int = 0
) -> np.ndarray:
    """How much each pool image looks like each weak set rather than like other faces: M×K, from 0 to 1.

    `features` are those of the audited faces, and `weak` is K×N booleans. The fit is a kernel ridge
    regression, which falls to 0 away from the audited faces; a linear one would favour the oddest images.
    """
    # Small sets must not vanish when a large audit is thinned.
    groups = [np.flatnonzero(members) for members in (*weak, ~weak.any(axis=0))]
    limits = [_LANDMARKS // (2 * max(len(weak), 1))] * len(weak) + [_LANDMARKS // 2]
    rows = np.unique(
        np.concatenate([g[some_rows(len(g), n, seed)] for g, n in zip(groups, limits, strict=True)])
    )
    known, pool = reduced([features[rows], pool_features], 64, seed)
    width = known.var(axis=0).sum() or 1
    kernel = np.exp(-_squared_distances(known, known) / width)
    fit = np.linalg.solve(kernel + np.eye(len(known), dtype=np.float32), weak[:, rows].T.astype(np.float32))
    return in_chunks(lambda block: np.exp(-_squared_distances(block, known) / width) @ fit, pool).clip(0, 1)


def rank_pool(
    resemblances: np.ndarray, weights: np.ndarray | float = 1.0, duplicates: np.ndarray | None = None
) -> pd.DataFrame:
    """The pool in the order in which to label it: `row`, the weak set (`region`) it serves, and `resemblance`.

    An image's worth is its M×K `resemblances` times the sets' `weights`, such as their excess errors. Each
    further pick for a set counts for a little less, so that one set cannot take the whole budget. Of the
    images that share a number in `duplicates`, all but the best go to the end.
    """
    worth = (resemblances * weights).sum(axis=1)
    rows = np.argsort(-worth, kind="stable")
    regions = (resemblances * weights).argmax(axis=1)[rows]
    table = pd.DataFrame({"row": rows, "region": regions, "resemblance": resemblances[rows, regions]})
    repeat = pd.Index(rows if duplicates is None else duplicates[rows]).duplicated()
    earlier = table.groupby([regions, repeat]).cumcount().to_numpy()
    order = np.lexsort((-worth[rows] * (0.5 + 0.5 / (1 + earlier / 25)), repeat))
    return table.iloc[order].reset_index(drop=True)


def _squared_distances(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    distances = rows @ (-2 * others.T)
    distances += np.einsum("ij,ij->i", others, others)
    distances += np.einsum("ij,ij->i", rows, rows)[:, None]
    return distances
