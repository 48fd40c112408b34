"""Drowsy or alert: a decision at one threshold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy import special

from auditkit import stats
from auditkit.alarms.clips import check_clips, too_far_apart
from auditkit.alarms.results import AlarmResults, AlarmTrace, Truth
from auditkit.alarms.rules import Rule, StoredRule, Sustained, checked_rule, checked_seconds
from auditkit.alarms.timeline import Timeline
from auditkit.core.caveats import Caveat, Code, caveat
from auditkit.core.errors import InputError
from auditkit.datasets import Dataset, drowsy_targets
from auditkit.tasks.alarm_metrics import EPISODE_METRICS, EPISODE_MISS_RATE, OPTIONAL_METRICS, RANDOM_ALARM
from auditkit.tasks.classification_metrics import CALIBRATION_ERROR, F1, PRECISION
from auditkit.tasks.declarations import Column, Distribution
from auditkit.tasks.protocol import Clean, InputMap, Scores, choose, has_face
from auditkit.tasks.score_table import DROPPED, NO_FACE, UNLABELLED, Metric, ScoreTable
from auditkit.tasks.task import Task


def _balanced_accuracy(trials: ScoreTable) -> stats.Estimate | None:
    drowsy, alert = (trials.rate(~trials["error"], trials["target"] == target) for target in (1, 0))
    return stats.combine([drowsy, alert], [0.5, 0.5]) if drowsy and alert else None


def _auc(trials: ScoreTable) -> stats.Estimate | None:
    drowsy = trials["target"] == 1
    margins = trials["margin"]
    if (lost := trials["no_face"]).any():
        margins = margins.copy()
        margins[lost] = np.where(drowsy[lost], -np.inf, np.inf)
    return stats.area_under_roc(margins, drowsy, trials["person"])


ROUNDING = 0.02  # by which a quantised probability may leave its range
SCORE = Column("score", "Score")
METRICS = (
    Metric(
        "accuracy",
        "accuracy",
        lambda trials: trials.rate(~trials["error"]),
        higher_is_better=True,
        baseline=lambda trials: 0.5 + abs(trials["target"].mean() - 0.5),
        events=("error",),
        mixes_classes=True,
        trivial=lambda trials: trials.rate(trials["target"] == int(trials["target"].mean() > 0.5)),
    ),
    Metric(
        "balanced_accuracy",
        "balanced accuracy",
        _balanced_accuracy,
        higher_is_better=True,
        baseline=lambda _: 0.5,
        events=("error",),
    ),
    Metric(
        "miss_rate",
        "miss rate",
        lambda trials: trials.rate(trials["error"], trials["target"] == 1),
        events=("error", "miss"),
        true_class=1,
    ),
    Metric(
        "false_alarm_rate",
        "false alarm rate",
        lambda trials: trials.rate(trials["error"], trials["target"] == 0),
        events=("error", "false_alarm"),
        true_class=0,
    ),
    Metric(
        "auc",
        "AUC",
        lambda trials: trials.once(_auc, "margin", "target", "no_face", "person"),
        higher_is_better=True,
        percent=False,
        baseline=lambda _: 0.5,
    ),
    NO_FACE,
)


@dataclass(frozen=True)
class Drowsiness(Task):
    """A model that tells drowsy (target 1) from alert (target 0).

    Args:
        output: "logits", "probabilities" or "scores". Scores are one for each class, such as capsule lengths, or
            a single measure, such as an eye aspect ratio. Outputs are N, or N×classes.
        drowsy: The output class, or classes, that mean drowsy. A single output is the score of class 1.
        threshold: The drowsy probability at which a face is called drowsy, or a single measure in its own units.
        alarm: The rule that turns a clip's decisions into an alarm: `ak.alarms.Sustained`, `ak.alarms.Perclos`, or
            a function of one clip's N times and N scores, NaN for no face, that returns N booleans. It needs data
            with times. Without one, each decision is the alarm, and the findings keep to frames.
        min_episode: The seconds for which frames must be labelled drowsy to make an episode. Shorter runs, such as
            blinks, are alert time.
        grace: The seconds after an episode's end in which an alarm still detects it, and is not false.
        evidence: The part of the face that the model needs to see: "eyes", or "mouth" for a yawn model.
        headline: The name of the metric to read first; by default "accuracy".
        extra_metrics: More scores for each sample, each an `ak.Metric`. Its function is given N targets,
            and N drowsy probabilities or single measures.

    >>> eye_aspect_ratio = Drowsiness(output="scores", drowsy=0, threshold=0.2)
    """

    output: str = "logits"
    drowsy: int | Sequence[int] = 1
    threshold: float = 0.5
    alarm: Any = None
    min_episode: float = 1.0
    grace: float = 1.0
    evidence: str = "eyes"

    name: ClassVar[str] = "drowsiness"
    trivial: ClassVar[str] = "always giving the commoner class"
    class_names: ClassVar[Mapping[int, str]] = {0: "alert", 1: "drowsy"}

    def __post_init__(self) -> None:
        choose("output", self.output, "logits", "probabilities", "scores")
        choose("evidence", self.evidence, "eyes", "mouth")
        for name in ("min_episode", "grace"):
            object.__setattr__(self, name, checked_seconds(name, getattr(self, name)))
        if self.alarm is not None:
            object.__setattr__(self, "alarm", checked_rule(self.alarm))
        classes = np.atleast_1d(self.drowsy)
        if not classes.size or classes.dtype.kind not in "iu" or (classes < 0).any():
            raise InputError(
                f"Found drowsy={self.drowsy!r}; give the position of each drowsy output, from 0."
            )
        if not np.isfinite(self.threshold):
            raise InputError(f"Found threshold={self.threshold}; give a number.")
        if self.output != "scores":
            self._check_probability()
        super().__post_init__()

    def _check_probability(self) -> None:
        if not 0 < self.threshold < 1:
            raise InputError(f"Found threshold={self.threshold}; give a drowsy probability between 0 and 1.")

    @property
    def needs(self) -> frozenset[str]:  # type: ignore[override]
        return frozenset({self.evidence})

    @property
    def needs_whole_clips(self) -> bool:
        return self.alarm is not None

    @property
    def built_in_metrics(self) -> tuple[Metric, ...]:
        return METRICS if self.alarm is None else (*METRICS, *EPISODE_METRICS)

    @property
    def built_in_optional_metrics(self) -> tuple[Metric, ...]:
        frames = (PRECISION, F1) if self.output == "scores" else (PRECISION, F1, CALIBRATION_ERROR)
        return (*frames, *(EPISODE_METRICS if self.alarm is None else ()), *OPTIONAL_METRICS)

    @property
    def built_in_columns(self) -> tuple[Column, ...]:
        return (SCORE,)

    @property
    def trade_off_metrics(self) -> tuple[str, ...]:
        return "miss_rate", "false_alarm_rate"

    @property
    def distribution(self) -> Distribution:
        return Distribution(
            SCORE,
            "histogram",
            "Solid lines are drowsy faces and dotted ones alert. The further apart, the better.",
        )

    def metric_arguments(
        self, scorer: Any, targets: np.ndarray, predictions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return targets, predictions[:, 0]

    def drowsy_classes(self, width: int) -> np.ndarray:
        """A mask over the classes of a model with `width` outputs; one output stands for two classes."""
        count = max(width, 2)
        named = np.ravel(self.drowsy).tolist()
        mask = np.array([each in named for each in range(count)])
        if max(named) >= count or mask.all():
            raise InputError(
                f"Found drowsy={self.drowsy} for a model with {count} classes; "
                f"name some, but not all, of the classes 0 to {count - 1}."
            )
        return mask

    @property
    def output_names(self) -> tuple[str, ...]:
        others = {"logits": ("decision_function",), "probabilities": ("probs", "predict_proba")}
        return (self.output, *others.get(self.output, ("lengths",)))

    def fits(self, shape: tuple[int, ...]) -> bool:
        return bool(np.prod(shape) <= max(np.max(self.drowsy) + 1, 5))

    def prepare(self, datasets: Mapping[str, Dataset], reference: str) -> dict[str, Dataset]:
        if isinstance(self.alarm, StoredRule):
            raise InputError(
                f"A report keeps only the name of the alarm rule {self.alarm}; give the function again."
            )
        if self.alarm is not None and all(data.times is None for data in datasets.values()):
            raise InputError(
                "An alarm needs the time of each frame, and no dataset has any; give Dataset clips= and times=, "
                "a table with a time column, video, or numbered frames with rate=."
            )
        for name, data in datasets.items() if self.alarm is not None else ():
            check_clips(name, data, self.min_episode)
        return {name: data.replace(targets=self._targets(data)) for name, data in datasets.items()}

    def _targets(self, data: Dataset) -> np.ndarray:
        if data.targets is not None or data.times is None:
            return drowsy_targets(data.targets)
        if self.alarm is None:
            raise InputError(
                "Found no targets; give class folders or a table with a label column or, to audit footage without "
                "labels, an alarm rule such as alarm=ak.alarms.Sustained(1)."
            )
        return np.full(len(data), UNLABELLED)

    def check(self, outputs: np.ndarray, input_map: InputMap, dataset: Dataset) -> None:
        values = _columns(outputs)
        values = values[has_face(values)]
        if not len(values):
            return
        found = f"Found outputs from {values.min():.3g} to {values.max():.3g}"
        within = _in_unit_range(values)
        single = values.shape[1] == 1
        sums_to_one = np.allclose(values.sum(axis=1), 1, atol=0.02)
        varies = np.ptp(values, axis=0).max() > 0
        if self.output == "logits" and (
            _like_a_sigmoid(values) if single else within and varies and sums_to_one
        ):
            raise InputError(
                f'{found}, which look like probabilities, not logits; set output="probabilities".'
            )
        # Of two outputs at a threshold of one half, the larger wins however they are read.
        even = values.shape[1] == 2 and self.threshold == 0.5
        if (
            self.output == "logits"
            and not even
            and _like_a_sigmoid(values)
            and np.ptp(values, axis=0).max() > 0.5
        ):
            raise InputError(
                f'{found}, which look like a score for each class, not logits; set output="scores".'
            )
        if self.output != "scores" and _like_percentages(values):
            raise InputError(f'{found}, which sum to 100 like percentages; set output="scores".')
        if self.output == "probabilities" and not (within and (single or sums_to_one)):
            raise InputError(
                f"{found}, which are not probabilities that sum to one; "
                f'set output="{"scores" if within else "logits"}".'
            )
        if self.output == "scores" and not single:
            self._check_probability()
            if values.min() < 0:
                raise InputError(f'{found}, but class scores cannot be negative; set output="logits".')

    def decode(self, outputs: np.ndarray, input_map: InputMap) -> np.ndarray:
        """N×3: the score that `threshold` applies to, a margin that is not negative for drowsy, and the number
        of the model's outputs."""
        values = _columns(outputs)
        self._refuse_impossible(values)
        return np.column_stack([self._decided(values), np.full(len(values), values.shape[1])])

    def _refuse_impossible(self, values: np.ndarray) -> None:
        """`check` sees a few outputs, and a code for a lost face among the rest would count as a sure decision."""
        if self.output == "logits" or (self.output == "scores" and values.shape[1] == 1):
            return
        impossible = (values < -ROUNDING) | (
            values > (1 + ROUNDING if self.output == "probabilities" else np.inf)
        )
        if impossible.any():
            raise InputError(
                f'Found the output {values[impossible][0]:.3g}, which output="{self.output}" rules out; set '
                'output="logits" if they are such, and give NaN, or an empty cell, where no face was found.'
            )

    def _decided(self, values: np.ndarray) -> np.ndarray:
        drowsy = self.drowsy_classes(values.shape[1])
        if values.shape[1] == 1:
            if self.output == "scores":
                measure = np.where(self._ties(values[:, 0], self.threshold), self.threshold, values[:, 0])
                return np.column_stack([measure, self._margin(measure, self.threshold)])
            values = np.hstack([np.zeros_like(values) if self.output == "logits" else 1 - values, values])
        # Log odds keep apart what a probability would round to 0 or 1.
        logs = values.clip(-1e300, 1e300) if self.output == "logits" else np.log(values.clip(1e-300, 1e300))
        with np.errstate(invalid="ignore"):
            sides = [np.logaddexp.reduce(logs[:, classes], axis=1) for classes in (drowsy, ~drowsy)]
            odds = sides[0] - sides[1]
        score, margin = special.expit(odds), odds - special.logit(self.threshold)
        return np.column_stack([score, np.where(self._ties(score, self.threshold), 0, margin)])

    def _ties(self, score: np.ndarray, threshold: float | np.ndarray) -> np.ndarray:
        """Outputs pass through float32, in which seven votes of ten fall just short of 0.7."""
        if self.output == "logits":
            return np.zeros(score.shape, bool)
        slack = 2e-7 * np.abs(threshold)
        return (score >= threshold - slack) & (score <= threshold + slack)

    def _margin(self, measure: np.ndarray, threshold: float) -> np.ndarray:
        if self.drowsy_classes(1)[1]:
            return measure - threshold
        return np.nextafter(threshold, -np.inf) - measure  # at the threshold, class 1 wins

    def base_scorers(
        self, clean: Mapping[str, Clean], reference: str, seed: int
    ) -> dict[str, "DrowsinessScorer"]:
        return {name: DrowsinessScorer(self, c.dataset.targets, c.usable) for name, c in clean.items()}

    def classes(self, trials: ScoreTable) -> np.ndarray | None:
        return trials["target"]

    def shows_skill(self, trials: ScoreTable) -> bool:
        balanced = _balanced_accuracy(trials)
        return balanced is not None and balanced.low > 0.5

    def lack_of_skill(self, trials: ScoreTable, metric: Metric) -> Caveat | None:
        if not metric.over_time:
            return super().lack_of_skill(trials, metric)
        if trials.alarms is not None and trials.alarms.always_drowsy:
            return caveat(Code.NO_SKILL, trivial=self.trivial)
        if EPISODE_MISS_RATE.beats_baseline(trials):
            return None
        return caveat(Code.BASELINE_NOT_BEATEN, metric=EPISODE_MISS_RATE.label, trivial=RANDOM_ALARM)

    def flags_low_scores(self, trials: ScoreTable) -> bool:
        if self.output != "scores" or np.max(self.drowsy) > 0:
            return False
        return np.array_equal(trials["margin"], self._margin(trials["score"], self.threshold), equal_nan=True)

    def at_threshold(self, trials: ScoreTable, threshold: float | np.ndarray) -> ScoreTable:
        reached = (trials["score"] >= threshold) | self._ties(trials["score"], threshold)
        called = reached != self.flags_low_scores(trials)
        wrong = (called != (trials["target"] == 1)) & trials.labelled
        decided = trials.assign(error=trials["no_face"] | wrong, called=called)
        if trials.alarms is None:
            return decided
        if trials.alarms.chosen is not None:  # the rule cannot run again on a part of its clips
            return replace(decided, alarms=None)
        return self.with_alarm(decided, trials.alarms.truth, trials.alarms.trace.rule)

    def alarm_truth(
        self, timeline: Timeline, people: np.ndarray, targets: np.ndarray, scored: np.ndarray
    ) -> Truth | None:
        if self.alarm is None and too_far_apart(timeline.step, self.min_episode):
            return None
        drowsy = None if targets[0] == UNLABELLED else timeline.ordered(targets == 1)
        people, scored = timeline.ordered(people), timeline.ordered(scored)
        return Truth(timeline, people, drowsy, scored, self.min_episode, self.grace)

    def with_alarm(self, trials: ScoreTable, truth: Truth, rule: Rule | None = None) -> ScoreTable:
        rule = next(each for each in (rule, self.alarm, Sustained(0)) if each is not None)
        dropped = trials[DROPPED] == 1 if DROPPED in trials.columns else None
        trace = AlarmTrace(
            truth, rule, trials["row"], partial(_alarm_input, replace(trials, alarms=None)), dropped
        )
        return replace(trials, alarms=AlarmResults(trace))

    def trade_off(self, trials: ScoreTable) -> dict[str, np.ndarray]:
        drowsy, sign = trials["target"] == 1, -1 if self.flags_low_scores(trials) else 1
        if drowsy.all() or not drowsy.any():
            return {}
        scores = np.where(trials["no_face"], np.where(drowsy, -np.inf, np.inf), sign * trials["score"])
        alert = scores[~drowsy]
        alert.sort()  # in place, as a log has millions
        cuts, alarms, misses = stats.error_curves(scores[drowsy], alert, np.broadcast_to(1.0, len(alert)))
        return {"threshold": sign * cuts, "false_alarm_rate": alarms, "miss_rate": misses}

    def doubts(self, trials: ScoreTable) -> list[Caveat]:
        found = trials.where(~trials["no_face"])
        if self.output == "logits" and len(found) and (doubt := self._doubt_of_logit(found)):
            return [caveat(doubt)]
        balanced = _balanced_accuracy(found)  # errors on one class alone do not suggest a swap
        if balanced is None or balanced.value > 0.35 or (balanced.high >= 0.5 and balanced.value > 0.2):
            return []
        return [caveat(Code.CLASSES_SWAPPED, right=balanced.value, drowsy=self.drowsy)]

    def _doubt_of_logit(self, found: ScoreTable) -> Code | None:
        """A lone logit is negative for class 0, which a probability, a percentage or a label never is.

        `check` sees too few images to tell.
        """
        if np.any(found.columns.get("output_count", 1) > 1):
            return None
        drowsy = int(np.max(self.drowsy))
        logits = (found["margin"] + special.logit(self.threshold)) * (1 if drowsy else -1)
        if _in_unit_range(logits):
            return Code.LOGITS_LIKE_PROBABILITIES
        if logits.min() >= -1e-6 and found.labelled and (found["target"] != drowsy).any():
            return Code.LOGITS_NEVER_NEGATIVE
        return None


