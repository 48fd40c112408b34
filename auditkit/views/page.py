"""The whole report as one HTML file that works offline."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any
from urllib.parse import urlencode

from plotly.offline import get_plotlyjs

from auditkit.alarms.rules import StoredRule
from auditkit.core.conditions import CLEAN
from auditkit.core.writing import replacing
from auditkit.report import Report
from auditkit.report.findings.gaps import first_of_each
from auditkit.views import choices, wording
from auditkit.views.alarm_results import is_long, thresholds
from auditkit.views.conditions import CONDITIONS, conditions, notable
from auditkit.views.figures.stress import condition_rows
from auditkit.views.figures.threshold import audited_threshold
from auditkit.views.panel import Control, Section, drawn, page_header, render
from auditkit.views.queries import block
from auditkit.views.redaction import anonymised
from auditkit.views.rules import IN_A_PAGE, audited_rule, rule_text
from auditkit.views.sections import SECTIONS, panels
from auditkit.views.sections.quoted import evidence_panels
from auditkit.views.view import View, condition_key

NOTABLE = 4  # conditions that can be switched to; the figures show them all
PICTURE = re.compile(r"data:image/\w+;base64,[\w+/=]+")


def _notable(report: Report, view: View) -> dict[str, str]:
    """The conditions that findings name, then the corruptions that do most harm for their severity."""
    known = conditions(report, **view.where)
    keys = notable(report, **view.where, section=view.section)
    if view.section == CONDITIONS:
        metric, rows = report.definitions[view.metric], condition_rows(report, view, "degradation")
        ranked = sorted(rows, key=lambda key: -wording.worsening(metric, rows[key]) / (key[1] + 1))
        keys = [*keys, *(key for each in ranked if known[key := condition_key(*each)]["headline"])]
    firsts = first_of_each(
        [known[key] | {"key": key} for key in keys if known[key]["kind"] != CLEAN], "condition"
    )
    return {row["key"]: wording.condition_name(row) for row in firsts[:NOTABLE]}


def _alarm_switch(report: Report, view: View) -> Control:
    """A few other rules, and the audited one at a few other thresholds. A long log gets none, as each takes seconds."""
    rules = choices.control(report, view, "rule")
    options = {rules.chosen: rules.options[rules.chosen]}
    if not is_long(block(report, **view.when)):
        offered = [urlencode({"rule": rule_text(rule)}) for rule in IN_A_PAGE]
        options |= {query: label for query, label in rules.options.items() if query in offered}
        if not isinstance(audited_rule(report, **view.where), StoredRule):
            others = {*thresholds(report, **view.where, count=4)} - {audited_threshold(report, **view.where)}
            options |= {
                urlencode({"threshold": each}): f"The audited rule, at a threshold of {each:g}"
                for each in sorted(others)
            }
    return replace(rules, label="Rule and threshold", options=options)


def _switch(report: Report, view: View, name: str) -> Control:
    """A control with few enough options that the page can hold them all."""
    if name == "alarm":
        return _alarm_switch(report, view)
    control = choices.control(report, view, name)
    if name == "condition":
        options = {urlencode({name: key}): label for key, label in _notable(report, view).items()}
    elif name == "overlay":
        options = choices.control(report, view, "metric").options
        options |= {
            urlencode({"condition": key, name: "loss"}): f"Loss under {label}"
            for key, label in _notable(report, view).items()
        }
        options |= {query: label for query, label in control.options.items() if query != control.chosen}
    elif name == "by" and (report.attributes or view.section == "groups"):
        omitted = report.traits + report.attributes if view.section == "groups" else report.traits
        options = {
            query: label for query, label in control.options.items() if view.changed(query).by not in omitted
        }
    else:
        return control
    return replace(control, options=options or control.options, chosen=next(iter(options or control.options)))


def _places(report: Report, section: Section) -> Iterator[View]:
    """A view for each model and dataset that a section is about."""
    every = [
        View(section.name, model, name)
        for model in report.current_models
        for name in choices.datasets_by_severity(report, model)
    ]
    for view in every if "dataset" in section.controls else every[:1]:
        if section.applies(report, view):
            yield choices.with_defaults(report, view, section)


def _board(report: Report, view: View, section: Section, pool: dict[str, int]) -> dict[str, Any]:
    """Every variant of one section, as places in a `pool` of distinct panels."""
    switches = [
        switch for name in section.switches if len((switch := _switch(report, view, name)).options) > 1
    ]
    variants, first = {}, panels(report, view, section)
    for queries in product(*(switch.options for switch in switches)):
        own = choices.with_defaults(report, view.changed("&".join(queries)), section)
        found = drawn(first if own == view else panels(report, own, section), own)
        variants["&".join(queries)] = [pool.setdefault(json.dumps(panel), len(pool)) for panel in found]
    named = [
        name
        for name, every in ((view.model, report.models), (view.dataset, report.datasets))
        if len(every) > 1
    ]
    return {
        "view": view,
        "heading": " on ".join(named) if "dataset" in section.controls else "",
        "switches": switches,
        "variants": variants,
        "first": drawn(first, view),
        "quotes": [evidence for panel in first for evidence in panel.quotes],
    }


def _keep(picture: str, pictures: dict[str, str]) -> str:
    """Its key among the pictures: a digest, which unlike a number no name of the user's will hold."""
    key = hashlib.sha256(picture.encode()).hexdigest()[:16]
    pictures[key] = picture
    return key


def page(report: Report, public: Sequence[str] = ()) -> str:
    report, pool = anonymised(report, public), dict[str, int]()
    boards = [
        (section, own)
        for section in SECTIONS
        if (own := [_board(report, view, section, pool) for view in _places(report, section)])
    ]
    # A picture that many panels show, as each overlay shows its grid's faces, is kept once.
    pictures: dict[str, str] = {}
    listed = PICTURE.sub(lambda found: f"data:{_keep(found[0], pictures)},", ",".join(pool))
    stock = f'{{"pictures":{json.dumps(pictures)},"panels":[{listed}]}}'.replace("<", "\\u003c")
    quotes = (evidence for _, own in boards for board in own for evidence in board["quotes"])
    quoted = drawn((replace(each, style="half") for each in evidence_panels(report, View(), quotes)), View())
    return render(
        "page.html", boards=boards, quoted=quoted, stock=stock, plotly=get_plotlyjs(), **page_header(report)
    )


def write_html(report: Report, path: str | os.PathLike[str], *, public: Sequence[str] = ()) -> None:
    """Write a report as one HTML page, which works offline.

    Unless the audit was run with faces="original", the page holds pseudonyms in place of names and paths, and
    numbers in place of groups whose text may be a name.

    Parameters
    ----------
    report : Report
        One audit, or a comparison.
    path : str or path
        The file to write. An older one is replaced only once the new one is whole.
    public : list of str
        More attributes whose text is shown as it is.
    """
    text = page(report, public)
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
