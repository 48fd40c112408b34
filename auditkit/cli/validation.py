"""Refuse a check that names something the audit will not produce, before the audit starts."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from auditkit.checks import Check, scope
from auditkit.checks.limits import listed
from auditkit.checks.verdicts import FIRST_RUN, one_model, refuse_existing
from auditkit.cli.config import Config
from auditkit.core.errors import InputError, unknown
from auditkit.report import Report
from auditkit.report.groups import group
from auditkit.tasks import Task

if TYPE_CHECKING:
    from auditkit.auditor.logs import LogPlan
    from auditkit.auditor.plan import Plan


def validate_checks(
    config: Config, plan: "Plan | LogPlan", baseline: Path | None, first_run: bool = False
) -> Report | None:
    """Raise an InputError for a check that the plan cannot serve. Return the baseline, if a check needs it."""
    if first_run:
        refuse_existing(baseline)
    task, samples, before = plan.task, plan.samples, None
    attributes = [*samples, *plan.measured_attributes]
    planned = pd.DataFrame([condition.row for condition in plan.conditions])
    for check in config.checks:
        with config.within(f"checks.{check.name}"):
            names = scope.datasets_of(check, task, list(plan.datasets), plan.reference)
            if odd := [name for name in listed(check.by) if name not in attributes]:
                raise unknown("attribute", odd[0], attributes)
            _all_present(check, task, names, planned, samples)
            if check.needs_baseline and not first_run:
                if baseline is None:
                    limit = "min_improvement" if check.max_regression is None else "max_regression"
                    raise InputError(
                        f"{limit} needs a report; give baseline in [checks], or --baseline. {FIRST_RUN}"
                    )
                before = before or one_model(baseline)
                if (before.task.name, before.task.default_headline) != (task.name, task.default_headline):
                    raise InputError(f"{baseline} is an audit of another task; give one of this task.")
                if lacking := [name for name in names if name not in before.datasets]:
                    raise unknown("dataset of the baseline", lacking[0], before.datasets)
    return before


def _all_present(
    check: Check, task: Task, datasets: list[str], planned: pd.DataFrame, samples: pd.DataFrame
) -> None:
    scope.refuse_ambiguous(check, samples)
    known = {*listed(check.by)} <= {*samples}
    grouping = scope.grouping_of(check, samples) if known else group(samples, None)
    for dataset in datasets:
        own = (samples["dataset"] == dataset).to_numpy()
        for target in scope.scopes_of(check, task, dataset, planned, samples, grouping, own):
            if target.absent:
                raise InputError(f"On {dataset}, {target.absent}. {target.advice}".strip())
