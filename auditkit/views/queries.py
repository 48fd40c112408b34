"""Questions to a report, each asked once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from auditkit.report import Report
from auditkit.report.blocks import Block, choose_blocks

P = ParamSpec("P")
T = TypeVar("T")
Row = dict[Any, Any]
MOST_ANSWERS = 2000


def remembered(question: Callable[Concatenate[Report, P], T]) -> Callable[Concatenate[Report, P], T]:
    """Keep a function's answers for as long as their report lives. Callers must not change an answer."""
    memory: WeakKeyDictionary[Report, dict[Any, T]] = WeakKeyDictionary()

    @wraps(question)
    def answer(report: Report, /, *args: P.args, **kwargs: P.kwargs) -> T:
        answers, key = memory.get(report), (args, frozenset(kwargs.items()))
        if answers is None or len(answers) > MOST_ANSWERS:
            answers = memory[report] = {}
        if key not in answers:
            answers[key] = question(report, *args, **kwargs)
        return answers[key]

    return answer


@dataclass(frozen=True)
class Derived:
    """A column to group by that the samples lack: `make(report, argument)`, with a value for each sample."""

    make: Callable[[Report, str], Any]
    argument: str
    name: str


@remembered
def ask(report: Report, question: str, *by: str | Derived, **keys: Any) -> list[Row]:
    """The rows of one of the report's tables, such as "metrics" or "gaps"."""
    parts = [
        pd.Series(part.make(report, part.argument), name=part.name) if isinstance(part, Derived) else part
        for part in by
    ]
    return getattr(report, question)(parts[0] if len(parts) == 1 else parts or None, **keys).to_dict(
        "records"
    )


@remembered
def positions(report: Report, model: str, dataset: str) -> np.ndarray:
    """Where each of a dataset's rows lies in `report.samples`."""
    return np.flatnonzero((report.samples["model"] == model) & (report.samples["dataset"] == dataset))


@remembered
def part(report: Report, table: str, model: str, dataset: str) -> pd.DataFrame:
    """One model's rows for one dataset."""
    rows = report.tables.get(table, pd.DataFrame(columns=["model", "dataset"]))
    return rows[(rows["model"] == model) & (rows["dataset"] == dataset)]


def block(report: Report, **keys: Any) -> Block:
    return choose_blocks(report.blocks, keys)[0][0]
