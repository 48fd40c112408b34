"""Findings on clean gaps between datasets and between groups."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from auditkit import stats
from auditkit.core.caveats import Code, has_caveat
from auditkit.core.conditions import CLEAN
from auditkit.report.attributes import Omission, omissions
from auditkit.report.finding import Finding, among, gap_text, harm, provisional, severity_for
from auditkit.report.groups import MISSING
from auditkit.report.results import Results
from auditkit.report.schema import Row

LISTED = 3  # of the groups, or conditions, that show one fault on one dataset
MOST_SCREENED = 100  # values of an attribute that has too many to compare in full
MOST_NAMED = 8  # attributes in one note
RARE = "(rare values)"


def harms(report: Results, gaps: pd.DataFrame) -> list[Row]:
    """The significant gaps that the class mix does not explain, each with its `harm`, the most severe first."""
    rows = gaps[gaps["significant"] & ~gaps["class_mix"]].to_dict("records")
    # Where faces are lost, the rates that count them tell the true story.
    rows = [row for row in rows if not has_caveat(row, Code.UNDETECTED_FACES)]
    weighed = [r | {"harm": harm(report.definitions[r["metric"]], r["difference"], r["other"])} for r in rows]
    return sorted(weighed, key=lambda row: -row["harm"])


def first_of_each(rows: list[Row], *keys: str) -> list[Row]:
    firsts: dict[tuple[Any, ...], Row] = {}
    for row in rows:
        firsts.setdefault(tuple(row[key] for key in keys), row)
    return list(firsts.values())


def compared(report: Results, row: Row, other: str) -> str:
    metric = report.definitions[row["metric"]]
    return (
        f"the {metric.label} is {metric.text(row['value'])}, against {metric.text(row['other'])} {other}: "
        f"{'worse' if row['harm'] > 0 else 'better'} by {gap_text(metric, row['difference'], row['low'], row['high'])}"
    )


def _class_mix(report: Results, gaps: pd.DataFrame, by: str | None) -> Iterator[Finding]:
    for row in first_of_each(gaps[gaps["class_mix"]].sort_values("difference").to_dict("records"), "dataset"):
        metric = report.definitions[row["metric"]]
        between = (
            f"{by} = {row[by]} and the rest of {row['dataset']}"
            if by
            else f"{row['dataset']} and the reference"
        )
        text = (
            f"The class mix explains the gap in {metric.label} between {between}: it is "
            f"{100 * row['difference']:+.1f} points as measured, and {100 * row['within_class']:+.1f} at one mix "
            "of classes. Read the balanced accuracy instead."
        )
        yield Finding(
            text, "class mix", "warning", {"dataset": row["dataset"], "metric": metric.name, "by": by}
        )


def between_datasets(report: Results, model: str) -> Iterator[Finding]:
    gaps = report.gaps(model=model, condition=CLEAN)
    rows = harms(report, gaps)
    for worst in first_of_each(rows, "dataset"):
        own = [row for row in rows if row["dataset"] == worst["dataset"]]
        # The headline metric leads, unless it improves while another worsens.
        same_way = (
            row for row in own if row["metric"] == report.task.headline and row["harm"] * worst["harm"] > 0
        )
        lead, other = next(same_way, worst), f"on {report.audits[model].reference}"
        text = f"On {lead['dataset']}, {compared(report, lead, other)}."
        if worst is not lead and worst["harm"] > 0:
            metric = report.definitions[worst["metric"]]
            text += f" The {metric.label} goes from {metric.text(worst['other'])} to {metric.text(worst['value'])}."
        severity = severity_for(worst["harm"]) if lead["harm"] > 0 else "warning"
        keys = {"dataset": lead["dataset"], "metric": lead["metric"]}
        yield Finding(text + provisional(lead), "dataset gap", severity, keys, weight=abs(worst["harm"]))
    yield from _class_mix(report, gaps, None)


def _worse_groups(report: Results, gaps: pd.DataFrame, by: str) -> Iterator[Finding]:
    """Each group's most severe gap. One in false matches, by which recognisers are compared, is always named too."""
    worse = [row for row in harms(report, gaps) if row["harm"] > 0]
    for dataset in report.datasets:
        own = [row for row in worse if row["dataset"] == dataset]
        groups = first_of_each(own, by)
        false_matches = [row for row in own if row["metric"] == "fmr"]
        for row in first_of_each([*groups[:LISTED], *false_matches[:LISTED]], by, "metric"):
            text = f"On {dataset}, {among(by, row[by])}, {compared(report, row, 'for the rest')}."
            if len(groups) > LISTED and row is groups[0]:
                text += f" In all, {len(groups)} groups by {by} do worse than the rest."
            keys = {"dataset": dataset, "metric": row["metric"], "by": by, "group": row[by]}
            yield Finding(
                text + provisional(row), "group gap", severity_for(row["harm"]), keys, weight=row["harm"]
            )


def between_groups(report: Results, model: str) -> Iterator[Finding]:
    for by in report.attributes:
        gaps = report.gaps(by, model=model, condition=CLEAN)
        yield from _worse_groups(report, gaps, by)
        yield from _class_mix(report, gaps, by)


def not_compared(report: Results, model: str) -> Iterator[Finding]:
    """Why each remaining attribute is not compared in full, and the gaps by those that have many values."""
    names, samples = report.audits[model].attributes, report.samples
    omitted = omissions(samples, names)
    own = samples[samples["model"] == model]
    for name in names:
        if name not in omitted and own.groupby("dataset")[name].nunique(dropna=False).max() == 1:
            omitted[name] = Omission.CONSTANT
        elif omitted.get(name) is Omission.MANY_VALUES and (common := _common_values(own, name)):
            del omitted[name]
            values = samples[name].where(samples[name].isin(common), RARE).mask(samples[name].isna(), MISSING)
            yield from _worse_groups(report, report.gaps(values, model=model, condition=CLEAN), name)
            text = (
                f"{name} has {own[name].nunique():,} values, so it was compared on clean images only: each of the "
                f"{len(common)} commonest that {stats.MIN_PEOPLE} people share, and any others as one group."
            )
            yield Finding(text, "skipped", "note")
    for omission in Omission:
        if left := [name for name in omitted if omitted[name] is omission]:
            more = f" and {len(left) - MOST_NAMED} more" if len(left) > MOST_NAMED else ""
            text = f"No groups were compared by {', '.join(left[:MOST_NAMED])}{more}, as {omission.value}"
            if omission is Omission.MANY_VALUES:
                text += f" and no {stats.MIN_PEOPLE} people share one. gaps(by=...) compares any attribute"
            yield Finding(f"{text}.", "skipped", "note")


def _common_values(samples: pd.DataFrame, name: str) -> list[Any]:
    """Those that have enough people for a test."""
    people = samples.groupby(name, observed=True)["unit"].nunique()
    return people[people >= stats.MIN_PEOPLE].nlargest(MOST_SCREENED).index.tolist()
