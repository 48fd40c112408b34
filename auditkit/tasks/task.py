"""`ak.Task`: what an audit must know of a kind of model, with a default for all that can have one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from auditkit import stats
from auditkit.alarms.results import Truth
from auditkit.alarms.rules import Rule
from auditkit.alarms.timeline import Timeline
from auditkit.core.caveats import Caveat, Code, caveat
from auditkit.core.errors import InputError, unknown
from auditkit.datasets import Dataset
from auditkit.tasks import user_metric
from auditkit.tasks.declarations import Column, Distribution
from auditkit.tasks.protocol import Clean, InputMap, Scorer, named_subjects
from auditkit.tasks.score_table import DROPPED, NO_FACE, Metric, ScoreTable
from auditkit.tasks.scorers import MetricScorer, SampleScorer

FAILURE_RATE = Metric(
    "failure_rate",
    "failure rate",
    lambda trials: trials.rate(trials["error"]),
    baseline=lambda trials: trials["trivial_error"].mean(),
    events=("error",),
)


# The columns that reading a report adds to the scores, or that change how they are read.
TRIAL_COLUMNS = {
    *("sample", "person", "clean_error", "called", "alarm", DROPPED, "fold", "drawn", "y_true", "y_pred"),
    *("clip", "time", "role"),
}


def _keeping_no_face(decode: Callable[..., Any]) -> Callable[..., Any]:
    """Outputs that are all NaN stay no face, although a user's `argmax` would make class 0 of them."""

    @wraps(decode)
    def kept(self: "Task", outputs: np.ndarray, input_map: InputMap) -> Any:
        predictions = decode(self, outputs, input_map)
        lost = np.isnan(outputs).all(axis=tuple(range(1, outputs.ndim)))
        if (
            lost.any()
            and np.shape(predictions)[:1] == lost.shape
            and np.asarray(predictions).dtype.kind == "f"
        ):
            predictions = np.array(predictions)
            predictions[lost] = np.nan
        return predictions

    return kept


