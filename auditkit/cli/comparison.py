"""What `auditkit compare` prints: each model against the first, by condition and group, and the changed samples."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from auditkit.cli.outputs import write_text
from auditkit.cli.summary import console, may_name, show_rows
from auditkit.core.conditions import CLEAN
from auditkit.core.errors import InputError
from auditkit.core.writing import csv_text
from auditkit.report import Report
from auditkit.report.finding import level_text
from auditkit.report.findings.changes import CORRECTION, excludes_zero

CHANGED_HEADER = b"model,dataset,condition,level,row,id,change"
Row = dict[Any, Any]


def show_model_gaps(report: Report, by: Sequence[str], conditions: Sequence[str] | None) -> None:
    """Every metric on the clean samples; by group or condition, the headline one. None is every condition."""
    brief = not by and conditions == [CLEAN]
    groupings: Sequence[str | None] = by or [None]
    keys: dict[str, Any] = {"condition": conditions} | ({} if brief else {"metric": report.task.headline})
    rows = [
        row
        for model in report.models[1:]
        for grouping in groupings
        for row in report.model_gaps(grouping, model=model, **keys).assign(by=grouping).to_dict("records")
    ]
    shared = "clean samples" if conditions == [CLEAN] else "samples"
    title = f"{', '.join(report.models[1:])} against {report.models[0]}, on the {shared} that they share"
    header = ["", "", "before", "after", "95% interval", "change"]
    show_rows(([_place(report, row), *_cells(report, row)] for row in rows), title, header)
    if any(map(_lost_to_correction, rows)):
        console().print(f"  * {CORRECTION}")
    if not rows:
        console().print(
            "\nThe reports share no dataset name, sample id and condition, so nothing can be paired."
        )


def _lost_to_correction(row: Row) -> bool:
    return not row["significant"] and excludes_zero(row)


def _place(report: Report, row: Row) -> str:
    parts = [f"{row['model']} on {row['dataset']}" if len(report.models) > 2 else row["dataset"]]
    if row["condition"] != CLEAN:
        under = next(
            each
            for each in report.conditions_of(row["model"], row["dataset"])
            if (each.name, each.level) == (row["condition"], row["level"])
        )
        parts.append(f"{under.name} at {level_text(under.level, under.kind, under.norm)}")
    if by := row["by"]:
        parts.append(f"{by} = {row[by] if may_name(report) else report.pseudonyms.label(by, row[by])}")
    return ", ".join(parts)


def _cells(report: Report, row: Row) -> list[str]:
    metric = report.definitions[row["metric"]]
    change = "better" if (row["difference"] > 0) == metric.higher_is_better else "worse"
    reading = change if row["significant"] else "not shown*" if _lost_to_correction(row) else "not shown"
    low, high = (
        f"{100 * row[end]:+.1f}" if metric.percent else f"{row[end]:+.3f}" for end in ("low", "high")
    )
    values = (metric.text(row[side]) for side in ("other", "value"))
    return [
        metric.label,
        *values,
        f"{low} to {high}",
        reading if row["reliable"] else f"{reading} (provisional)",
    ]


def check_is_replaceable(path: Path) -> None:
    """A table of labels has the same ending as the list of changed samples, and must not be lost to it."""
    if path.exists() and not path.read_bytes().startswith(CHANGED_HEADER):
        raise InputError(f"{path} exists, and is no list of changed samples; give --changed another name.")


def write_changed_samples(report: Report, conditions: Sequence[str] | None, path: Path) -> None:
    """A CSV file of the samples that a model broke or mended. Their ids are often file names, which name people."""
    changed = report.changed_samples(condition=conditions)
    write_text(path, csv_text(changed))
    broken, mended = (int((changed["change"] == change).sum()) for change in ("broken", "mended"))
    console().print(f"\nWrote {path}, with {broken:,} broken and {mended:,} mended samples.", soft_wrap=True)
