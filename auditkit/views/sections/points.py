"""Keypoint error by part of the face and by point."""

from collections.abc import Iterator

from auditkit.core.conditions import CLEAN
from auditkit.report import Report
from auditkit.views import wording
from auditkit.views.intervals import Line, extent, scale
from auditkit.views.panel import Panel
from auditkit.views.queries import Row, ask
from auditkit.views.view import View

MAX_LINES = 8  # for each dataset


def point_errors(report: Report, view: View) -> Iterator[Panel]:
    """Only for a task whose scorer recorded its points."""
    blocks = [
        each
        for each in report.blocks
        if each.kind == CLEAN and "points" in report.audits[each.model].datasets[each.dataset].facts
    ]
    for per, title in (("part", "By part of the face"), ("point", "By point")):
        found: dict[str, list[Row]] = {}
        for each in blocks:
            rows = ask(report, "point_errors", per=per, model=each.model, dataset=each.dataset)
            heading = f"{each.model}: {each.dataset}" if len(report.models) > 1 else each.dataset
            found[heading] = sorted(rows, key=lambda row: -row["value"])
        shown = [row for rows in found.values() for row in rows[:MAX_LINES]]
        if not shown:
            continue
        metric = report.definitions[shown[0]["metric"]]
        ends = extent(metric, shown)
        parts = [
            scale(
                heading,
                metric,
                [Line(wording.capital(wording.spaced(row[per])), row) for row in rows[:MAX_LINES]],
                ends,
            )
            for heading, rows in found.items()
        ]
        caption = f"The {metric.label} on clean images, worst first."
        if any(len(rows) > MAX_LINES for rows in found.values()):
            caption += f" These are the worst {MAX_LINES}; report.point_errors() gives all."
        yield Panel(
            title, caption, "intervals", {"parts": parts, "gap": ""}, unreliable=wording.unreliability(shown)
        )
