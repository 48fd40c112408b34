"""A finding: a sentence that also knows how severe it is and where its evidence lies."""

from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import TYPE_CHECKING, Any, Self, TypedDict

import numpy as np

from auditkit.core.caveats import Code, has_caveat
from auditkit.report.evidence import TABLES, Evidence, KeyFigure, Quantity
from auditkit.report.schema import plain
from auditkit.tasks import Metric

if TYPE_CHECKING:
    from auditkit.report.data import ReportData

SEVERITIES = ("critical", "warning", "note")
CRITICAL_HARM = 0.1  # the harm from which a finding is critical
HIDES = 2.5  # how many times greater than the headline's a harm must be for the headline to hide it


class Stage(IntEnum):
    """The parts of a summary, in their order. Failed checks stand between the first two."""

    SETUP = 0  # doubts on whether the audit measures the model
    CHANGE = 1  # from the first model of a comparison
    ALARM = 2  # clean harm, counted by episodes
    CLEAN = 3
    CONDITION = 4
    ATTACK = 5
    LIMITS = 6  # what the audit cannot say


class Finding(str):
    """A sentence about a report, with what a reader needs to act on it.

    Attributes
    ----------
    kind, severity : str
        What it is about, such as "group gap"; and "critical", "warning" or "note".
    title, next_step : str
        A few plain words, and what to do about it.
    figure : KeyFigure or None
        The one value that it rests on, with its interval.
    evidence : Evidence
        The view of the report that shows the figure.
    also : tuple of Evidence
        The views of other critical figures that it stands for.
    keys : dict
        Any of model, dataset, condition, level, metric, by, group and region.
    stage : Stage
        Its part of the summary.
    provisional : bool
        Whether its figure is unreliable, or no test confirms it.
    merged : bool
        Whether it is a note only because another finding is about the same problem.
    anonymous, anonymous_title, anonymous_next_step : str
        The same words without names or paths.
    weight : float
        Orders findings of one stage and severity.
    """

    kind: str
    severity: str
    keys: dict[str, Any]
    anonymous: str
    weight: float
    title: str  # type: ignore[assignment]  # hides the method of str
    anonymous_title: str
    next_step: str
    anonymous_next_step: str
    figure: KeyFigure | None
    evidence: Evidence
    also: tuple[Evidence, ...]
    stage: Stage
    provisional: bool
    merged: bool

    def __new__(
        cls,
        text: str,
        kind: str = "",
        severity: str = "note",
        keys: Mapping[str, Any] | None = None,
        anonymous: str | None = None,
        weight: float = 0.0,
        *,
        title: str = "",
        anonymous_title: str = "",
        next_step: str = "",
        anonymous_next_step: str = "",
        figure: KeyFigure | None = None,
        evidence: Evidence | None = None,
        also: Iterable[Evidence] = (),
        stage: int = Stage.LIMITS,
        provisional: bool = False,
        merged: bool = False,
    ) -> Self:
        finding = super().__new__(cls, text)
        finding.kind, finding.severity, finding.weight = kind, severity, float(weight)
        finding.keys = {key: plain(value) for key, value in (keys or {}).items()}
        finding.anonymous = anonymous or text
        finding.title = title or kind.capitalize()
        finding.anonymous_title = anonymous_title or finding.title
        finding.next_step, finding.anonymous_next_step = next_step, anonymous_next_step or next_step
        finding.figure, finding.evidence = figure, evidence or Evidence()
        finding.stage, finding.provisional = Stage(stage), bool(provisional)
        finding.also, finding.merged = tuple(also), merged
        return finding

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        fields = dict(record)
        if fields.get("figure"):
            fields["figure"] = KeyFigure(**fields["figure"])
        if fields.get("evidence"):
            fields["evidence"] = Evidence.from_record(fields["evidence"])
        fields["also"] = map(Evidence.from_record, fields.get("also", ()))
        return cls(**fields)

    @property
    def record(self) -> dict[str, Any]:
        """Its fields, as JSON holds them."""
        nested = {"figure": plain(self.figure), "evidence": self.evidence.record, "stage": int(self.stage)}
        return {"text": str(self), **vars(self), **nested, "also": [each.record for each in self.also]}

    @property
    def standing(self) -> str:
        """Its severity, and whether it is provisional."""
        return f"{self.severity}, provisional" if self.provisional else self.severity

    @property
    def is_minor(self) -> bool:
        """Whether it stands among the notes. In a comparison, a gain is a note that does not."""
        return self.severity == "note" and (self.merged or self.stage != Stage.CHANGE)

    @property
    def rank(self) -> tuple[bool, bool, int, int, float]:
        """Its place in a summary: sure findings by stage, then provisional ones, then the notes."""
        severity = SEVERITIES.index(self.severity)
        if self.is_minor:
            return True, self.merged, self.stage if self.merged else 0, severity, -self.weight
        return False, self.provisional, self.stage, severity, -self.weight

    def extended(self, sentence: str) -> Self:
        """A copy with one more sentence, if that is not empty."""
        return self.but(text=f"{self} {sentence}".strip(), anonymous=f"{self.anonymous} {sentence}".strip())

    def of_model(self) -> Self:
        """A copy whose sentence and title begin with its model's name."""
        words = {
            "text": self,
            **{name: vars(self)[name] for name in ("anonymous", "title", "anonymous_title")},
        }
        return self.but(**{name: f"{self.keys['model']}: {text}" for name, text in words.items()})

    def but(self, **changes: Any) -> Self:
        """A copy with some fields changed; `text` is the sentence."""
        return type(self)(**{"text": str(self), **vars(self), **changes})


