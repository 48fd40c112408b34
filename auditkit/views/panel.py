"""The pieces that a section is made of, and their HTML."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from auditkit.report import Report
from auditkit.report.evidence import Evidence
from auditkit.views import palette, wording
from auditkit.views.evidence import anchor
from auditkit.views.view import View

Figure = dict[str, Any]
"""A Plotly figure as `plotly.io.show` and `plotly.graph_objects.Figure` take it. A dict spares each click
the tens of milliseconds that Plotly's classes spend on checking."""


@dataclass(frozen=True)
class Panel:
    """A card. `body` names a template, which is given `facts`; `unreliable` says why its values are unreliable."""

    title: str = ""
    caption: str = ""
    body: str = ""
    facts: dict[str, Any] = field(default_factory=dict)
    figure: Figure | None = None
    unreliable: str = ""
    area: str = "main"  # or the "side" column, the "top" of both, or a "drawer" over them
    style: str = ""  # CSS classes, such as "half"
    quotes: tuple[Evidence, ...] = ()  # what it links to, which a page must then hold
    anchors: tuple[str, ...] = ()  # of the evidence that it shows as a whole


@dataclass(frozen=True)
class Control:
    """A menu. `options` maps a query, which changes the view, to its label."""

    name: str
    label: str
    options: dict[str, str]
    chosen: str


@dataclass(frozen=True)
class Section:
    """`controls` are the view's choices that the dashboard offers, and `switches` those that the page does."""

    name: str
    title: str
    question: str
    panels: Sequence[Callable[[Report, View], Iterable[Panel]]]
    controls: Sequence[str] = ()
    switches: Sequence[str] = ()
    applies: Callable[[Report, View], Any] = lambda report, view: True


def _emphasised(sentence: str) -> Markup:
    """A sentence with its numbers in bold and their intervals quiet."""
    pieces = re.split(
        r"(\((?:95% interval|[^()]* against) [^()]*\))|(?<![\w.])(\d+\.\d+(?:%| points)|\d+\.\d{3}\b)",
        sentence,
    )
    tags = [Markup("{}"), Markup("<small>{}</small>"), Markup("<b>{}</b>")]
    return Markup().join(tags[i % 3].format(escape(piece)) for i, piece in enumerate(pieces) if piece)


def _css_text(text: str) -> str:
    """For a CSS string, in which a user's name must not end the string or the style sheet."""
    return "".join(f"\\{ord(letter):06x}" for letter in text)


TEMPLATES = Environment(
    loader=PackageLoader("auditkit.views"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.filters |= {"emphasised": _emphasised, "capital": wording.capital, "spaced": wording.spaced}
TEMPLATES.filters |= {"counted": wording.counted, "query": urlencode, "css_text": _css_text, "anchor": anchor}
TEMPLATES.globals["palette"] = palette


def render(template: str, **facts: Any) -> Markup:
    return Markup(TEMPLATES.get_template(template).render(facts))


def drawn(panels: Iterable[Panel], view: View) -> list[dict[str, Any]]:
    """Panels as the browser takes them."""
    return [
        {
            "area": panel.area,
            "style": panel.style,
            "title": panel.title,
            "head": render("head.html", panel=panel, view=view),
            "body": render(f"{panel.body}.html", view=view, **panel.facts) if panel.body else "",
            "figure": panel.figure,
        }
        for panel in panels
    ]


def page_header(report: Report) -> dict[str, Any]:
    """What heads the page and the dashboard."""
    audit = report.audits[report.current_models[0]]
    images = sum(dataset.images for dataset in audit.datasets.values())
    noun = "frame" if "time" in report.samples and report.samples["time"].notna().all() else "image"
    about = [f"{report.task.name} audit", wording.counted(images, noun), audit.created[:10]]
    first, *others = report.models
    title = " vs ".join(report.models if len(others) < 3 else [first, f"{len(others)} other models"])
    if report.are_releases:
        title = f"{report.models[-1]} and {wording.counted(len(others), 'earlier release')}"
    if len(report.current_models) == 1:
        about += [f"{name} {value}" for name, value in audit.tags.items()]
    return {"title": title, "about": wording.capital(" · ".join(about))}
