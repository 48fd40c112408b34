"""A verdict for each value: pass if its whole interval meets the limit, fail if none of it does."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from auditkit.checks import caveats as rules
from auditkit.checks import scope
from auditkit.checks.gate import COLUMNS, FAIL, PASS, UNPROVEN, Gate, shows_names
from auditkit.checks.limits import REGION, Check, listed, read_checks
from auditkit.checks.measures import Measure, measures_of
from auditkit.checks.scope import Scope
from auditkit.checks.settings import read_settings
from auditkit.checks.wording import described
from auditkit.core.caveats import Caveat, Code, caveat, caveat_columns, caveats_in
from auditkit.core.conditions import CLEAN
from auditkit.core.errors import InputError
from auditkit.core.record import AuditRecord
from auditkit.report import Report, compare, load_report
from auditkit.report.blocks import Block
from auditkit.report.groups import EPISODE_LENGTH, Grouping
from auditkit.report.schema import Row

Checks: TypeAlias = Check | Sequence[Check] | str | os.PathLike[str]
Baseline: TypeAlias = Report | str | os.PathLike[str] | None
FIRST_RUN = "If no audit has been kept as the baseline yet, give --first-run, or first_run=True."


def check(report: Report, checks: Checks, *, baseline: Baseline = None, first_run: bool = False) -> Gate:
    """Judge every model of `report` by `checks`, one `Check` or a list, or by the [checks] of an audit.toml.

    `baseline` is the report, of one model, from which `max_regression` and `min_improvement` are measured.
    `first_run` says that there is none yet, and waives those limits; it is refused once the baseline exists.
    """
    if not isinstance(report, Report):
        raise InputError(f"Found {report!r:.60} to check; give a report, as load_report(path) opens one.")
    if isinstance(checks, str | os.PathLike):
        checks, named = read_checks(read_settings(Path(checks))["checks"], Path(checks))
        baseline = baseline or named
    chosen: list[Check] = listed(checks)
    if not chosen:
        raise InputError("Found no checks; give a Check, or add [checks] to audit.toml.")
    if odd := [each for each in chosen if not isinstance(each, Check)]:
        raise InputError(f'Found the check {odd[0]!r:.60}; write it as ak.Check("accuracy", at_least=0.9).')
    beside = None
    if first_run:
        refuse_existing(baseline)
    elif baseline is not None and any(each.needs_baseline for each in chosen):
        beside = compare(one_model(baseline), report, by_tags=False)
    rows: list[Row] = []
    for position, model in enumerate(report.models, 1):
        for each, name in zip(chosen, _titles(chosen), strict=True):
            try:
                datasets = scope.datasets_of(
                    each, report.task, report.datasets, report.audits[model].reference
                )
                # A dataset that only the baseline has is missing evidence, not a limit that was met.
                dropped = [] if beside is None or each.dataset else beside.datasets
                for measure, dataset in product(measures_of(each, report), dict.fromkeys(datasets + dropped)):
                    if dataset not in datasets and measure.name != "regression":
                        continue
                    evaluation = _Evaluation(each, measure, report, model, first_run=first_run)
                    if measure.name == "regression" and beside is not None:
                        evaluation = _Evaluation(
                            each, measure, beside, beside.models[position], compared=True
                        )
                    rows += ({**row, "model": model, "check": name} for row in evaluation.rows(dataset))
            except InputError as error:
                raise InputError(f"In the check {name!r}: {error}") from error
    return Gate(pd.DataFrame(rows, columns=COLUMNS), shows_names(report))


def assert_passes(
    report: Report, checks: Checks, *, baseline: Baseline = None, first_run: bool = False
) -> None:
    """Raise AssertionError, with the evidence, unless every check passes. Too little evidence is no pass.

    `report`, `checks`, `baseline` and `first_run` are as for `check`.
    """
    __tracebackhide__ = True  # pytest then points at the caller's line
    gate = check(report, checks, baseline=baseline, first_run=first_run)
    if gate.verdict != PASS:
        raise AssertionError(str(gate))


def refuse_existing(baseline: Baseline) -> None:
    """A first run that was left switched on must not waive the limits for ever."""
    if isinstance(baseline, Report) or (baseline is not None and os.path.lexists(baseline)):
        raise InputError(
            "The baseline exists, so this is no first run; leave out --first-run, or first_run=True."
        )


def one_model(baseline: Report | str | os.PathLike[str]) -> Report:
    if not isinstance(baseline, Report) and not os.path.lexists(baseline):
        raise InputError(f"There is no report at {baseline}; check the path. {FIRST_RUN}")
    report = baseline if isinstance(baseline, Report) else load_report(baseline)
    if len(report.models) > 1:
        raise InputError(f"The baseline holds {len(report.models)} models; give the report of one.")
    return report


def _titles(checks: Sequence[Check]) -> list[str]:
    titles = [each.title for each in checks]
    return [title if titles.count(title) == 1 else f"{title} ({n})" for n, title in enumerate(titles, 1)]


@dataclass(frozen=True)
class _Evaluation:
    """One measure of one check, on one model."""

    check: Check
    measure: Measure
    report: Report
    model: str
    compared: bool = False  # whether the report's first model is the baseline
    first_run: bool = False  # whether there is no baseline yet

    @property
    def waived(self) -> bool:
        return self.first_run and self.measure.name == "regression"

    @cached_property
    def grouping(self) -> Grouping:
        return scope.grouping_of(self.check, self.report.samples)

    @cached_property
    def blocks(self) -> dict[tuple[Any, ...], Block]:
        return {tuple(block.keys.values()): block for block in self.report.blocks}

    @property
    def audit(self) -> AuditRecord:
        return self.report.audits[self.model]

    def rows(self, dataset: str) -> Iterator[Row]:
        if self.measure.name == "gap" and self.check.by is None and dataset == self.audit.reference:
            return
        samples, conditions = self.report.samples, self.report.conditions
        ran = conditions[(conditions["model"] == self.model) & (conditions["dataset"] == dataset)]
        own = ((samples["model"] == self.model) & (samples["dataset"] == dataset)).to_numpy()
        found = list(scope.scopes_of(self.check, self.report.task, dataset, ran, samples, self.grouping, own))
        present = [where for where in found if not where.absent]
        results = self._results(present) if present else {}
        misread = list(rules.set_up(self.blocks[self.model, dataset, CLEAN, 0])) if present else []
        checked = {where.condition for where in present}
        for where in found:
            result = results.get((where.condition, where.level, where.code))
            result, verdict, reason = self._verdict(where, result, misread, checked)
            row = described(self.report, self.check, self.measure, self.grouping, where, result, reason)
            yield row | {"verdict": verdict}

    def _results(self, present: list[Scope]) -> dict[tuple[str, float, int | None], Row]:
        """The values of one dataset, by condition, level and group."""
        by = None if present[0].code is None else self.check.by
        keys = {
            key: [*{getattr(where, key) for where in present}] for key in ("dataset", "condition", "level")
        }
        rows = self._measure(present[0]).table(
            self.report, by, bins=self.check.bins, model=self.model, **keys
        )
        codes = {tuple(label.values()): code for code, label in enumerate(self.grouping.labels)}
        return {
            (row["condition"], row["level"], codes[tuple(map(row.get, listed(by)))] if by else None): row
            for row in rows.to_dict("records")
        }

    def _measure(self, where: Scope) -> Measure:
        """Where no weak region was confirmed there is no gap, and the plain value says how far to trust that.

        So it does on a first run, which has no change.
        """
        if self.waived or (self.measure.name == "gap" and self.check.by == REGION and where.code is None):
            return replace(self.measure, name="value", at_least=np.nan, at_most=np.nan)
        return self.measure

    def _verdict(
        self, where: Scope, result: Row | None, misread: list[Caveat], checked: set[str]
    ) -> tuple[Row | None, str, str]:
        if where.absent:
            return None, UNPROVEN, where.absent
        block = self.blocks[self.model, where.dataset, where.condition, where.level]
        if result is None or np.isnan(result["value"]):
            return None, UNPROVEN, self._why_no_result(block)
        measure = self._measure(where)
        own, ran = caveats_in(result), self.report.conditions_of(self.model, where.dataset)
        caveats = [
            *own,
            *misread,
            *rules.weak_attack(block.under, ran, checked),
            *self._caveats(where, block, result),
        ]
        # A gap that comes from the mix of classes, or is hidden by it, is no evidence either way.
        even = result["within_class" if measure.name == "gap" else "value"]
        failed = measure.beyond(result["low"], result["high"])
        met = measure.within(result["low"], result["high"])
        if failed and measure.beyond(even, even):
            return result, FAIL, f"this is provisional: {result['reason']}" if own else ""
        if (failed or met) and np.isfinite(even) and measure.within(even, even) != met:
            caveats.append(caveat(Code.CLASS_MIX_DECIDES, value=measure.text(even)))
        elif not (failed or met):
            caveats.insert(0, caveat(Code.INTERVAL_STRADDLES))
        verdict, reason = PASS if met and not caveats else UNPROVEN, caveat_columns(caveats)["reason"]
        if self.waived:
            reason = "; ".join(
                filter(None, ["this first run has no baseline, so the limit is waived", reason])
            )
        return result if measure is self.measure else None, verdict, reason

    def _caveats(self, where: Scope, block: Block, result: Row) -> Iterator[Caveat]:
        measure, metric = self._measure(where), self.measure.metric
        part = block if where.code is None else block.part(self.grouping, self.grouping.codes == where.code)
        sides = [part]
        if self.measure.name == "gap":
            other = (self.model, self.audit.reference, where.condition, where.level)
            sides.append(block if self.check.by else self.blocks[other])
        own_value = measure.name == "value" and not self.waived
        if metric.over_time:
            if not rules.proven_elsewhere(self.report, block, part, metric):
                yield from rules.no_alarm_skill(part, metric, EPISODE_LENGTH in listed(self.check.by))
            if own_value:
                yield from rules.more_data(part, metric, result, measure.at_most)
        else:
            single_class = list(rules.one_class(part.trials))
            yield from single_class or rules.no_skill(part, metric, own_value=own_value)
        unchanged = measure.name == "regression" and result["low"] == result["high"] == 0
        if measure.name != "gap" and not unchanged and not self.waived:
            clean = self.blocks[self.model, where.dataset, CLEAN, 0]
            yield from rules.calibrated(clean, part, metric, self.audit)
        yield from rules.faces_left_out(self.check, metric, [side.trials for side in sides])
        if not unchanged:
            low, high, reach = result["low"], result["high"], rules.unscored_reach(metric, sides)
            if measure.within(low, high) and not measure.within(low - reach, high + reach):
                yield caveat(Code.UNSCORED_COULD_CROSS)
        for side in sides:
            yield from rules.cut_short(
                self.report, side, self.report.models if self.compared else [self.model]
            )
        if self.check.by == REGION:
            yield from rules.unsearched(self.report, self.model, where.dataset)

    def _why_no_result(self, block: Block) -> str:
        if self.measure.metric.over_time and block.trials.alarms is None:
            if block.under.is_attack:
                return f'{block.condition} attacks single frames; the alarm\'s attack is "Hide episodes"'
            return "it needs whole clips with the time of each frame"
        if not block.metrics([self.measure.metric.name]):
            what = "clean data" if block.kind == CLEAN else block.condition
            return f"{what} yields only {', '.join(metric.name for metric in block.metrics())}"
        if self.measure.name == "regression":
            return "the baseline has no such value" if self.compared else "no baseline report was given"
        if self.measure.name == "gap":
            return "one of the two sides has no samples that it could be measured on"
        return "there are no samples that it could be measured on"
