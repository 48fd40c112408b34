"""The four things that a check can limit, each read from one of a report's tables."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from auditkit.checks.limits import Check
from auditkit.report import Report
from auditkit.report.evidence import TABLES, Quantity
from auditkit.tasks import Metric


@dataclass(frozen=True)
class Measure:
    """A value that must lie from `at_least` to `at_most`, of which one may be NaN."""

    name: str  # "value", "gap", "drop" or "regression"
    metric: Metric
    at_least: float
    at_most: float

    def table(self, report: Report, by: Any, **keys: Any) -> pd.DataFrame:
        """The value as `value`, beside its interval."""
        method, column = TABLES[Quantity(self.name)]
        rows: pd.DataFrame = getattr(report, method)(by, metric=self.metric.name, **keys)
        return rows.assign(value=rows[column])

    def within(self, low: float, high: float) -> bool:
        return bool(low >= np.fmax(self.at_least, -np.inf) and high <= np.fmin(self.at_most, np.inf))

    def beyond(self, low: float, high: float) -> bool:
        return bool(high < self.at_least or low > self.at_most)

    def subject(self, grouped: bool) -> str:
        label = self.metric.label
        return {
            "value": f"the {label}",
            "gap": f"the gap in {label} to the {'rest' if grouped else 'reference'}",
            "drop": f"the change in {label} from clean",
            "regression": f"the change in {label} from the baseline",
        }[self.name]

    def text(self, number: float) -> str:
        if self.name == "value" or not np.isfinite(number):
            return self.metric.text(number)
        return f"{100 * number:+.1f}" if self.metric.percent else f"{number:+.3f}"

    def stated(self, value: float, low: float, high: float) -> str:
        return f"{self.text(value)}{self._unit} (95% interval {self.text(low)} to {self.text(high)})"

    @property
    def limit(self) -> str:
        scale, sign = 100 if self.metric.percent else 1, "" if self.name == "value" else "+"
        least, most = (f"{scale * end:{sign}g}" for end in (self.at_least, self.at_most))
        unit = self._unit or "%" * self.metric.percent
        if np.isnan(self.at_least):
            return f"at most {most}{unit}"
        return f"at least {least}{unit}" if np.isnan(self.at_most) else f"from {least} to {most}{unit}"

    @property
    def _unit(self) -> str:
        return " points" * (self.metric.percent and self.name != "value")


def measures_of(check: Check, report: Report) -> Iterator[Measure]:
    metric = report.definitions[check.metric]
    if check.at_least is not None or check.at_most is not None:
        least, most = (np.nan if end is None else float(end) for end in (check.at_least, check.at_most))
        yield Measure("value", metric, least, most)
    if check.max_gap is not None:
        yield Measure("gap", metric, -float(check.max_gap), float(check.max_gap))
    for name, harm in (("drop", check.max_drop), ("regression", check.max_regression)):
        if harm is not None:
            ends = (-float(harm), np.nan) if metric.higher_is_better else (np.nan, float(harm))
            yield Measure(name, metric, *ends)
    if check.min_improvement is not None:
        gain = float(check.min_improvement)
        yield Measure("regression", metric, *((gain, np.nan) if metric.higher_is_better else (np.nan, -gain)))
    if check.max_no_face is not None:
        yield Measure("value", report.definitions["no_face_rate"], np.nan, float(check.max_no_face))
