"""Findings on clean gaps between datasets and between groups."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from auditkit import stats
from auditkit.core.caveats import Code, has_caveat
from auditkit.core.conditions import CLEAN
from auditkit.report.attributes import Omission, omissions
from auditkit.report.evidence import Quantity
from auditkit.report.finding import (
    CRITICAL_HARM,
    Finding,
    among,
    gap_severity,
    gap_text,
    harm,
    higher,
    provisional,
    quoting,
)
from auditkit.report.findings.clean import overall
from auditkit.report.findings.contrasts import Contrast, losses, samples_of, within_dataset
from auditkit.report.findings.episodes import ALARM_ERRORS
from auditkit.report.findings.problems import Symptom
from auditkit.report.groups import MISSING, Grouping, group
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


def episodes_first(report: Results, rows: list[Row]) -> list[Row]:
    """What an alarm does matters more than the frames behind it."""
    return sorted(rows, key=lambda row: not report.definitions[row["metric"]].over_time)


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


def _class_mix(report: Results, gaps: pd.DataFrame, by: str | None) -> Iterator[Symptom]:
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
        keys = {
            "dataset": row["dataset"],
            "metric": metric.name,
            **({"by": by, "group": row[by]} if by else {}),
        }
        finding = Finding(text, "class mix", "warning", keys, **quoting(metric, row, Quantity.GAP))
        yield Symptom(finding, ("class mix",))


def between_datasets(report: Results, model: str) -> Iterator[Symptom]:
    gaps = report.gaps(model=model, condition=CLEAN)
    rows = harms(report, gaps)
    for worst in first_of_each(rows, "dataset"):
        own = [row for row in rows if row["dataset"] == worst["dataset"]]
        if worst["harm"] < 0:  # it is the reference that does badly
            worst = own[-1]
        # The alarm or the headline metric leads, unless it improves while another worsens.
        same_way = (
            row
            for row in episodes_first(report, own)
            if row["harm"] * worst["harm"] > 0
            and (row["metric"] == report.task.headline or report.definitions[row["metric"]].over_time)
        )
        yield _dataset_gap(report, model, next(same_way, worst), worst)
    yield from _class_mix(report, gaps, None)


def _dataset_gap(report: Results, model: str, lead: Row, worst: Row) -> Symptom:
    reference, metric = report.audits[model].reference, report.definitions[lead["metric"]]
    text = (
        f"On {lead['dataset']}, {compared(report, lead, f'on {reference}')}.{_terms(report, lead, reference)}"
    )
    if worst is not lead:
        other = report.definitions[worst["metric"]]
        text += (
            f" The {other.label} is {other.text(worst['value'])}, against {other.text(worst['other'])}."
            f"{_terms(report, worst, reference)}"
        )
    weak, strong = (lead["dataset"], reference) if lead["harm"] > 0 else (reference, lead["dataset"])
    weight = abs(worst["harm"])
    finding = Finding(
        text + provisional(lead),
        "dataset gap",
        gap_severity(weight, lead),
        {"dataset": lead["dataset"], "metric": metric.name},
        weight=weight,
        title=f"{higher(metric)} {metric.label} on {weak} than on {strong}",
        next_step=f"Find what sets {weak} apart, such as its camera, light or framing, and train on data like it.",
        **quoting(metric, lead, Quantity.GAP),
    )
    loss = losses(report, model, report.definitions[worst["metric"]])
    contrast = Contrast(loss, samples_of(report, model, weak), samples_of(report, model, strong))
    return Symptom(
        finding, (("dataset", weak),), contrast, (overall(weak),) if weight >= CRITICAL_HARM else ()
    )


def _terms(report: Results, gap: Row, reference: str) -> str:
    """Says so if a gap's sides were put on equal terms, as then they differ from the datasets' own values."""
    metric, names = report.definitions[gap["metric"]], [gap["dataset"], reference]
    rows = report.metrics(model=gap["model"], dataset=names, condition=CLEAN, metric=metric.name)
    own = rows.set_index("dataset")["value"][names].tolist()
    if np.allclose(own, [gap["value"], gap["other"]]):
        return ""
    measured = " and ".join(f"{metric.text(value)} on {name}" for value, name in zip(own, names, strict=True))
    return f" These are at equal gallery size; with each dataset's own gallery, they are {measured}."


def group_contrast(report: Results, row: Row, grouping: Grouping) -> Contrast:
    """The group of a table's row against the rest of its dataset, on the row's metric and condition."""
    [by], metric = grouping.columns, report.definitions[row["metric"]]
    loss = losses(report, row["model"], metric, row["condition"], row["level"])
    chosen = grouping.codes == grouping.labels.index({by: row[by]})
    # A group that fails in both classes must not seem the weaker cause because its finding quotes one of them.
    every_class = losses(
        report, row["model"], replace(metric, true_class=None), row["condition"], row["level"]
    )
    return replace(
        within_dataset(report, row["model"], row["dataset"], loss, chosen), every_class=every_class
    )


def by_attribute(report: Results, row: Row, by: str) -> tuple[str, str, bool]:
    """The cause of a gap between groups. Letting impostors in is another problem than turning people away."""
    return "attribute", by, report.definitions[row["metric"]].counts_impostors


def _worse_groups(report: Results, gaps: pd.DataFrame, grouping: Grouping) -> Iterator[Symptom]:
    """Each group's most severe gap. One in false matches, by which recognisers are compared, is always named too."""
    worse, [by] = [row for row in harms(report, gaps) if row["harm"] > 0], grouping.columns
    for dataset in report.datasets:
        own = [row for row in worse if row["dataset"] == dataset]
        groups = first_of_each(episodes_first(report, own), by)
        false_matches = [row for row in own if row["metric"] == "fmr"]
        alarms = [[row for row in own if row["metric"] == name][:LISTED] for name in ALARM_ERRORS]
        # A group that has a finding on one of the alarm's two errors needs none on a lesser metric.
        named = {row[by] for rows in alarms for row in rows}
        others = [row for row in groups[:LISTED] if row[by] not in named]
        for row in first_of_each([*alarms[0], *alarms[1], *others, *false_matches[:LISTED]], by, "metric"):
            metric, where = report.definitions[row["metric"]], among(by, row[by])
            text = f"On {dataset}, {where}, {compared(report, row, 'for the rest')}."
            if len(groups) > LISTED:
                text += f" In all, {len(groups)} groups by {by} do worse than the rest."
            finding = Finding(
                text + provisional(row),
                "group gap",
                gap_severity(row["harm"], row),
                {"dataset": dataset, "metric": metric.name, "by": by, "group": row[by]},
                weight=row["harm"],
                title=f"{higher(metric)} {metric.label} {where}",
                next_step=f"Look at the errors {where}, and train on more such images.",
                **quoting(metric, row, Quantity.GAP),
            )
            cause = by_attribute(report, row, by)
            # Missing one group's episodes is another problem than waking another group for nothing.
            own_cause = (*cause, metric.name) if metric.name in ALARM_ERRORS else cause
            yield Symptom(finding, (own_cause,), group_contrast(report, row, grouping), (cause,))