@dataclass(frozen=True)
class Task:
    """How to read a model's outputs, and what counts as an error. Subclass it for a task of your own.

    A subclass sets `name` and defines `fails`. It may also list `metrics = [ak.Metric(...)]`, which add to those
    that it inherits, override `decode`, and define `loss(self, outputs, targets)` for attacks and saliency. That
    takes torch tensors, the raw outputs and the targets of N samples, and returns N losses for an attack to raise.

    Args:
        headline: The name of the metric to read first. By default it is the task's own choice, or the first of
            a new task's `metrics`.
        extra_metrics: More scores for each sample, each an `ak.Metric`.

    >>> class Age(Task):
    ...     name = "age"
    ...     metrics = [user_metric.Metric("age_error", lambda true, given: abs(given - true), unit="years")]
    ...
    ...     def fails(self, targets, predictions):
    ...         return abs(predictions - targets) > 5
    >>> [metric.name for metric in Age().metrics]
    ['age_error', 'failure_rate', 'no_face_rate']
    """

    headline: str = field(default="", kw_only=True)
    extra_metrics: Sequence[Any] = field(default=(), kw_only=True)

    name: ClassVar[str] = ""
    trivial: ClassVar[str] = "always giving the best constant answer"  # the model behind each baseline
    needs: ClassVar[frozenset[str]] = (
        frozenset()
    )  # the parts of a face without which there is no right answer
    locates: ClassVar[bool] = False  # predicts positions, which move with the image
    class_names: ClassVar[Mapping[int, str]] = {}  # of the codes that `classes` gives
    loss: ClassVar[Callable[..., Any] | None] = None
    _listed_metrics: ClassVar[tuple[Any, ...]] = ()

    def __init_subclass__(cls) -> None:
        # A subclass's `metrics = [...]` adds to what it inherits, so the property must stay in view.
        listed = vars(cls).get("metrics")
        if isinstance(listed, list | tuple):
            cls._listed_metrics = (*cls._listed_metrics, *listed)
            delattr(cls, "metrics")
        cls.name = cls.name or cls.__name__
        if "decode" in vars(cls) and cls.base_scorers is Task.base_scorers:
            cls.decode = _keeping_no_face(cls.decode)  # type: ignore[method-assign]

    def __post_init__(self) -> None:
        given = self.extra_metrics
        object.__setattr__(
            self, "extra_metrics", tuple(given) if isinstance(given, list | tuple) else (given,)
        )
        object.__setattr__(self, "headline", self.headline or type(self).headline or self.default_headline)
        self.check_metrics()

    def check_metrics(self) -> None:
        """Refuse metrics that a report could not store or tell apart, and an unknown headline."""
        names = [metric.name for metric in (*self.metrics, *self.optional_metrics)]
        storable = {self.headline, *(metric.name for metric in self.built_in_metrics)}
        storable |= {metric.name for metric in self.user_metrics}
        for metric in self.metrics:
            if metric.name not in storable or type(metric) is not Metric:
                raise InputError(
                    f"A report cannot store the metric {metric.name!r}; list it in the class as "
                    "metrics = [ak.Metric(name, function)], or give it in extra_metrics=."
                )
        for name in names:
            if names.count(name) > 1 or name == "success_rate":
                raise InputError(f"Two metrics are called {name!r}; rename yours.")
            if name in TRIAL_COLUMNS:
                raise InputError(f"A report has a column of its own called {name!r}; rename your metric.")
        if self.headline and self.headline not in names:
            raise unknown("headline", self.headline, names)

    # What a new task defines

    def decode(self, outputs: np.ndarray, input_map: InputMap) -> np.ndarray:
        """Predictions from the raw outputs of N images, with NaN for no face.

        By default they are the outputs as N×D floats, or as N for a single output.
        """
        values = outputs.reshape(len(outputs), -1).astype(float)
        return values[:, 0] if values.shape[1] == 1 else values

    def fails(self, targets: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """N booleans: whether each prediction is too far from its target."""
        raise InputError(
            f"The task {self.name!r} does not say what an error is; subclass ak.Task, and define "
            "fails(self, targets, predictions)."
        )

    # Metrics

    @property
    def user_metrics(self) -> tuple[user_metric.Metric, ...]:
        metrics = (*self._listed_metrics, *self.extra_metrics)
        for metric in metrics:
            if not isinstance(metric, user_metric.Metric):
                raise InputError(f"Found the metric {metric!r}; give ak.Metric(name, function).")
        return metrics

    @property
    def is_built_in(self) -> bool:
        """Whether it is or extends one of the package's tasks, which have scorers and losses of their own."""
        return type(self).base_scorers is not Task.base_scorers

    @property
    def has_loss(self) -> bool:
        return self.is_built_in or self.loss is not None

    @property
    def built_in_metrics(self) -> tuple[Metric, ...]:
        return FAILURE_RATE, NO_FACE

    @property
    def built_in_optional_metrics(self) -> tuple[Metric, ...]:
        return ()

    @cached_property
    def _user_definitions(self) -> tuple[Metric, ...]:
        return tuple(metric.definition(not self.is_built_in) for metric in self.user_metrics)

    @property
    def metrics(self) -> tuple[Metric, ...]:
        """The metrics that every table gives, and on which the audit's tests and findings rest."""
        if not self.is_built_in:
            return (*self._user_definitions, *self.built_in_metrics)
        chosen = [metric for metric in self.built_in_optional_metrics if metric.name == self.headline]
        return (*self.built_in_metrics, *chosen, *self._user_definitions)

    @property
    def optional_metrics(self) -> tuple[Metric, ...]:
        """Metrics that follow from the others, so are compared only when named: more tests would weaken each."""
        return tuple(metric for metric in self.built_in_optional_metrics if metric.name != self.headline)

    @property
    def default_headline(self) -> str:
        return self.metrics[0].name

    def metric_arguments(
        self, scorer: Any, targets: np.ndarray, predictions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A dataset's targets, and some decoded predictions, in the form that an `ak.Metric` is given."""
        return targets, predictions

    # Columns and plots

    @property
    def built_in_columns(self) -> tuple[Column, ...]:
        return ()

    @property
    def columns(self) -> tuple[Column, ...]:
        """The numbers that each scored sample has, besides `error` and `no_face`."""
        return (*self.built_in_columns, *(metric.column for metric in self.user_metrics))

    @property
    def region_column(self) -> Column | None:
        """The non-negative error on which weak regions are searched; None to search on failures."""
        return None

    @property
    def distribution(self) -> Distribution | None:
        """How to plot the spread of the samples' results; None if there is no column to plot."""
        if not self.user_metrics:
            return None
        first = self.user_metrics[0]
        if first.bounds[0] == 0 and not first.higher_is_better:
            caption = "The cumulative error curve: the sooner it rises, the better."
            return Distribution(first.column, "cumulative", caption)
        return Distribution(first.column, "histogram", f"The {first.label} of each sample.")

    @property
    def trade_off_metrics(self) -> tuple[str, ...]:
        """The two error rates that the decision threshold trades, misses first; empty without a threshold."""
        return ()

    # Reading the model and the data

    @property
    def output_names(self) -> tuple[str, ...]:
        """What models call the output that this task reads, the likeliest first."""
        return (self.name,)

    def fits(self, shape: tuple[int, ...]) -> bool:
        """Whether one image's output of this shape is likely to be the one to read, of a model's several."""
        return True

    @property
    def heatmap_alignment(self) -> str | None:
        """Which pixel a cell of a heat map stands for; None if outputs are never heat maps."""
        return None

    @property
    def shares_people(self) -> bool:
        """Whether the same people are in its training and test data by design."""
        return False

    @property
    def matches_pictures(self) -> bool:
        """Whether pictures are compared with each other, so that any copy would be matched with itself."""
        return False

    def prepare(self, datasets: Mapping[str, Dataset], reference: str) -> dict[str, Dataset]:
        """The datasets with checked targets, before any model runs."""
        prepared = dict(datasets)
        for name, data in datasets.items():
            if data.targets is None or pd.isna(data.targets).any():
                raise InputError(f"Some images of {name!r} have no target; label them, or filter them out.")
            if data.targets.shape[1:] == (1,) and type(self).decode is Task.decode:  # which gives N, not N×1
                prepared[name] = data.replace(targets=data.targets[:, 0])
        return prepared

    def people(self, dataset: Dataset) -> np.ndarray | None:
        """Who is in each image, by names that mean the same in another dataset; None if that is unknown."""
        return named_subjects(dataset)

    def check(self, outputs: np.ndarray, input_map: InputMap, dataset: Dataset) -> None:
        """Refuse outputs that are not what the task was told; `dataset` holds just their samples."""
        predictions = self.decode(outputs, input_map)
        floats = isinstance(predictions, np.ndarray) and predictions.dtype.kind == "f"
        if not floats or predictions.shape[:1] != (len(outputs),):
            raise InputError(
                f"The task {self.name!r} must decode {len(outputs)} outputs to a NumPy array of floats with a row "
                "for each, so that NaN can stand for no face; change its decode()."
            )
        clean = Clean(dataset, predictions, np.ones((len(dataset), 2)))
        self.scorers({"": clean}, "", 0)[""].score(np.arange(len(dataset)), predictions, 0)

    def offsets(self, outputs: np.ndarray, input_map: InputMap, dataset: Dataset) -> list[str]:
        """Warnings of a constant error in a few outputs; `dataset` holds just their samples."""
        return []

    # Scoring

    def base_scorers(self, clean: Mapping[str, Clean], reference: str, seed: int) -> Mapping[str, Scorer]:
        """Each dataset's scorer, without the user's metrics."""
        return {
            name: SampleScorer.of(self.fails, self.loss, self.user_metrics, each, seed)
            for name, each in clean.items()
        }

    def scorers(self, clean: Mapping[str, Clean], reference: str, seed: int) -> Mapping[str, Scorer]:
        """Each dataset's scorer, frozen after the clean pass."""
        scorers = self.base_scorers(clean, reference, seed)
        if not self.user_metrics:
            return scorers
        attributes = {name for each in clean.values() for name in each.dataset.attributes}
        if taken := [metric.name for metric in self.user_metrics if metric.name in attributes]:
            raise InputError(f"The data has an attribute called {taken[0]!r}; rename it, or your metric.")
        return {
            name: MetricScorer(scorer, self.user_metrics, clean[name].dataset.targets, self.metric_arguments)
            for name, scorer in scorers.items()
        }

    # Reading scores. A report does this without a subclass's code, so only the package's tasks override these.

    def classes(self, trials: ScoreTable) -> np.ndarray | None:
        """The true classes within which groups are compared, if errors can depend on one."""
        return None

    def shows_skill(self, trials: ScoreTable) -> bool:
        """Whether these trials show that the model does better than any that ignores the image.

        On its first metric, it must beat the best constant answer, and its own answers to other images. The
        second exposes a constant that happens to suit one group.
        """
        first = self.metrics[0]
        if not first.beats_baseline(trials):
            return False
        if self.user_metrics:
            own, shuffled = (self.user_metrics[0].mean(trials, prefix) for prefix in ("", "shuffled_"))
        else:
            own, shuffled = trials.rate(trials["error"]), trials.rate(trials["shuffled_error"] != 0)
        if own is None or shuffled is None:
            return False
        gain = stats.difference(own, shuffled, paired=True)
        return gain.low > 0 if first.higher_is_better else gain.high < 0

    def lack_of_skill(self, trials: ScoreTable, metric: Metric) -> Caveat | None:
        """Why a good value of this metric on these trials may owe nothing to the model."""
        return None if self.shows_skill(trials) else caveat(Code.NO_SKILL, trivial=self.trivial)

    def calibrated_metric(self) -> str | None:
        """The metric that the threshold is chosen to meet on the clean reference data, if there is one."""
        return None

    def comparable(self, first: ScoreTable, second: ScoreTable) -> tuple[ScoreTable, ScoreTable]:
        """Two datasets' trials on equal terms."""
        return first, second

    def flags_low_scores(self, trials: ScoreTable) -> bool:
        """Whether the score is a measure that falls with what the task looks for, as an eye's height does."""
        return False

    def at_threshold(self, trials: ScoreTable, threshold: float | np.ndarray) -> ScoreTable:
        """The same trials, decided at another threshold, or at one for each trial."""
        raise InputError(f"The task {self.name!r} has no decision threshold; change the task and run again.")

    @property
    def needs_whole_clips(self) -> bool:
        """Whether its metrics rest on unbroken clips, so that no sample of frames may stand for one."""
        return False

    def alarm_truth(
        self, timeline: Timeline, people: np.ndarray, targets: np.ndarray, scored: np.ndarray
    ) -> Truth | None:
        """A timed dataset's episodes, from columns in the order of its rows; None if the task has no alarms."""
        return None

    def with_alarm(self, trials: ScoreTable, truth: Truth, rule: Rule | None = None) -> ScoreTable:
        """The trials of whole clips, with what the task's alarm rule, or another, makes of them."""
        return trials

    def trade_off(self, trials: ScoreTable) -> dict[str, np.ndarray]:
        """`threshold` and the two error rates that it trades; empty if these trials give no such curve."""
        return {}

    def doubts(self, trials: ScoreTable) -> list[Caveat]:
        """What in the clean results suggests a mistake in the set-up."""
        return []
