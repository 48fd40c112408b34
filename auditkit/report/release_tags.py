"""What the tags of some audits say about them as releases."""

from collections.abc import Sequence

from auditkit.core.record import AuditRecord

RELEASE_TAGS = ("version", "release", "build", "date", "commit")


def naming_tag(audits: Sequence[AuditRecord]) -> str | None:
    """A tag that each of these audits has, with a value of its own."""
    for tag in (*RELEASE_TAGS, *(audits[0].tags if audits else ())):
        if len({audit.tags[tag] for audit in audits if tag in audit.tags}) == len(audits) > 0:
            return tag
    return None


def are_releases(audits: Sequence[AuditRecord]) -> bool:
    """Whether these are one model over time, of which the last is the one to ship, rather than rival models."""
    one_model = len(audits) > 2 and len({audit.name for audit in audits}) == 1 and bool(audits[0].name)
    return one_model or (len(audits) > 1 and naming_tag(audits) in RELEASE_TAGS)
