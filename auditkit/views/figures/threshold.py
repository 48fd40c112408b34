"""The two errors that a threshold trades, for each group."""

from typing import Any

import numpy as np
from scipy import special

from auditkit.report import Report
from auditkit.report.threshold_search import roundest
from auditkit.views import palette, wording
from auditkit.views.figures import plotting
from auditkit.views.panel import Figure
from auditkit.views.queries import Row, block, cached
from auditkit.views.selection import INSIDE, split
from auditkit.views.view import View

STOPS = 400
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


@cached
def stops(report: Report, model: str, dataset: str, condition: str) -> list[float]:
    """Rising thresholds between which everyone's errors move by small steps, wherever the scores crowd."""
    scores = block(report, **View(model=model, dataset=dataset, condition=condition).when)
    audited, curve = audited_threshold(report, model, dataset), scores.task.trade_off(scores.trials)
    if not curve:
        return [audited]
    # On the DET curve's axes, where rare errors get as much room as common ones.
    deviates = special.ndtri(np.clip([curve[name] for name in scores.task.trade_off_metrics], 1e-5, 1 - 1e-5))
    walked = np.append(0, np.abs(np.diff(deviates)).sum(axis=0).cumsum())
    cuts = np.unique(curve["threshold"][np.isfinite(curve["threshold"])])
    chosen = curve["threshold"][np.searchsorted(walked, np.linspace(0, walked[-1], STOPS))]
    places = np.unique(np.searchsorted(cuts, chosen))
    inner = [roundest(cuts[place - 1], cuts[place]) for place in places if 0 < place < len(cuts)]
    return sorted({audited, *inner, *map(float, cuts[:1]), *map(float, cuts[-1:])})


def chosen_threshold(view: View) -> float | None:
    """The reader's threshold, if there is one."""
    return float(view.threshold) if view.threshold else None


def error_rates(report: Report, view: View) -> dict[str, list[Row]]:
    """Both errors of each group, at the reader's threshold."""
    keys = view.when | {"metric": report.task.trade_off_metrics, "threshold": chosen_threshold(view)}
    return split(report, view, "metrics", **keys)


def _looks(report: Report, view: View) -> list[plotting.Look]:
    points, names = error_rates(report, view), list(error_curves(report, view))
    return plotting.looks(
        [plotting.short(name) + wording.flag(points[name]) for name in names],
        [(name == INSIDE, np.nansum([row["value"] for row in points[name]])) for name in names],
    )


def threshold_figure(report: Report, view: View) -> Figure:
    """Both errors of each group, over the slider's stops."""
    known, traces = stops(report, **view.where, condition=view.condition), []

    def placed(thresholds: Any) -> Any:
        return np.interp(thresholds, known, np.arange(len(known))).round(2).tolist()

    for look, (name, rows) in zip(_looks(report, view), error_curves(report, view).items(), strict=True):
        rows = [row for row in rows if np.isfinite(row["threshold"])]
        thresholds = [row["threshold"] for row in rows]
        for error, dash in zip(report.task.trade_off_metrics, ("solid", "dot"), strict=True):
            label = plotting.text(name, report.definitions[error].label)
            line = {
                "type": "scatter",
                "mode": "lines",
                "line": {"color": look.colour, "dash": dash, "width": 1 if look.number is None else 2},
                "showlegend": look.listed and dash == "solid",
                "x": placed(thresholds),
                "y": [round(row[error], 5) for row in rows],
                "hoverinfo": "text",
                "hovertext": [f"{label} {row[error]:.1%} at {row['threshold']:.4g}" for row in rows],
            }
            traces.append(look.legend | line)
    shapes = [plotting.rule("audited", placed(audited_threshold(report, **view.where)), "x")]
    if (chosen := chosen_threshold(view)) is not None:
        shapes.append(
            plotting.rule("", placed(chosen), "x") | {"line": {"color": palette.ACCENT, "width": 2}}
        )
    marks = np.unique(np.linspace(0, len(known) - 1, 6).round().astype(int)).tolist()
    xaxis = plotting.axis(
        "Threshold, spaced by how fast the errors change",
        showgrid=False,
        tickvals=marks,
        ticktext=[f"{known[place]:.4g}" for place in marks],
    )
    yaxis = plotting.axis("Error rate: lower is better", tickformat=".0%", range=[-0.02, 1.08])
    return plotting.figure(traces, xaxis=xaxis, yaxis=yaxis, shapes=shapes)


def det_figure(report: Report, view: View) -> Figure:
    """Detection error trade-off curves, on normal deviate axes, with each group's point at the threshold."""
    missed, false = (report.definitions[name] for name in report.task.trade_off_metrics)
    traces, least, points = [], [0.01, 0.01], error_rates(report, view)
    for look, (name, rows) in zip(_looks(report, view), error_curves(report, view).items(), strict=True):
        rates = np.array([[row[false.name], row[missed.name]] for row in rows])
        least = np.minimum(least, np.where(rates > 0, rates, 1).min(axis=0)).tolist()
        point = {row["metric"]: row["value"] for row in points[name]}
        at = np.array([[point.get(false.name, np.nan), point.get(missed.name, np.nan)]])
        width = 1 if look.number is None else 2
        for each, style in (
            (rates, {"mode": "lines", "line": {"color": look.colour, "width": width}}),
            (
                at,
                {"mode": "markers", "marker": {"color": look.colour, "size": 5 * width}, "showlegend": False},
            ),
        ):
            x, y = map(plotting.plain, special.ndtri(each.clip(1e-6, 1 - 1e-6)).round(3).T)
            hovers = [
                plotting.text(name, f"{false.label} {false.text(a)}", f"{missed.label} {missed.text(b)}")
                for a, b in each
            ]
            line = {"type": "scatter", "x": x, "y": y, "hoverinfo": "text", "hovertext": hovers}
            traces.append(look.legend | line | style)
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
