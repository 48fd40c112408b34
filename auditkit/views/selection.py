"""The samples that a reader has picked, named by a short text that fits in an address."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from auditkit.report import Region, Report
from auditkit.report.blocks import KEYS, PROBE_GROUPS
from auditkit.report.groups import group
from auditkit.views import wording
from auditkit.views.cells import cells_of
from auditkit.views.conditions import conditions
from auditkit.views.queries import Derived, Row, ask, cached, positions
from auditkit.views.view import UNGROUPED, View

INSIDE, REST, EVERYONE = "Selection", "The rest", "Everyone"


@dataclass(frozen=True, eq=False)
class Selection:
    """`mask` is over `Report.samples`. An `exploratory` one was chosen after seeing its results."""

    label: str
    mask: np.ndarray
    exploratory: bool = False
    attribute: str = ""  # if it is one group of one attribute


@cached
def regions(report: Report) -> list[Region]:
    return report.weak_regions(None)


def of_region(report: Report, keys: dict[str, Any]) -> str:
    """Nothing if the keys name no region."""
    for index, region in enumerate(regions(report)):
        if all(keys.get(key) == getattr(region, key) for key in (*KEYS, "region")):
            return f"region:{index}"
    return ""


def of_group(labels: dict[str, Any]) -> str:
    return "group:" + json.dumps({name: str(label) for name, label in labels.items()}, ensure_ascii=False)


def of_changes(view: View, change: str) -> str:
    """The samples that the view's model changed, among those that are selected."""
    keys = [view.model, view.dataset, view.condition, change, before_changes(view.select)]
    return "changed:" + json.dumps(keys, ensure_ascii=False)


def before_changes(select: str) -> str:
    """The selection within which changed samples were listed; any other as it is."""
    kind, _, rest = select.partition(":")
    return json.loads(rest)[-1] if kind == "changed" else select


def _group(report: Report, text: str) -> Selection:
    wanted = json.loads(text)
    grouping = group(report.samples, list(wanted))
    found = np.array(
        [{name: str(label) for name, label in each.items()} == wanted for each in grouping.labels]
    )
    label = ", ".join(f"{wording.spaced(name)}: {label}" for name, label in wanted.items())
    attribute = next(iter(wanted)) if len(wanted) == 1 else ""
    return Selection(wording.capital(label), found[grouping.codes], attribute=attribute)


def _rows(report: Report, model: str, dataset: str, rows: Any) -> np.ndarray:
    mask = np.zeros(len(report.samples), bool)
    mask[positions(report, model, dataset)[np.asarray(rows, int)]] = True
    return mask


def _region(report: Report, number: str) -> Selection:
    region = regions(report)[int(number)]
    label = f"Weak region {region.region}" + (f" of {region.model}" if len(report.models) > 1 else "")
    label += f" under {wording.spaced(region.setting)}" if region.setting else ""
    return Selection(label, _rows(report, region.model, region.dataset, region.rows))


def _cells(report: Report, text: str) -> Selection:
    number, _, names = text.partition(":")
    cells = cells_of(report, int(number))
    chosen = np.isin(cells.names, names.split(","))
    return Selection(
        f"{wording.counted(chosen.sum(), 'cell')} of the grid", np.append(chosen, False)[cells.codes], True
    )


@cached
def changed_rows(report: Report, change: str, **keys: Any) -> np.ndarray:
    changes = report.changed_samples(**keys)
    return changes.loc[changes["change"] == change, "row"].to_numpy(int)


def _changed(report: Report, text: str) -> Selection:
    model, dataset, condition, change, among = json.loads(text)
    rows = changed_rows(report, change, **View(model=model, dataset=dataset, condition=condition).when)
    under = wording.condition_name(conditions(report, model, dataset)[condition])
    label = f"{wording.capital(wording.CHANGES[change])} by {model} · {under}"
    mask = _rows(report, model, dataset, rows)
    if not among:
        return Selection(label, mask, True)
    if (outer := selection(report, among)) is None:
        raise LookupError(among)
    return Selection(f"{label} · {outer.label}", mask & outer.mask, True)


@cached
def _images(report: Report) -> np.ndarray:
    """A code that one image has under every model."""
    return report.samples.groupby(["dataset", "id"], sort=False).ngroup().to_numpy()


@cached
def selection(report: Report, text: str) -> Selection | None:
    """None for a text that names nothing in this report, as an old or mistyped address may."""
    kind, _, rest = text.partition(":")
    try:
        found = {"group": _group, "region": _region, "cells": _cells, "changed": _changed}[kind](report, rest)
    except (LookupError, ValueError, TypeError, AttributeError):
        return None
    # A group is each model's own: what leaked from one model's training data is new to another.
    if len(report.models) > 1 and kind != "group":
        found.mask[:] = np.isin(_images(report), _images(report)[found.mask])
    return found if found.mask.any() else None


def _column(report: Report, text: str) -> Any:
    found = selection(report, text)
    assert found is not None
    return pd.Categorical.from_codes((~found.mask).astype("i1"), pd.Index([INSIDE, REST]))


def by_selection(view: View) -> Derived:
    kind, _, rest = view.select.partition(":")
    is_of_people = kind == "group" and PROBE_GROUPS.isdisjoint(json.loads(rest))
    return Derived(_column, view.select, "selection", sorts_probes=not is_of_people)


def within(report: Report, view: View, question: str, *by: str | Derived, **keys: Any) -> list[Row]:
    """`ask`, for the selection if there is one."""
    if not view.select:
        return ask(report, question, *by, **keys)
    return [
        row for row in ask(report, question, by_selection(view), *by, **keys) if row["selection"] == INSIDE
    ]


def chosen_samples(report: Report, view: View) -> np.ndarray:
    """The positions of the view's samples in `report.samples`."""
    own, found = positions(report, view.model, view.dataset), selection(report, view.select)
    return own[found.mask[own]] if found else own


def against_rest(
    report: Report, view: View, question: str, *also: Derived, **keys: Any
) -> dict[str, list[Row]]:
    """Rows for the selection and for the rest."""
    return _by_label(ask(report, question, by_selection(view), *also, **keys), "selection")


def split(report: Report, view: View, question: str, *also: Derived, **keys: Any) -> dict[str, list[Row]]:
    """Rows for each group of the view's attribute, and for a selection that is none of them.

    Without an attribute they are for the selection and the rest, or else for everyone.
    """
    chosen = selection(report, view.select)
    if view.by in ("", UNGROUPED):
        if chosen:
            return against_rest(report, view, question, *also, **keys)
        rows = ask(report, question, *also, **keys)
        return {EVERYONE: rows} if rows else {}
    groups = _by_label(ask(report, question, view.by, *also, **keys), view.by)
    if chosen and chosen.attribute != view.by and (rows := within(report, view, question, *also, **keys)):
        return {INSIDE: rows} | groups
    return groups


def split_name(report: Report, view: View) -> str:
    """What `split` divides the samples by, for a title."""
    chosen = selection(report, view.select)
    if view.by in ("", UNGROUPED):
        return "the selection and the rest" if chosen else ""
    return wording.spaced(view.by)


def _by_label(rows: list[Row], column: str) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(str(row[column]), []).append(row)
    return groups
