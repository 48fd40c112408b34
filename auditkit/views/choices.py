"""What each control offers, given the choices before it, and the view that follows."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

import numpy as np

from auditkit.core.conditions import CLEAN, NOT_ATTACKS
from auditkit.report import Report
from auditkit.report.blocks import SUCCESS, undetected_faces
from auditkit.views import wording
from auditkit.views.cells import LAYOUTS, cells_of, layouts
from auditkit.views.conditions import (
    ALARMS,
    ATTACKS,
    CONDITIONS,
    THRESHOLD,
    condition_of,
    conditions,
    notable,
)
from auditkit.views.evidence import can_show, decoded
from auditkit.views.panel import Control, Section
from auditkit.views.queries import ask, block, cached, positions
from auditkit.views.rules import USUAL, audited_rule, parsed_rule, rule_name, rule_text, timed_conditions
from auditkit.views.selection import selection
from auditkit.views.view import UNGROUPED, View

Options = dict[str, str]
TRAITS = "(traits)"


@cached
def groupings(report: Report, model: str, dataset: str) -> list[str]:
    """The attributes, then the traits, that vary in a dataset; those that findings name come first."""
    rows = positions(report, model, dataset)
    named = [
        finding.keys.get("by", "") for finding in report.findings if finding.keys.get("dataset") == dataset
    ]
    known = [*report.attributes, *report.traits]
    ordered = dict.fromkeys([*(name for name in named if name in known), *known])
    return [name for name in ordered if report.samples[name].iloc[rows].nunique(dropna=False) > 1]


@cached
def _measured(report: Report, model: str, dataset: str) -> list[str]:
    """The metrics that a dataset has, led by the headline."""
    rows = ask(report, "metrics", model=model, dataset=dataset, condition=CLEAN)
    tested = {metric.name for metric in report.tasks[model].metrics}
    return sorted(
        (row["metric"] for row in rows if row["metric"] in tested),
        key=lambda name: name != report.task.headline,
    )


def _models(report: Report, view: View) -> Options:
    names = report.models[view.section == "models" :]
    return {name: name for name in (names[::-1] if report.are_releases else names)}


def datasets_by_severity(report: Report, model: str) -> list[str]:
    """A model's datasets, in the order in which findings name them."""
    own = report.audits[model].datasets
    named = (finding.keys.get("dataset", "") for finding in report.findings if finding.severity != "note")
    return [name for name in dict.fromkeys([*named, *own]) if name in own]


def _datasets(report: Report, view: View) -> Options:
    names = datasets_by_severity(report, view.model)
    return {
        name: name for name in names if view.section != ALARMS or timed_conditions(report, view.model, name)
    }


def _conditions(report: Report, view: View) -> Options:
    known = conditions(report, view.model, view.dataset, view.section)
    if view.section == THRESHOLD:  # a search keeps no scores to decide again
        known = {key: row for key, row in known.items() if not row["event"]}
    if view.section == ALARMS:
        known = {key: known[key] for key in timed_conditions(report, **view.where)}
    return {key: wording.condition_name(row) for key, row in known.items()}


@cached
def _corruptions_hide_faces(report: Report, model: str, dataset: str) -> bool:
    """Whether the headline metric would leave out many of the faces that a corruption takes from the model."""
    own = (
        each
        for each in report.blocks
        if (each.model, each.dataset, each.kind) == (model, dataset, "corruption")
    )
    return any(undetected_faces(report.definitions[report.task.headline], each.trials) for each in own)


def _metrics(report: Report, view: View) -> Options:
    names = _measured(report, view.model, view.dataset)
    if view.section == ATTACKS:
        names = [*names, SUCCESS.name]
    else:
        own = [metric.name for metric in block(report, **view.when).metrics()]
        names = [name for name in names if name in own] or own
    if view.section in ("groups", "models", "releases"):
        names = sorted(names, key=lambda name: not report.definitions[name].over_time)
    if view.section == CONDITIONS and _corruptions_hide_faces(report, **view.where):
        names = sorted(names, key=lambda name: report.definitions[name].skips_no_face)
    return {name: wording.capital(report.definitions[name].label) for name in names}


def _groupings(report: Report, view: View) -> Options:
    names = groupings(report, view.model, view.dataset)
    labels = {
        name: wording.capital(wording.spaced(name)) + (" (measured)" if name in report.traits else "")
        for name in names
    }
    everyone = {"": "Every attribute" if view.section == "groups" else "Everyone"}
    if view.section == "groups" and {*names} & {*report.traits} and {*names} - {*report.traits}:
        everyone[TRAITS] = "Every measured trait"
    if view.section == "groups":
        return everyone | labels
    if chosen := selection(report, view.select):
        # A selected group opens among its own kind.
        own = {name: label for name, label in labels.items() if name == chosen.attribute}
        return own | {UNGROUPED: "The selection and the rest"} | labels
    return everyone | labels if view.section in ("models", "releases") else labels or everyone


