"""Recognition's three protocols: a gallery and probes, a list of pairs, and a score for each identity.

A score is always higher for a better match: a cosine similarity, or minus a Euclidean distance.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from auditkit.core.errors import InputError
from auditkit.datasets import Dataset
from auditkit.tasks.protocol import Scorer, Scores, has_face
from auditkit.tasks.scorers import base_scorer

BLOCK = 2_000_000  # scores held at a time


def gallery_rows(dataset: Dataset, usable: np.ndarray, seed: int) -> np.ndarray:
    """A mask of the gallery: as the `role` attribute says, or one seeded image of each identity."""
    if "role" in dataset.attributes:
        roles = dataset.attributes["role"].astype(str).str.strip().str.lower()
        if odd := set(roles.fillna("")) - {"gallery", "probe"}:
            raise InputError(f"Found the role {min(odd)!r}; each sample's role must be 'gallery' or 'probe'.")
        return (roles == "gallery").to_numpy() & usable
    # Drawn by id, so that the order of the rows does not choose the gallery.
    draws = pd.util.hash_array(dataset.ids.astype(object), hash_key=f"{seed % 10**16:016d}")
    order = np.flatnonzero(usable)[np.argsort(draws[usable])]
    chosen = np.zeros(len(dataset), bool)
    chosen[order[np.unique(dataset.targets[order], return_index=True)[1]]] = True
    return chosen


def distinct_pairs(pairs: pd.DataFrame, originals: np.ndarray | None) -> pd.DataFrame:
    """The pairs with each copy's original in its place, each pair once, and none of a picture with itself."""
    if originals is not None:
        pairs = pairs.assign(first=originals[pairs["first"]], second=originals[pairs["second"]])
    pairs = pairs[pairs["first"] != pairs["second"]]
    return pairs.sort_values("fold", kind="stable").drop_duplicates(["first", "second", "same"]).sort_index()


def _comparable(vectors: np.ndarray, distance: str) -> np.ndarray:
    vectors = vectors.astype(float)
    return vectors / np.sqrt(_squares(vectors)).clip(1e-150)[:, None] if distance == "cosine" else vectors


def _from_products(products: np.ndarray, first: np.ndarray, second: np.ndarray, distance: str) -> np.ndarray:
    """Scores from `_comparable` vectors' dot products and squared lengths, rounded so that equals tie exactly."""
    if distance == "cosine":
        return products.astype("f4")
    squared = first + second - 2 * products
    return -np.sqrt(np.where(squared < 1e-12 * first, 0, squared)).astype("f4")


