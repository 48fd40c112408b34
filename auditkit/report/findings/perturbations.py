"""Findings on attacks and corruptions."""

from collections.abc import Hashable, Iterator

import pandas as pd

from auditkit.core.caveats import Code, has_caveat
from auditkit.core.conditions import CLEAN, NOT_ATTACKS
from auditkit.report.blocks import KEYS, Block
from auditkit.report.evidence import Quantity
from auditkit.report.finding import (
    CRITICAL_HARM,
    HIDES,
    Finding,
    Quoted,
    among,
    harm,
    higher,
    level_text,
    provisional,
    quoting,
    spaced,
)
from auditkit.report.findings.clean import error_metrics
from auditkit.report.findings.gaps import LISTED, by_attribute, compared, first_of_each, group_contrast, harms
from auditkit.report.findings.kinds import evidence_for
from auditkit.report.findings.problems import Symptom
from auditkit.report.gaps import gap_table, group_gaps, tested, widening
from auditkit.report.groups import Grouping, group
from auditkit.report.results import Results
from auditkit.report.schema import Row
from auditkit.tasks import Metric
from auditkit.tasks.score_table import NO_FACE

COLLAPSE = 0.25
MOSTLY = 1 - COLLAPSE  # the clean error rate over which no attack can show a collapse
MODERATE = 3  # the highest severity at which a corruption's harm can be critical


def _changes(report: Results, model: str, conditions: pd.DataFrame) -> list[Row]:
    """For each of these blocks, the change in each metric that an attack can search for.

    An alarm's metrics come first, and then the headline.
    """
    conditions = conditions[conditions["model"] == model]
    if conditions.empty:
        return []
    metrics = report.tasks[model].metrics
    order = [metric.name for metric in metrics if metric.over_time]
    order += [report.task.headline, *(metric.name for metric in metrics if metric.events)]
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
    norm, name = row["norm"].replace("inf", "∞"), spaced(row["condition"])
    if row["kind"] == "worst":
        name = f"the worst {norm} attack" if row["white_box"] else f"an {norm} attack without gradients"
    return f"{name} at {level_text(row['level'], row['kind'], row['norm'])}"


def _severity(row: Row) -> float:
    return row["level"] if row["kind"] == "corruption" else 3


def _keys(row: Row) -> Row:
    return {key: row[key] for key in (*KEYS, "metric")}


def perturbation_causes(report: Results, model: str, dataset: str, condition: str) -> list[Hashable]:
    """The causes of an uneven result under a condition. That a model can be fooled is one problem."""
    attacked = any(each.is_attack for each in report.conditions_of(model, dataset) if each.name == condition)
    return [("attack", False)] if attacked else [("condition", condition)]


def _quoted(report: Results, row: Row, sure: bool) -> Quoted:
    quoted = quoting(report.definitions[row["metric"]], row, Quantity.DROP)
    return {"figure": quoted["figure"], "provisional": quoted["provisional"] or not sure}


def _mostly_wrong(metric: Metric, row: Row) -> bool:
    return metric.percent and (1 - row["clean"] if metric.higher_is_better else row["clean"]) > MOSTLY


def _nothing_to_break(report: Results, row: Row, change: str) -> Finding:
    """That an attack adds little to a model's errors is no sign of robustness if few samples were right."""
    return Finding(
        f"{change}. So few samples are right when clean that this says nothing of robustness.",
        "attack",
        "note",
        _keys(row),
        title=f"Too many clean errors to judge {row['condition']}",
        next_step="Lower the errors on clean images, and attack the model again.",
        **_quoted(report, row, sure=True),
    )


def attacks(report: Results, model: str) -> Iterator[Symptom]:
    rows = _changes(report, model, report.conditions[~report.conditions["kind"].isin(NOT_ATTACKS)])
    covered = {(row["dataset"], row["norm"]) for row in rows if row["kind"] == "worst"}
    for own in _by(rows, "dataset", "condition"):
        last = _most_informative(max(_by(own, "level"), key=lambda block: block[0]["level"]))
        if last["kind"] not in ("worst", "aimed", "masked") and (last["dataset"], last["norm"]) in covered:
            continue
        metric = report.definitions[last["metric"]]
        harmed = [row for row in own if row["metric"] == last["metric"] and _harmful(row)]
        harmed.sort(key=lambda row: row["level"])
        if not harmed and not last["reliable"] and last["white_box"]:
            continue
        first = next((row for row in harmed if row["harm"] >= CRITICAL_HARM), last)
        text = (
            f"On {last['dataset']}, {_at(first)} takes the {metric.label} from {metric.text(first['clean'])} "
            f"to {metric.text(first['value'])}"
        )
        if first["value"] != last["value"]:
            text += f", and at {level_text(last['level'], last['kind'], last['norm'])} to {metric.text(last['value'])}"
        if not harmed and _mostly_wrong(metric, last):
            yield Symptom(_nothing_to_break(report, last, text))
            continue
        text += "." if harmed else ", which is within chance. A stronger attack may do more."
        sure = not harmed or any(row["significant"] for row in harmed)
        title = "Small deliberate changes let impostors in" if metric.counts_impostors else ""
        # Nearly every network breaks under attack, so this ranks below a failure that needs no attacker.
        finding = Finding(
            text + (provisional(first) if sure else _caveat(last)),
            "attack",
            "warning" if harmed else "note",
            _keys(first),
            weight=1 + first["harm"] if harmed else 0,
            title=title if harmed else f"No harm is shown under {last['condition']}",
            next_step="" if harmed else "Try a stronger attack before you call the model robust.",
            **_quoted(report, first, sure),
        )
        yield Symptom(finding, (("attack", metric.counts_impostors),))


