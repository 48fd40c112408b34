"""The face grid, its weak regions, where the model looks, and what to collect."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from auditkit.checks.caveats import UNCOVERED
from auditkit.core.conditions import CLEAN
from auditkit.report import Region, Report
from auditkit.report.schema import records
from auditkit.views import wording
from auditkit.views.cells import LAYOUTS, cells_of, layout_number
from auditkit.views.conditions import condition_of, conditions
from auditkit.views.figures.grid import face_grid
from auditkit.views.figures.overlays import overlay_unreliability
from auditkit.views.intervals import Line, scale
from auditkit.views.panel import Panel
from auditkit.views.pictures import blend_note, picture, shows_mean_faces, why_no_faces
from auditkit.views.queries import has_images, part
from auditkit.views.sections.groups import people
from auditkit.views.selection import regions
from auditkit.views.view import View, condition_key

MAX_REGIONS = 6
LISTED = 10
FEW_PEOPLE = 10


def has_faces(report: Report, view: View) -> bool:
    """A log has none."""
    return has_images(report, **view.where)


def each_person(report: Report, view: View) -> Iterator[Panel]:
    """Among a few people, a cell is thin evidence and who fails says more."""
    if (report.audits[view.model].datasets[view.dataset].subjects or 0) < FEW_PEOPLE:
        yield from (replace(panel, area="side") for panel in people(report, view) if not view.select)


def grid(report: Report, view: View) -> Iterator[Panel]:
    if not view.layout:
        return
    title, caption = LAYOUTS[view.layout]
    if cells_of(report, layout_number(report, view)).single:
        caption += " One face is an example, not evidence." + blend_note(report, view)
    elif shows_mean_faces(report, view):
        caption += " Each shows its mean face."
    elif view.originals:
        caption += " Each shows one of its own images."
    else:
        caption += f" {why_no_faces(report, view)} Each cell gives its result, and what sets its faces apart."
    caption += " Click a cell, draw round several, or use the arrow keys." if view.live else ""
    title += f": {wording.condition_name(condition_of(report, view))}" if view.overlay != "coverage" else ""
    yield Panel(
        title, caption, figure=face_grid(report, view), unreliable=overlay_unreliability(report, view)
    )


def region_card(report: Report, view: View, index: int) -> dict[str, Any]:
    region = regions(report)[index]
    key, metric = condition_key(region.condition, region.level), region.definition
    under = region.setting and wording.condition_name(conditions(report, **view.where)[key])
    line = Line(wording.capital(metric.label), vars(region) | {"baseline": region.other}, tone="bad")
    return {
        "title": f"Weak region {region.region}",
        "setting": " · ".join(filter(None, [region.true_class, under])),
        "region": region,
        "other": metric.text(region.other),
        "mark": scale("", metric, [line])["marks"][0],
        "picture": picture(report, view, "region", str(region.region), key),
        "go": {"select": f"region:{index}", "condition": key, "overlay": "loss", "sample": ""},
        "anchor": "",
    }


def weak_regions(report: Report, view: View) -> Iterator[Panel]:
    own = [
        (index, region)
        for index, region in enumerate(regions(report))
        if (region.model, region.dataset) == (view.model, view.dataset)
    ]
    known = conditions(report, **view.where)

    def prominence(region: Region) -> tuple[bool, ...]:
        hidden = not known[condition_key(region.condition, region.level)]["headline"]
        return region.condition != view.when["condition"], region.condition != CLEAN, hidden

    own.sort(key=lambda entry: prominence(entry[1]))
    # Several attacks and levels often find the same faces, which one card can stand for.
    distinct: dict[str, tuple[int, Region]] = {}
    for index, region in own:
        distinct.setdefault(region.description if region.setting else str(index), (index, region))
    cards = [region_card(report, view, index) for index, _ in list(distinct.values())[:MAX_REGIONS]]
    caption = "Found from some people's errors and confirmed on other people, with no demographic labels."
    if len(own) > len(cards):
        caption += f" These are {len(cards)} of the {len(own)} under all conditions."
    elif not own:
        notes = [note for note in report.notes if (note.model, note.dataset) == (view.model, view.dataset)]
        reasons = (note.caveat.text.rstrip(".") for note in notes if note.caveat.code in UNCOVERED)
        caption = " ".join(f"{wording.capital(reason)}." for reason in reasons)
        caption = caption or "None was confirmed, which does not show that there is none."
    yield Panel("Weak regions", caption, "regions", {"cards": cards}, area="side")


def saliency(report: Report, view: View) -> Iterator[Panel]:
    maps = []
    caption = (
        "Input gradients, averaged over a sample of each group. They show which pixels move the result most."
    )
    for row in records(part(report, "saliency", **view.where)):
        # A face that fills the image holds all of any gradient.
        known = [name for name in ("eyes", "face") if np.isfinite(row[name]) and row[name + "_area"] < 0.995]
        if row["key"] and ((source := picture(report, view, "saliency", row["key"])) or known):
            label = "Everyone" if row["key"] == "all" else wording.spaced(row["key"]).replace("=", ": ", 1)
            notes = [f"{row[name]:.0%} on the {name}" for name in known] + [
                wording.counted(row["subjects"], "person", "people")
            ]
            maps.append({"label": wording.capital(label), "notes": notes, "picture": source})
        if row["key"] == "all" and known:
            even = " and ".join(f"{row[name + '_area']:.0%} on the {name}" for name in known)
            caption += f" An even spread would put {even}."
    if any(each["picture"] for each in maps):
        yield Panel("Where the model looks", caption, "saliency", {"maps": maps})
    elif maps:
        facts = {"facts": {each["label"]: ", ".join(each["notes"]) for each in maps}}
        yield Panel("Where the model looks", caption, "facts", facts)


def to_collect(report: Report, view: View) -> Iterator[Panel]:
    if not report.audits[view.model].pool:
        return
    pool = report.to_collect(model=view.model)
    pool = pool[pool["dataset"] == view.dataset]
    rows = [
        [
            row["id"],
            f"Weak region {row['region']}" if row["region"] else "The dataset",
            row["rank"],
            f"{row['resemblance']:.2f}",
        ]
        for row in pool.head(LISTED).to_dict("records")
    ]
    if rows:
        caption = (
            "The unlabelled images that most resemble what the model gets wrong here: label these first."
        )
        caption += "" if pool["confirmed"].all() else " Some rest on no confirmed region."
        facts = {"columns": ["Image", "Resembles", "Rank", "Resemblance"], "rows": rows, "words": 2}
        yield Panel("What to collect", caption, "table", facts | {"download": "collect.csv"})