class Quoted(TypedDict):
    figure: KeyFigure
    provisional: bool


def quoting(metric: Metric, row: Mapping[Any, Any], quantity: Quantity = Quantity.VALUE) -> Quoted:
    """The fields of a finding that rests on this row of the quantity's table."""
    value = row[TABLES[quantity][1] if quantity in TABLES else "value"]
    figure = KeyFigure.of(metric, quantity, value, row["low"], row["high"])
    return {"figure": figure, "provisional": not row["reliable"]}


def higher(metric: Metric, up: str = "Higher", down: str = "Lower") -> str:
    """The word for the way in which a metric worsens."""
    return down if metric.higher_is_better else up


def spaced(name: str) -> str:
    return name.replace("_", " ")


def on(report: "ReportData", dataset: str) -> str:
    """The end of a title that names the dataset, if there are several."""
    return f" on {dataset}" if len(report.datasets) > 1 else ""


def with_interval(metric: Metric, row: Mapping[Any, Any]) -> str:
    return (
        f"{metric.text(row['value'])} (95% interval {metric.text(row['low'])} to {metric.text(row['high'])})"
    )


def gap_text(metric: Metric, difference: float, low: float, high: float) -> str:
    """A gap's size and interval, without its sign."""
    ends = np.sort(np.sign(difference) * np.array([low, high]))
    if metric.percent:
        return f"{100 * abs(difference):.1f} points (95% interval {100 * ends[0]:.1f} to {100 * ends[1]:.1f})"
    return with_interval(metric, {"value": abs(difference), "low": ends[0], "high": ends[1]})


def harm(metric: Metric, difference: float, other: float) -> float:
    """How much worse a difference leaves things, on about the scale of a rate; negative if better."""
    worse = -difference if metric.higher_is_better else difference
    if metric.skips_no_face:  # a mean error, or a rate far under one, which counts by its relative change
        return worse / 4 / (other + abs(difference) or 1)
    if metric.over_time and not metric.percent:  # seconds or alarms an hour, where less than one is little
        return worse / 4 / (other + abs(difference) + 1)
    # An area is harder to act on than the rates beside it.
    return worse if metric.percent else worse / 4


def severity_for(weight: float) -> str:
    return "critical" if weight >= CRITICAL_HARM else "warning"


def gap_severity(weight: float, row: Mapping[Any, Any]) -> str:
    """A difference among too few people is never critical."""
    return "warning" if has_caveat(row, Code.FEW_PEOPLE) else severity_for(weight)


def level_text(level: float, kind: str, norm: str) -> str:
    """A budget or a severity as the field writes it."""
    if kind == "corruption":
        return f"severity {level:g}"
    if norm == "Linf":
        return f"{level * 255:.3g}/255"
    return f"{'L2' if norm == 'L2' else 'level'} {level:.3g}"


def provisional(row: Mapping[Any, Any]) -> str:
    return "" if row["reliable"] else f" This is provisional: {row['reason']}."


def among(by: str, group: Any) -> str:
    return f"in weak region {group}" if by == "weak_region" else f"where {by} = {group}"
