"""`Evidence`: the exact view of a report that shows a figure. `KeyFigure`: that figure, as it is quoted."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from enum import StrEnum, auto
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from auditkit.core.conditions import CLEAN, ConditionKind
from auditkit.report.groups import group
from auditkit.report.schema import KEYS, Row, records
from auditkit.tasks import Metric
from auditkit.tasks.score_table import decimals

if TYPE_CHECKING:
    from auditkit.report.results import Results

REGION = "weak_region"


class Quantity(StrEnum):
    """What a figure is, and so which of a report's tables holds it."""

    VALUE = auto()  # `metrics`
    GAP = auto()  # `gaps`: a group minus the rest or, without `by`, a dataset minus the reference
    DROP = auto()  # `degradation`: a condition minus clean
    REGRESSION = auto()  # `model_gaps`: a model minus the baseline
    REGION = auto()  # `weak_regions`: the region's own value
    COVERAGE = auto()  # the `coverage` of `samples`
    LEAKAGE = auto()  # the `leaked` of `samples`
    NOTE = auto()  # the sentence is all there is


# The method of `Report` that gives each quantity, and its column.
TABLES = {
    Quantity.VALUE: ("metrics", "value"),
    Quantity.GAP: ("gaps", "difference"),
    Quantity.DROP: ("degradation", "absolute"),
    Quantity.REGRESSION: ("model_gaps", "difference"),
}


@dataclass(frozen=True)
class KeyFigure:
    """One value with its 95% interval, from `low` to `high`. It names nobody.

    >>> str(KeyFigure("miss rate", 0.24, 0.2, 0.29, percent=True))
    'miss rate 24.0% (95% interval 20.0% to 29.0%)'
    """

    label: str
    value: float
    low: float
    high: float
    percent: bool = False
    difference: bool = False  # one of rates is in points, and any has its sign

    @classmethod
    def of(cls, metric: Metric, quantity: Quantity, value: float, low: float, high: float) -> Self:
        prefixes = {Quantity.GAP: "gap in ", Quantity.DROP: "change in ", Quantity.REGRESSION: "change in "}
        label = prefixes.get(quantity, "") + metric.label
        return cls(label, float(value), float(low), float(high), metric.percent, quantity in prefixes)

    def __str__(self) -> str:
        return f"{self.label} {self.text} (95% interval {self.interval})"

    @property
    def text(self) -> str:
        """The value, such as "24.0%" or "-3.1 points"."""
        number = self._number(self.value)
        return f"{number} points" if self.percent and self.difference else number

    @property
    def interval(self) -> str:
        return f"{self._number(self.low)} to {self._number(self.high)}"

    def _number(self, number: float) -> str:
        if self.difference and np.isfinite(number):
            if self.percent:
                return f"{100 * number:+.1f}"
            return f"{number:+.2g}" if 0 < abs(number) < 0.01 else f"{number:+.{decimals(number)}f}"
        return Metric("", "", lambda _: None, percent=self.percent).text(number)


