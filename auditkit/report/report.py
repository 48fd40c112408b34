"""`Report`: an audit's results with their findings, and the ways to save, open and combine reports."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from functools import cached_property

import pandas as pd

from auditkit.core.errors import InputError
from auditkit.core.record import AuditRecord
from auditkit.report import file
from auditkit.report.finding import Finding
from auditkit.report.findings.anonymous import protected
from auditkit.report.findings.kinds import restored
from auditkit.report.findings.rules import find
from auditkit.report.groups import one_type
from auditkit.report.release_tags import release_names
from auditkit.report.releases import in_order
from auditkit.report.results import Results


class Report(Results):
    """The scores of an audit. It holds no model, and answers with pandas.

    The methods that give tables share their arguments. `by` is an attribute, a trait, "subject", a named
    Series indexed like `samples` or by id, or a list of these for their intersections. A number with
    many values is cut at its quartiles, or at `bins={"age": [30, 60]}`. The `keys` are `model`, `dataset`,
    `condition`, `level` and `metric`, and each keeps one value, or a list.

    `audits` records, for each model, its task, settings, fingerprints and versions.

    Parameters
    ----------
    audits : dict of str to AuditRecord
        Each model's record. `Auditor.run`, `load_report` and `compare` make reports, so you need not.
    tables : dict of str to DataFrame
        The samples, conditions, scores and the analyses' tables.
    findings : list of Finding, optional
        Those that were saved with the report. By default they are worked out on first use.
    """

    def __init__(
        self,
        audits: Mapping[str, AuditRecord],
        tables: Mapping[str, pd.DataFrame],
        findings: list[Finding] | None = None,
    ) -> None:
        super().__init__(audits, tables)
        self._findings = findings

    @cached_property
    def findings(self) -> list[Finding]:
        """What a reader must know, as plain sentences, in the order of a summary."""
        found = find(self) if self._findings is None else self._findings
        return [protected(finding, self.pseudonyms) for finding in found]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file. If that fails, a report already at `path` stays as it was.

        Parameters
        ----------
        path : str or Path
            The file to write, by custom ending in .audit.
        """
        findings = [finding.record for finding in self.findings]
        audits = {model: asdict(audit) for model, audit in self.audits.items()}
        file.write(path, {"audits": audits, "findings": findings, "tables": list(self.tables)}, self.tables)


def load_report(path: str | os.PathLike[str]) -> Report:
    """Open a saved report. Nothing in the file is run.

    Parameters
    ----------
    path : str or Path
        A file that `Report.save` wrote, in this release or an earlier one.
    """
    from pydantic import TypeAdapter  # slow to import, and an audit does not need it

    record, tables = file.read(path)
    with file.damage_named(path):
        audits = TypeAdapter(dict[str, AuditRecord]).validate_python(record["audits"])
        report = Report(audits, tables)
        if not report.blocks:
            raise ValueError("it holds no scores")
        report._findings = [restored(report, finding) for finding in record["findings"]]
    return report


def compare(*reports: Report, by_tags: bool = True) -> Report:
    """One report that holds every model of `reports`. A repeated model name gets its tag, or a number.

    Parameters
    ----------
    reports : Report
        Reports of one task. `model_gaps` and `changed_samples` set each model against the first, and
        `trend` each against the one before.
    by_tags : bool
        Whether they are put in the order of the tags `version`, `release`, `date` and `build`, where all have one.
    """
    if not reports:
        raise InputError("There is nothing to compare; give one report or more.")
    if odd := [each for each in reports if not isinstance(each, Report)]:
        raise InputError(
            f"Found a {type(odd[0]).__name__} to compare; give reports one by one, as load_report opens them."
        )
    kinds = {(report.task.name, report.task.default_headline) for report in reports}
    if len(kinds) > 1:
        found = " and ".join(f"{name} (by {headline})" for name, headline in sorted(kinds))
        raise InputError(f"Found reports on {found}; only audits of one task can be compared.")
    declared: dict[str, object] = {}
    for metric in (
        metric for report in reports for task in report.tasks.values() for metric in task.user_metrics
    ):
        if declared.setdefault(metric.name, metric.record) != metric.record:
            raise InputError(
                f"The reports declare the metric {metric.name!r} differently; give each its own name."
            )
    runs = [(report, model) for report in reports for model in report.models]
    if by_tags:
        runs = [runs[place] for place in in_order([report.audits[model] for report, model in runs])]
    records = [report.audits[model] for report, model in runs]
    audits = dict(zip(release_names([model for _, model in runs], records), records, strict=True))
    parts: dict[str, list[pd.DataFrame]] = {}
    for renamed, (report, model) in zip(audits, runs, strict=True):
        for name, rows in report.tables.items():
            if len(own := rows[rows["model"] == model]):
                parts.setdefault(name, []).append(own.assign(model=renamed))
    tables = {name: pd.concat(rows, ignore_index=True) for name, rows in parts.items()}
    for name in {name for audit in audits.values() for name in audit.attributes}:
        tables["samples"][name] = one_type(tables["samples"][name])
    return Report(audits, tables)
