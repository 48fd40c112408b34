"""Where an audit writes down its tables and notes as it goes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from auditkit.report.blocks import KEYS
from auditkit.tasks import Scores


@dataclass
class Ledger:
    model: str
    parts: dict[str, list[pd.DataFrame]] = field(default_factory=dict)
    entries: dict[str, list[dict[str, Any]]] = field(default_factory=dict)

    def add(self, table: str, dataset: str, columns: Mapping[str, Any]) -> None:
        """Several rows, as columns; a single value stands for all of them."""
        rows = pd.DataFrame({"model": self.model, "dataset": dataset, **columns})
        if len(rows):
            self.parts.setdefault(table, []).append(rows)

    def enter(self, table: str, dataset: str, **row: Any) -> None:
        """One row."""
        self.entries.setdefault(table, []).append({"model": self.model, "dataset": dataset, **row})

    def note(
        self, text: str, kind: str, severity: str, dataset: str = "", condition: str = "", anonymous: str = ""
    ) -> None:
        """A sentence for the findings. Give `anonymous` too if it holds a name or a path."""
        text, anonymous = (f"On {dataset}, {each}" if dataset else each for each in (text, anonymous or text))
        self.enter(
            "notes",
            dataset,
            condition=condition,
            kind=kind,
            severity=severity,
            text=text,
            anonymous=anonymous,
        )

    def block(
        self, dataset: str, condition: str, level: float, shards: Sequence[Scores], **about: Any
    ) -> None:
        """The scores of one condition at one level, from its shards in order."""
        keys = {"condition": condition, "level": float(level)}
        self.enter(
            "conditions",
            dataset,
            **keys,
            **{"norm": "", "event": "", "headline": True, "white_box": False, **about},
        )
        first = 0
        for shard in shards:
            self.add("scores", dataset, keys | shard.columns)
            if shard.pairs:
                count = len(shard.pairs["trial"])
                # Pairs come by the million, so their keys are codes and their numbers short.
                names = {"model": self.model, "dataset": dataset, "condition": condition}
                coded = {
                    key: pd.Categorical.from_codes(np.zeros(count, "i1"), [name])
                    for key, name in names.items()
                }
                rows = {
                    "trial": (shard.pairs["trial"] + first).astype("i4"),
                    "other": shard.pairs["other"].astype("i4"),
                }
                self.add("pairs", dataset, keys | coded | shard.pairs | rows)
            first += len(shard.columns["row"])

    def tables(self) -> dict[str, pd.DataFrame]:
        tables = {name: pd.DataFrame(rows) for name, rows in self.entries.items()}
        for name, parts in self.parts.items():
            coded = [key for key in KEYS if key in parts[0] and parts[0][key].dtype == "category"]
            tables[name] = pd.concat([part.drop(columns=coded) for part in parts], ignore_index=True).assign(
                **{key: pd.api.types.union_categoricals([part[key] for part in parts]) for key in coded}
            )
        return tables
