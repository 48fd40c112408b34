"""Findings on attacks and corruptions."""

from collections.abc import Iterator

import pandas as pd

from auditkit.core.caveats import Code, has_caveat
from auditkit.core.conditions import CLEAN, NOT_ATTACKS
from auditkit.report.blocks import KEYS
from auditkit.report.finding import (
    CRITICAL_HARM,
    HIDES,
    Finding,
    among,
    harm,
    level_text,
    provisional,
    severity_for,
)
from auditkit.report.findings.gaps import LISTED, compared, first_of_each, harms
from auditkit.report.gaps import widening
from auditkit.report.groups import group
from auditkit.report.results import Results
from auditkit.report.schema import Row

COLLAPSE = 0.25


def _changes(report: Results, model: str, conditions: pd.DataFrame) -> list[Row]:
    """For each of these blocks, the change in each metric that an attack can search for, the headline first."""
    conditions = conditions[conditions["model"] == model]
    if conditions.empty:
        return []
    order = [report.task.headline, *(metric.name for metric in report.task.metrics if metric.events)]
    changes = report.degradation(model=model, condition=conditions["condition"].unique(), metric=order)
    changes = changes.merge(conditions.drop(columns=["reason", "caveats"]), on=KEYS)
    rows = [
        row | {"harm": harm(report.definitions[row["metric"]], row["absolute"], row["clean"])}
        for row in changes.to_dict("records")
        if not has_caveat(row, Code.UNDETECTED_FACES, Code.IMPOSTORS_NOT_ATTACKED)
    ]
    return sorted(rows, key=lambda row: order.index(row["metric"]))


def _harmful(row: Row) -> bool:
    """A collapse counts even where the people are too few for a test."""
    return row["harm"] >= COLLAPSE or (row["significant"] and row["harm"] > 0)


def _most_informative(rows: list[Row]) -> Row:
    """Of one block's changes, the first, unless it hides a far greater one, as accuracy does for a rare class."""
    first = rows[0]
    greatest = max((row for row in rows if _harmful(row)), key=lambda row: row["harm"], default=first)
    hidden = greatest["harm"] >= CRITICAL_HARM and (
        not _harmful(first) or greatest["harm"] > HIDES * first["harm"]
    )
    return greatest if hidden else first


def _by(rows: list[Row], *keys: str) -> list[list[Row]]:
    parts: dict[tuple[object, ...], list[Row]] = {}
    for row in rows:
        parts.setdefault(tuple(row[key] for key in keys), []).append(row)
    return list(parts.values())


def _caveat(row: Row) -> str:
    if row["significant"] or not row["reliable"]:
        return provisional(row)
    return f" This is provisional: {row['subjects']} people are too few to say how far it holds for others."


def _at(row: Row) -> str:
    name = (
        f"the worst {row['norm'].replace('inf', '∞')} attack" if row["kind"] == "worst" else row["condition"]
    )
    return f"{name} at {level_text(row['level'], row['kind'], row['norm'])}"


def _severity(row: Row) -> float:
    return row["level"] if row["kind"] == "corruption" else 3


def _keys(row: Row) -> Row:
    return {key: row[key] for key in (*KEYS, "metric")}


def attacks(report: Results, model: str) -> Iterator[Finding]:
    rows = _changes(report, model, report.conditions[~report.conditions["kind"].isin(NOT_ATTACKS)])
    covered = {(row["dataset"], row["norm"]) for row in rows if row["kind"] == "worst"}
    for own in _by(rows, "dataset", "condition"):
        last = _most_informative(max(_by(own, "level"), key=lambda block: block[0]["level"]))
        if last["kind"] not in ("worst", "aimed", "masked") and (last["dataset"], last["norm"]) in covered:
            continue
        metric = report.definitions[last["metric"]]
        harmed = [row for row in own if row["metric"] == last["metric"] and _harmful(row)]
        harmed.sort(key=lambda row: row["level"])
        if not harmed and not last["reliable"]:
            continue
        first = next((row for row in harmed if row["harm"] >= CRITICAL_HARM), last)
        text = (
            f"On {last['dataset']}, {_at(first)} takes the {metric.label} from {metric.text(first['clean'])} "
            f"to {metric.text(first['value'])}"
        )
        if first["value"] != last["value"]:
            text += f", and at {level_text(last['level'], last['kind'], last['norm'])} to {metric.text(last['value'])}"
        text += "." if harmed else ", which is within chance. A stronger attack may do more."
        text += _caveat(last) if harmed and not any(row["significant"] for row in harmed) else ""
        # Nearly every network breaks under attack, so this ranks below a failure that needs no attacker.
        yield Finding(text, "attack", "warning" if harmed else "note", _keys(first), weight=first["harm"] / 4)


