"""What every figure shares: its look, safe labels, and a line in its band."""

import html
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from textwrap import shorten
from typing import Any

import numpy as np

from auditkit.core.caveats import caveats_in
from auditkit.tasks import Metric
from auditkit.tasks.alarm_metrics import EPISODE_MISS_RATE
from auditkit.views import palette, wording
from auditkit.views.intervals import extent
from auditkit.views.panel import Figure
from auditkit.views.queries import Row

FONT = '-apple-system, BlinkMacSystemFont, "Segoe UI", Inter, Roboto, "Helvetica Neue", Arial, sans-serif'
CLEAR = "rgba(0,0,0,0)"
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "triangle-down", "star", "hexagon", "pentagon")
MOST_COLOURED, MOST_BANDS = 4, 4
Trace = dict[str, Any]


def text(*lines: object) -> str:
    """Lines for a label. Plotly reads tags in labels, and users' names must stay text."""
    return "<br>".join(html.escape(str(line), quote=False) for line in lines if line != "")


def short(label: object, most: int = 28) -> str:
    """A long name loses its middle, as models and groups often differ only at their ends."""
    name = str(label)
    return text(name if len(name) <= most else f"{name[: most // 2 - 1]}…{name[-most // 2 :]}")


def plain(values: Iterable[float]) -> list[float | None]:
    """Numbers as JSON can hold them: an unknown one is a gap in the figure."""
    return [float(value) if math.isfinite(value) else None for value in values]


def hover(title: str, metric: Metric, row: Row, *more: str) -> str:
    value = f"{wording.capital(metric.label)} {metric.text(row['value'])}"
    reasons = [shorten(wording.capital(each.text), 60, placeholder="…") for each in caveats_in(row)]
    span = "" if np.isnan(row["value"]) else f"95% interval {wording.span(metric, row)}"
    lines = text(value, span, *more, wording.evidence(metric, row), *reasons)
    return f"<b>{text(title)}</b><br>{lines}"


def axis(title: str = "", **settings: Any) -> dict[str, Any]:
    look = {"gridcolor": palette.LINE, "zeroline": False, "automargin": True, "fixedrange": True}
    look |= {"ticks": "", "ticklabelstandoff": 5}
    return look | {"title": {"text": text(title), "standoff": 10, "font": {"size": 12}}} | settings


def metric_axis(metric: Metric, rows: Sequence[Row]) -> dict[str, Any]:
    low, high = extent(metric, rows)
    room = (high - low) / 25
    numbers = ".3~%" if metric.percent else ".3~f"
    title = f"{wording.titled(metric)}: {wording.direction(metric)}"
    return axis(title, tickformat=numbers, range=[low - room, high + room])


def ticks(labels: Sequence[object]) -> dict[str, Any]:
    return {"tickvals": list(range(len(labels))), "ticktext": [short(label) for label in labels]}


def colour_scale(colours: Sequence[str]) -> list[list[Any]]:
    return [[i / (len(colours) - 1), colour] for i, colour in enumerate(colours)]


def colour_bar(title: str, **settings: Any) -> dict[str, Any]:
    place = {"orientation": "h", "y": 0, "yanchor": "top", "len": 0.9, "thickness": 9}
    return (
        place
        | {
            "outlinewidth": 0,
            "nticks": 6,
            "title": {"text": text(title), "side": "bottom", "font": {"size": 12}},
        }
        | settings
    )


def figure(traces: Sequence[Trace], height: int | None = 340, **layout: Any) -> Figure:
    """Without a `height`, the browser makes the figure square."""
    look = {
        "template": {},
        "font": {"family": FONT, "size": 12, "color": palette.MUTED},
        "paper_bgcolor": CLEAR,
        "plot_bgcolor": CLEAR,
        "margin": {"l": 8, "r": 12, "t": 8, "b": 8},
        "hovermode": "closest",
        "dragmode": False,
        "hoverlabel": {
            "bgcolor": palette.CARD,
            "bordercolor": palette.FAINT,
            "align": "left",
            "font": {"family": FONT, "color": palette.INK},
        },
        "showlegend": True,
        "legend": {
            "orientation": "h",
            "x": 0,
            "y": 1.05,
            "yanchor": "bottom",
            "font": {"color": palette.INK},
        },
        "modebar": {"bgcolor": palette.CARD, "color": palette.FAINT, "activecolor": palette.ACCENT},
    }
    return {"data": list(traces), "layout": look | ({"height": height} if height else {}) | layout}


