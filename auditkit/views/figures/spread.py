"""How clean results spread: over datasets, people and thresholds."""

from urllib.parse import urlencode

import numpy as np
from scipy import special

from auditkit.report import Report
from auditkit.report.blocks import CLEAN
from auditkit.views import palette, wording
from auditkit.views.figures import plotting
from auditkit.views.panel import Figure
from auditkit.views.queries import Row, ask, remembered
from auditkit.views.selection import of_group, split
from auditkit.views.view import View

TRADE_OFFS = (("miss_rate", "false_alarm_rate"), ("fnmr", "fmr"))
RESULTS = {"nme": "NME", "score": "Score", "rank": "Rank"}
DET_TICKS = np.array([1e-4, 1e-3, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95])


def result_column(report: Report) -> str:
    return next(name for name in RESULTS if name in report.blocks[0].trials.columns)


def dataset_figure(report: Report, view: View) -> Figure:
    """How each dataset's samples spread: a histogram of scores for each class, or the share within each error."""
    column, blocks = result_column(report), [block for block in report.blocks if block.kind == CLEAN]
    pooled = np.concatenate([block.trials[column] for block in blocks])
    pooled = np.append(pooled[np.isfinite(pooled)], [] if np.isfinite(pooled).any() else [0, 1])
    cumulative, traces = column != "score", list[plotting.Trace]()
    limit = getattr(report.task, "failure", None) or audited_threshold(report, view)
    reach = max(np.quantile(pooled, 0.98), 1.2 * (limit or 0))
    edges = np.linspace(0, reach, 81) if cumulative else np.histogram_bin_edges(pooled, 24)
    for number, block in enumerate(blocks):
        name = f"{block.model}: " * (len(report.models) > 1) + block.dataset
        classes = None if cumulative else block.task.classes(block.trials)
        for kind in [1] if classes is None else np.unique(classes)[::-1].tolist():
            values = block.trials[column] if classes is None else block.trials[column][classes == kind]
            counts = (
                np.searchsorted(np.sort(values), edges, "right")
                if cumulative
                else np.histogram(values, edges)[0]
            )
            line = {"color": plotting.series_colour(number), "dash": "solid" if kind else "dot"}
            trace: plotting.Trace = {
                "type": "scatter",
                "mode": "lines",
                "line": line,
                "name": plotting.short(name),
            }
            trace |= {
                "legendgroup": str(number),
                "showlegend": len(traces) == 0 or traces[-1]["legendgroup"] != str(number),
            }
            x = edges if cumulative else (edges[1:] + edges[:-1]) / 2
            traces.append(trace | {"x": x.round(4).tolist(), "y": (counts / len(values)).round(4).tolist()})

    return plotting.figure(
        traces,
        xaxis=plotting.axis(RESULTS[column], showgrid=False),
        yaxis=plotting.axis(
            "Share at or under it" if cumulative else "Share of the class",
            tickformat=".0%",
            rangemode="tozero",
        ),
        shapes=[plotting.rule("failure" if cumulative else "threshold", limit, "x")]
        if limit is not None
        else [],
    )