def between_groups(report: Results, model: str) -> Iterator[Symptom]:
    for by in report.attributes:
        gaps = report.gaps(by, model=model, condition=CLEAN)
        yield from _worse_groups(report, gaps, group(report.samples, by))
        yield from _class_mix(report, gaps, by)


def not_compared(report: Results, model: str) -> Iterator[Symptom]:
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
            gaps = report.gaps(values, model=model, condition=CLEAN)
            yield from _worse_groups(report, gaps, group(samples, values))
            text = (
                f"{name} has {own[name].nunique():,} values, so it was compared on clean images only: each of the "
                f"{len(common)} commonest that {stats.MIN_PEOPLE} people share, and any others as one group."
            )
            yield Symptom(Finding(text, "skipped", "note"))
    for omission in Omission:
        if left := [name for name in omitted if omitted[name] is omission]:
            more = f" and {len(left) - MOST_NAMED} more" if len(left) > MOST_NAMED else ""
            text = f"No groups were compared by {', '.join(left[:MOST_NAMED])}{more}, as {omission.value}"
            if omission is Omission.MANY_VALUES:
                text += f" and no {stats.MIN_PEOPLE} people share one. gaps(by=...) compares any attribute"
            yield Symptom(Finding(f"{text}.", "skipped", "note"))


def _common_values(samples: pd.DataFrame, name: str) -> list[Any]:
    """Those that have enough people for a test."""
    people = samples.groupby(name, observed=True)["unit"].nunique()
    return people[people >= stats.MIN_PEOPLE].nlargest(MOST_SCREENED).index.tolist()
