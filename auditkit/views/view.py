"""`View`: what a reader has chosen to look at. In the dashboard it is the address's query."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self
from urllib.parse import parse_qsl, urlencode

from auditkit.core.conditions import CLEAN


@dataclass(frozen=True)
class View:
    """Every choice is text, and an empty one is left to `with_defaults` to fill in."""

    section: str = ""
    model: str = ""
    dataset: str = ""
    condition: str = ""  # a name, "@" and a level
    metric: str = ""
    by: str = ""
    cross: str = ""
    layout: str = ""
    overlay: str = ""
    threshold: str = ""
    limited: str = ""  # the error for which a threshold is chosen
    limit: str = ""  # on that error; for a rate, in percent
    rule: str = ""  # of the alarm, as `rules.rule_text` writes it
    clips: str = ""  # how many of the worst are skipped
    select: str = ""
    sample: str = ""
    sort: str = ""
    evidence: str = ""  # the figure that a finding or a check quotes
    theme: str = ""
    # What shows the view. The address cannot set these.
    live: bool = False
    originals: bool = False
    address: str = field(default="", compare=False)  # the choices that were made, without the defaults

    def changed(self, query: str) -> Self:
        """This view with the choices of a URL's query."""
        asked = dict(parse_qsl(query.removeprefix("?"), keep_blank_values=True))
        known: dict[str, Any] = {name: asked[name] for name in CHOICES if name in asked}
        return replace(self, **known)

    @property
    def query(self) -> str:
        """Every choice that is not empty, as a URL's query."""
        return urlencode({name: value for name in CHOICES if (value := getattr(self, name))})

    def address_after(self, changes: Mapping[str, str]) -> str:
        """The whole query that a link leads to, so that it opens the same view in a new tab."""
        return View().changed(self.address).changed(urlencode(changes)).query

    @property
    def where(self) -> dict[str, Any]:
        return {"model": self.model, "dataset": self.dataset}

    @property
    def when(self) -> dict[str, Any]:
        """The keys of one block of scores."""
        name, _, level = self.condition.rpartition("@")
        return self.where | {"condition": name, "level": float(level)}


CHOICES = [each.name for each in fields(View) if each.type is str and each.name != "address"]


def condition_key(condition: str, level: float) -> str:
    return f"{condition}@{float(level)!r}"


UNPERTURBED = condition_key(CLEAN, 0)
UNGROUPED = "(none)"  # for `by`, where an empty one would mean the default attribute
