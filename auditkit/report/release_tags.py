"""What the tags of some audits say about them as releases."""

from collections.abc import Mapping, Sequence

from auditkit.core.record import AuditRecord

RELEASE_TAGS = ("version", "release", "build", "date", "commit")


def naming_tag(audits: Sequence[AuditRecord]) -> str | None:
    """A tag that each of these audits has, with a value of its own."""
    for tag in (*RELEASE_TAGS, *(audits[0].tags if audits else ())):
        if len({audit.tags[tag] for audit in audits if tag in audit.tags}) == len(audits) > 0:
            return tag
    return None


def release_names(models: Sequence[str], audits: Sequence[AuditRecord]) -> list[str]:
    """A name for each audit. One that is repeated gets the tag that tells its audits apart, or else a number."""
    names: list[str] = []
    for model, audit in zip(models, audits, strict=True):
        namesakes = [other for name, other in zip(models, audits, strict=True) if name == model]
        tag = naming_tag([other for other in namesakes if other.tags]) if len(namesakes) > 1 else None
        name = f"{model} {audit.tags[tag]}" if tag and tag in audit.tags else model
        numbered = (name, *(f"{name} ({number})" for number in range(2, len(audits) + 2)))
        names.append(next(each for each in numbered if each not in names))
    return names


def are_releases(audits: Mapping[str, AuditRecord]) -> bool:
    """Whether these are one model over time, of which the last is the one to ship, rather than rival models."""
    models, records = list(audits), list(audits.values())
    one_model = len(models) > 2 and models == release_names(models[:1] * len(models), records)
    return one_model or (len(models) > 1 and naming_tag(records) in RELEASE_TAGS)
