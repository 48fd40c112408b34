"""From an address to everything that the browser shows for it."""

from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

from jinja2 import ChoiceLoader, PackageLoader

from auditkit.report import Report
from auditkit.views import choices
from auditkit.views.panel import TEMPLATES, Section, drawn
from auditkit.views.queries import cached
from auditkit.views.sections import SECTIONS, panels
from auditkit.views.selection import selection
from auditkit.views.view import View

OWN_TEMPLATES = TEMPLATES.overlay(
    loader=ChoiceLoader([PackageLoader("auditkit_dash"), PackageLoader("auditkit.views")])
)


@cached
def offered(report: Report) -> list[Section]:
    places = [
        View("", model, name, live=True) for model, audit in report.audits.items() for name in audit.datasets
    ]
    return [
        each
        for each in SECTIONS
        if any(each.applies(report, replace(view, section=each.name)) for view in places)
    ]


def located(report: Report, start: View, query: str | None) -> tuple[View, Section]:
    """The view that a query asks for. Its `address` keeps no choice that the screen would contradict."""
    asked, sections = start.changed(query or ""), offered(report)
    section = next((each for each in sections if each.name == asked.section), sections[0])
    view = choices.with_defaults(report, asked, section)
    # The other choices wait for a section that has them.
    shown = [*section.controls, "sample", "clips", "threshold", "theme", "evidence"]
    shown += ["select"] if "dataset" in section.controls else []
    refused = {name: "" for name in shown if getattr(asked, name) != getattr(view, name)}
    kept = asked.changed(urlencode(refused | {"section": section.name}))
    return replace(view, address=kept.query), section


def opening(section: Section) -> dict[str, str]:
    """What a click on a section's name changes."""
    return {"section": section.name, "sample": "", "clips": "", "evidence": ""}


def screen(report: Report, view: View, section: Section) -> dict[str, Any]:
    menus = [choices.control(report, view, name) for name in section.controls]
    head = OWN_TEMPLATES.get_template("controls.html").render(
        view=view,
        section=section,
        controls=[menu for menu in menus if len(menu.options) > 1],
        chosen=selection(report, view.select) if "dataset" in section.controls else None,
        applies=section.applies(report, view),
    )
    shown = panels(report, view, section) if section.applies(report, view) else []
    return {
        "address": view.address,
        "section": section.name,
        "evidence": view.evidence,
        "theme": view.theme,
        "links": {each.name: view.address_after(opening(each)) for each in offered(report)},
        "head": head,
        "panels": drawn(shown, view),
    }


def prepare(report: Report) -> None:
    """Ask each section's first questions, so that a large report's are answered before a reader gets there."""
    for section in offered(report):
        screen(report, *located(report, View(section.name, live=True), ""))
