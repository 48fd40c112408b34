"""The figures that findings and checks quote, each marked in the table that it comes from."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from auditkit.core.conditions import CLEAN
from auditkit.core.errors import InputError
from auditkit.report import Report
from auditkit.report.evidence import TABLES, Evidence, KeyFigure, Quantity
from auditkit.report.findings.regions import HOLE
from auditkit.report.gaps import group_gaps
from auditkit.report.groups import group
from auditkit.report.schema import KEYS
from auditkit.views import wording
from auditkit.views.conditions import conditions
from auditkit.views.evidence import anchor, can_show, changes_from_file, decoded, encoded
from auditkit.views.intervals import Line, extent, scale
from auditkit.views.panel import Panel
from auditkit.views.queries import Row, ask, block, paired_with, positions
from auditkit.views.sections.faces import region_card
from auditkit.views.sections.groups import found_gaps
from auditkit.views.selection import regions
from auditkit.views.view import View, condition_key

MOST_UNQUOTED = 12  # rows that stand beside the quoted ones


def _table_of(evidence: Evidence) -> Evidence:
    """What the figures of one table share. Its rows are groups, or else levels, or else datasets."""
    if evidence.quantity not in TABLES:
        return evidence
    if evidence.by:
        return replace(evidence, group="")
    return replace(evidence, dataset="") if evidence.condition == CLEAN else replace(evidence, level=0.0)


def _rows(report: Report, table: Evidence, question: str) -> list[Row]:
    keys = {
        "model": table.model,
        "condition": table.condition,
        "metric": table.metric or report.task.headline,
    }
    keys |= {"dataset": table.dataset} if table.dataset else {}
    keys |= {"baseline": table.baseline} if question == "model_gaps" and table.baseline else {}
    return ask(report, question, *table.by, bins=table.bins, level=table.level if table.by else None, **keys)


def _differences(report: Report, table: Evidence) -> list[Row]:
    if table.quantity == Quantity.VALUE:
        return []
    if table.is_against_a_file:
        # No family of tests holds these, so the check's verdict says whether one is worse.
        return [row | {"significant": False} for row in changes_from_file(report, table)]
    if table.quantity != Quantity.GAP or table.condition == CLEAN or not table.by:
        return _rows(report, table, TABLES[table.quantity][0])
    # To call one of these worse would take the tests of every group under every condition, which takes seconds.
    scores = block(report, **{key: getattr(table, key) for key in KEYS})
    grouping = group(report.samples, table.by, dict(table.bins))
    return [
        row | {"significant": False, "class_mix": False}
        for row in group_gaps([scores], grouping, [table.metric])
    ]


def _condition_name(report: Report, model: str, row: Row) -> str:
    known = conditions(report, model, row["dataset"])
    return wording.condition_name(known[condition_key(row["condition"], row["level"])])


def _line(report: Report, table: Evidence, row: Row, gap: Row | None, quoted: Sequence[Evidence]) -> Line:
    metric = report.definitions[row["metric"]]
    if table.by:
        label = ", ".join(str(row[name]) for name in table.by)
    else:
        label = row["dataset"] if table.condition == CLEAN else _condition_name(report, table.model, row)
    marked = [anchor(encoded(each)) for each in quoted if each.is_of(row)]
    line = Line(label, row, gap, anchor=next(iter(marked), ""))
    if gap is None:
        return line
    figure = KeyFigure.of(metric, table.quantity, wording.difference(gap), gap["low"], gap["high"])
    # The two sides are on the samples, and at the gallery size, that both have; so they may differ from the dot.
    sides = f"{metric.text(gap['value'])} against {metric.text(gap['clean' if 'clean' in gap else 'other'])}"
    if table.quantity == Quantity.GAP and table.by and row["metric"] in found_gaps(report, row, table.by):
        line = replace(line, tone="bad")
    return replace(line, figure=figure, sides="" if math.isnan(gap["value"]) else sides)


def _table(report: Report, quoted: Sequence[Evidence]) -> Panel:
    table, first = _table_of(quoted[0]), quoted[0]
    metric, rows = report.definitions[table.metric or report.task.headline], _rows(report, table, "metrics")
    gaps = _differences(report, table)
    lines = [
        _line(report, table, row, gap, quoted)
        for row, gap in paired_with(rows, gaps, "dataset", "level", *table.by)
    ]
    left_out = {id(line) for line in [line for line in lines if not line.anchor][MOST_UNQUOTED:]}
    lines = [line for line in lines if id(line) not in left_out]
    against = {
        Quantity.GAP: "the rest" if table.by else report.audits[table.model].reference,
        Quantity.DROP: "clean",
        Quantity.REGRESSION: table.baseline or "the baseline",
    }.get(table.quantity)
    whom = " × ".join(map(wording.spaced, table.by))
    place = [table.model if len(report.models) > 1 else "", table.dataset]
    if table.by or table.condition == CLEAN:
        place.append(_condition_name(report, table.model, first.record))
    caption = " · ".join(filter(None, place))
    caption += f" · {wording.counted(len(left_out), 'more row')} not shown" if left_out else ""
    title = wording.titled(metric) + (f" by {whom}" if whom else "")
    if not table.by and table.condition != CLEAN:
        title += f" under {wording.spaced(table.condition)}"
    ends = extent(metric, (line.row for line in lines), baseline=False)
    return Panel(
        title,
        caption,
        "intervals",
        {"parts": [scale("", metric, lines, ends)], "gap": f"Against {against}" if against else ""},
        unreliable=wording.unreliability(
            line.row if table.is_against_a_file else line.gap or line.row for line in lines if line.anchor
        ),
        anchors=tuple({anchor(encoded(each)) for each in quoted} - {line.anchor for line in lines}),
    )


def _region(report: Report, view: View, evidence: Evidence) -> Panel:
    keys = ("model", "dataset", "condition", "level", "region")
    own = replace(view, model=evidence.model, dataset=evidence.dataset)
    cards = [
        region_card(report, own, index) | {"go": {}, "anchor": anchor(encoded(evidence))}
        for index, region in enumerate(regions(report))
        if all(getattr(region, key) == getattr(evidence, key) for key in keys)
    ]
    return Panel(f"A weak region of {evidence.dataset}", evidence.model, "regions", {"cards": cards})


def _shares(report: Report, evidence: Evidence) -> Panel:
    """How many of a dataset's samples the training data lacks, or already holds."""
    samples = report.samples.iloc[positions(report, evidence.model, evidence.dataset)]
    if evidence.quantity == Quantity.COVERAGE:
        title, samples = "Training coverage", samples.dropna(subset="coverage")
        kinds = {
            "Rare or missing in training": samples["coverage"] < HOLE,
            "Covered": samples["coverage"] >= HOLE,
        }
    else:
        title, leaked = "Overlap with the training data", samples["leaked"].eq(True)
        kinds = {"Also in the training data": leaked, "New": ~leaked}
    rows = [
        [name, f"{own.sum():,}", f"{own.mean():.1%}", f"{samples['unit'][own].nunique():,}"]
        for name, own in kinds.items()
    ]
    sentences = " ".join(finding for finding in report.findings if finding.evidence == evidence)
    facts = {"columns": [title, "Samples", "Share", "People"], "rows": rows, "words": 1}
    return Panel(
        f"{title}: {evidence.dataset}", sentences, "table", facts, anchors=(anchor(encoded(evidence)),)
    )


def evidence_panels(report: Report, view: View, wanted: Iterable[Evidence]) -> Iterator[Panel]:
    """A panel for each table that holds some of the wanted figures."""
    tables: dict[Evidence, list[Evidence]] = {}
    for evidence in dict.fromkeys(wanted):
        if can_show(report, evidence):
            tables.setdefault(_table_of(evidence), []).append(evidence)
    for table, quoted in tables.items():
        if table.quantity in TABLES:
            yield _table(report, quoted)
        elif table.quantity == Quantity.REGION:
            yield _region(report, view, table)
        else:
            yield _shares(report, table)


def quoted(report: Report, view: View) -> Iterator[Panel]:
    """The evidence that led to this view, above it."""
    if evidence := decoded(view.evidence):
        try:
            found = list(evidence_panels(report, view, [evidence]))
        except (InputError, KeyError):  # an address may be from another report
            found = []
        for panel in found:
            yield replace(panel, title=f"Evidence: {panel.title}", area="top", style="evidence")
