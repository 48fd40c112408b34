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
DET_TICKS = np.array([1e-4, 1e-3, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95])


def dataset_figure(report: Report, view: View) -> Figure:
    """A metric on each dataset, for each model, with its interval and the trivial model's score."""
    metric, traces = report.definitions[view.metric], []
    everything = ask(report, "metrics", condition=CLEAN, metric=view.metric)
    for number, model in enumerate(report.models):
        rows = [row for row in everything if row["model"] == model]
        shift = 0.5 * ((number + 0.5) / len(report.models) - 0.5)
        y = [report.datasets.index(row["dataset"]) + shift for row in rows]
        value, low, high = (np.array([row[name] for row in rows]) for name in ("value", "low", "high"))
        colour, symbol = plotting.series_colour(number), plotting.SYMBOLS[number % len(plotting.SYMBOLS)]
        reach = {"array": np.minimum(high - value, 1e3).tolist(), "arrayminus": (value - low).tolist()}
        traces.append(
            {
                "type": "scatter",
                "name": plotting.short(model),
                "x": value.tolist(),
                "y": y,
                "mode": "markers+text",
                "text": [metric.text(row["value"]) for row in rows],
                "textposition": "top center",
                "textfont": {"color": palette.INK},
                "cliponaxis": False,
                "marker": {
                    "size": 12,
                    "color": colour,
                    "symbol": [symbol + "-open" * (not r["reliable"]) for r in rows],
                },
                "error_x": reach | {"color": colour, "thickness": 2.5, "width": 5},
                "hoverinfo": "text",
                "hovertext": [plotting.hover(row["dataset"], metric, row) for row in rows],
            }
        )
    if trivial := {row["dataset"]: row["baseline"] for row in everything if np.isfinite(row["baseline"])}:
        place = {"x": [*trivial.values()], "y": [report.datasets.index(name) for name in trivial]}
        marker = {"symbol": "line-ns-open", "size": 18, "color": palette.MUTED, "line": {"width": 2}}
        name = plotting.text(f"Trivial: {report.task.trivial}")
        traces.append(
            place | {"type": "scatter", "name": name, "mode": "markers", "marker": marker, "hoverinfo": "x"}
        )
    return plotting.figure(
        traces,
        height=110 + len(report.datasets) * (22 + 38 * len(report.models)),
        xaxis=plotting.metric_axis(metric, everything),
        yaxis=plotting.axis(
            showgrid=False, range=[len(report.datasets) - 0.5, -0.6], tickfont={"color": palette.INK}
        )
        | plotting.ticks(report.datasets),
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
    named = plotting.ticks([row["subject"] for row in rows]) if len(rows) <= 20 else {"showticklabels": False}
    return plotting.figure(
        [dots],
        height=280,
        showlegend=False,
        xaxis=plotting.axis(
            f"{wording.counted(len(rows), 'person', 'people')}, worst first", showgrid=False, **named
        ),
        yaxis=plotting.metric_axis(metric, [{"value": value} for value in values]),
        shapes=[plotting.rule("everyone", overall["value"])],
    )


def trade_off(report: Report) -> tuple[str, ...]:
    """The two errors that the task's threshold trades, if it has one."""
    return next((pair for pair in TRADE_OFFS if {*pair} <= report.definitions.keys()), ())


def audited_threshold(report: Report, view: View) -> float:
    audit = report.audits[view.model]
    return audit["datasets"][view.dataset].get("threshold", audit["task"]["threshold"])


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
            line = {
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