def corruptions(report: Results, model: str) -> Iterator[Finding]:
    natural = report.conditions[report.conditions["kind"].isin(["corruption", "noise"])]
    rows = [_most_informative(block) for block in _by(_changes(report, model, natural), *KEYS)]
    harmful = [row for row in rows if _harmful(row) and row["headline"]]
    # Grave harm at a mild severity comes first: the harshest levels break any model.
    harmful.sort(
        key=lambda row: (
            row["harm"] < CRITICAL_HARM,
            _severity(row) if row["harm"] >= CRITICAL_HARM else 0,
            -row["harm"],
        )
    )
    for dataset in report.datasets:
        own = [row for row in harmful if row["dataset"] == dataset]
        for name in dict.fromkeys(row["metric"] for row in own):
            worst, metric = (
                first_of_each([row for row in own if row["metric"] == name], "condition"),
                report.definitions[name],
            )
            listed = "; ".join(f"{metric.text(row['value'])} under {_at(row)}" for row in worst[:LISTED])
            more = f" In all, {len(worst)} conditions do harm." if len(worst) > LISTED else ""
            text = f"On {dataset}, the {metric.label} goes from {metric.text(worst[0]['clean'])} to {listed}.{more}"
            weight = worst[0]["harm"] / 2
            yield Finding(
                text + _caveat(worst[0]), "corruption", severity_for(weight), _keys(worst[0]), weight=weight
            )
    hiding = first_of_each(sorted((row for row in rows if not row["headline"]), key=_severity), "condition")
    if hiding:
        listed = ", ".join(f"{row['condition']} from severity {row['level']:g}" for row in hiding)
        text = f"Left out of the headline, as they may hide the evidence for the task: {listed}."
        yield Finding(text, "hidden evidence", "note")


def widened_gaps(report: Results, model: str) -> Iterator[Finding]:
    blocks = {tuple(b.keys.values()): b for b in report.blocks if b.model == model and b.kind != CLEAN}
    if not blocks:
        return
    about = {tuple(row[key] for key in KEYS): row for row in report.conditions.to_dict("records")}
    names = list(dict.fromkeys(block.condition for block in blocks.values()))
    for by in [*report.attributes, *(["weak_region"] if report.weak_regions() else [])]:
        grouping, widened = group(report.samples, by), []
        for row in harms(report, report.gaps(by, model=model, condition=names)):
            block, metric = blocks[tuple(row[key] for key in KEYS)], report.definitions[row["metric"]]
            if (
                row["harm"] <= 0
                or not about[tuple(block.keys.values())]["headline"]
                or (by == "weak_region" and not row[by])
            ):
                continue
            mask = grouping.codes[block.trials["sample"]] == grouping.labels.index({by: row[by]})
            added = widening(block.paired_within(grouping), mask, metric)
            if added and (added.high < 0 if metric.higher_is_better else added.low > 0):
                widened.append(row)
        for row in first_of_each(widened, "dataset", by):
            others = {r["condition"] for r in widened if (r["dataset"], r[by]) == (row["dataset"], row[by])}
            condition = _at(about[tuple(row[key] for key in KEYS)])
            text = (
                f"On {row['dataset']}, {condition} widens the gap {among(by, row[by])}: "
                f"{compared(report, row, 'for the rest')}."
            )
            if len(others) > 1:
                text += f" In all, {len(others)} conditions widen it."
            keys = _keys(row) | {"by": by, "group": row[by]}
            yield Finding(text + provisional(row), "widened gap", "warning", keys, weight=row["harm"] / 2)