def _alarm_input(trials: ScoreTable, name: str) -> np.ndarray:
    """A column for an alarm rule. A frame without a face is never "drowsy"."""
    if name != "drowsy":
        return trials[name] == 1 if name == "alarm" else trials[name]
    if "called" in trials.columns:
        return trials["called"] & ~trials["no_face"]
    # The error holds an attack's own verdict, where rounding leaves the margin just on the other side.
    called = trials["error"] != (trials["target"] == 1) if trials.labelled else trials["margin"] >= 0
    return called & ~trials["no_face"]


def _in_unit_range(values: np.ndarray) -> bool:
    return bool(values.min() >= -1e-6 and values.max() <= 1 + 1e-6)


def _like_a_sigmoid(values: np.ndarray) -> bool:
    """Logits may happen to lie from 0 to 1, but then they hardly spread, or straddle one half."""
    return _in_unit_range(values) and bool(np.ptp(values) > 0.2 or values.min() < 0.5 < values.max())


def _like_percentages(values: np.ndarray) -> bool:
    return values.shape[1] > 1 and bool(values.min() >= 0) and np.allclose(values.sum(axis=1), 100, atol=1)


def _columns(outputs: np.ndarray) -> np.ndarray:
    if sum(length > 1 for length in outputs.shape[1:]) > 1:
        raise InputError(
            f"Found outputs of shape {('N', *outputs.shape[1:])}, but the task Drowsiness expects one number, "
            "or one for each class, for an image; check the model and the task."
        )
    return outputs.reshape(len(outputs), -1).astype(float)


@dataclass(frozen=True, eq=False)
class DrowsinessScorer:
    task: Drowsiness
    targets: np.ndarray
    scored: np.ndarray
    facts: dict[str, Any] = field(default_factory=dict)

    def score(self, rows: np.ndarray, predictions: np.ndarray, most_pairs: int = 0) -> Scores:
        score, margin, count = predictions.T
        target, no_face = self.targets[rows], np.isnan(margin)
        error = no_face | (((margin >= 0) != (target == 1)) & (target != UNLABELLED))
        columns = dict(row=rows, error=error, no_face=no_face, target=target, score=score, margin=margin)
        return Scores(columns | {"output_count": count.astype(np.float32)})

    def describe(self, predictions: np.ndarray, scores: Scores) -> dict[str, Any]:
        margin = predictions[:, 1]
        return {"target": self.targets, "prediction": np.where(np.isnan(margin), np.nan, margin >= 0)}