@dataclass(frozen=True)
class Evidence:
    """The view that shows a figure: a `section` of the page, and the keys of one row of a table.

    `by` lists the attributes that are crossed, `bins` has the cuts of any that were given, and `group` is the
    group's label as text, with commas between crossed values. `region` numbers a weak region of that condition.
    `baseline` is the model against which a regression is measured. It is empty if that lies in another file, and
    the figure is then in the verdicts that the report keeps.
    """

    section: str = "record"
    quantity: Quantity = Quantity.NOTE
    model: str = ""
    dataset: str = ""
    condition: str = CLEAN
    level: float = 0.0
    metric: str = ""
    by: tuple[str, ...] = ()
    bins: tuple[tuple[str, tuple[float, ...]], ...] = ()
    group: str = ""
    region: int | None = None
    baseline: str = ""

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        bins = tuple((name, tuple(cuts)) for name, cuts in record["bins"])
        typed = {"quantity": Quantity(record["quantity"]), "by": tuple(record["by"]), "bins": bins}
        return cls(**{**record, **typed})

    @property
    def record(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def is_against_a_file(self) -> bool:
        return self.quantity == Quantity.REGRESSION and not self.baseline

    def labels(self, report: "Results") -> dict[str, Any]:
        """The group's value of each attribute in `by`; empty if there is no group."""
        if not self.by or not self.group:
            return {}
        labels = group(report.samples, self.by, dict(self.bins) or None).labels
        return next((each for each in labels if group_text([*each.values()]) == self.group), {})

    def row(self, report: "Results") -> Row | None:
        """The row of the report that holds the figure, which is under `figure`; None if no table holds it."""
        keys = {name: getattr(self, name) for name in ("model", "dataset", "condition", "level")}
        if self.quantity == Quantity.REGION:
            regions = (vars(each) for each in report.weak_regions(self.condition))
            rows = [each for each in regions if each["region"] == self.region]
            rows = [row for row in rows if all(row[name] == value for name, value in keys.items())]
            return rows[0] | {"figure": rows[0]["value"]} if rows else None
        if self.quantity not in TABLES or self.section == "summary":
            return None
        if self.is_against_a_file:
            kept = [row for row in kept_changes(report, self) if self.is_of(row)]
            return kept[0] | {"figure": kept[0]["difference"]} if kept else None
        method, column = TABLES[self.quantity]
        by = self.by[0] if len(self.by) == 1 else list(self.by) or None
        keys |= {"baseline": self.baseline} if self.baseline else {}
        table = getattr(report, method)(by, bins=dict(self.bins) or None, metric=self.metric, **keys)
        rows = [row for row in records(table) if self.is_of(row)]
        return rows[0] | {"figure": rows[0][column]} if rows else None

    def is_of(self, row: Row) -> bool:
        """Whether a row of its table, whose rows are groups, levels or datasets, is its own."""
        own = row["dataset"], row["level"], group_text([row[name] for name in self.by])
        return own == (self.dataset, self.level, self.group)


def kept_changes(report: "Results", view: Evidence) -> list[Row]:
    """The changes that checks measured from a baseline in another file, like rows of `model_gaps`.

    They are those of the view's model, condition, metric and attributes.
    """
    labels = group(report.samples, view.by, dict(view.bins)).labels
    known = {group_text([*each.values()]): each for each in labels}
    wanted = view.model, view.condition, view.metric, Quantity.REGRESSION, ", ".join(view.by)
    rows = []
    for row in records(report.tables["checks"]) if "checks" in report.tables else ():
        by = row["by"] if row["group"] else ""
        own = row["model"], row["condition"], row["metric"], row["measure"], by
        if own == wanted and row["group"] in known and not np.isnan(row["value"]):
            other = row.get("baseline", np.nan)  # format 1 did not keep it
            sides = {"difference": row["value"], "value": other + row["value"], "other": other}
            place = {name: row[name] for name in (*KEYS, "metric", "low", "high")}
            rows.append(place | known[row["group"]] | sides)
    return rows


def group_text(labels: list[Any]) -> str:
    return ", ".join(f"{label:.15g}" if isinstance(label, float) else str(label) for label in labels)


def locate(report: "Results", quantity: Quantity, **view: Any) -> Evidence:
    """The evidence with these fields, in the section that shows them.

    What no table of the report holds, such as a condition that was not run, is in the summary.
    """
    return Evidence(_section(report, Evidence(quantity=quantity, **view)), quantity, **view)


def _section(report: "Results", view: Evidence) -> str:
    fixed = {
        Quantity.NOTE: "record",
        Quantity.LEAKAGE: "record",
        Quantity.REGION: "faces",
        Quantity.COVERAGE: "faces",
    }
    if view.baseline:
        return "models"
    if view.quantity in fixed:
        return fixed[view.quantity]
    ran = report.conditions_of(view.model, view.dataset)
    under = next((each for each in ran if (each.name, each.level) == (view.condition, view.level)), None)
    if under is None:
        return "summary"
    if under.kind == ConditionKind.CLEAN:
        over_time = view.metric in report.definitions and report.definitions[view.metric].over_time
        if over_time and (view.by or view.quantity == Quantity.VALUE):
            return "alarms"
        return "groups" if view.by else "datasets"
    return "conditions" if under.kind == ConditionKind.CORRUPTION else "attacks"
