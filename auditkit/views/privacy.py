"""A report without names or paths, from which a page can be made without further care."""

from typing import Any

import pandas as pd

from auditkit.checks.gate import shows_names
from auditkit.report import Finding, Report


def _samples(samples: pd.DataFrame) -> pd.DataFrame:
    """People are numbered in the order in which they appear, and images by their place in their dataset."""
    people = {name: f"Person {n}" for n, name in enumerate(samples["subject"].dropna().unique().tolist(), 1)}
    columns = {"id": "Image " + (samples["row"] + 1).astype(str), "subject": samples["subject"].map(people)}
    for name in ("target", "prediction"):
        if name in samples and pd.api.types.infer_dtype(samples[name]) == "string":
            columns[name] = samples[name].map(lambda who: people.get(who, "someone else"), na_action="ignore")
    return samples.assign(**columns)


def anonymised(report: Report) -> Report:
    """The report itself if every audit in it was run with faces="original"."""
    if shows_names(report):
        return report
    tables = report.tables | {"samples": _samples(report.samples)}
    if "pool" in tables:
        tables["pool"] = tables["pool"].assign(id="Pool image " + (tables["pool"]["row"] + 1).astype(str))
    # An attribute that holds names is known by them, so it could no longer be told once they are replaced.
    audits: dict[str, dict[str, Any]] = {
        model: audit
        | {
            "task": dict(audit["task"]),
            "attributes": [name for name in audit["attributes"] if name in report.attributes],
        }
        for model, audit in report.audits.items()
    }
    for task in (audit["task"] for audit in audits.values() if audit["task"].get("identities")):
        task["identities"] = [f"output {number}" for number in range(len(task["identities"]))]
    findings = [Finding(f.anonymous, f.kind, f.severity, f.keys, weight=f.weight) for f in report.findings]
    return Report(audits, tables, findings)
