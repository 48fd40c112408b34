"""Where an audit writes down its tables and notes as it goes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from auditkit.core.caveats import Caveat, caveat_columns
from auditkit.core.conditions import Condition
from auditkit.report.schema import TABLES
from auditkit.tasks import Scores


@dataclass
class Ledger:
    model: str
    parts: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    entries: dict[str, list[dict[str, Any]]] = field(default_factory=dict)

    def add(self, table: str, dataset: str, columns: Mapping[str, Any]) -> None:
        """Several rows, as columns; a single value stands for all of them."""
        if _length(columns):
            self.parts.setdefault(table, []).append({"model": self.model, "dataset": dataset, **columns})

    def added(self, table: str, dataset: str) -> pd.DataFrame:
        """The rows that one dataset has so far."""
        parts = [part for part in self.parts.get(table, []) if part["dataset"] == dataset]
        return _joined(parts) if parts else pd.DataFrame(columns=TABLES[table])

    def enter(self, table: str, dataset: str, **row: Any) -> None:
        """One row."""
        self.entries.setdefault(table, []).append({"model": self.model, "dataset": dataset, **row})

    def note(self, noted: Caveat, dataset: str = "", condition: str = "") -> None:
        self.enter("notes", dataset, condition=condition, **noted.row)

    def block(
        self, dataset: str, under: Condition, shards: Sequence[Scores], caveats: Sequence[Caveat]
    ) -> None:
        """The scores of one condition at one level, from its shards in order."""
        keys = {"condition": under.name, "level": float(under.level)}
        self.enter("conditions", dataset, **under.row, **caveat_columns(caveats))
        first = 0
        for shard in shards:
            self.add("scores", dataset, keys | shard.columns)
            if pairs := shard.pairs:
                rows = {"trial": (pairs["trial"] + first).astype("i4"), "other": pairs["other"].astype("i4")}
                self.add("pairs", dataset, keys | pairs | rows)
            first += len(shard.columns["row"])

    def tables(self) -> dict[str, pd.DataFrame]:
        tables = {name: pd.DataFrame(rows) for name, rows in self.entries.items()}
        # Pairs come by the million, so their keys stay codes.
        return tables | {name: _joined(parts, coded=name == "pairs") for name, parts in self.parts.items()}


def _length(columns: Mapping[str, Any]) -> int:
    return next(len(values) for values in columns.values() if not np.isscalar(values))


def _joined(parts: list[dict[str, Any]], coded: bool = False) -> pd.DataFrame:
    """One DataFrame from many small parts, a column at a time, which is far quicker than a part at a time."""
    lengths, columns = [_length(part) for part in parts], {}
    for name in dict.fromkeys(name for part in parts for name in part):
        pieces = [part.get(name, np.nan) for part in parts]
        if all(isinstance(piece, str) for piece in pieces):
            columns[name] = (pd.Categorical if coded else pd.Index)(pieces).repeat(lengths)
        elif all(np.isscalar(piece) or isinstance(piece, np.ndarray) for piece in pieces):
            columns[name] = np.concatenate(
                [np.broadcast_to(*each) for each in zip(pieces, lengths, strict=True)]
            )
        else:
            sized = zip(pieces, lengths, strict=True)
            series = [pd.Series(getattr(piece, "array", piece), range(length)) for piece, length in sized]
            columns[name] = pd.concat(series, ignore_index=True)
    return pd.DataFrame(columns)
