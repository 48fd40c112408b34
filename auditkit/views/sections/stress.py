"""Attacks and corruptions: what they cost, whom they cost it, and what they look like."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from auditkit.report import Report
from auditkit.views import wording
from auditkit.views.conditions import ATTACKS, CONDITIONS, condition_of, conditions, levels_of
from auditkit.views.figures import plotting, stress
from auditkit.views.panel import Panel
from auditkit.views.pictures import blurred, picture, stored, why_no_faces, withheld
from auditkit.views.queries import Row, ask, block
from auditkit.views.selection import split_name
from auditkit.views.view import View, condition_key

FAMILIES = {
    "Linf": (
        "Attacks on every pixel (L∞)",
        "The worst case takes, for each sample, whichever attack broke it.",
    ),
    "L2": (
        "Attacks of a fixed energy (L2)",
        "The budget is the length of the change, with pixels from 0 to 1.",
    ),
    "noise": ("Random noise", "No attacker: the level is the noise's standard deviation."),
    "masked": ("Attacks on part of the face", "These stand apart from the worst case."),
    "aimed": ("Aimed attacks", "Each seeks one kind of error."),
}
WEAK = "An attack that is indirect or has no gradients can show a weakness, but not that there is none."
EXAMPLES = 2
ANONYMISED = "For privacy, this is shown on a blend of many faces, and an attack's changes are shuffled."
ON_DRAWN = (
    "Shown on a synthetic face, with an attack's changes shuffled: too few people are known to blend theirs."
)


def metric_for(report: Report, view: View, condition: str) -> str:
    """The view's metric, unless this attack's search does not yield it."""
    names = [metric.name for metric in block(report, **view.where, condition=condition).metrics()]
    return view.metric if view.metric in names else names[0]


def curve_name(report: Report, view: View, name: str, whom: str) -> str:
    caveat = wording.caveat([*levels_of(report, view, name).values()])
    return f"{wording.capital(wording.spaced(name))}{caveat}, by {whom}"


def _families(report: Report, view: View) -> Iterator[tuple[str, tuple[str, ...], str, list[Row]]]:
    """The attacks that can share axes: their family, names, metric and rows."""
    families: dict[tuple[str, str, str], dict[str, None]] = {}
    known = conditions(report, **view.where, section=ATTACKS).values()
    for row in sorted(known, key=lambda row: row["kind"] != "worst"):
        family = row["kind"] if row["kind"] in FAMILIES else row["norm"]
        key = family, row["norm"], metric_for(report, view, row["condition"])
        families.setdefault(key, {})[row["condition"]] = None
    for (family, _, metric), names in families.items():
        if rows := stress.attack_rows(report, view, tuple(names), metric):
            yield family, tuple(names), metric, rows


def _levels(report: Report, view: View, names: tuple[str, ...]) -> list[Row]:
    return [row for name in names for row in levels_of(report, view, name).values()]


def attacks(report: Report, view: View) -> Iterator[Panel]:
    for family, names, metric, rows in _families(report, view):
        title, caption = FAMILIES.get(family, ("Other attacks", ""))
        if family == "Linf" and not any(row["white_box"] for row in _levels(report, view, names)):
            caption = "The strongest tried takes, for each sample, whichever attack broke it."
        title += ", on the selection" if view.select else ""
        caption += " Bands are 95% intervals." + (
            " A stronger attack may do more." if family != "noise" else ""
        )
        caption += f" {WEAK}" if any(row["caveat"] for row in _levels(report, view, names)) else ""
        figure = stress.attack_curves(report, view, names, metric)
        yield Panel(title, caption, figure=figure, unreliable=wording.unreliability(rows), style="half")


def _unsure(rows: list[Row]) -> str:
    meaning = "is unreliable" if wording.unreliability(rows) else f"has {wording.THIN}"
    return "" if all(row["reliable"] for row in rows) else f" ? {meaning}."


def attack_table(report: Report, view: View) -> Iterator[Panel]:
    for _, names, name, rows in islice(_families(report, view), 1):
        metric, known = report.definitions[name], conditions(report, **view.where)
        levels = {row["level"]: known[condition_key(row["condition"], row["level"])] for row in rows}
        levels = dict(sorted(levels.items()))
        cells = {
            (row["condition"], row["level"]): metric.text(row["value"])
            + (" ‡" if known[condition_key(row["condition"], row["level"])]["caveat"] else "")
            + ("" if row["reliable"] else " ?")
            for row in rows
        }
        table = [[attack, *(cells.get((attack, level), "") for level in levels)] for attack in names]
        facts = {"columns": ["Attack", *map(wording.level_name, levels.values())], "rows": table, "words": 1}
        caption = f"On {wording.evidence(metric, rows[0])}." + _unsure(rows)
        caption += (
            " ‡ is indirect or had no gradients." if any("‡" in cell for cell in cells.values()) else ""
        )
        title = f"{wording.titled(metric)} at each budget" + (", on the selection" if view.select else "")
        yield Panel(title, caption, "table", facts, style="half")


def corruptions(report: Report, view: View) -> Iterator[Panel]:
    metric = report.definitions[view.metric]
    rows = list(stress.condition_rows(report, view, "metrics").values())
    if not rows:
        yield Panel("No results", "None of these samples was perturbed, or they do not yield this metric.")
        return
    caption = ""
    for clean in stress.clean_rows(report, view, metric=view.metric):
        caption = f"The same samples score {metric.text(clean['value'])} when clean"
        caption += (
            f", and the {wording.rival(metric)} {metric.text(clean['baseline'])}."
            if math.isfinite(clean["baseline"])
            else "."
        )
    if any(row["caveat"] for row in conditions(report, **view.where, section=CONDITIONS).values()):
        caption += " † hides the evidence that the task needs, and is left out of the findings."
    caption += _unsure(rows) + (
        " Where faces go undetected, a cell is grey." if any(map(wording.omits_undetected, rows)) else ""
    )
    caption += " Click a cell to look closer." if view.live else ""
    title = f"{wording.titled(metric)} under each condition" + (", on the selection" if view.select else "")
    yield Panel(
        title,
        caption,
        figure=stress.condition_map(report, view),
        unreliable=wording.unreliability(rows),
        style="half tall",
    )


def by_group(report: Report, view: View) -> Iterator[Panel]:
    name = condition_of(report, view)["condition"]
    metric = metric_for(report, view, name)
    if rows := ask(report, "metrics", **view.where, condition=name, metric=metric):
        whom = split_name(report, view) or "level"
        figure = stress.group_curves(report, view, metric)
        caption = "Where the lines move apart, some groups lose more than others."
        caption += plotting.note_on_many(figure)
        yield Panel(
            curve_name(report, view, name, whom),
            caption,
            figure=figure,
            unreliable=wording.unreliability(rows),
            style="half",
        )


def _why_no_example(report: Report, view: View) -> str:
    kind = condition_of(report, view)["kind"]
    if not stored(report, **view.where, kind="perturbed") and (reason := why_no_faces(report, view)):
        return f'{reason} Only an audit with faces="original" keeps perturbed images of real faces.'
    if blurred(report, view) and kind in ("masked", "corruption"):
        return 'Its changes could copy a face, so only an audit with faces="original" keeps an example.'
    return "No example was kept at this level, as when none of the few pictured samples had to be attacked at it."


def examples(report: Report, view: View) -> Iterator[Panel]:
    kept = stored(report, **view.where, kind="perturbed")
    # The worst case is no single attack, so one of its attacks stands for it.
    under = block(report, **view.when).under
    behind = under.attacks_behind(report.conditions_of(**view.where)) if under.kind == "worst" else []
    keys = [view.condition, *(condition_key(each.name, under.level) for each in reversed(behind))]
    pictured = {condition for condition, _ in kept}
    view = replace(view, condition=next((key for key in keys if key in pictured), view.condition))
    rows = [row for condition, row in kept if condition == view.condition][:EXAMPLES]
    strips = [
        {
            "Clean": picture(report, view, "input", row),
            "Perturbed": picture(report, view, "perturbed", row, view.condition),
            "Difference, amplified": picture(report, view, "difference", row, view.condition),
        }
        for row in rows
    ]
    if not strips:
        caption = _why_no_example(report, view)
    elif blurred(report, view):
        caption = ON_DRAWN if withheld(report, **view.where) else ANONYMISED
        caption += (
            ' Only an audit with faces="original" keeps the real perturbed image.' if view.originals else ""
        )
    else:
        caption = "As the model sees them."
    if view.originals and (not strips or blurred(report, view)):
        perturbed = rows or block(report, **view.when).trials["row"][:1].tolist()
        strips += [{"The real image, clean": picture(report, view, "face", row)} for row in perturbed]
    title = wording.condition_name(condition_of(report, view))
    yield Panel(title, caption, "examples", {"strips": strips}, style="half")
