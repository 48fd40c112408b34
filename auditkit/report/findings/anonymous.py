"""Findings without people's names."""

from dataclasses import replace

from auditkit.report.finding import Finding
from auditkit.report.pseudonyms import Pseudonyms


def protected(finding: Finding, pseudonyms: Pseudonyms) -> Finding:
    """The finding, with these pseudonyms in its anonymous words."""
    if "by" not in finding.keys and "region" not in finding.keys:
        return finding
    return finding.but(
        anonymous=pseudonyms.in_text(str(finding)),
        anonymous_title=pseudonyms.in_text(finding.title),
        anonymous_next_step=pseudonyms.in_text(finding.next_step),
    )


def anonymised(finding: Finding, pseudonyms: Pseudonyms) -> Finding:
    """A finding that holds only the anonymous words, with pseudonyms in its keys and its evidence."""
    finding, keys, evidence = protected(finding, pseudonyms), dict(finding.keys), finding.evidence
    if "group" in keys:
        keys["group"] = pseudonyms.label(keys["by"], keys["group"])
        evidence = replace(evidence, group=pseudonyms.label(keys["by"], evidence.group))
    return finding.but(
        text=finding.anonymous,
        title=finding.anonymous_title,
        next_step=finding.anonymous_next_step,
        keys=keys,
        evidence=evidence,
    )
