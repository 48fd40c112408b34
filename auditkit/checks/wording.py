"""A judged value as a row with its sentence, once with people's names and once without."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from auditkit.checks.limits import REGION, Check, listed
from auditkit.checks.measures import Measure
from auditkit.checks.scope import Scope
from auditkit.core.conditions import CLEAN
from auditkit.report import Report
from auditkit.report.evidence import group_text
from auditkit.report.finding import level_text
from auditkit.report.groups import Grouping


def described(
    report: Report,
    check: Check,
    measure: Measure,
    grouping: Grouping,
    where: Scope,
    result: Mapping[str, Any] | None,
    reason: str,
) -> dict[str, Any]:
    numbers = {key: np.nan if result is None else float(result[key]) for key in ("value", "low", "high")}
    by = ", ".join(listed(check.by))
    public = not any(map(report.pseudonyms.of, listed(check.by)))
    group = pseudonym = ""
    if where.code is not None:
        labels = grouping.labels[where.code]
        group = group_text([*labels.values()])
        pseudonym = group_text([report.pseudonyms.label(name, value) for name, value in labels.items()])

    def sentence(group: str, advice: str) -> str:
        parts = [f"On {where.dataset}"]
        if where.condition != CLEAN and np.isfinite(where.level):
            parts.append(f"under {where.condition} at {level_text(where.level, where.kind, where.norm)}")
        if where.code is not None:
            parts.append(f"in weak region {group}" if by == REGION else f"where {by} = {group}")
        elif by == REGION and not where.absent:
            parts.append("which has no confirmed weak region")
        subject = measure.subject(bool(by))
        if result is not None:
            claim = f"{subject} is {measure.stated(**numbers)}, and must be {measure.limit}"
        else:
            claim = f"{subject} {'cannot be judged' if reason else 'has nothing to apply to'}"
        return f"{', '.join([*parts, claim])}{f'; {reason}' if reason else ''}. {advice}".strip()

    return numbers | {
        **{key: getattr(where, key) for key in ("dataset", "condition", "level")},
        "baseline": float(result["other"]) if result and measure.name == "regression" else np.nan,
        "by": by,
        "bins": json.dumps({name: [*map(float, cuts)] for name, cuts in (check.bins or {}).items()}),
        "group": group,
        "pseudonym": pseudonym,
        "metric": measure.metric.name,
        "measure": measure.name,
        "at_least": measure.at_least,
        "at_most": measure.at_most,
        "reason": reason,
        "text": sentence(group, where.advice),
        "anonymous": sentence(pseudonym, where.advice if public else ""),
    }
