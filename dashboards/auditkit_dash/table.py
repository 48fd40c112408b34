"""The table of samples, which the server sorts and hands out a page at a time."""

from typing import Any

import dash_ag_grid
import numpy as np
import pandas as pd

from auditkit.core.conditions import CLEAN
from auditkit.report import Report
from auditkit.tasks import Task
from auditkit.views import wording
from auditkit.views.outcomes import answer, cell_text, outcomes, predictions
from auditkit.views.queries import block, cached
from auditkit.views.selection import chosen_samples
from auditkit.views.view import View

THEME = (
    "themeQuartz.withParams({backgroundColor: 'var(--card)', foregroundColor: 'var(--ink)',"
    " accentColor: 'var(--accent)', borderColor: 'var(--line)', fontFamily: 'inherit', fontSize: 13,"
    " browserColorScheme: 'inherit', spacing: 6})"
)


def _answers(task: Task, values: pd.Series) -> Any:
    """Targets or predictions: classes and lists as text, and measurements as numbers, which sort as such."""
    if np.ndim(values.iloc[0]):
        return [answer(task, value) for value in values]
    if pd.api.types.is_numeric_dtype(values) and not task.class_names:
        return values
    codes, distinct = pd.factorize(values)
    return np.array([*(answer(task, value) for value in distinct), None])[codes]


@cached
def _everything(report: Report, model: str, dataset: str, condition: str) -> pd.DataFrame:
    view = View(model=model, dataset=dataset, condition=condition)
    own = chosen_samples(report, view)
    samples, scores = report.samples.iloc[own].set_axis(own), block(report, **view.when)
    table = samples[["id", "subject"]].assign(
        result=np.array(["right", "wrong", "not scored"])[outcomes(report, model, dataset, condition)[own]]
    )
    task = report.tasks[model]
    said = "prediction" if scores.condition == CLEAN else "prediction when clean"
    if "prediction" in samples:
        samples = samples.assign(prediction=predictions(report, model, dataset))
    for name, label in (("target", "truth"), ("prediction", said)):
        if name in samples and not task.locates:
            table[label] = _answers(task, samples[name])

    # A search stops at its one event, so its scores say nothing.
    for name in (
        each.name for each in task.columns if each.name in scores.trials.columns and not scores.event
    ):
        values = pd.Series(scores.trials[name], scores.trials["sample"])
        # A probe in several listed pairs has no one score.
        table[name] = values[~values.index.duplicated(keep=False)]
    extras = [*report.audits[model].attributes, *report.traits, "weak_region", "coverage"]
    table = table.assign(
        **{
            name + (" (attribute)" if name in table else ""): samples[name]
            for name in extras
            if name in samples
        }
    )
    return table.dropna(axis=1, how="all")


@cached
def _order(report: Report, view: View) -> pd.Index:
    table = _everything(report, view.model, view.dataset, view.condition)
    name, rows = view.sort.removeprefix("-"), chosen_samples(report, view)
    values = table.loc[rows, name if name in table else "result"]
    return values.sort_values(ascending=name in table and name == view.sort, kind="stable").index


def sample_table(report: Report, view: View, rows: slice = slice(None)) -> pd.DataFrame:
    """The selection's samples, indexed by their position in the report. Unless sorted, errors come first."""
    return _everything(report, view.model, view.dataset, view.condition).loc[_order(report, view)[rows]]


def page_of_rows(report: Report, view: View, request: dict[str, Any]) -> dict[str, Any]:
    table = sample_table(report, view, slice(request["startRow"], request["endRow"]))
    rows = [
        {str(n): cell_text(value) for n, value in enumerate(row)} for row in table.itertuples(index=False)
    ]
    return {
        "rowData": [row | {"sample": str(position)} for row, position in zip(rows, table.index, strict=True)],
        "rowCount": len(_order(report, view)),
    }


def grid(report: Report, view: View) -> dash_ag_grid.AgGrid:
    """Columns are known by number, as the grid reads a dot in a name as a path."""
    table = sample_table(report, view, slice(50))
    titles = {column.name: column.title for column in report.tasks[view.model].columns}
    columns = [
        {
            "field": str(number),
            "colId": name,
            "headerName": titles.get(name, wording.capital(wording.spaced(name))),
            "initialWidth": min(
                8 * max(len(titles.get(name, name)) + 3, *(len(cell_text(value)) for value in table[name]))
                + 40,
                320,
            ),
            "initialSort": {name: "asc", f"-{name}": "desc"}.get(view.sort),
        }
        | ({"type": "rightAligned"} if pd.api.types.is_float_dtype(table[name]) else {})
        | ({"cellClassRules": {"wrong": "params.value == 'wrong'"}} if name == "result" else {})
        for number, name in enumerate(table.columns)
    ]
    return dash_ag_grid.AgGrid(
        id="samples",
        columnDefs=columns,
        rowModelType="infinite",
        eventListeners={"sortChanged": ["sortByHeader(params.api)"]},
        getRowId="params.data.sample",
        dashGridOptions={
            "theme": {"function": THEME},
            "suppressMultiSort": True,
            "enableCellTextSelection": True,
        },
        style={"height": "max(100vh - 190px, 420px)"},
    )
