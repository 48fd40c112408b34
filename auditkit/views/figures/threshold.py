"""The two errors that a threshold trades, for each group."""

import numpy as np
from scipy import special

from auditkit.report import Report
from auditkit.views import palette, wording
from auditkit.views.figures import plotting
from auditkit.views.panel import Figure
from auditkit.views.queries import Row
from auditkit.views.selection import split
from auditkit.views.view import View

DET_TICKS = np.array([1e-4, 1e-3, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95])


def audited_threshold(report: Report, model: str, dataset: str) -> float:
    """The one that the audit chose, or else the task's."""
    return (
        report.audits[model]
        .datasets[dataset]
        .facts.get("threshold", report.audits[model].task.get("threshold"))
    )


def error_curves(report: Report, view: View) -> dict[str, list[Row]]:
    return split(report, view, "det", **view.when)


def threshold_range(report: Report, view: View) -> tuple[float, float]:
    found = np.array([row["threshold"] for rows in error_curves(report, view).values() for row in rows])
    found = np.append(found[np.isfinite(found)], audited_threshold(report, **view.where))
    return float(found.min()), float(found.max())


def chosen_threshold(report: Report, view: View) -> float | None:
    """The slider's threshold, if it has been moved."""
    try:
        return float(np.clip(np.nan_to_num(float(view.threshold)), *threshold_range(report, view)))
    except ValueError:
        return None


def error_rates(report: Report, view: View) -> dict[str, list[Row]]:
    """Both errors of each group, at the slider's threshold."""
    return split(
        report,
        view,
        "metrics",
        **view.when,
        metric=report.task.trade_off_metrics,
        threshold=chosen_threshold(report, view),
    )


def threshold_figure(report: Report, view: View) -> Figure:
    """Both errors of each group, over the threshold."""
    traces, points = [], error_rates(report, view)
    for number, (name, rows) in enumerate(error_curves(report, view).items()):
        rows = [row for row in rows if np.isfinite(row["threshold"])]
        for error, dash in zip(report.task.trade_off_metrics, ("solid", "dot"), strict=True):
            metric = report.definitions[error]
            line: plotting.Trace = {
                "type": "scatter",
                "mode": "lines",
                "line": {"color": plotting.series_colour(number), "dash": dash},
            }
            line |= {
                "name": plotting.short(name) + wording.flag(points[name]),
                "legendgroup": str(number),
                "showlegend": dash == "solid",
            }
            line |= {"hovertemplate": f"{metric.label} %{{y:.1%}} at %{{x:.3f}}"}
            traces.append(line | {"x": [row["threshold"] for row in rows], "y": [row[error] for row in rows]})
    shapes = [plotting.rule("audited", audited_threshold(report, **view.where), "x")]
    if (chosen := chosen_threshold(report, view)) is not None:
        shapes.append(plotting.rule("", chosen, "x") | {"line": {"color": palette.ACCENT, "width": 2}})
    yaxis = plotting.axis("Error rate", tickformat=".0%", range=[-0.02, 1.08])
    return plotting.figure(
        traces, xaxis=plotting.axis("Threshold", showgrid=False), yaxis=yaxis, shapes=shapes
    )


def det_figure(report: Report, view: View) -> Figure:
    """Detection error trade-off curves, on normal deviate axes, with each group's point at the threshold."""
    missed, false = (report.definitions[name] for name in report.task.trade_off_metrics)
    traces, least, points = [], [0.01, 0.01], error_rates(report, view)
    for number, (name, rows) in enumerate(error_curves(report, view).items()):
        rates = np.array([[row[false.name], row[missed.name]] for row in rows])
        least = np.minimum(least, np.where(rates > 0, rates, 1).min(axis=0)).tolist()
        point = {row["metric"]: row["value"] for row in points[name]}
        at = np.array([[point.get(false.name, np.nan), point.get(missed.name, np.nan)]])
        colour = {"color": plotting.series_colour(number)}
        for each, look in (
            (rates, {"mode": "lines", "line": colour}),
            (at, {"mode": "markers", "showlegend": False}),
        ):
            x, y = map(plotting.plain, special.ndtri(each.clip(1e-6, 1 - 1e-6)).round(3).T)
            hovers = [
                plotting.text(name, f"{false.label} {false.text(a)}", f"{missed.label} {missed.text(b)}")
                for a, b in each
            ]
            line = {
                "type": "scatter",
                "name": plotting.short(name) + wording.flag(points[name]),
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
