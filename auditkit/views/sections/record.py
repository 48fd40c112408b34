"""What was audited, how, and what was left out."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from auditkit.core.conditions import CLEAN, NOT_ATTACKS
from auditkit.report import Report
from auditkit.views import wording
from auditkit.views.conditions import conditions
from auditkit.views.panel import Panel
from auditkit.views.view import View

OMISSIONS = ("skipped", "damaged", "unscored", "reader", "hidden evidence", "hidden values")
LONGEST_LIST = 6


def _value(value: Any) -> str:
    if isinstance(value, list | tuple | Mapping) and not value:
        return "none"
    if isinstance(value, list | tuple):
        return ", ".join(map(_value, value)) if len(value) <= LONGEST_LIST else f"{len(value)} in all"
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {_value(each)}" for name, each in value.items())
    return "none" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def _facts(title: str, facts: Mapping[str, Any]) -> Panel:
    listed = {wording.capital(wording.spaced(name)): _value(value) for name, value in facts.items()}
    return Panel(title, body="facts", facts={"facts": listed}, style="half")


def _task_facts(report: Report, model: str) -> dict[str, Any]:
    """The task's name and settings, and the user's metrics by their titles."""
    stored = dict(report.audits[model].task)
    facts = {"task": stored.pop("name"), **stored.pop("settings", {}), **stored}
    facts.pop("custom", None)
    if "extra_metrics" in facts:
        facts["extra_metrics"] = [metric.column.title for metric in report.tasks[model].user_metrics]
    return facts


def record(report: Report, view: View) -> Iterator[Panel]:
    left = [str(finding) for finding in report.findings if finding.kind in OMISSIONS]
    noticed = [str(finding) for finding in report.findings if finding.evidence.section == "record"]
    if doubts := [sentence for sentence in noticed if sentence not in left]:
        yield Panel("What the audit noticed", "", "sentences", {"sentences": doubts})
    for model in report.current_models:
        audit = report.audits[model]
        named = f"{model}: " if len(report.models) > 1 else ""
        run = {
            row["kind"] for dataset in audit.datasets for row in conditions(report, model, dataset).values()
        }
        if "corruption" not in run:
            left.append(f"{named}No corruptions were run.")
        if run <= {*NOT_ATTACKS}:
            left.append(f"{named}No attacks were run.")
    yield Panel("What was skipped, and why", "" if left else "Nothing.", "sentences", {"sentences": left})
    for model in report.current_models:
        audit = report.audits[model]
        whose = f" ({model})" if len(report.models) > 1 else ""
        yield _facts(
            f"Model: {model}",
            {"fingerprint": audit.fingerprint, "tags": audit.tags or None} | _task_facts(report, model),
        )
        yield _facts(
            f"Settings{whose}",
            asdict(audit.settings)
            | {key: getattr(audit, key) for key in ("reference", "device", "created", "versions")},
        )
        for dataset, own in audit.datasets.items():
            facts = {
                "fingerprint": own.fingerprint,
                "images": own.images,
                "subjects": own.subjects,
                **own.facts,
            }
            levels: dict[str, list[str]] = {}
            for row in conditions(report, model, dataset).values():
                levels.setdefault(
                    {CLEAN: CLEAN, "corruption": "corruptions"}.get(row["kind"], "attacks"), []
                ).append(row["condition"])
            ran = {
                kind: ", ".join(map(wording.spaced, dict.fromkeys(names)))
                for kind, names in levels.items()
                if kind != CLEAN
            }
            yield _facts(f"Dataset: {dataset}{whose}", facts | ran)