def _crosses(report: Report, view: View) -> Options:
    others = {
        name: label for name, label in _groupings(report, view).items() if name not in ("", TRAITS, view.by)
    }
    return {"": "Nothing"} | ({} if view.by in ("", TRAITS) else others)


def _layouts(report: Report, view: View) -> Options:
    """A small dataset fills only one cell of some layouts, which show nothing and so come last."""
    cells = {
        name: len(cells_of(report, number).names)
        for number, (*where, name) in enumerate(layouts(report))
        if where == [view.model, view.dataset]
    }
    ordered = sorted((name for name in LAYOUTS if name in cells), key=lambda name: cells[name] == 1)
    return {name: LAYOUTS[name][0] for name in ordered}


def comparable(report: Report, view: View) -> bool:
    """Whether the report sets the view's model against the first, under this condition."""
    metrics = tuple(metric.name for metric in report.task.metrics if metric.events)
    return view.model != report.models[0] and bool(ask(report, "model_gaps", **view.when, metric=metrics))


def _overlays(report: Report, view: View) -> Options:
    options = {"metric": "The metric"}
    if condition_of(report, view)["kind"] != CLEAN:
        options["loss"] = "Its change from clean"
    if condition_of(report, view)["kind"] not in NOT_ATTACKS:
        options["budget"] = "Breaking budget"
    if comparable(report, view):
        options["models"] = f"Its difference from {report.models[0]}"
    if (
        "coverage" in report.samples
        and report.samples["coverage"].iloc[positions(report, **view.where)].notna().any()
    ):
        options["coverage"] = "Training coverage"
    return options


def _rules(report: Report, view: View) -> Options:
    """The audited rule, the usual ones, and any other that the address names."""
    if not timed_conditions(report, **view.where):
        return {"": ""}
    audited, asked = audited_rule(report, **view.where), parsed_rule(view.rule)
    others = {rule_text(rule): rule for rule in USUAL if rule not in (audited, asked)}
    others |= {view.rule: asked} if asked and asked != audited else {}
    names = {text: wording.capital(rule_name(rule)) for text, rule in others.items()}
    return {"": f"As audited: {rule_name(audited)}"} | names


MENUS: dict[str, tuple[str, Callable[[Report, View], Options]]] = {
    "model": ("Model", _models),
    "dataset": ("Dataset", _datasets),
    "condition": ("Condition", _conditions),
    "metric": ("Metric", _metrics),
    "by": ("Group by", _groupings),
    "cross": ("Crossed with", _crosses),
    "rule": ("Rule", _rules),
    "layout": ("Layout", _layouts),
    "overlay": ("Colour by", _overlays),
}


def _changed(view: View, name: str, value: str) -> View:
    changes: dict[str, Any] = {name: value}
    return replace(view, **changes)


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


def _with_valid_picks(report: Report, view: View) -> View:
    """The view without a selection, sample or evidence that is not here, or a threshold or theme that is none."""
    own, chosen = positions(report, **view.where), selection(report, view.select)
    evidence = decoded(view.evidence)
    is_sample = view.sample.isdecimal() and len(view.sample) < 12 and np.isin(int(view.sample), own)
    return replace(
        view,
        select=view.select if chosen and chosen.mask[own].any() else "",
        sample=view.sample if is_sample else "",
        threshold=view.threshold if _is_number(view.threshold) else "",
        clips=view.clips if view.clips.isdecimal() and len(view.clips) < 12 else "",
        evidence=view.evidence
        if evidence and evidence.section == view.section and can_show(report, evidence)
        else "",
        theme=view.theme if view.theme in ("light", "dark") else "",
    )


def with_defaults(report: Report, view: View, section: Section) -> View:
    """The view with a default for each choice that is missing, or that this report and section do not offer."""
    view = replace(view, section=section.name)
    for name, (_, offer) in MENUS.items():
        if name not in ("model", "dataset", "condition", "metric", *section.controls):
            view = _changed(view, name, "")
            continue
        options = offer(report, view) or offer(report, replace(view, section=""))
        if getattr(view, name) not in options or name not in ("model", "dataset", *section.controls):
            stressed = name == "condition" and section.name in (ATTACKS, CONDITIONS)
            preferred = notable(report, view.model, view.dataset, section.name) if stressed else []
            view = _changed(view, name, next(iter([*preferred, *options, ""])))
        if name == "dataset":  # the later menus depend on the selection
            view = _with_valid_picks(report, view)
    return view


def control(report: Report, view: View, name: str) -> Control:
    label, offer = MENUS[name]
    options = {urlencode({name: value}): text for value, text in offer(report, view).items()}
    return Control(name, label, options, urlencode({name: getattr(view, name)}))
