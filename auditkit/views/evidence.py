"""From a figure's `Evidence` to the choices that show it, and back from an address."""

import hashlib
import json
from dataclasses import replace

from auditkit.core.conditions import CLEAN
from auditkit.core.errors import InputError
from auditkit.report import Report
from auditkit.report.evidence import REGION, Evidence, Quantity, group_text, kept_changes
from auditkit.report.groups import group
from auditkit.views.conditions import conditions
from auditkit.views.queries import cached
from auditkit.views.selection import of_group, of_region
from auditkit.views.view import CHOICES, condition_key

changes_from_file = cached(kept_changes)


def encoded(evidence: Evidence) -> str:
    """As an address holds it."""
    blank = Evidence().record
    fields = {name: value for name, value in evidence.record.items() if value != blank[name]}
    return json.dumps(fields, ensure_ascii=False, separators=(",", ":"))


def decoded(text: str) -> Evidence | None:
    if not text:
        return None
    from pydantic import TypeAdapter, ValidationError  # slow to import, and a page does not need it

    try:
        return TypeAdapter(Evidence).validate_json(text)
    except ValidationError:
        return None


def anchor(text: str) -> str:
    """The id, in the page, of what shows some encoded evidence."""
    return "evidence-" + hashlib.sha256(text.encode()).hexdigest()[:12]


def _is_kept(report: Report, evidence: Evidence) -> bool:
    try:
        return any(map(evidence.is_of, changes_from_file(report, replace(evidence, group=""))))
    except InputError:  # an address may hold any bins
        return False


def can_show(report: Report, evidence: Evidence) -> bool:
    """Whether the report holds more for it than the sentence that quotes it."""
    if evidence.quantity == Quantity.NOTE or evidence.section == "summary":
        return False
    known = conditions(report, evidence.model, evidence.dataset) if evidence.model in report.audits else {}
    return (
        condition_key(evidence.condition, evidence.level) in known
        and (evidence.quantity == Quantity.REGION or evidence.metric in ("", *report.definitions))
        and all(name in report.samples for name in evidence.by)
        and (not evidence.is_against_a_file or _is_kept(report, evidence))
    )


@cached
def _groups(report: Report, by: tuple[str, ...]) -> dict[str, str]:
    """The selection of each group, by its text."""
    return {group_text([*each.values()]): of_group(each) for each in group(report.samples, by).labels}


def _selected(report: Report, evidence: Evidence) -> str:
    if evidence.quantity == Quantity.REGION:
        return of_region(report, evidence.record)
    if evidence.quantity == Quantity.LEAKAGE:
        return of_group({"leaked": True})
    if evidence.by == (REGION,) and evidence.group.isdecimal():  # each model numbers its own, on clean images
        return of_region(
            report, evidence.record | {"condition": CLEAN, "level": 0, "region": int(evidence.group)}
        )
    return (
        _groups(report, evidence.by).get(evidence.group, "") if evidence.group and not evidence.bins else ""
    )


def choices_for(report: Report, evidence: Evidence) -> dict[str, str]:
    """Every choice of the view that shows the evidence, whatever was chosen before; none if no view does."""
    if not can_show(report, evidence):
        return {}
    overlays = {Quantity.COVERAGE: "coverage", Quantity.REGION: "" if evidence.condition == CLEAN else "loss"}
    return {name: "" for name in CHOICES if name != "theme"} | {
        "section": evidence.section,
        "model": evidence.model,
        "dataset": evidence.dataset,
        "condition": condition_key(evidence.condition, evidence.level),
        "metric": evidence.metric,
        **dict(zip(("by", "cross"), evidence.by, strict=False)),
        "overlay": overlays.get(evidence.quantity, ""),
        "select": _selected(report, evidence),
        "evidence": encoded(evidence),
    }
