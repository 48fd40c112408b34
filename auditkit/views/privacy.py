"""A report without names or paths, from which a page can be made without further care."""

from typing import Any

import pandas as pd

from auditkit.report import Finding, Report


def _pseudonyms(values: pd.Series, noun: str) -> dict[Any, str]:
    return {name: f"{noun} {number}" for number, name in enumerate(values.dropna().unique().tolist(), 1)}


def anonymised(report: Report) -> Report:
    """The report itself if every audit in it was run with faces="original"."""
    if all(audit["settings"]["faces"] == "original" for audit in report.audits.values()):
        return report
    samples, tables = report.samples, dict(report.tables)
    people = _pseudonyms(samples["subject"], "Person")
    columns = {"id": "Image " + (samples["row"] + 1).astype(str), "subject": samples["subject"].map(people)}
    for name in ("target", "prediction"):
        if name in samples and pd.api.types.infer_dtype(samples[name]) == "string":
            columns[name] = (
                samples[name]
                .map(people)
                .mask(lambda new, old=samples[name]: new.isna() & old.notna(), "another person")
            )
    tables["samples"] = samples.assign(**columns)
    if "pool" in tables:
        tables["pool"] = tables["pool"].assign(id="Pool image " + (tables["pool"]["row"] + 1).astype(str))
    audits = {
        model: audit
        | {
            "task": audit["task"]
            | (
                {"identities": [f"Person {n}" for n in range(len(names))]}
                if (names := audit["task"].get("identities"))
                else {}
            )
        }
        for model, audit in report.audits.items()
    }
    findings = [Finding(**finding.record | {"text": finding.anonymous}) for finding in report.findings]
    return Report(audits, tables, findings)
