"""What to collect: a pool of unlabelled images, in the order in which labelling them would help most."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from auditkit import similarity
from auditkit.analyses.features import Encoder, Features
from auditkit.analyses.leakage import Training
from auditkit.analyses.weak_regions import row_errors
from auditkit.core.conditions import CLEAN, Condition
from auditkit.datasets import Dataset
from auditkit.evaluation.disk_array import DiskArray
from auditkit.evaluation.reading import small_faces
from auditkit.evaluation.results import CleanResult
from auditkit.report import Report
from auditkit.report.schema import TABLES
from auditkit.similarity.faces import some_rows
from auditkit.tasks import Task

KEPT = 3000


@dataclass(frozen=True, eq=False)
class AuditedSample:
    """A sample of one audited dataset: features, the number of each face's region (0 for none), and errors."""

    name: str
    features: np.ndarray
    regions: np.ndarray
    errors: np.ndarray


def sample_audited(task: Task, result: CleanResult, features: Features, regions: np.ndarray) -> AuditedSample:
    """`regions` has the number of each sample's weak region."""
    kept = some_rows(len(features.rows), KEPT, result.seed)
    rows, errors = features.rows[kept], row_errors(task, result, Condition(), [result.scores]).searched
    return AuditedSample(result.name, features.values[kept], regions[rows], errors[rows])


@dataclass(frozen=True, eq=False)
class Pool:
    ids: np.ndarray
    rows: np.ndarray  # of the images that can be read and have a face
    features: DiskArray
    hashes: np.ndarray
    trained_on: np.ndarray  # a mask of those that the model has seen


def read_pool(encoder: Encoder, pool: Dataset, training: Training) -> Pool:
    hashes: list[np.ndarray] = []
    digests: list[np.ndarray] = []

    def hash_images(images: Sequence[np.ndarray | None]) -> None:
        hashes.append(similarity.fingerprints(small_faces(images)))
        digests.append(similarity.pixel_digests(images))

    encoded = encoder(pool, hash_images)
    rows, features = encoded.rows, encoded.values
    fingerprints = np.concatenate(hashes)[rows]
    trained_on = training.seen_images(np.concatenate(digests)[rows], fingerprints)
    return Pool(pool.ids, rows, features, fingerprints, trained_on)


def rank_pool(
    model: str, pool: Pool, audited: Sequence[AuditedSample], weak: list[str], seen: np.ndarray, seed: int
) -> pd.DataFrame:
    """The `pool` table. Copies of `seen` images are left out: training on audited ones would void the next audit."""
    targets, members, weights = _targets(audited, weak)
    new = np.flatnonzero(~similarity.matches(pool.hashes, seen) & ~pool.trained_on)
    features = np.concatenate([each.features for each in audited])
    scores = similarity.resemblance(features, members, pool.features.view(new), seed)
    ranking = similarity.rank_pool(scores, weights, similarity.duplicate_groups(pool.hashes[new]))
    rows = pool.rows[new[ranking["row"]]]
    table = targets.iloc[ranking["region"]].assign(
        model=model,
        rank=np.arange(len(rows)) + 1,
        row=rows,
        id=pool.ids[rows],
        resemblance=ranking["resemblance"].to_numpy(float),
    )
    return table[TABLES["pool"]].reset_index(drop=True)


def _targets(
    audited: Sequence[AuditedSample], weak: list[str]
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The sets of audited faces to collect more of: a table, K×N masks, and the weight of each."""
    names = np.concatenate([np.full(len(each.errors), each.name) for each in audited])
    regions = np.concatenate([each.regions for each in audited])
    errors = np.concatenate([each.errors for each in audited])
    sets = {(name, 0, True): names == name for name in weak}
    for each in audited:
        sets |= {
            (each.name, n, True): (names == each.name) & (regions == n) for n in np.unique(each.regions) if n
        }
    weights = [max(errors[members].mean() - errors.mean(), 1e-6) for members in sets.values()]
    # A region is only the core of a weak population, so likeness to the errors at large counts too, for less.
    worst = (errors >= np.quantile(errors, 0.9)) & (errors > errors.min())
    sets |= {(each.name, 0, False): worst & (names == each.name) for each in audited}
    weights += [max(weights, default=1) / 2] * len(audited)
    table = pd.DataFrame(list(sets), columns=["dataset", "region", "confirmed"])
    return table, np.array(list(sets.values())), np.array(weights)


def weak_datasets(report: Report) -> list[str]:
    """Those that are significantly worse than another. No region shows a fault that all their faces share."""
    gaps = report.gaps(condition=CLEAN, metric=report.task.headline)
    gaps = gaps[gaps["significant"] & ~gaps["class_mix"].astype(bool)]
    worse = (gaps["difference"] < 0) == report.definitions[report.task.headline].higher_is_better
    return list(dict.fromkeys(gaps["dataset"].where(worse, report.reference)))
