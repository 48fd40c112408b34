"""Who is this: embeddings compared at one frozen threshold, or a score for each known identity."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from auditkit.core.caveats import Caveat, Code, caveat
from auditkit.core.errors import InputError
from auditkit.datasets import Dataset, match_keys
from auditkit.datasets.keys import one_spelling
from auditkit.stats import combine, error_curves
from auditkit.tasks.declarations import Column, Distribution
from auditkit.tasks.protocol import Clean, InputMap, Scorer, choose, has_face, named_subjects
from auditkit.tasks.recognition.metrics import (
    EMBEDDING_METRICS,
    SCORE_METRICS,
    false_match_rate,
    false_non_match_rate,
    mate_scores,
)
from auditkit.tasks.recognition.scorers import (
    GalleryScorer,
    IdentityScorer,
    PairScorer,
    distinct_pairs,
    gallery_rows,
    match_errors,
)
from auditkit.tasks.score_table import Metric, ScoreTable
from auditkit.tasks.task import Task

SCORE, RANK = Column("score", "Score"), Column("rank", "Rank")


@dataclass(frozen=True)
class Recognition(Task):
    """A model that tells people apart. Targets are identities.

    Args:
        output: "embedding" for N×D vectors, or "scores" for N×identities.
        distance: "cosine" or "euclidean".
        fmr: Without a `threshold`, one is set to give this false match rate on the clean reference data.
        threshold: The least cosine similarity, or the greatest Euclidean distance, at which two faces match.
        identities: With `output="scores"`, the name of each output, in order.
        headline: The name of the metric to read first; by default "fnmr", or "rank1" for scores.
        extra_metrics: More scores for each sample, each an `ak.Metric`. Its function is given the N probes'
            identities, and their embeddings or scores.

    >>> dlib = Recognition(distance="euclidean", threshold=0.6)
    """

    output: str = "embedding"
    distance: str = "cosine"
    fmr: float = 0.01
    threshold: float | None = None
    identities: Sequence[Any] | None = None

    name: ClassVar[str] = "recognition"
    trivial: ClassVar[str] = "guessing"
    class_names: ClassVar[Mapping[int, str]] = {0: "unmated", 1: "mated"}

    def __post_init__(self) -> None:
        choose("output", self.output, "embedding", "scores")
        choose("distance", self.distance, "cosine", "euclidean")
        if not 0 < self.fmr < 1:
            raise InputError(f"Found fmr={self.fmr}; give a rate between 0 and 1, such as 0.01.")
        if (self.output == "scores") != (self.identities is not None):
            raise InputError('output="scores" and identities=, the name of each output, go together.')
        if self.identities is not None:
            object.__setattr__(self, "identities", tuple(map(str, self.identities)))
            if len({*self.identities}) < max(len(self.identities), 2):
                raise InputError("Give identities= two names or more, each once.")
        low, high = (-1, 1) if self.distance == "cosine" else (0, np.inf)
        if self.threshold is not None and not low <= self.threshold <= high:
            raise InputError(
                f"Found threshold={self.threshold}; with {self.distance} it lies in [{low}, {high}]."
            )
        super().__post_init__()

    @property
    def shares_people(self) -> bool:
        return self.output == "scores"

    @property
    def built_in_metrics(self) -> tuple[Metric, ...]:
        return SCORE_METRICS if self.output == "scores" else EMBEDDING_METRICS

    @property
    def default_headline(self) -> str:
        return "rank1" if self.output == "scores" else "fnmr"

    @property
    def matches_pictures(self) -> bool:
        return self.output == "embedding"

    @property
    def trade_off_metrics(self) -> tuple[str, ...]:
        return () if self.output == "scores" else ("fnmr", "fmr")

    @property
    def distribution(self) -> Distribution:
        if self.output == "scores":
            return Distribution(RANK, "ranks", "The cumulative match curve: the sooner it rises, the better.")
        caption = (
            "Each probe's similarity to its mate, or its distance. Dotted lines are listed impostor pairs."
        )
        return Distribution(SCORE, "histogram", caption, sign=self.sign)

    @property
    def sign(self) -> int:
        """Turns a threshold into a score, which is higher for a better match, and back."""
        return 1 if self.distance == "cosine" else -1

    @property
    def output_names(self) -> tuple[str, ...]:
        if self.output == "scores":
            return "logits", "scores", "decision_function", "predict_proba"
        return "embedding", "embeddings", "image_embeds", "pooler_output", "features", "transform"

    @property
    def built_in_columns(self) -> tuple[Column, ...]:
        return SCORE, RANK

    def fits(self, shape: tuple[int, ...]) -> bool:
        lengths = [length for length in shape if length > 1]
        return lengths == [len(self.identities)] if self.identities else len(lengths) == 1

    def prepare(self, datasets: Mapping[str, Dataset], reference: str) -> dict[str, Dataset]:
        prepared = {}
        for name, data in datasets.items():
            targets = np.asarray(data.subjects if data.targets is None else data.targets)
            if np.ndim(targets) != 1 or pd.isna(targets).any():
                raise InputError(f"Recognition needs one identity for each image as the targets of {name!r}.")
            names = targets.astype(str)
            if self.identities is not None:
                places = match_keys(names.tolist(), self.identities)
                names = np.where(places >= 0, np.array(self.identities)[places.clip(0)], names)
            else:
                names = np.array(one_spelling(names.tolist()))
            prepared[name] = data = data.replace(targets=names, subjects=names)
            if self.identities is not None:
                if strangers := set(names.tolist()) - set(self.identities):
                    raise InputError(
                        f"{name!r} holds {len(strangers)} people who are not in identities=, such as "
                        f"{min(strangers)!r}; add them in the model's order, or filter them out."
                    )
                continue
            scorer = self._scorer(name, Clean.unread(data), seed=0)
            if name == reference and self.threshold is None:
                self._check_support(_impostor_count(scorer))
        return prepared

    def _check_support(self, pairs: int) -> None:
        # By the rule of three, fewer pairs cannot show the rate even if none of them matches.
        if pairs < (needed := int(np.ceil(round(3 / self.fmr, 6)))):
            raise InputError(
                f"A false match rate of {self.fmr:g} needs at least {needed:,} impostor pairs, and the reference "
                f"data gives {pairs:,}; add people, raise fmr=, or give threshold=."
            )

    def people(self, dataset: Dataset) -> np.ndarray | None:
        return dataset.targets.astype(str) if np.ndim(dataset.targets) == 1 else named_subjects(dataset)

    def check(self, outputs: np.ndarray, input_map: InputMap, dataset: Dataset) -> None:
        self.decode(outputs, input_map)

    def decode(self, outputs: np.ndarray, input_map: InputMap) -> np.ndarray:
        """N×D embeddings or N×identities scores."""
        lengths = [length for length in outputs.shape[1:] if length > 1]
        found = f"Found outputs of shape {('N', *outputs.shape[1:])}"
        if self.identities is not None and lengths != [len(self.identities)]:
            raise InputError(
                f"{found} for {len(self.identities)} names; give identities= one for each output."
            )
        if len(lengths) != 1:
            raise InputError(f"{found}, but the task Recognition expects one vector for an image, N×D.")
        values = outputs.reshape(len(outputs), -1)
        if self.identities:
            return values
        # Many pipelines give zeros for no face, and such a vector matches nobody, which would dilute the false matches.
        found = np.isfinite(values).all(axis=1) & values.any(axis=1)
        return np.where(found[:, None], values, np.nan)

    def base_scorers(self, clean: Mapping[str, Clean], reference: str, seed: int) -> Mapping[str, Scorer]:
        if self.identities is not None:
            names = pd.Index(self.identities)
            return {
                name: IdentityScorer(names.to_numpy(), each.usable, names.get_indexer(each.dataset.targets))
                for name, each in clean.items()
            }
        scorers = {name: self._scorer(name, each, seed) for name, each in clean.items()}
        first, predictions = scorers[reference], clean[reference].predictions
        impostors = first.impostor_scores(predictions)
        if self.threshold is None:
            highest, pairs = _highest(impostors, int(self.fmr * _impostor_count(first)) + 1)
            threshold = self._threshold(highest, pairs)
            accepted = (highest >= np.float64(threshold)).sum()
        else:
            threshold = self.sign * self.threshold
            accepted, pairs = np.sum(
                [((s >= np.float64(threshold)).sum(), len(s)) for s in impostors], axis=0
            )
        facts = {"threshold": self.sign * threshold}
        return {
            name: replace(
                scorer, threshold=threshold, chance=accepted / max(pairs, 1), facts=scorer.facts | facts
            )
            for name, scorer in scorers.items()
        }

    def _threshold(self, highest: np.ndarray, pairs: int) -> float:
        """A threshold that no more than `fmr` of the impostor pairs reach, from their highest scores."""
        self._check_support(pairs)
        refused = highest[-int(self.fmr * pairs) - 1]
        above = highest[highest > refused]
        # Halfway to the next score, so that rounding in the model cannot move a pair across.
        return (float(refused) + float(above.min())) / 2 if len(above) else float(refused) + 1e-6

    def _scorer(self, name: str, clean: Clean, seed: int) -> GalleryScorer | PairScorer:
        data, usable = clean.dataset, clean.usable
        if data.pairs is not None:
            ends = data.pairs[["first", "second"]].to_numpy(int)
            whole = clean.readable[ends].all(axis=1)
            readable, stranded = data.pairs[whole], np.isin(np.arange(len(data)), ends[~whole]) & usable
            pairs = distinct_pairs(readable, clean.originals)
            pairs = pairs.sort_values("second", kind="stable", ignore_index=True)
            lost = int((~has_face(clean.predictions))[pairs["first"]].sum())
            note = (
                f"{lost:,} pairs count as non-matches, as no face was found in their first image; the no-face "
                "rate is that of the second images alone."
            )
            notes = [note] if lost else []
            if repeated := len(readable) - len(pairs):
                notes.append(
                    f"{repeated:,} pairs were left out, as they show one picture twice or repeat a pair."
                )
            if pairs.empty:
                raise InputError(f"{name!r} lists no pair of two different, readable pictures; add some.")
            if not whole.all():
                notes.append(f"{(~whole).sum():,} pairs were left out, as one of their images is damaged.")
            return PairScorer(
                self.distance, data.targets, pairs, clean.predictions, stranded, facts={"notes": notes}
            )
        in_gallery = gallery_rows(data, usable, seed)
        enrolled = np.flatnonzero(in_gallery)
        enrolled = enrolled[np.argsort(data.targets[enrolled], kind="stable")]
        owners, identities = pd.factorize(data.targets[enrolled])
        mates = pd.Index(identities).get_indexer(data.targets)
        # Whoever lost their gallery images is no stranger, and as one could never be turned away.
        listed = data.targets[gallery_rows(data, np.ones(len(data), bool), seed)]
        stranded = usable & (mates < 0) & np.isin(data.targets, listed)
        probes = usable & ~in_gallery & ~stranded
        if len(identities) < 2 or not probes.any():
            raise InputError(
                f"{name!r} gives a gallery of {len(identities)} people and {probes.sum()} probes; "
                "recognition needs two people or more, and a second image of some of them that is no copy."
            )
        gallery = clean.predictions[enrolled]
        lost = len(identities) - len(np.unique(owners[has_face(gallery)]))
        note = (
            f"{lost:,} people could not be enrolled, as no face was found; their probes count as non-matches."
        )
        notes = [note] if lost else []
        if stranded.any():
            notes.append(
                f"{stranded.sum():,} probes were not scored, as their people's gallery images are damaged, or copies "
                "of another person's."
            )
        facts = {"gallery": len(identities), "notes": notes}
        return GalleryScorer(
            self.distance, data.targets, probes, enrolled, gallery, owners, mates, stranded, facts=facts
        )

    def classes(self, trials: ScoreTable) -> np.ndarray | None:
        return trials["enrolled"].astype(int)

    def shows_skill(self, trials: ScoreTable) -> bool:
        if self.output == "scores":
            return SCORE_METRICS[0].beats_baseline(trials)
        # Whatever ignores the faces accepts mates as often as impostors, so its two error rates sum to one.
        fmr, fnmr = false_match_rate(trials), false_non_match_rate(trials)
        return fmr is not None and fnmr is not None and combine([fmr, fnmr], [1, 1]).high < 1

    def calibrated_metric(self) -> str | None:
        return "fmr" if self.output == "embedding" and self.threshold is None else None

    def comparable(self, first: ScoreTable, second: ScoreTable) -> tuple[ScoreTable, ScoreTable]:
        """Ranks and impersonations as they would be in the smaller of the two galleries."""
        smaller, larger = sorted(trials["gallery"].max(initial=0) for trials in (first, second))
        if smaller == larger:
            return first, second
        first, second = (trials.assign(drawn=np.full(len(trials), smaller)) for trials in (first, second))
        return first, second

    def at_threshold(self, trials: ScoreTable, threshold: float | np.ndarray) -> ScoreTable:
        if self.output == "scores":
            raise InputError("Class scores are ranked, not thresholded; a threshold needs embeddings.")
        cut, pairs = self.sign * np.asarray(threshold, float), dict(trials.pairs)
        impersonated = trials["best_impostor"] >= cut
        if pairs:
            pairs["accepted"] = pairs["score"] >= (cut[pairs["trial"]] if cut.ndim else cut)
        # The trivial model lets in as many as this threshold lets impostors in.
        chance = (
            np.average(pairs["accepted"], weights=pairs["weight"]) if len(pairs.get("score", ())) else np.nan
        )
        trials = trials.assign(chance=np.full(len(trials), chance))
        error = match_errors(trials["score"], trials["enrolled"], impersonated, cut)
        return replace(trials.assign(error=error, impersonated=impersonated), pairs=pairs)

    def trade_off(self, trials: ScoreTable) -> dict[str, np.ndarray]:
        if not trials.pairs or not len(trials.pairs["score"]) or not trials["enrolled"].any():
            return {}
        cuts, fmr, fnmr = error_curves(mate_scores(trials), trials.pairs["score"], trials.pairs["weight"])
        return {"threshold": self.sign * cuts, "fmr": fmr, "fnmr": fnmr}

    def doubts(self, trials: ScoreTable) -> list[Caveat]:
        if self.output == "scores":
            if (~trials["error"]).mean() > 2 / trials["gallery"].max() or trials["gallery"].max() < 5:
                return []
            return [caveat(Code.IDENTITIES_OUT_OF_ORDER)]
        fmr, fnmr = false_match_rate(trials), false_non_match_rate(trials)
        if self.threshold is None or fmr is None or fnmr is None or (fmr.value < 0.2 and fnmr.value < 0.8):
            return []
        meaning = "least cosine similarity" if self.distance == "cosine" else "greatest distance"
        rates = {"fmr": fmr.value, "fnmr": fnmr.value}
        return [caveat(Code.THRESHOLD_MISREAD, threshold=self.threshold, meaning=meaning, **rates)]


def _highest(blocks: Iterable[np.ndarray], count: int) -> tuple[np.ndarray, int]:
    """The `count` highest scores, rising, and how many there are in all."""
    kept, least, total = [np.empty(0, "f4")], -np.inf, 0
    for scores in blocks:
        total += len(scores)
        kept.append(scores[scores > least])
        if sum(map(len, kept)) > 2 * count:
            kept = [np.partition(np.concatenate(kept), -count)[-count:].copy()]
            least = kept[0][0]
    return np.sort(np.concatenate(kept))[-count:], total


def _impostor_count(scorer: GalleryScorer | PairScorer) -> int:
    """How many impostor pairs there are, if every face is found."""
    if isinstance(scorer, PairScorer):
        return int((~scorer.pairs["same"]).sum())
    return int(scorer.scored.sum() * len(scorer.starts) - (scorer.mates[scorer.scored] >= 0).sum())
