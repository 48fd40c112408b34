"""False matches between groups, as a heat map."""

from typing import Any

from auditkit.report import Report
from auditkit.report.groups import group
from auditkit.tasks import Metric
from auditkit.views import palette, wording
from auditkit.views.figures import plotting
from auditkit.views.panel import Figure
from auditkit.views.queries import Row

MAX_LABELLED = 8  # groups; beyond that a cell is too narrow for its value


def false_match_map(report: Report, metric: Metric, by: str, rows: list[Row], darkest: float) -> Figure:
    """Rows of `Report.fmr_matrix`, with probes down the side and gallery images along the top."""
    present = {row[key] for row in rows for key in (by, "gallery_group")}
    labels = [each[by] for each in group(report.samples, by).labels if each[by] in present]
    rates: list[list[Any]] = [[None] * len(labels) for _ in labels]
    texts, hovers = ([[""] * len(labels) for _ in labels] for _ in range(2))
    for row in rows:
        y, x = labels.index(row[by]), labels.index(row["gallery_group"])
        [rates[y][x]] = plotting.plain([row["value"]])
        value = metric.text(row["value"]) if len(labels) <= MAX_LABELLED else ""
        texts[y][x] = value if row["reliable"] else f"{value} ?"
        hovers[y][x] = plotting.hover(f"Probes: {row[by]}. Gallery: {row['gallery_group']}", metric, row)
    heat = {
        "type": "heatmap",
        "z": rates,
        "text": texts,
        "hovertext": hovers,
        "texttemplate": "%{text}",
        "textfont": {"size": 12},
        "hoverinfo": "text",
        "hoverongaps": False,
        "xgap": 3,
        "ygap": 3,
        "zmin": 0,
        "zmax": darkest,
        "colorscale": plotting.colour_scale(palette.HARM),
        "colorbar": plotting.colour_bar(wording.capital(metric.label), tickformat=".3~%"),
    }
    groups = {"showgrid": False, "tickfont": {"color": palette.INK}, **plotting.ticks(labels)}
    return plotting.figure(
        [heat],
        height=max(34 * len(labels), 110) + 130,
        xaxis=plotting.axis("Gallery", side="top", **groups),
        yaxis=plotting.axis("Probes", autorange="reversed", **groups),
        margin={"l": 8, "r": 8, "t": 8, "b": 76},
    )
