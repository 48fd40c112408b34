"""What `auditkit compare` prints for releases: each metric over them and their verdicts."""

from collections.abc import Sequence

import numpy as np

from auditkit.checks.gate import verdicts_by_model
from auditkit.cli.summary import console, may_name, show_rows
from auditkit.core.conditions import CLEAN
from auditkit.report import Report
from auditkit.report.evidence import KeyFigure, Quantity
from auditkit.report.finding import level_text
from auditkit.report.releases import change_word
from auditkit.report.schema import Row


def show_releases(report: Report) -> None:
    verdicts = verdicts_by_model(report)
    rows = [
        [
            model,
            verdicts.get(model, "not checked"),
            " ".join(f"{name}={value}" for name, value in tags.items()),
        ]
        for model, tags in report.tags.items()
    ]
    show_rows(rows, "Releases, the latest last", ["", "verdict", "tags"])


def show_trends(report: Report, by: Sequence[str], conditions: Sequence[str] | None) -> None:
    """Every metric on the clean samples; by group or condition, the headline one. None is every condition."""
    metric = None if not by and conditions == [CLEAN] else report.task.headline
    groupings: Sequence[str | None] = by or [None]
    tables: dict[str, list[Row]] = {}
    for grouping in groupings:
        for row in report.trend(grouping, condition=conditions, metric=metric).to_dict("records"):
            tables.setdefault(_title(report, row, grouping), []).append(row)
    header = ["", "value", "95% interval", "from the one before", "95% interval", ""]
    for title, rows in tables.items():
        if any(row["value"] for row in rows) or metric:
            show_rows((_cells(report, row) for row in rows), title, header)
    reasons = (row[name] for rows in tables.values() for row in rows for name in ("reason", "change_reason"))
    for reason in dict.fromkeys(filter(None, reasons)):
        console().print(f"  Provisional: {reason}.")


def _title(report: Report, row: Row, by: str | None) -> str:
    parts = [f"The {report.definitions[row['metric']].label} on {row['dataset']}"]
    for under in report.conditions_of(row["model"], row["dataset"]):
        if under.name != CLEAN and (under.name, under.level) == (row["condition"], row["level"]):
            parts.append(f"{under.name} at {level_text(under.level, under.kind, under.norm)}")
    if by:
        parts.append(f"{by} = {row[by] if may_name(report) else report.pseudonyms.label(by, row[by])}")
    return ", ".join(parts)


def _cells(report: Report, row: Row) -> list[str]:
    metric = report.definitions[row["metric"]]
    value = metric.text(row["value"]) + ("" if row["reliable"] else " (provisional)")
    cells = [row["model"], value, f"{metric.text(row['low'])} to {metric.text(row['high'])}"]
    if np.isnan(row["change"]):
        return [*cells, "", "", ""]
    figure = KeyFigure.of(metric, Quantity.REGRESSION, row["change"], row["change_low"], row["change_high"])
    return [*cells, figure.text, figure.interval, change_word(metric, row)]