def people_figure(report: Report, view: View) -> Figure:
    """Each person's own result, the worst first."""
    metric, keys = report.definitions[view.metric], view.when | {"metric": view.metric}
    rows = sorted(
        ask(report, "metrics", "subject", **keys),
        key=lambda row: row["value"],
        reverse=not metric.higher_is_better,
    )
    overall = ask(report, "metrics", **keys)[0]
    picks = [of_group({"subject": row["subject"]}) for row in rows]
    values = [row["value"] for row in rows]
    dots = {
        "type": "scatter",
        "y": values,
        "mode": "markers",
        "marker": {"size": [14 if pick == view.select else 9 if len(rows) < 60 else 6 for pick in picks]}
        | {
            "color": [palette.INK if pick == view.select else palette.SERIES[0] for pick in picks],
            "opacity": 1,
            "line": {"width": 0},
        },
        "hoverinfo": "text",
        "hovertext": [
            plotting.text(
                row["subject"], f"{metric.text(row['value'])} of {wording.counted(row['n'], 'sample')}"
            )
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
        yaxis=plotting.metric_axis(metric, [{"value": value} for value in values]),
        shapes=[plotting.rule("everyone", overall["value"])],
    )


def trade_off(report: Report) -> tuple[str, ...]:
    """The two errors that the task's threshold trades, if it has one."""
    return next((pair for pair in TRADE_OFFS if {*pair} <= report.definitions.keys()), ())


def audited_threshold(report: Report, view: View) -> float:
    audit = report.audits[view.model]
    return audit["datasets"][view.dataset].get("threshold", audit["task"].get("threshold"))


@remembered
def _error_curves(report: Report, view: View) -> dict[str, list[Row]]:
    return split(report, view, "det", **view.when)


def error_curves(report: Report, view: View) -> dict[str, list[Row]]:
    bare = View(
        model=view.model, dataset=view.dataset, condition=view.condition, by=view.by, select=view.select
    )
    return _error_curves(report, bare)


def threshold_range(report: Report, view: View) -> tuple[float, float]:
    found = np.array([row["threshold"] for rows in error_curves(report, view).values() for row in rows])
    found = np.append(found[np.isfinite(found)], audited_threshold(report, view))
    return float(found.min()), float(found.max())


def chosen_threshold(report: Report, view: View) -> float | None:
    """The slider's threshold, if it has been moved."""
    try:
        return float(np.clip(np.nan_to_num(float(view.threshold)), *threshold_range(report, view)))
    except ValueError:
        return None


def threshold_figure(report: Report, view: View) -> Figure:
    """Both errors of each group, over the threshold."""
    traces = []
    for number, (name, rows) in enumerate(error_curves(report, view).items()):
        rows = [row for row in rows if np.isfinite(row["threshold"])]
        for error, dash in zip(trade_off(report), ("solid", "dot"), strict=True):
            metric = report.definitions[error]
            line: plotting.Trace = {
                "type": "scatter",
                "mode": "lines",
                "line": {"color": plotting.series_colour(number), "dash": dash},
            }
            line |= {"name": plotting.short(name), "legendgroup": str(number), "showlegend": dash == "solid"}
            line |= {"hovertemplate": f"{metric.label} %{{y:.1%}} at %{{x:.3f}}"}
            traces.append(line | {"x": [row["threshold"] for row in rows], "y": [row[error] for row in rows]})
    shapes = [plotting.rule("audited", audited_threshold(report, view), "x")]
    if (chosen := chosen_threshold(report, view)) is not None:
        shapes.append(plotting.rule("", chosen, "x") | {"line": {"color": palette.ACCENT, "width": 2}})
    yaxis = plotting.axis("Error rate", tickformat=".0%", range=[-0.02, 1.08])
    return plotting.figure(
        traces, xaxis=plotting.axis("Threshold", showgrid=False), yaxis=yaxis, shapes=shapes
    )


def det_figure(report: Report, view: View) -> Figure:
    """Detection error trade-off curves, on normal deviate axes, with each group's point at the threshold."""
    missed, false = (report.definitions[name] for name in trade_off(report))
    chosen = chosen_threshold(report, view)
    points = split(report, view, "metrics", **view.when, metric=trade_off(report), threshold=chosen)
    traces, least = [], [0.01, 0.01]
    for number, (name, rows) in enumerate(error_curves(report, view).items()):
        rates = np.array([[row[false.name], row[missed.name]] for row in rows])
        least = np.minimum(least, np.where(rates > 0, rates, 1).min(axis=0)).tolist()
        point = {row["metric"]: row["value"] for row in points.get(name, [])}
        at = np.array([[point.get(false.name, np.nan), point.get(missed.name, np.nan)]])
        colour = {"color": plotting.series_colour(number)}
        for each, look in (
            (rates, {"mode": "lines", "line": colour}),
            (at, {"mode": "markers", "showlegend": False}),
        ):
            x, y = special.ndtri(each.clip(1e-6, 1 - 1e-6)).round(3).T.tolist()
            hovers = [
                plotting.text(name, f"{false.label} {false.text(a)}", f"{missed.label} {missed.text(b)}")
                for a, b in each
            ]
            line = {
                "type": "scatter",
                "name": plotting.short(name),
                "legendgroup": str(number),
                "x": x,
                "y": y,
            }
            traces.append(
                line | look | {"marker": colour | {"size": 10}, "hoverinfo": "text", "hovertext": hovers}
            )
    marks = {
        "tickvals": special.ndtri(DET_TICKS).tolist(),
        "ticktext": [f"{100 * tick:g}%" for tick in DET_TICKS],
    }
    xaxis, yaxis = (
        plotting.axis(
            wording.capital(metric.label), range=[float(special.ndtri(max(low, 1e-4))) - 0.1, 1.8], **marks
        )
        for metric, low in zip((false, missed), least, strict=True)
    )
    return plotting.figure(traces, xaxis=xaxis, yaxis=yaxis)
