"""Missed episodes against false alarms an hour, for each group."""

import numpy as np

from auditkit.alarms.rules import StoredRule
from auditkit.report import Report
from auditkit.views import wording
from auditkit.views.alarm_results import (
    Setting,
    Split,
    group_name,
    group_rows,
    grouping_of,
    trade_off,
    trade_offs,
)
from auditkit.views.figures import plotting
from auditkit.views.panel import Figure
from auditkit.views.queries import Row

MISSED, FALSE = "episode_miss_rate", "false_alarms_per_hour"
ALWAYS = " (on most of the time)"
TICKS = [0, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000, 10_000, 30_000]


def _placed(hourly: object) -> np.ndarray:
    """Logarithmic from one an hour, and linear below, so that none has a place too."""
    return np.arcsinh(2 * np.asarray(hourly, float)).round(4)


def _points(report: Report, setting: Setting, split: Split) -> dict[str, tuple[Row, Row]]:
    """The groups that have both errors."""
    grouping = grouping_of(report, split)
    rows = {(group_name(grouping, row), row["metric"]): row for row in group_rows(report, setting, split)}
    return {
        name: (rows[name, MISSED], row)
        for (name, metric), row in rows.items()
        if metric == FALSE and (name, MISSED) in rows
    }


def _dot(report: Report, name: str, look: plotting.Look, missed: Row, false: Row) -> plotting.Trace:
    def bar(value: float, low: float, high: float) -> dict[str, object]:
        ends = {"array": plotting.plain([high - value]), "arrayminus": plotting.plain([value - low])}
        return ends | {"color": look.colour, "thickness": 1, "width": 3, "visible": look.number is not None}

    x, y = (
        _placed([false[key] for key in ("value", "low", "high")]),
        [missed[key] for key in ("value", "low", "high")],
    )
    hourly = report.definitions[FALSE]
    more = f"{hourly.text(false['value'])} false alarms an hour ({wording.span(hourly, false)})"
    sure = missed["reliable"] and false["reliable"]
    symbol = plotting.SYMBOLS[look.number or 0] + ("" if sure else "-open")
    return look.legend | {
        "type": "scatter",
        "mode": "markers",
        "x": plotting.plain(x[:1]),
        "y": y[:1],
        "error_x": bar(*x),
        "error_y": bar(*y),
        "marker": {"color": look.colour, "size": 6 if look.number is None else 11, "symbol": symbol},
        "hoverinfo": "text",
        "hovertext": [plotting.hover(name, report.definitions[MISSED], missed, more)],
    }


def trade_off_figure(report: Report, setting: Setting, split: Split) -> Figure | None:
    """A dot for each group in its intervals, on its line over thresholds. None if no group has both errors."""
    if not (points := _points(report, setting, split)):
        return None
    grouping, traces = grouping_of(report, split), []
    codes = {group_name(grouping, label): code for code, label in enumerate(grouping.labels)}
    fixed = isinstance(setting.in_force(report)[0], StoredRule)
    curves = {} if fixed else trade_offs(report, setting, split)
    always = trade_off(report, setting, split)
    flags = {
        name: ALWAYS if always[codes[name]].mostly_on else wording.flag(rows) for name, rows in points.items()
    }
    looks = plotting.looks(
        [plotting.short(name) + flags[name] for name in points],
        [(missed["value"], false["value"]) for missed, false in points.values()],
    )
    most = max(1.0, *(false["high"] for _, false in points.values() if np.isfinite(false["high"])))
    for look, (name, rows) in zip(looks, points.items(), strict=True):
        own = {
            at: (each.episode_miss_rate, each.false_alarms_per_hour)
            for at, groups in curves.items()
            if not (each := groups[codes[name]]).mostly_on
        }
        most = max([most, *(hourly for _, hourly in own.values() if np.isfinite(hourly))])
        line = {
            "type": "scatter",
            "mode": "lines+markers",
            "showlegend": False,
            "line": {"color": look.colour, "width": 1 if look.number is None else 2, "dash": "dot"},
            "marker": {"size": 4},
            "x": plotting.plain(_placed([hourly for _, hourly in own.values()])),
            "y": plotting.plain(round(missed, 4) for missed, _ in own.values()),
            "hoverinfo": "text",
            "hovertext": [
                plotting.text(
                    f"{name}, at a threshold of {at:g}", f"{missed:.1%} missed, {hourly:,.1f} false an hour"
                )
                for at, (missed, hourly) in own.items()
            ],
        }
        traces += [look.legend | line, _dot(report, name, look, *rows)]
    xaxis = plotting.axis(
        "False alarms an hour: lower is better",
        tickvals=_placed(TICKS).tolist(),
        ticktext=[f"{tick:,g}" for tick in TICKS],
        range=[-0.15, float(_placed(most)) + 0.15],
    )
    drawn = [missed for trace in traces for missed in trace["y"] if missed is not None]
    top = max(0.1, *drawn, *(missed["high"] for missed, _ in points.values()))
    yaxis = plotting.axis("Episodes missed: lower is better", tickformat=".0%", range=[-top / 25, top * 1.04])
    return plotting.figure(traces, 380, xaxis=xaxis, yaxis=yaxis)
