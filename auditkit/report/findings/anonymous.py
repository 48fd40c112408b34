"""Findings without people's names."""

from dataclasses import replace

from auditkit.report.evidence import Evidence
from auditkit.report.finding import Finding
from auditkit.report.pseudonyms import Pseudonyms


def protected(finding: Finding, pseudonyms: Pseudonyms) -> Finding:
    """The finding, with these pseudonyms in its anonymous words. Any finding may mention another's group."""
    quotes_groups = "by" in finding.keys or "region" in finding.keys
    return finding.but(
        anonymous=pseudonyms.in_text(str(finding) if quotes_groups else finding.anonymous),
        anonymous_title=pseudonyms.in_text(finding.title),
        anonymous_next_step=pseudonyms.in_text(finding.next_step),
    )


def in_anonymous_words(finding: Finding) -> Finding:
    return finding.but(
        text=finding.anonymous, title=finding.anonymous_title, next_step=finding.anonymous_next_step
    )


def anonymised(finding: Finding, pseudonyms: Pseudonyms) -> Finding:
    """A finding that holds only the anonymous words, with pseudonyms in its keys and its evidence."""
    finding, keys = protected(finding, pseudonyms), dict(finding.keys)
    if "group" in keys:
        keys["group"] = pseudonyms.label(keys["by"], keys["group"])
    return in_anonymous_words(finding).but(
        keys=keys,
        evidence=_anonymous_view(finding.evidence, pseudonyms),
        also=[_anonymous_view(view, pseudonyms) for view in finding.also],
    )


def _anonymous_view(view: Evidence, pseudonyms: Pseudonyms) -> Evidence:
    """A finding's groups are those of one attribute."""
    return replace(view, group=pseudonyms.label(view.by[0], view.group)) if view.by else view
