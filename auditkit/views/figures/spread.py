"""How results spread: over datasets and over people."""

from collections.abc import Iterator, Sequence
from functools import partial
from urllib.parse import urlencode

import numpy as np

from auditkit.report import Report
from auditkit.report.blocks import Block
from auditkit.views import palette, wording
from auditkit.views.figures import plotting
from auditkit.views.figures.threshold import audited_threshold
from auditkit.views.intervals import weakness
from auditkit.views.panel import Figure
from auditkit.views.queries import ask, failure_limit, metric_rows
from auditkit.views.selection import of_group
from auditkit.views.view import View


def limit_of(report: Report, block: Block) -> float | None:
    """The result at which a sample of this block counts as an error."""
    return failure_limit(block.task) or audited_threshold(report, block.model, block.dataset)


def _values(block: Block) -> np.ndarray:
    """The plotted column as the user knows it: a report keeps a distance as its negative."""
    plot = block.task.distribution
    assert plot is not None
    return plot.sign * block.trials[plot.column.name]


def _shares(
    block: Block, values: np.ndarray, edges: np.ndarray, cumulative: bool
) -> Iterator[plotting.Trace]:
    """One line or, for a histogram, one for each class that has scores."""
    if cumulative:
        yield {
            "x": edges,
            "y": np.searchsorted(np.sort(values), edges, "right") / len(values),
            "dash": "solid",
        }
        return
    classes = block.task.classes(block.trials)
    if classes is None:
        classes = np.ones(len(values))
    for kind, dash in ((1, "solid"), (0, "dot")):
        if np.isfinite(own := values[classes == kind]).any():
            yield {
                "x": (edges[1:] + edges[:-1]) / 2,
                "y": np.histogram(own, edges)[0] / len(own),
                "dash": dash,
            }


def dataset_figure(report: Report, blocks: Sequence[Block]) -> Figure:
    """How the samples of some clean blocks spread: scores for each class, or the share within each error.

    The blocks share one limit.
    """
    plot, limit = blocks[0].task.distribution, limit_of(report, blocks[0])
    assert plot is not None
    results = [_values(block) for block in blocks]
    pooled = np.concatenate(results)
    pooled = pooled[np.isfinite(pooled)] if np.isfinite(pooled).any() else np.arange(2)
    reach = max(np.quantile(pooled, 0.98), 1.2 * (limit or 0))
    if plot.kind == "ranks":
        edges = np.unique(np.linspace(1, max(reach, 5), 81).round())
    elif plot.kind == "cumulative":
        edges = np.linspace(0, reach, 81)
    else:
        edges = np.histogram_bin_edges(pooled, 24)
    cumulative, several = plot.kind != "histogram", len({block.model for block in blocks}) > 1
    names = [plotting.short((f"{block.model}: " if several else "") + block.dataset, 40) for block in blocks]
    looks = plotting.looks(names, [block.trials["error"].mean() for block in blocks])
    traces = [
        {
            "type": "scatter",
            "mode": "lines",
            "x": share["x"].round(4).tolist(),
            "y": share["y"].round(4).tolist(),
            "line": {"color": look.colour, "dash": share["dash"]},
            **look.legend,
            "showlegend": look.listed and place == 0,
        }
        for look, block, values in zip(looks, blocks, results, strict=True)
        for place, share in enumerate(_shares(block, values, edges, cumulative))
    ]
    share = "Share at or under it" if cumulative else "Share of the class"
    return plotting.figure(
        traces,
        xaxis=plotting.axis(plot.column.title, showgrid=False),
        yaxis=plotting.axis(share, tickformat=".0%", rangemode="tozero"),
        shapes=[] if limit is None else [plotting.rule("failure" if cumulative else "threshold", limit, "x")],
    )


def people_figure(report: Report, view: View) -> Figure:
    """Each person's own result, the worst first."""
    metric, keys = report.definitions[view.metric], view.when | {"metric": view.metric}
    rows = sorted(
        metric_rows(report, view, "subject", metric=view.metric), key=partial(weakness, metric), reverse=True
    )
    [overall] = ask(report, "metrics", **keys)
    picks = [of_group({"subject": row["subject"]}) for row in rows]
    yaxis = plotting.metric_axis(metric, [{"value": row["value"]} for row in rows])
    bottom, top = yaxis["range"]
    dots = {
        "type": "scatter",
        # A person whose face is never found has no value, and stands at the top.
        "y": np.nan_to_num([row["value"] for row in rows], nan=top + (bottom - top) / 27).tolist(),
        "mode": "markers",
        "marker": {
            "size": [14 if pick == view.select else 9 if len(rows) < 60 else 6 for pick in picks],
            "color": [palette.INK if pick == view.select else palette.SERIES[0] for pick in picks],
            "symbol": ["x" if wording.omits_undetected(row) else "circle" for row in rows],
            "opacity": 1,
            "line": {"width": 0},
        },
        "hoverinfo": "text",
        "hovertext": [
            plotting.text(row["subject"], metric.text(row["value"]), wording.evidence(metric, row))
            for row in rows
        ],
        "customdata": [urlencode({"select": pick}) for pick in picks],
    }
    named = plotting.ticks([row["subject"] for row in rows]) if len(rows) <= 12 else {"showticklabels": False}
    return plotting.figure(
        [dots],
        height=280,
        showlegend=False,
        xaxis=plotting.axis(
            f"{wording.counted(len(rows), 'person', 'people')}, worst first",
            showgrid=False,
            range=[-1, len(rows)],
            **named,
        ),
        yaxis=yaxis,
        shapes=[plotting.rule("everyone", overall["value"])] if np.isfinite(overall["value"]) else [],
    )