def _squares(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("nd,nd->n", vectors, vectors)


def _ranks(scores: np.ndarray, mates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each mate's score and rank. A tie counts against the model, and no score gives no rank."""
    own = np.where(mates >= 0, scores[np.arange(len(scores)), mates], np.nan)
    return own, np.where(np.isnan(own), np.inf, (scores >= own[:, None]).sum(axis=1))


def _thin(mask: np.ndarray, most: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At most `most` evenly spaced true cells of each row, from a random start, and what each stands for."""
    counts = mask.sum(axis=1)
    kept = np.minimum(counts, most)
    rows = np.repeat(np.arange(len(mask)), kept)
    weights = (counts / kept.clip(1))[rows]
    steps = np.arange(len(rows)) - (kept.cumsum() - kept)[rows] + rng.random(len(mask))[rows]
    picks = (counts.cumsum() - counts)[rows] + (steps * weights).astype(int)
    return rows, np.flatnonzero(mask)[picks] % mask.shape[1], weights


def _joined(parts: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


@dataclass(frozen=True, eq=False)
class GalleryScorer:
    """Each probe against every enrolled identity, by the best of that identity's images."""

    distance: str
    targets: np.ndarray
    scored: np.ndarray
    enrolled: np.ndarray  # G dataset rows, ordered by identity
    gallery: np.ndarray  # G×D, NaN for no face
    owners: np.ndarray  # G, each image's identity, from 0
    mates: np.ndarray  # N, each sample's identity; -1 for a stranger
    stranded: np.ndarray  # N, the probes whose identity's gallery images were all lost
    threshold: float = np.inf
    chance: float = 0.0  # the false match rate of the reference data
    facts: dict[str, Any] = field(default_factory=dict)

    @property
    def starts(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.owners, prepend=-1))

    def _blocks(self, rows: np.ndarray, probes: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Probe-by-identity scores, a few probes at a time, with a mask of the impostors."""
        gallery, starts = _comparable(self.gallery, self.distance), self.starts
        step, squares = max(BLOCK // len(gallery), 1), _squares(gallery)
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            vectors = _comparable(probes[part], self.distance)
            scores = _from_products(vectors @ gallery.T, _squares(vectors)[:, None], squares, self.distance)
            if len(starts) < len(gallery):
                scores = np.fmax.reduceat(scores, starts, axis=1)
            impostor, mates = ~np.isnan(scores), self.mates[rows[part]]
            impostor[mates >= 0, mates[mates >= 0]] = False
            yield part, scores, impostor

    def impostor_scores(self, predictions: np.ndarray) -> Iterator[np.ndarray]:
        rows = np.flatnonzero(self.scored)
        return (scores[impostor] for _, scores, impostor in self._blocks(rows, predictions[rows]))

    def score(self, rows: np.ndarray, predictions: np.ndarray, most_pairs: int) -> Scores:
        rng, most = np.random.default_rng(0), max(most_pairs // len(rows), 4)
        results, pairs = [], []
        for part, scores, impostor in self._blocks(rows, predictions):
            own, rank = _ranks(scores, self.mates[rows[part]])
            accepted = impostor & (scores >= np.float64(self.threshold))
            results.append(
                {
                    "score": own,
                    "rank": rank,
                    "best_impostor": scores.max(axis=1, where=impostor, initial=-np.inf),
                }
            )
            # Thinning each side of the threshold by itself leaves the false match rate exact.
            for side in (accepted, impostor & ~accepted):
                trial, identity, weight = _thin(side, most, rng)
                pairs.append(
                    {
                        "trial": trial + part.start,
                        "other": self.enrolled[self.starts[identity]],
                        "score": scores[trial, identity],
                        "accepted": accepted[trial, identity],
                        "weight": weight,
                    }
                )
        columns = _joined(results) | {"enrolled": self.mates[rows] >= 0}
        return Scores(_decided(self, rows, predictions, columns, len(self.starts)), _joined(pairs))

    def describe(self, predictions: np.ndarray, scores: Scores) -> dict[str, Any]:
        best = np.full(len(predictions), None, object)
        first = scores.columns["row"][scores.columns["rank"] == 1]
        best[first] = self.targets[first]
        rows = np.setdiff1d(np.flatnonzero(self.scored & has_face(predictions)), first)
        names = self.targets[self.enrolled[self.starts]]
        for part, found, _ in self._blocks(rows, predictions[rows]):
            best[rows[part]] = names[np.fmax(found, -np.inf).argmax(axis=1)]
        return {"target": self.targets, "prediction": best} | _roles(self, self.enrolled)


@dataclass(frozen=True, eq=False)
class PairScorer:
    """A trial for each listed pair, whose second image is the probe."""

    distance: str
    targets: np.ndarray
    pairs: pd.DataFrame
    gallery: np.ndarray  # N×D, every clean embedding
    stranded: np.ndarray  # N, the sound images that lost a pair to a damaged one
    threshold: float = np.inf
    chance: float = 0.0
    facts: dict[str, Any] = field(default_factory=dict)

    @property
    def scored(self) -> np.ndarray:
        return np.isin(np.arange(len(self.targets)), self.pairs["second"])

    def listed(self, rows: np.ndarray) -> pd.DataFrame:
        """The pairs whose probes are these rows, in the order of the probes."""
        return self.pairs[self.pairs["second"].isin(rows)]

    def impostor_scores(self, predictions: np.ndarray) -> Iterator[np.ndarray]:
        rows = np.flatnonzero(self.scored)
        yield self.score(rows, predictions[rows]).pairs["score"]

    def score(self, rows: np.ndarray, predictions: np.ndarray, most_pairs: int = 0) -> Scores:
        """`rows` rise. `predictions` are theirs or, from an attack on each pair by itself, those of their pairs."""
        listed = self.listed(rows)
        first, second, same = (listed[name].to_numpy() for name in ("first", "second", "same"))
        probes = (
            predictions if len(predictions) == len(listed) else predictions[np.searchsorted(rows, second)]
        )
        probes, others = (_comparable(each, self.distance) for each in (probes, self.gallery[first]))
        scores = _from_products(
            (probes * others).sum(axis=1), _squares(probes), _squares(others), self.distance
        )
        accepted = scores >= np.float64(self.threshold)
        columns = {
            "score": scores,
            "rank": np.full(len(scores), np.inf),
            "best_impostor": np.where(same, -np.inf, scores),
        }
        columns |= {"enrolled": same, "fold": pd.factorize(self.pairs["fold"])[0][listed.index]}
        trial = np.flatnonzero(~same & ~np.isnan(scores))
        pairs = {"trial": trial, "other": first[trial], "score": scores[trial], "accepted": accepted[trial]}
        return Scores(_decided(self, second, probes, columns, 0), pairs | {"weight": np.ones(len(trial))})

    def describe(self, predictions: np.ndarray, scores: Scores) -> dict[str, Any]:
        return {"target": self.targets} | _roles(self, self.pairs["first"].to_numpy())


def _roles(scorer: GalleryScorer | PairScorer, enrolled: np.ndarray) -> dict[str, np.ndarray]:
    """The column `role`, which a copy or a damaged file lacks, and `stranded` if any sample is."""
    roles = np.full(len(scorer.targets), None, object)
    roles[enrolled], roles[scorer.scored] = "gallery", "probe"
    return {"role": roles} | ({"stranded": scorer.stranded} if scorer.stranded.any() else {})


def trial_rows(scorer: Scorer, rows: np.ndarray) -> np.ndarray:
    """The row behind each trial of these rising `rows`. A probe has a trial for each pair that lists it."""
    scorer = base_scorer(scorer)
    return scorer.listed(rows)["second"].to_numpy() if isinstance(scorer, PairScorer) else rows


def _decided(
    scorer: GalleryScorer | PairScorer,
    rows: np.ndarray,
    probes: np.ndarray,
    columns: dict[str, np.ndarray],
    gallery: int,
) -> dict[str, np.ndarray]:
    columns["impersonated"] = columns["best_impostor"] >= np.float64(scorer.threshold)
    error = match_errors(columns["score"], columns["enrolled"], columns["impersonated"], scorer.threshold)
    constants = {"gallery": np.full(len(rows), gallery), "chance": np.full(len(rows), scorer.chance)}
    return {"row": rows, "error": error, "no_face": ~has_face(probes), **columns, **constants}


def match_errors(
    score: np.ndarray, enrolled: np.ndarray, impersonated: np.ndarray, threshold: float | np.ndarray
) -> np.ndarray:
    """An enrolled person is failed by being turned away, and a stranger by being let in."""
    return np.where(enrolled, ~(score >= np.asarray(threshold, float)), impersonated)


@dataclass(frozen=True, eq=False)
class IdentityScorer:
    """A closed set: the model gives a score for each identity."""

    identities: np.ndarray
    scored: np.ndarray
    mates: np.ndarray  # N, each sample's position in `identities`
    facts: dict[str, Any] = field(default_factory=dict)

    def score(self, rows: np.ndarray, predictions: np.ndarray, most_pairs: int = 0) -> Scores:
        mates, no_face = self.mates[rows], ~has_face(predictions)
        own, rank = _ranks(predictions, mates)
        rank[no_face] = np.inf
        columns = {"row": rows, "error": rank > 1, "no_face": no_face, "score": own, "rank": rank}
        columns["chance"] = (mates == np.bincount(self.mates[self.scored]).argmax()).astype(float)
        columns["gallery"] = np.full(len(rows), len(self.identities))
        return Scores(columns | {"enrolled": np.ones(len(rows), bool)})

    def describe(self, predictions: np.ndarray, scores: Scores) -> dict[str, Any]:
        best = self.identities.astype(object)[predictions.argmax(axis=1)]
        best[~has_face(predictions)] = None
        return {"target": self.identities[self.mates], "prediction": best}
