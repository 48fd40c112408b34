"""The answer to "may it ship, and if not, what do we change?", in the order in which every output gives it."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from auditkit.checks.gate import PASS, Gate, current_gate, shows_names
from auditkit.report import Finding, Report
from auditkit.report.evidence import REGION, Evidence, KeyFigure, Quantity, locate
from auditkit.report.finding import Stage
from auditkit.report.findings.anonymous import anonymised, in_anonymous_words
from auditkit.report.schema import Row


@dataclass(frozen=True)
class CheckedFigure:
    """One value that a check held to its limit. `figure` is None where there was nothing to measure."""

    verdict: str
    text: str
    figure: KeyFigure | None
    evidence: Evidence


@dataclass(frozen=True)
class CheckSummary:
    """A check with all its figures, the worst first."""

    title: str
    verdict: str
    figures: tuple[CheckedFigure, ...]


@dataclass(frozen=True)
class Summary:
    """A report's findings and checks. Read `setup`, then `checks`, `findings` and `notes`.

    `checks` has the failed ones first. `findings` has clean harm, then conditions, attacks and the limits of the
    data, and the provisional ones after all that are sure. `uncovered` has the critical findings of `setup` and
    `findings` that no check covers; it is empty without a `gate`.
    """

    gate: Gate | None
    setup: tuple[Finding, ...]
    checks: tuple[CheckSummary, ...]
    findings: tuple[Finding, ...]
    notes: tuple[Finding, ...]
    uncovered: tuple[Finding, ...]

    @property
    def caution(self) -> str:
        """The sentence that must stand beside the verdict; empty if checks cover every critical finding."""
        titles = "; ".join(dict.fromkeys(finding.title for finding in self.uncovered))
        count = len(self.uncovered)
        what = "this critical finding" if count == 1 else f"these {count} critical findings"
        return f"No check covers {what}: {titles}." if count else ""


def summarise(report: Report, gate: Gate | None = None, *, names: bool | None = None) -> Summary:
    """The summary of a report.

    Parameters
    ----------
    report : Report
        What to summarise.
    gate : Gate, optional
        Its verdicts. By default, those that the report holds, if any; of releases, the latest one's.
    names : bool, optional
        Whether people may be named. By default as the gate says, or else only if `faces` was "original".
    """
    if names is None:
        names = gate.names if gate else shows_names(report)
    gate = Gate(gate.table, names) if gate else current_gate(report, names=names)
    summary = outline(
        report.findings, gate, names=names, hide=partial(anonymised, pseudonyms=report.pseudonyms)
    )
    return replace(summary, checks=_checks(report, gate)) if gate else summary


def outline(
    findings: Sequence[Finding],
    gate: Gate | None,
    *,
    names: bool,
    hide: Callable[[Finding], Finding] = in_anonymous_words,
) -> Summary:
    """A summary without its `checks`, which need the report. Without `names`, each finding goes through `hide`."""
    ranked = sorted(findings, key=lambda finding: finding.rank)
    major = [finding for finding in ranked if not finding.is_minor]
    measured = gate.table.dropna(subset="value").to_dict("records") if gate else []

    def shown(chosen: Iterable[Finding]) -> tuple[Finding, ...]:
        return tuple(chosen if names else map(hide, chosen))

    return Summary(
        gate,
        setup=shown(each for each in major if each.stage == Stage.SETUP),
        checks=(),
        findings=shown(each for each in major if each.stage != Stage.SETUP),
        notes=shown(each for each in ranked if each.is_minor),
        uncovered=shown(
            each for each in major if gate and each.severity == "critical" and not _is_covered(each, measured)
        ),
    )


def _checks(report: Report, gate: Gate) -> tuple[CheckSummary, ...]:
    rows = gate.ordered.groupby(["model", "check"], sort=False)
    return tuple(
        CheckSummary(
            gate.title(outcome),
            outcome.verdict,
            tuple(_figure(report, row) for row in own.to_dict("records")),
        )
        for outcome, (_, own) in zip(gate.checks, rows, strict=True)
    )


def _figure(report: Report, row: Row) -> CheckedFigure:
    if np.isnan(row["value"]):
        return CheckedFigure(row["verdict"], row["text"], None, Evidence("summary", model=row["model"]))
    quantity = Quantity(row["measure"])
    by = (row["by"],) if row["by"] in report.samples else tuple(row["by"].split(", "))
    bins = json.loads(row["bins"]) if isinstance(row.get("bins"), str) else {}  # format 1 did not keep them
    evidence = locate(
        report,
        quantity,
        **{key: row[key] for key in ("model", "dataset", "condition", "level", "metric", "group")},
        by=by if row["group"] else (),
        bins=tuple((name, tuple(cuts)) for name, cuts in bins.items()),
    )
    figure = KeyFigure.of(report.definitions[row["metric"]], quantity, row["value"], row["low"], row["high"])
    return CheckedFigure(row["verdict"], row["text"], figure, evidence)


def _is_covered(finding: Finding, measured: list[Row]) -> bool:
    views = (finding.evidence, *finding.also)
    return all(any(_covers(row, view) for row in measured) for view in views)


def _covers(row: Row, view: Evidence) -> bool:
    """Whether a checked value is this view's own figure, or did not pass on the same samples by any metric."""
    by, group = (REGION, str(view.region)) if view.region else (", ".join(view.by), view.group)
    place = row["model"], row["dataset"], row["condition"], row["by"] if row["group"] else "", row["group"]
    if view.quantity in (Quantity.NOTE, Quantity.LEAKAGE) or place != (
        view.model,
        view.dataset,
        view.condition,
        by,
        group,
    ):
        return False
    # A limit on a gap or on a change says nothing of how high the value itself may be.
    limits_it = row["measure"] in (Quantity.VALUE, view.quantity)
    same_figure = row["level"] == view.level and (bool(view.region) or row["metric"] == view.metric)
    return row["verdict"] != PASS or (limits_it and same_figure)