def _mildest_first(row: Row) -> tuple[bool, bool, float, float]:
    """Sure harm first, and of that the grave harm at the mildest severity: the harshest levels break any model."""
    grave = row["harm"] >= CRITICAL_HARM
    return not row["significant"], not grave, _severity(row) if grave else 0, -row["harm"]


def _is_critical(row: Row) -> bool:
    return row["significant"] and row["harm"] >= 2 * CRITICAL_HARM and _severity(row) <= MODERATE


def _corruption(report: Results, worst: list[Row]) -> Symptom:
    """One finding on a dataset's harmful conditions, given the mildest harmful level of each."""
    lead, metric = worst[0], report.definitions[worst[0]["metric"]]
    text = (
        f"On {lead['dataset']}, the {metric.label} goes from {metric.text(lead['clean'])} to "
        f"{metric.text(lead['value'])} under {_at(lead)}.{_caveat(lead)}"
    )
    if others := [_at(row) + ("" if row["significant"] else " (provisional)") for row in worst[1:LISTED]]:
        text += f" In all, {len(worst)} conditions do harm, among them {' and '.join(others)}."
    finding = Finding(
        text,
        "corruption",
        "critical" if any(map(_is_critical, worst)) else "warning",
        _keys(lead),
        weight=1 + lead["harm"] + (6 - _severity(lead) if lead["harm"] >= CRITICAL_HARM else 0),
        title=f"{higher(metric)} {metric.label} under {spaced(lead['condition'])}",
        next_step=(
            "If the camera can meet this condition, train with it, or have the system detect it and warn."
        ),
        also=[evidence_for(report, Quantity.DROP, _keys(row)) for row in worst[1:] if _is_critical(row)],
        **_quoted(report, lead, lead["significant"]),
    )
    return Symptom(finding, ("corruption", ("condition", lead["condition"])))


def corruptions(report: Results, model: str) -> Iterator[Symptom]:
    natural = report.conditions[report.conditions["kind"].isin(["corruption", "noise"])]
    rows = [_most_informative(block) for block in _by(_changes(report, model, natural), *KEYS)]
    harmful = sorted((row for row in rows if _harmful(row) and row["headline"]), key=_mildest_first)
    for own in _by(harmful, "dataset"):
        yield _corruption(report, first_of_each(own, "condition"))
    hiding = first_of_each(sorted((row for row in rows if not row["headline"]), key=_severity), "condition")
    if hiding:
        listed = ", ".join(f"{spaced(row['condition'])} from severity {row['level']:g}" for row in hiding)
        text = f"Left out of the findings, as they may hide the evidence for the task: {listed}."
        yield Symptom(Finding(text, "hidden evidence", "note"))


def _acted_on(block: Block) -> list[str]:
    """The metrics of each kind of error. The others, such as accuracy or an area, mostly repeat them."""
    task = block.task
    errors = [each.name for each in error_metrics(task)] + [each.name for each in task.user_metrics]
    return [
        metric.name
        for metric in block.metrics()
        if metric.name in errors
        or metric.over_time
        or (block.event in metric.events and not metric.mixes_classes)
        or (metric.name == task.headline and not metric.mixes_classes)
        or (metric.name == NO_FACE.name and block.trials["no_face"].any())
    ]


def _perturbed_gaps(report: Results, blocks: list[Block]) -> Iterator[tuple[Grouping, list[Row]]]:
    """For each attribute, the groups that do worse. All these tests are one Holm family."""
    names = [*report.attributes, *(["weak_region"] if report.weak_regions() else [])]
    groupings = [group(report.samples, by) for by in names]
    found = [
        [row for block in blocks for row in group_gaps([block], grouping, _acted_on(block))]
        for grouping in groupings
    ]
    family = [row for rows in found for row in rows]
    for grouping, rows in zip(groupings, found, strict=True):
        gaps = harms(report, gap_table(tested(rows, family), grouping))
        yield grouping, [row for row in gaps if row["harm"] > 0]


def widened_gaps(report: Results, model: str) -> Iterator[Symptom]:
    own = (block for block in report.blocks if block.model == model and block.kind != CLEAN)
    blocks = {tuple(block.keys.values()): block for block in own if block.under.headline}
    if not blocks:
        return
    about = {tuple(row[key] for key in KEYS): row for row in report.conditions.to_dict("records")}
    for grouping, worse in _perturbed_gaps(report, list(blocks.values())):
        [by], widened = grouping.columns, []
        for row in worse:
            block, metric = blocks[tuple(row[key] for key in KEYS)], report.definitions[row["metric"]]
            if by == "weak_region" and not row[by]:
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
            finding = Finding(
                text + provisional(row),
                "widened gap",
                "warning",
                _keys(row) | {"by": by, "group": row[by]},
                weight=row["harm"] / 2,
                title=f"More harm from {spaced(row['condition'])} {among(by, row[by])}",
                next_step=f"Train with {spaced(row['condition'])} on images {among(by, row[by])}.",
                **quoting(report.definitions[row["metric"]], row, Quantity.GAP),
            )
            causes = perturbation_causes(report, model, row["dataset"], row["condition"])
            contrast = group_contrast(report, row, grouping)
            yield Symptom(finding, (by_attribute(report, row, by), *causes), contrast)
