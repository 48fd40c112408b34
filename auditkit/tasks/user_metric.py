"""`ak.Metric`: a user's own score for each sample, whose mean is a metric like any other."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import special

from auditkit import stats
from auditkit.core.errors import InputError
from auditkit.stats.estimates import TAIL, degrees_of_freedom, jackknife
from auditkit.tasks import score_table
from auditkit.tasks.declarations import Column
from auditkit.tasks.score_table import ScoreTable


@dataclass(frozen=True)
class Metric:
    """A score for each sample. A report stores the scores, and gives their mean with an interval over people.

    Samples in which no face was found are left out, as they are from `nme`.

    Args:
        name: What tables and checks call it, such as "angle_error".
        score: A function of N targets and N predictions, as NumPy arrays, that returns N finite numbers.
        label: Its name in sentences; by default `name`, with spaces.
        unit: Such as "degrees". Checks take their limits in this unit.
        higher_is_better: False for an error.
        bounds: The least and the greatest possible score. `(0, 1)` and `(0, math.inf)` give intervals that
            stay within them, and a check refuses a limit outside them.
        percent: Whether it is a rate, which lies from 0 to 1 and is shown as a percentage.

    >>> brier = Metric("brier", lambda targets, predictions: (predictions - targets) ** 2, bounds=(0, 1))
    >>> brier.values(np.array([1, 0]), np.array([0.5, 0.0])).tolist()
    [0.25, 0.0]
    """

    name: str
    score: Callable[[np.ndarray, np.ndarray], Any]
    label: str = field(default="", kw_only=True)
    unit: str = field(default="", kw_only=True)
    higher_is_better: bool = field(default=False, kw_only=True)
    bounds: tuple[float, float] = field(default=(-np.inf, np.inf), kw_only=True)
    percent: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.isidentifier():
            raise InputError(f'Found the metric name {self.name!r}; give one word, such as "angle_error".')
        if not callable(self.score):
            raise InputError(f"Found score={self.score!r}; give a function of targets and predictions.")
        if np.shape(self.bounds) != (2,) or not self.bounds[0] < self.bounds[1]:
            raise InputError(f"Found bounds={self.bounds!r}; give the least score, then the greatest.")
        object.__setattr__(self, "bounds", (0.0, 1.0) if self.percent else tuple(map(float, self.bounds)))
        object.__setattr__(self, "label", self.label or self.name.replace("_", " "))

    def values(self, targets: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """The N scores of N samples, checked."""
        if not len(targets):
            return np.zeros(0)
        values = np.asarray(self.score(targets.copy(), predictions.copy()))
        if values.shape != (len(targets),) or values.dtype.kind not in "biuf":
            raise InputError(
                f"The metric {self.name!r} gave {values.dtype} of shape {values.shape} for {len(targets)} samples; "
                "return one number for each. A function of a whole dataset goes to report.metrics(extra=...)."
            )
        low, high = self.bounds
        valid = np.isfinite(values) & (values >= low) & (values <= high)
        if not valid.all():
            raise InputError(
                f"The metric {self.name!r} gave {values[~valid][0]}; return finite numbers within its bounds, "
                f"{low:g} to {high:g}."
            )
        return values.astype(float)

    @property
    def column(self) -> Column:
        return Column(self.name, self.label[:1].upper() + self.label[1:], self.unit)

    def definition(self, with_baseline: bool = False) -> score_table.Metric:
        """The mean of the stored scores. `with_baseline` says that the trivial model's are stored too."""
        definition = score_table.Metric(
            self.name,
            self.label,
            self.mean,
            higher_is_better=self.higher_is_better,
            percent=self.percent,
            skips_no_face=True,
            unit=self.unit,
            bounds=self.bounds,
        )
        if not with_baseline:
            return definition
        return replace(
            definition,
            baseline=lambda trials: trials[f"trivial_{self.name}"].mean(),
            trivial=lambda trials: self.mean(trials, "trivial_"),
        )

    def mean(self, trials: ScoreTable, prefix: str = "") -> stats.Estimate | None:
        """The mean of its column, or of the one with this prefix, over the samples with a face."""
        found = ~trials["no_face"]
        values, people = trials[prefix + self.name][found].astype(float), trials["person"][found]
        low, high = self.bounds
        # Events may be too rare to have been seen, so no interval may close on 0, or on their scale's other end.
        if np.isin(values, self.bounds).all() and np.isfinite(high - low):
            events = stats.rate(values == high, people)
            return events and _on_scale(events, low, high)
        if np.isin(values, (0, 1)).all() and low <= 0 and high >= 1:
            return stats.rate(values > 0, people)
        if (low, high) == (0, 1):
            return stats.rate(values, people)
        if (low, high) == (0, np.inf):
            return stats.mean(values, people)
        estimate = _signed_mean(values, people)
        return estimate and replace(estimate, low=max(estimate.low, low), high=min(estimate.high, high))

    @property
    def record(self) -> dict[str, Any]:
        """All but its function, as JSON holds it."""
        bounds = [end if np.isfinite(end) else None for end in self.bounds]
        return {key: value for key, value in vars(self).items() if key != "score"} | {"bounds": bounds}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        low, high = record["bounds"]
        bounds = -np.inf if low is None else low, np.inf if high is None else high
        settings: dict[str, Any] = {**record, "score": not_stored, "bounds": bounds}
        return cls(**settings)


def not_stored(*arguments: Any) -> Any:
    raise InputError("A report stores scores, not the code that made them; audit with the original task.")


def _on_scale(rate: stats.Estimate, low: float, high: float) -> stats.Estimate:
    """The mean of scores that are `high` at this rate, and else `low`."""
    span = high - low
    if (low, high) == (0, 1):
        return rate
    value, least, most = (low + span * each for each in (rate.value, rate.low, rate.high))
    unseen = span * (1 - TAIL ** (1 / rate.n))
    influences = span * rate.influences
    return replace(
        rate, value=value, low=least, high=most, influences=influences, bounded=False, unseen=unseen
    )


def _signed_mean(values: np.ndarray, people: np.ndarray) -> stats.Estimate | None:
    """A t interval over people, lengthened by Edgeworth's term on the side to which they are skewed."""
    if not len(values):
        return None
    value, present, influences, _ = jackknife(values, people)
    down = up = np.inf
    if len(present) > 1:
        error = np.sqrt(influences @ influences)
        quantile = -special.stdtrit(degrees_of_freedom(influences), TAIL)
        skew = (influences**3).sum() / max(error, 1e-12) ** 3 * (2 * quantile**2 + 1) / 6
        down, up = (float(error * (quantile + np.clip(side, 0, quantile))) for side in (-skew, skew))
    return stats.Estimate(
        value, value - down, value + up, len(values), present, influences, len(present), bounded=False
    )
