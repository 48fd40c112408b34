"""The summary's figures: each dataset's headline metric, and each attribute's weakest group."""

from collections.abc import Iterable, Iterator
from typing import Any

from auditkit.core.conditions import CLEAN
from auditkit.report import Report
from auditkit.report.evidence import Evidence, Quantity, group_text, locate
from auditkit.report.findings.episodes import leading_metrics
from auditkit.tasks import Metric
from auditkit.views import wording
from auditkit.views.choices import datasets_by_severity, groupings
from auditkit.views.conditions import conditions
from auditkit.views.evidence import choices_for
from auditkit.views.intervals import Line, extent, marks, scale, weakness
from auditkit.views.panel import Panel
from auditkit.views.queries import ask, block
from auditkit.views.view import View, condition_key

MAX_ATTRIBUTES = 6
MAX_MODELS = 2  # of more, only the latest is shown, so that the findings stay in view


def _models(report: Report) -> list[str]:
    return report.current_models if len(report.models) <= MAX_MODELS else report.models[-1:]


def _leading(report: Report, model: str, datasets: Iterable[str]) -> list[tuple[str, Metric]]:
    """Each dataset with each metric that leads on it, those of an alarm first."""
    pairs = [
        (dataset, metric)
        for dataset in datasets
        for metric in leading_metrics(block(report, model=model, dataset=dataset, condition=CLEAN))
    ]
    return sorted(pairs, key=lambda pair: not pair[1].over_time)


def _beside(report: Report, keys: dict[str, Any]) -> str:
    """The other error that the threshold trades: either alone can be made as low as one likes."""
    traded = report.task.trade_off_metrics
    if keys["metric"] not in traded or keys["condition"] != CLEAN:
        return ""
    [metric] = (report.definitions[name] for name in traded if name != keys["metric"])
    rows = ask(report, "metrics", **keys | {"metric": metric.name})
    return "".join(f"at a {metric.label} of {metric.text(row['value'])}{wording.flag([row])}" for row in rows)


def tile(metric: Metric, line: Line) -> dict[str, Any]:
    """What the template `tiles.html` shows of one value."""
    return marks(metric, line, (0, 1) if metric.percent else extent(metric, [line.row])) | {
        "metric": wording.labelled(metric),
        "better": wording.better(metric),
        "beside": "",
    }


def _tile(report: Report, keys: dict[str, Any], label: str, note: str) -> Iterator[dict[str, Any]]:
    metric, evidence = report.definitions[keys["metric"]], locate(report, Quantity.VALUE, **keys)
    label = (f"{keys['model']}: " if len(report.models) > 1 else "") + label
    for row in ask(report, "metrics", **keys):
        line = Line(label, row, go=choices_for(report, evidence), note=note)
        yield tile(metric, line) | {"beside": _beside(report, keys), "quotes": evidence}


def headlines(report: Report, view: View) -> Iterator[Panel]:
    tiles: list[dict[str, Any]] = []
    for model in _models(report):
        audit = report.audits[model]
        for dataset, metric in _leading(report, model, audit.datasets):
            clean = {"model": model, "dataset": dataset, "condition": CLEAN, "metric": metric.name}
            leads = dataset == audit.reference and len(audit.datasets) > 1
            tiles += _tile(report, clean, dataset, "clean, the reference" if leads else "clean")
    for kind in ("corruption", "attack") if len(report.models) == 1 else ():
        for own in [finding.evidence for finding in report.findings if finding.kind == kind][:1]:
            keys = {name: getattr(own, name) for name in ("model", "dataset", "condition", "level", "metric")}
            about = conditions(report, own.model, own.dataset)[condition_key(own.condition, own.level)]
            tiles += _tile(report, keys, wording.condition_name(about), f"on {own.dataset}")
    quotes = tuple(tile["quotes"] for tile in tiles)
    yield Panel(body="tiles", facts={"tiles": tiles}, area="top", style="bare", quotes=quotes)


def _weakest(report: Report, model: str, dataset: str, metric: Metric) -> Iterator[tuple[Line, Evidence]]:
    """For each attribute, the gap that a finding confirms, or else the group with the worst headline value."""
    keys = {"model": model, "dataset": dataset, "condition": CLEAN, "metric": metric.name}
    gaps = [finding.evidence for finding in report.findings if finding.kind == "group gap"]
    gaps = [gap for gap in gaps if (gap.model, gap.dataset) == (model, dataset)]
    if metric.over_time:  # each of the alarm's two errors has its own rows
        gaps = [gap for gap in gaps if report.definitions[gap.metric].true_class == metric.true_class]
    yield from ((Line("Everyone", row), Evidence()) for row in ask(report, "metrics", **keys))
    known = groupings(report, model, dataset)
    for by in ([name for name in known if name in report.attributes] or known)[:MAX_ATTRIBUTES]:
        found = {gap.group: gap for gap in gaps[::-1] if gap.by == (by,)}
        rows = {group_text([row[by]]): row for row in ask(report, "metrics", by, **keys)}
        found = {group: gap for group, gap in found.items() if group in rows}
        if not found and len({weakness(metric, row) for row in rows.values()}) < 2:
            continue  # of groups that tie, none is the weakest
        group = max(rows, key=lambda group: (group in found, weakness(metric, rows[group])))
        evidence = locate(report, Quantity.VALUE, **keys, by=(by,), group=group)
        note = f"gap in {report.definitions[found[group].metric].label}" if group in found else ""
        label = f"{wording.capital(wording.spaced(by))}: {rows[group][by]}"
        go = choices_for(report, evidence)
        yield Line(label, rows[group], go=go, tone="bad" if note else "", note=note), evidence


def weakest_groups(report: Report, view: View) -> Iterator[Panel]:
    found: dict[str, dict[str, list[tuple[Line, Evidence]]]] = {}
    for model in _models(report):
        for dataset, metric in _leading(report, model, datasets_by_severity(report, model)):
            if lines := list(_weakest(report, model, dataset, metric)):
                heading = (f"{model}: " if len(report.models) > 1 else "") + dataset
                found.setdefault(metric.name, {})[heading] = lines
    for name, own in found.items():
        metric = report.definitions[name]
        rows = [line.row for lines in own.values() for line, _ in lines]
        if len(found) > 1 and len(rows) == len(own):
            continue  # with no group to name, it would only repeat the tiles
        parts = [
            scale(heading, metric, [line for line, _ in lines], extent(metric, rows, baseline=False))
            for heading, lines in own.items()
        ]
        yield Panel(
            "For whom" + (f": {metric.label}" if len(found) > 1 else ""),
            f"The {wording.labelled(metric)} of each attribute's weakest group, where the groups differ.",
            "intervals",
            {"parts": parts, "gap": ""},
            unreliable=wording.unreliability(rows),
            area="side",
            quotes=tuple(evidence for lines in own.values() for _, evidence in lines),
        )
