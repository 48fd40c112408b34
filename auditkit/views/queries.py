"""Questions to a report, each asked once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from auditkit.core.caveats import Code
from auditkit.report import Report
from auditkit.report import metrics as metric_tables
from auditkit.report.blocks import KEYS, Block, choose_blocks, metric_names
from auditkit.report.groups import Grouping, group
from auditkit.report.schema import records
from auditkit.tasks import Task
from auditkit.views.view import View

P = ParamSpec("P")
T = TypeVar("T")
Row = dict[Any, Any]
MAX_ANSWERS = 2000


def cached(question: Callable[Concatenate[Report, P], T]) -> Callable[Concatenate[Report, P], T]:
    """Keep a function's answers for as long as their report lives. Callers must not change an answer."""
    memory: WeakKeyDictionary[Report, dict[Any, T]] = WeakKeyDictionary()

    @wraps(question)
    def answer(report: Report, /, *args: P.args, **kwargs: P.kwargs) -> T:
        answers, key = memory.get(report), (args, frozenset(kwargs.items()))
        if answers is None or len(answers) > MAX_ANSWERS:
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
    sorts_probes: bool = True  # so that a group's probes keep their impostors in the whole gallery


@cached
def _grouping(report: Report, by: tuple[str | Derived, ...], bins: Any) -> Grouping:
    parts = [
        pd.Series(part.make(report, part.argument), name=part.name) if isinstance(part, Derived) else part
        for part in by
    ]
    grouping = group(report.samples, parts, dict(bins))
    people = tuple(part for part in by if not (isinstance(part, Derived) and part.sorts_probes))
    return grouping if people == by else replace(grouping, paired_by=_grouping(report, people, bins))


@cached
def _measured(report: Report, grouping: Grouping, scores: Block) -> dict[str, list[Row]]:
    """The rows of the metrics that were asked for so far."""
    return {}


def _metrics(report: Report, grouping: Grouping, keys: Row) -> list[Row]:
    """The rows of `Report.metrics`. Many panels show the same ones, so each is measured once."""
    blocks, names = choose_blocks(report.blocks, keys)
    every = names or metric_names(blocks)
    places = {tuple(labels.values()): place for place, labels in enumerate(grouping.labels)}
    rows = []
    for scores in blocks:
        known = _measured(report, grouping, scores)
        wanted = [metric.name for metric in scores.metrics(every)]
        if new := [name for name in wanted if name not in known]:
            found = metric_tables.metric_rows([scores], grouping, new)
            known |= {name: [row for row in found if row["metric"] == name] for name in new}
        own = [row for name in wanted for row in known[name]]
        rows += sorted(own, key=lambda row: places[tuple(row[name] for name in grouping.columns)])
    return rows


@cached
def ask(report: Report, question: str, *by: str | Derived, **keys: Any) -> list[Row]:
    """The rows of one of the report's tables, such as "metrics" or "gaps". `bins` are given as pairs."""
    given = {name: value for name, value in keys.items() if (name, value) != ("threshold", None)}
    bins = given.pop("bins", ())
    # The gaps that an audit plans are known by their attribute's name.
    planned = question == "gaps" and not bins and len(by) < 2 and set(by) <= set(report.attributes)
    grouping = _grouping(report, by, bins)
    if question == "metrics" and given.keys() <= {*KEYS, "metric"}:
        rows = _metrics(report, grouping, given)
    else:
        rows = records(getattr(report, question)(next(iter(by), None) if planned else grouping, **given))
    return _with_no_face_rate(report, rows, by, keys) if question == "metrics" else rows


@cached
def _has_undetected_faces(report: Report) -> bool:
    return any(each.trials["no_face"].any() for each in report.blocks)


def _with_no_face_rate(
    report: Report, rows: list[Row], by: tuple[str | Derived, ...], keys: Row
) -> list[Row]:
    """Give a value that leaves out undetected faces their share, as `no_face`."""
    asked = np.atleast_1d(keys.get("metric", list(report.definitions))).tolist()
    names = [name for name in asked if report.definitions[name].skips_no_face]
    if not names or not _has_undetected_faces(report):
        return rows
    columns = [*KEYS, *(part.name if isinstance(part, Derived) else part for part in by), "metric"]
    known = {tuple(row[column] for column in columns): row for row in rows}
    for lost in ask(report, "metrics", *by, **keys | {"metric": "no_face_rate"}):
        for name in names:
            key = (*(lost[column] for column in columns[:-1]), name)
            if key in known:
                known[key]["no_face"] = lost["value"]
    return rows


def metric_rows(report: Report, view: View, *by: str | Derived, metric: str) -> list[Row]:
    """One metric under the view's condition. A page shows every metric, which one pass over the groups gives."""
    tested = [each.name for each in report.tasks[view.model].metrics]
    if view.live or metric not in tested:
        return ask(report, "metrics", *by, **view.when, metric=metric)
    rows = ask(report, "metrics", *by, **view.when, metric=tuple(tested))
    return [row for row in rows if row["metric"] == metric]


def paired_with(rows: list[Row], gaps: list[Row], *columns: str) -> Iterator[tuple[Row, Row | None]]:
    """Each row, and the gap that has the same `columns`."""
    known = {tuple(gap[name] for name in columns): gap for gap in gaps}
    return ((row, known.get(tuple(row[name] for name in columns))) for row in rows)


@cached
def positions(report: Report, model: str, dataset: str) -> np.ndarray:
    """Where each of a dataset's rows lies in `report.samples`."""
    return np.flatnonzero((report.samples["model"] == model) & (report.samples["dataset"] == dataset))


@cached
def part(report: Report, table: str, model: str, dataset: str) -> pd.DataFrame:
    """One model's rows for one dataset."""
    rows = report.tables.get(table, pd.DataFrame(columns=["model", "dataset"]))
    return rows[(rows["model"] == model) & (rows["dataset"] == dataset)]


@cached
def has_images(report: Report, model: str, dataset: str) -> bool:
    """False for a log, whose audit says that it had none."""
    own = (note for note in report.notes if note.model == model and note.dataset in ("", dataset))
    return all(note.caveat.code != Code.NO_IMAGES for note in own)


def failure_limit(task: Task) -> float | None:
    """The error beyond which a sample fails, for a task that has one."""
    return task.distribution.failure if task.distribution else None


def block(report: Report, **keys: Any) -> Block:
    return choose_blocks(report.blocks, keys)[0][0]
