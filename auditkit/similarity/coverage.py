"""Where the training set is thin, and which new images would fill the weak regions."""

import numpy as np
import pandas as pd

from auditkit.similarity.faces import in_chunks, some_rows
from auditkit.similarity.features import reduced
from auditkit.similarity.ridge import FoldedFeatures, HeldOutRidge

_MAX_KERNEL_ROWS = 1500


def training_density(
    features: np.ndarray, train_features: np.ndarray, subjects: np.ndarray | None = None, seed: int = 0
) -> np.ndarray:
    """Estimate how well the training set covers each audited face.

    Similarity is a score that learns, from other people, to tell the two sets apart: plain distances follow pose
    and framing, and hardly notice that a whole population is missing.

    Args:
        features: N×D, of the audited faces.
        train_features: M×D, of the training set.
        subjects: The person in each audited face; None if all differ.
        seed: Decides the folds.

    Returns:
        N shares from 0 to 1. 0.5 means that such faces are as common in training as in the audit, and 0 that
        training has none.
    """
    count, trained = len(features), len(train_features)
    if not count or not trained:
        return np.zeros(count)
    random = np.random.default_rng(seed)
    people = np.unique(np.arange(count) if subjects is None else subjects, return_inverse=True)[1]
    folds = np.concatenate([random.permutation(people.max() + 1)[people], random.permutation(trained)]) % 5
    both = np.concatenate(reduced([features, train_features], 128, seed))
    is_training = np.arange(len(both)) >= count
    ridge = HeldOutRidge(FoldedFeatures(both, np.zeros(len(both)), folds), np.arange(len(both)))
    scores = ridge.scores(is_training - is_training.mean())
    # Places along the score run from 0 to 2, as each set weighs 1. A window is wider where people are few.
    order, places = np.argsort(scores), np.empty(len(both))
    places[order] = np.where(is_training, 1 / trained, 1 / count)[order].cumsum()
    places = places[order][np.searchsorted(scores[order], scores)]
    reach = np.clip(max(15 / trained, 4 / (people.max() + 1)), 0.05, 0.25)

    def near(others: np.ndarray, own: np.ndarray) -> np.ndarray:
        others = np.sort(others)
        return np.searchsorted(others, own + reach) - np.searchsorted(others, own - reach)

    ours = places[:count]
    same_person = near(ours + 4 * people, ours + 4 * people)
    audited = (near(ours, ours) - same_person) / np.maximum(count - np.bincount(people)[people], 1)
    training = near(places[count:], ours) / trained
    return training / np.maximum(training + audited, 1e-12)


def resemblance(
    features: np.ndarray, weak: np.ndarray, pool_features: np.ndarray, seed: int = 0
) -> np.ndarray:
    """Score how much each pool image looks like each weak set rather than like other faces.

    The fit is a kernel ridge regression, which falls to 0 away from the audited faces; a linear one would favour
    the oddest images.

    Args:
        features: N×D, of the audited faces.
        weak: K×N booleans, the members of each weak set.
        pool_features: M×D, of the unlabelled images.
        seed: Chooses the audited faces to fit, if there are many.

    Returns:
        M×K scores from 0 to 1.
    """
    # Small sets must not vanish when a large audit is thinned.
    groups = [np.flatnonzero(members) for members in (*weak, ~weak.any(axis=0))]
    limits = [_MAX_KERNEL_ROWS // (2 * max(len(weak), 1))] * len(weak) + [_MAX_KERNEL_ROWS // 2]
    rows = np.unique(
        np.concatenate([g[some_rows(len(g), n, seed)] for g, n in zip(groups, limits, strict=True)])
    )
    known, pool = reduced([features[rows], pool_features], 64, seed)
    width = known.var(axis=0).sum() or 1
    # scikit-learn's KernelRidge gives the same fit, but takes twice as long and almost a second to import.
    kernel = np.exp(-_squared_distances(known, known) / width)
    fit = np.linalg.solve(kernel + np.eye(len(known), dtype=np.float32), weak[:, rows].T.astype(np.float32))
    return in_chunks(lambda block: np.exp(-_squared_distances(block, known) / width) @ fit, pool).clip(0, 1)


def rank_pool(
    resemblances: np.ndarray, weights: np.ndarray | float = 1.0, duplicates: np.ndarray | None = None
) -> pd.DataFrame:
    """Order unlabelled images by how much labelling them should help.

    Each further pick for a weak set counts for a little less, so that one set cannot take the whole budget.

    Args:
        resemblances: M×K, from `resemblance`.
        weights: What each of the K sets is worth, such as its excess error.
        duplicates: M numbers from `duplicate_groups`. All but the best of a group go to the end.

    Returns:
        M rows of `row`, `region` (the weak set that it serves) and `resemblance`, best first.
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
