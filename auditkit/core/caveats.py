"""What limits an audit's results, as codes with values. Code reads only the codes; the words are in `wordings`."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from auditkit.core.wordings import WORDINGS, Code

__all__ = ["Caveat", "Code", "Note", "caveat", "caveat_columns", "caveats_in", "has_caveat"]

SEPARATOR = "; "


@dataclass(frozen=True)
class Caveat:
    """A `code`, and the plain `values` that its wording takes.

    A value called `text` stands for the whole wording, as in a caveat that was stored with its words.

    >>> caveat(Code.FEW_PEOPLE, people="3 people").text
    'too little evidence: 3 people'
    """

    code: Code
    values: Mapping[str, Any] = field(default_factory=dict, hash=False)

    @property
    def text(self) -> str:
        return (
            self.values["text"] if "text" in self.values else WORDINGS[self.code].text.format(**self.values)
        )

    @property
    def anonymous(self) -> str:
        """The text without names or paths."""
        if "text" in self.values:
            return self.values.get("anonymous", self.text)
        wording = WORDINGS[self.code]
        return (wording.anonymous or wording.text).format(**self.values)

    @property
    def kind(self) -> str:
        """That of the finding that reports it."""
        return self.values.get("kind", WORDINGS[self.code].kind)

    @property
    def severity(self) -> str:
        return self.values.get("severity", WORDINGS[self.code].severity)

    @property
    def row(self) -> dict[str, str]:
        """Its columns in a report's `notes`."""
        return {
            "code": str(self.code),
            "values": json.dumps(self.values, default=lambda number: number.item()),
        }

    @classmethod
    def from_row(cls, row: Mapping[Any, Any]) -> Self:
        return cls(Code(row["code"]), json.loads(row["values"]))


@dataclass(frozen=True)
class Note:
    """A caveat that an audit noticed as it ran. `dataset` and `condition` are empty where it concerns them all."""

    caveat: Caveat
    dataset: str = ""
    condition: str = ""
    model: str = ""  # filled in by the report


def caveat(code: Code, **values: Any) -> Caveat:
    return Caveat(code, values)


def caveat_columns(caveats: Iterable[Caveat]) -> dict[str, str]:
    """Why a row of a table is unreliable: in words as `reason`, and as `caveats`, one code for each clause."""
    clauses = {each.text.rstrip(".").replace(SEPARATOR, ": "): each.code for each in caveats}
    return {"reason": SEPARATOR.join(clauses), "caveats": " ".join(clauses.values())}


def caveats_in(row: Mapping[Any, Any]) -> list[Caveat]:
    """The caveats of a row that has `caveat_columns`."""
    clauses = zip(row["caveats"].split(), row["reason"].split(SEPARATOR), strict=False)
    return [caveat(Code(code), text=text) for code, text in clauses]


def has_caveat(row: Mapping[Any, Any], *codes: Code) -> bool:
    return not set(codes).isdisjoint(row.get("caveats", "").split())
