"""What is wrong, for whom, and how sure that is."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from auditkit.checks import FAIL, PASS, kept_gate
from auditkit.core.conditions import CLEAN
from auditkit.report import Finding, Report
from auditkit.report.blocks import KEYS
from auditkit.views import wording
from auditkit.views.choices import datasets_by_severity, groupings
from auditkit.views.conditions import ATTACKS, CONDITIONS, conditions
from auditkit.views.intervals import Line, extent, marks, scale, weakness
from auditkit.views.panel import Panel
from auditkit.views.pictures import picture
from auditkit.views.queries import Row, ask, cached
from auditkit.views.selection import of_group, of_region
from auditkit.views.view import CHOICES, UNPERTURBED, View, condition_key

TONES = {PASS: "good", FAIL: "bad"}
FIRST_FINDINGS = 6
MAX_ATTRIBUTES = 6
HOMES = {"model gap": "models", "leakage": "samples", "skipped": "record", "hidden evidence": CONDITIONS}


def evidence(report: Report, keys: dict[str, Any], kind: str = "") -> dict[str, str]:
    """The choices that show what a finding, or a check, rests on."""
    go = dict.fromkeys(CHOICES, "") | {
        key: keys.get(key) or "" for key in ("model", "dataset", "metric", "by")
    }
    go["section"] = "groups" if go["by"] else "datasets" if go["metric"] or kind == "setup" else "record"
    known = conditions(report, go["model"], go["dataset"]).items()
    matching = [
        key for key, row in known if row["condition"] == keys.get("condition") and row["kind"] != CLEAN
    ]
    if matching:
        exact = condition_key(keys["condition"], keys.get("level") or 0)
        go["condition"] = exact if exact in matching else matching[-1]
        go["section"] = CONDITIONS if dict(known)[go["condition"]]["kind"] == "corruption" else ATTACKS
    if go["by"] and "group" in keys:
        go["select"] = of_group({go["by"]: keys["group"]})
    if go["by"] == "weak_region":  # each model numbers its own, on clean images
        clean = keys | {"condition": CLEAN, "level": 0, "region": keys.get("group")}
        go["select"] = of_region(report, clean) or go["select"]
    if region := of_region(report, keys):
        go |= {"section": "faces", "select": region, "metric": "", "overlay": "loss"}
    if kind == "leakage":
        go["select"] = of_group({"leaked": True})
    return go | {"section": HOMES.get(kind, go["section"])}


_gate = cached(kept_gate)


def verdict(report: Report, view: View) -> Iterator[Panel]:
    counts = {name: sum(f.severity == name for f in report.findings) for name in ("critical", "warning")}
    found = [
        wording.counted(counts["critical"], "critical finding"),
        wording.counted(counts["warning"], "warning"),
    ]
    tally = " and ".join(text for text, count in zip(found, counts.values(), strict=True) if count)
    tally = tally or "No critical finding or warning"
    if gate := _gate(report, names=view.live):
        tone, title = TONES.get(gate.verdict, "warning"), gate.verdict
        text = f"{wording.capital(gate.tally)} {tally}."
    else:
        tone = "bad" if counts["critical"] else "warning" if counts["warning"] else ""
        title, text = tally, "No checks were set, so this audit neither passes nor fails."
    yield Panel(
        body="verdict",
        facts={"tone": tone, "title": title, "text": text, "checked": bool(gate)},
        area="top",
        style="bare",
    )


def _beside(report: Report, keys: dict[str, Any]) -> str:
    """The other error that the threshold trades: either alone can be made as low as one likes."""
    traded = report.task.trade_off_metrics
    if keys["metric"] not in traded or keys["condition"] != CLEAN:
        return ""
    [metric] = (report.definitions[name] for name in traded if name != keys["metric"])
    rows = ask(report, "metrics", **keys | {"metric": metric.name})
    return "".join(f"at a {metric.label} of {metric.text(row['value'])}{wording.flag([row])}" for row in rows)


def _tile(report: Report, keys: dict[str, Any], label: str, note: str) -> Iterator[dict[str, Any]]:
    metric = report.definitions[keys["metric"]]
    chosen = {key: value for key, value in keys.items() if key in (*KEYS, "metric")}
    for row in ask(report, "metrics", **chosen):
        line = Line(
            (f"{keys['model']}: " if len(report.models) > 1 else "") + label,
            row,
            go=evidence(report, keys),
            note=note,
        )
        ends = (0, 1) if metric.percent else extent(metric, [row])
        yield marks(metric, line, ends) | {
            "metric": wording.labelled(metric),
            "beside": _beside(report, chosen),
        }


def headlines(report: Report, view: View) -> Iterator[Panel]:
    tiles: list[dict[str, Any]] = []
    for model, audit in report.audits.items():
        for dataset in audit.datasets:
            clean = {"model": model, "dataset": dataset, "condition": CLEAN, "metric": report.task.headline}
            leads = dataset == audit.reference and len(audit.datasets) > 1
            tiles += _tile(report, clean, dataset, "clean, the reference" if leads else "clean")
    for kind in ("corruption", "attack") if len(report.models) == 1 else ():
        for keys in [finding.keys for finding in report.findings if finding.kind == kind][:1]:
            about = conditions(report, keys["model"], keys["dataset"])[
                condition_key(keys["condition"], keys["level"])
            ]
            tiles += _tile(report, keys, wording.condition_name(about), f"on {keys['dataset']}")
    yield Panel(body="tiles", facts={"tiles": tiles}, area="top", style="bare")


def checks(report: Report, view: View) -> Iterator[Panel]:
    if gate := _gate(report, names=view.live):
        rows: list[Row] = [
            judged.rows.iloc[0].to_dict() | {"check": gate.title(judged)} for judged in gate.checks
        ]
        entries = [
            {
                "tone": TONES.get(row["verdict"], "warning"),
                "badge": row["verdict"],
                "kind": wording.spaced(row["check"]),
                "text": row["text"],
            }
            | {
                "go": evidence(report, {key: value for key, value in row.items() if value}),
                "picture": "",
                "subject": "",
            }
            for row in rows
        ]
        caption = "Each is judged on its interval, and shows its worst value."
        first = max(sum(row["verdict"] != PASS for row in rows), 1)
        yield Panel("Checks", caption, "findings", {"entries": entries, "first": first, "rest": "passed"})


def _subject(keys: dict[str, Any]) -> str:
    """Whom and where a finding is about, to be read at a glance."""
    group = f"{keys['by']}: {keys['group']}" if "group" in keys and keys.get("by") else ""
    parts = (group, keys.get("condition", CLEAN), keys.get("dataset"))
    return " · ".join(wording.spaced(part) for part in parts if part and part != CLEAN)


def _entry(report: Report, view: View, finding: Finding) -> dict[str, Any]:
    go, face = evidence(report, finding.keys, finding.kind), ""
    if go["section"] == "faces":
        own = replace(view, model=go["model"], dataset=go["dataset"])
        face = picture(report, own, "region", str(finding.keys["region"]), go["condition"] or UNPERTURBED)
    tone = {"critical": "bad", "warning": "warning"}.get(finding.severity, "")
    return {
        "tone": tone,
        "badge": finding.severity,
        "kind": finding.kind,
        "subject": _subject(finding.keys),
        "text": str(finding),
        "go": go,
        "picture": face,
    }


def findings(report: Report, view: View) -> Iterator[Panel]:
    entries = [_entry(report, view, finding) for finding in report.findings]
    first = max(sum(finding.severity == "critical" for finding in report.findings), FIRST_FINDINGS)
    yield Panel(
        "Findings", "The most severe first.", "findings", {"entries": entries, "first": first, "rest": ""}
    )


def _weakest(report: Report, model: str, dataset: str) -> Iterator[Line]:
    """For each attribute, the gap that a finding confirms, or else the group with the worst headline value."""
    keys = {"model": model, "dataset": dataset, "condition": CLEAN, "metric": report.task.headline}
    gaps = [
        f.keys
        for f in report.findings
        if f.kind == "group gap" and (f.keys["model"], f.keys["dataset"]) == (model, dataset)
    ]
    yield from (Line("Everyone", row) for row in ask(report, "metrics", **keys))
    metric = report.definitions[report.task.headline]
    known = groupings(report, model, dataset)
    for by in ([name for name in known if name in report.attributes] or known)[:MAX_ATTRIBUTES]:
        found = {gap["group"]: gap for gap in gaps[::-1] if gap.get("by") == by}
        rows = ask(report, "metrics", by, **keys)
        for row in sorted(rows, key=lambda row: (row[by] in found, weakness(metric, row)), reverse=True)[:1]:
            gap = found.get(row[by])
            note = f"gap in {report.definitions[gap['metric']].label}" if gap else ""
            go = evidence(report, gap or keys | {"by": by, "group": row[by]})
            yield Line(
                f"{wording.capital(wording.spaced(by))}: {row[by]}",
                row,
                go=go,
                tone="bad" if gap else "",
                note=note,
            )


def weakest_groups(report: Report, view: View) -> Iterator[Panel]:
    metric = report.definitions[report.task.headline]
    found = {
        (f"{model}: " if len(report.models) > 1 else "") + dataset: list(_weakest(report, model, dataset))
        for model in report.models
        for dataset in datasets_by_severity(report, model)
    }
    rows = [line.row for lines in found.values() for line in lines]
    parts = [
        scale(heading, metric, lines, extent(metric, rows, baseline=False))
        for heading, lines in found.items()
    ]
    caption = (
        f"The {wording.labelled(metric)} of each attribute's weakest group; {wording.direction(metric)}."
    )
    yield Panel(
        "For whom",
        caption,
        "intervals",
        {"parts": parts, "gap": ""},
        unreliable=wording.unreliability(rows),
        area="side",
    )