@dataclass(frozen=True)
class Look:
    """How one of a figure's lines is drawn. Those without a `number` are grey, and share a legend entry."""

    name: str
    number: int | None
    listed: bool = True
    banded: bool = True

    @property
    def colour(self) -> str:
        return palette.FAINT if self.number is None else palette.SERIES[self.number]

    @property
    def legend(self) -> Trace:
        rank = len(palette.SERIES) if self.number is None else self.number
        return {
            "name": self.name,
            "legendgroup": str(rank),
            "legendrank": rank + 1,
            "showlegend": self.listed,
        }


def looks(names: Sequence[str], weakness: Sequence[Any]) -> list[Look]:
    """A look for each line, given its label. Of many, only the weakest get a colour, and one a band."""
    weakest = sorted(range(len(names)), key=weakness.__getitem__, reverse=True)
    coloured = range(len(names)) if len(names) <= len(palette.SERIES) else weakest[:MOST_COLOURED]
    numbers = {place: number for number, place in enumerate(coloured)}
    others = [place for place in range(len(names)) if place not in numbers]
    return [
        Look(name, numbers[place], banded=len(names) <= MOST_BANDS or place == weakest[0])
        if place in numbers
        else Look(f"{len(others)} others", None, listed=place == others[0], banded=False)
        for place, name in enumerate(names)
    ]


def note_on_many(figure: Figure) -> str:
    """What a caption must add for a figure whose lines were too many to draw alike."""
    lines = [trace for trace in figure["data"] if "line" in trace]
    bands = sum("fill" in trace for trace in figure["data"])
    grey = any(trace["line"]["color"] == palette.FAINT for trace in lines)
    note = f" The weakest {MOST_COLOURED} have a colour." if grey else ""
    return note + (" Only the weakest has its 95% band." if 0 < bands < len(lines) else "")


def banded(
    look: Look, metric: Metric, x: Sequence[float], rows: Sequence[Row], hovers: Sequence[str]
) -> list[Trace]:
    """A line in its 95% band. One that cannot be relied on is dashed, with hollow markers, and says so."""
    line = {"color": look.colour, "width": 1 if look.number is None else 2}
    sure = all(row["reliable"] for row in rows)
    known = {place: row for place, row in zip(x, rows, strict=True) if np.isfinite(row["value"])}
    low, high = (
        np.nan_to_num([row[end] for row in known.values()], posinf=1e3).tolist() for end in ("low", "high")
    )
    shared = {"type": "scatter", "legendgroup": look.legend["legendgroup"]}
    band = {
        "x": [*known, *reversed(known)],
        "y": high + low[::-1],
        "fill": "toself",
        "fillcolor": line["color"],
    }
    band |= {"mode": "none", "opacity": 0.13, "hoverinfo": "skip", "showlegend": False}
    symbol = SYMBOLS[look.number or 0] + ("" if sure else "-open")
    curve = look.legend | {
        "x": list(x),
        "y": plain(row["value"] for row in rows),
        "mode": "lines+markers",
        "line": line | ({} if sure else {"dash": "dash"}),
        "marker": {"symbol": symbol, "size": 4 if look.number is None else 7},
        "hoverinfo": "text",
        "hovertext": [hover(title, metric, row) for title, row in zip(hovers, rows, strict=True)],
    }
    return [shared | band, shared | curve] if look.banded else [shared | curve]


def rule(name: str, value: float, across: str = "y") -> dict[str, Any]:
    """A labelled line at one value of an axis, as a shape."""
    along = "x" if across == "y" else "y"
    ends = {f"{along}ref": "paper", f"{along}0": 0, f"{along}1": 1, f"{across}0": value, f"{across}1": value}
    label: dict[str, Any] = {
        "text": text(name),
        "textposition": "end",
        "font": {"size": 11, "color": palette.MUTED},
    }
    label |= {"textangle": 0, "yanchor": "bottom", "xanchor": "center" if across == "x" else "right"}
    return ends | {
        "type": "line",
        "line": {"color": palette.FAINT, "width": 1.5, "dash": "dot"},
        "label": label,
    }


def baseline_rule(rows: Sequence[Row]) -> list[dict[str, Any]]:
    """None where the groups differ in it, as one group's would be taken for everyone's."""
    known = [row["baseline"] for row in rows if np.isfinite(row["baseline"])]
    name = "random alarm" if known and rows[0]["metric"] == EPISODE_MISS_RATE.name else "trivial model"
    return [rule(name, known[0])] if known and np.allclose(known, known[0], rtol=0.02) else []
