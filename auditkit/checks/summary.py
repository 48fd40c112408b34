"""The answer to "may it ship, and if not, what do we change?", in the order in which every output gives it."""

import json
from dataclasses import dataclass

import numpy as np

from auditkit.checks.gate import PASS, Gate, kept_gate, shows_names
from auditkit.report import Finding, Report
from auditkit.report.evidence import Evidence, KeyFigure, Quantity, locate
from auditkit.report.finding import Stage
from auditkit.report.findings.anonymous import anonymised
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
        Its verdicts. By default, those that the report holds, if any.
    names : bool, optional
        Whether people may be named. By default as the gate says, or else only if `faces` was "original".
    """
    if names is None:
        names = gate.names if gate else shows_names(report)
    gate = Gate(gate.table, names) if gate else kept_gate(report, names=names)
    findings = sorted(report.findings, key=lambda finding: finding.rank)
    if not names:
        findings = [anonymised(finding, report.pseudonyms) for finding in findings]
    checks = _checks(report, gate) if gate else ()
    serious = [finding for finding in findings if not finding.is_minor]
    figures = [figure for check in checks for figure in check.figures if figure.figure]
    return Summary(
        gate,
        tuple(finding for finding in serious if finding.stage == Stage.SETUP),
        checks,
        tuple(finding for finding in serious if finding.stage != Stage.SETUP),
        tuple(finding for finding in findings if finding.is_minor),
        tuple(f for f in serious if gate and f.severity == "critical" and not _is_covered(f, figures)),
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


def _is_covered(finding: Finding, figures: list[CheckedFigure]) -> bool:
    return all(_is_checked(view, figures) for view in (finding.evidence, *finding.also))


def _is_checked(own: Evidence, figures: list[CheckedFigure]) -> bool:
    """Whether a check limits this view's own figure, or did not pass on those samples by any metric."""
    by, group = (("weak_region",), str(own.region)) if own.region else (own.by, own.group)
    for figure in figures:
        view = figure.evidence
        place = (view.model, view.dataset, view.condition, view.by, view.group)
        if place != (own.model, own.dataset, own.condition, by, group):
            continue
        if figure.verdict != PASS:
            return True
        # A limit on a gap or on a change says nothing of how high the value itself may be.
        limits_it = view.quantity in (Quantity.VALUE, own.quantity)
        if limits_it and view.level == own.level and (own.region or view.metric == own.metric):
            return True
    return False
