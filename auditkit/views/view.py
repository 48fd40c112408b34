"""`View`: what a reader has chosen to look at. In the dashboard it is the address's query."""

from dataclasses import dataclass, replace
from typing import Any, Self
from urllib.parse import parse_qsl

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
    select: str = ""
    sample: str = ""
    sort: str = ""
    # What shows the view. The address cannot set these.
    live: bool = False
    originals: bool = False

    def changed(self, query: str) -> Self:
        """This view with the choices of a URL's query."""
        asked = dict(parse_qsl(query.removeprefix("?"), keep_blank_values=True))
        known: dict[str, Any] = {name: asked[name] for name in CHOICES if name in asked}
        return replace(self, **known)

    @property
    def where(self) -> dict[str, Any]:
        return {"model": self.model, "dataset": self.dataset}

    @property
    def when(self) -> dict[str, Any]:
        """The keys of one block of scores."""
        name, _, level = self.condition.rpartition("@")
        return self.where | {"condition": name, "level": float(level)}


CHOICES = [name for name, default in vars(View()).items() if isinstance(default, str)]


def condition_key(condition: str, level: float) -> str:
    return f"{condition}@{float(level)!r}"


UNPERTURBED = condition_key(CLEAN, 0)
