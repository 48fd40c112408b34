"""A report without names or paths, from which a page can be made without further care."""

import json
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from auditkit.checks.gate import TABLE, shows_names
from auditkit.checks.pseudonyms import with_pseudonyms
from auditkit.core.record import AuditRecord
from auditkit.report import Finding, Report
from auditkit.report.findings import anonymous
from auditkit.report.pseudonyms import Pseudonyms, public_attributes
from auditkit.views.queries import has_images


def _samples(samples: pd.DataFrame, pseudonyms: Pseudonyms, pictured: bool) -> pd.DataFrame:
    """People have the numbers that checks give them, and images are numbered by their place in their dataset."""
    people = pseudonyms.of("subject")
    # Text for each of a log's millions of rows would take seconds.
    ids = "Image " + (samples["row"] + 1).astype(str) if pictured else samples["row"] + 1
    columns = {"id": ids, "subject": pseudonyms.column("subject")}
    if "clip" in samples:
        columns["clip"] = pseudonyms.column("clip")
    for name in ("target", "prediction"):
        if name in samples and pd.api.types.infer_dtype(samples[name]) == "string":
            columns[name] = samples[name].map(lambda who: people.get(who, "someone else"), na_action="ignore")
    return samples.assign(**columns)


def _saliency_keys(keys: pd.Series, pseudonyms: Pseudonyms) -> pd.Series:
    """Those of groups are `attribute=value`."""
    renamed = {
        key: f"{name}={pseudonyms.label(name, key.removeprefix(f'{name}='))}"
        for key in keys.dropna().unique().tolist()
        for name in pseudonyms.private
        if key.startswith(f"{name}=")
    }
    return keys.map(lambda key: renamed.get(key, key))


def _tables(report: Report, pseudonyms: Pseudonyms) -> dict[str, pd.DataFrame]:
    tables = dict(report.tables)
    pictured = any(
        has_images(report, model, name) for model, audit in report.audits.items() for name in audit.datasets
    )
    tables["samples"] = _samples(report.samples, pseudonyms, pictured)
    for name in pseudonyms.private:
        tables["samples"][name] = pseudonyms.column(name)
    tables["pool"] = tables["pool"].assign(id="Pool image " + (tables["pool"]["row"] + 1).astype(str))
    for name in ("saliency", "pictures"):
        tables[name] = tables[name].assign(key=_saliency_keys(tables[name]["key"], pseudonyms))
    if len(regions := tables["regions"]):
        traits = tables["region_traits"]
        tables["regions"] = regions.assign(description=regions["description"].map(pseudonyms.in_text))
        tables["region_traits"] = traits.assign(
            value=[*map(pseudonyms.label, traits["trait"], traits["value"])]
        )
    if TABLE in tables:
        checks = with_pseudonyms(tables[TABLE], pseudonyms)
        tables[TABLE] = checks.assign(group=checks["pseudonym"], text=checks["anonymous"])
    return tables


def _audit(audit: AuditRecord, public: list[str]) -> AuditRecord:
    task, settings = dict(audit.task), audit.settings
    if task.get("identities"):
        task["identities"] = [f"output {number}" for number in range(len(task["identities"]))]
    if "settings" in task:  # of a user's own task, whose text may be a name or a path
        task["settings"] = {
            name: value for name, value in task["settings"].items() if not isinstance(value, str)
        }
    listed = tuple(dict.fromkeys([*settings.public, *public]))
    return replace(audit, task=task, settings=replace(settings, public=listed))


def _with_required_groups(audit: AuditRecord, pseudonyms: Pseudonyms) -> AuditRecord:
    """They get the numbers that the samples' groups get."""
    required = {
        name: [pseudonyms.label(name, each) for each in wanted] if isinstance(wanted, list) else wanted
        for name, wanted in audit.settings.required_groups.items()
    }
    return replace(audit, settings=replace(audit.settings, required_groups=required))


def _finding(finding: Finding, stored: Pseudonyms, wanted: Pseudonyms) -> Finding:
    """One whose anonymous text hides only groups is numbered afresh, as some of those may now be public."""
    if finding.anonymous == stored.in_text(str(finding)):
        finding = finding.but(anonymous=str(finding))
    return anonymous.anonymised(finding, wanted)


def anonymised(report: Report, public: Sequence[str] = ()) -> Report:
    """The report itself if every audit in it was run with faces="original"."""
    public = public_attributes(
        public, [name for audit in report.audits.values() for name in audit.attributes]
    )
    if shows_names(report):
        return report
    audits = {model: _audit(audit, public) for model, audit in report.audits.items()}
    pseudonyms = Pseudonyms.of_audits(report.samples, audits)
    findings = [_finding(finding, report.pseudonyms, pseudonyms) for finding in report.findings]
    quoted = {*report.attributes, *(finding.keys.get("by") for finding in findings)}
    if hidden := [name for name in pseudonyms.private if name in quoted and pseudonyms.of(name)]:
        findings.append(
            Finding(how_to_show(hidden), "hidden values", "note", title="Some groups are numbered")
        )
    audits = {model: _with_required_groups(audit, pseudonyms) for model, audit in audits.items()}
    shareable = Report(audits, _tables(report, pseudonyms), findings)
    # Nothing is left to hide, and a second pass would take the pseudonyms for values.
    shareable.pseudonyms = Pseudonyms(shareable.samples[[]], [])
    return shareable


def how_to_show(attributes: list[str]) -> str:
    return (
        f"Values of {', '.join(attributes)} that may name a person are shown as numbers. If they name nobody, give "
        f"public = {json.dumps(attributes, ensure_ascii=False)} to write_html, to Auditor.run, or under [run] in "
        "audit.toml; auditkit html takes --public."
    )
