"""Findings on clean gaps between datasets and between groups."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pandas as pd

from auditkit import stats
from auditkit.report.blocks import CLEAN, LOST_FACES
from auditkit.report.finding import Finding, among, gap_text, gravity, harm, provisional
from auditkit.report.groups import MOST_VALUES, describes

if TYPE_CHECKING:
    from auditkit.report.core import Report

Row = dict[Any, Any]
LISTED = 3  # of the groups, or conditions, that show one fault on one dataset
SETTLED = 0.2  # the width of a rate's interval at which a group can be judged


def harms(report: "Report", gaps: pd.DataFrame) -> list[Row]:
    """The significant gaps that the class mix does not explain, each with its `harm`, the gravest first."""
    rows = gaps[gaps["significant"] & ~gaps["class_mix"]].to_dict("records")
    # Where faces are lost, the rates that count them tell the true story.
    rows = [row for row in rows if LOST_FACES not in row["reason"]]
    weighed = [r | {"harm": harm(report.definitions[r["metric"]], r["difference"], r["other"])} for r in rows]
    return sorted(weighed, key=lambda row: -row["harm"])


def first_of_each(rows: list[Row], *keys: str) -> list[Row]:
    firsts: dict[tuple[Any, ...], Row] = {}
    for row in rows:
        firsts.setdefault(tuple(row[key] for key in keys), row)
    return list(firsts.values())


def compared(report: "Report", row: Row, other: str) -> str:
    metric = report.definitions[row["metric"]]
    return (
        f"the {metric.label} is {metric.text(row['value'])}, against {metric.text(row['other'])} {other}: "
        f"{'worse' if row['harm'] > 0 else 'better'} by {gap_text(metric, row['difference'], row['low'], row['high'])}"
    )


def _class_mix(report: "Report", gaps: pd.DataFrame, by: str | None) -> Iterator[Finding]:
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


def between_datasets(report: "Report", model: str) -> Iterator[Finding]:
    gaps = report.gaps(model=model, condition=CLEAN)
    rows = harms(report, gaps)
    for gravest in first_of_each(rows, "dataset"):
        own = [row for row in rows if row["dataset"] == gravest["dataset"]]
        # The headline figure leads, unless it improves while another worsens.
        same_way = (
            row for row in own if row["metric"] == report.task.headline and row["harm"] * gravest["harm"] > 0
        )
        lead, other = next(same_way, gravest), f"on {report.audits[model]['reference']}"
        text = f"On {lead['dataset']}, {compared(report, lead, other)}."
        if gravest is not lead and gravest["harm"] > 0:
            metric = report.definitions[gravest["metric"]]
            text += f" The {metric.label} goes from {metric.text(gravest['other'])} to {metric.text(gravest['value'])}."
        severity = gravity(gravest["harm"]) if lead["harm"] > 0 else "warning"
        keys = {"dataset": lead["dataset"], "metric": lead["metric"]}
        yield Finding(text + provisional(lead), "dataset gap", severity, keys, weight=abs(gravest["harm"]))
    yield from _class_mix(report, gaps, None)


def between_groups(report: "Report", model: str) -> Iterator[Finding]:
    for by in report.attributes:
        gaps = report.gaps(by, model=model, condition=CLEAN)
        worse = first_of_each([row for row in harms(report, gaps) if row["harm"] > 0], "dataset", by)
        for dataset in report.datasets:
            own = [row for row in worse if row["dataset"] == dataset]
            for row in own[:LISTED]:
                text = f"On {dataset}, {among(by, row[by])}, {compared(report, row, 'for the rest')}."
                if len(own) > LISTED and row is own[0]:
                    text += f" In all, {len(own)} groups by {by} do worse than the rest."
                keys = {"dataset": dataset, "metric": row["metric"], "by": by, "group": row[by]}
                yield Finding(
                    text + provisional(row), "group gap", gravity(row["harm"]), keys, weight=row["harm"]
                )
        yield from _class_mix(report, gaps, by)


def not_compared(report: "Report", model: str) -> Iterator[Finding]:
    names = report.audits[model]["attributes"]
    left = [name for name in names if name not in report.attributes and describes(report.samples[name])]
    few = [name for name in left if report.samples[name].nunique() <= MOST_VALUES]
    for own, text in (
        (
            [name for name in left if name not in few],
            "No gaps were looked for by {}, as the values are many.",
        ),
        (few, "The groups by {} are not shown, as the values look like names or paths."),
    ):
        if own:
            yield Finding(
                f"{text.format(', '.join(own))} gaps(by=...) compares any attribute.", "skipped", "note"
            )
    # Values that only look like names must not take a real gap with them.
    for by in few:
        worse = [
            row for row in harms(report, report.gaps(by, model=model, condition=CLEAN)) if row["harm"] > 0
        ]
        for row in first_of_each(worse, "dataset"):
            text = f"On {row['dataset']}, for one value of {by}, {compared(report, row, 'for the rest')}."
            keys = {"dataset": row["dataset"], "metric": row["metric"]}
            yield Finding(
                text + provisional(row), "group gap", gravity(row["harm"]), keys, weight=row["harm"]
            )


def thin_groups(report: "Report", model: str) -> Iterator[Finding]:
    """Groups of which the audit can say little, so that silence about them is not taken for a pass."""
    metric = report.definitions[report.task.headline]
    metric = metric if metric.percent else next(each for each in report.task.metrics if each.percent)
    for by in report.attributes:
        rows = report.metrics(by, model=model, condition=CLEAN, metric=metric.name)
        rows = rows[rows.groupby("dataset")[by].transform("size") > 1].assign(
            width=rows["high"] - rows["low"]
        )
        thin = rows[
            (rows["subjects"] < stats.MIN_PEOPLE) | ((rows["width"] > SETTLED) & (rows["subjects"] < 30))
        ]
        gaps = report.gaps(by, model=model, condition=CLEAN)
        shown = {(row["dataset"], row[by]) for row in gaps[gaps["significant"]].to_dict("records")}
        thin = thin.loc[[key not in shown for key in zip(thin["dataset"], thin[by], strict=True)]]
        for dataset, groups in thin.groupby("dataset", sort=False):
            row = groups.sort_values("width").to_dict("records")[-1]
            more = max(stats.people_needed(row["subjects"], row["width"], SETTLED), 1)
            others = f" ({len(groups) - 1} more of its groups too)" if len(groups) > 1 else ""
            text = (
                f"On {dataset}, there is too little evidence {among(by, row[by])}{others}: with "
                f"{row['subjects']} {'person' if row['subjects'] == 1 else 'people'}, the {metric.label} may be "
                f"anywhere from {metric.text(row['low'])} to {metric.text(row['high'])}. About {more} more "
                f"would settle it to within {50 * SETTLED:.0f} points."
            )
            keys = {"dataset": dataset, "metric": metric.name, "by": by, "group": row[by]}
            yield Finding(
                text, "thin group", "warning" if row["subjects"] < stats.MIN_PEOPLE else "note", keys
            )
