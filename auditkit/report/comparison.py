"""Several models, or several runs of one, against the first."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from auditkit.core.caveats import Caveat, Code, caveat
from auditkit.core.conditions import ConditionKind
from auditkit.datasets import BOX
from auditkit.report.blocks import KEYS, Block, undetected_faces
from auditkit.report.data import ReportData
from auditkit.report.groups import Grouping
from auditkit.report.metrics import EVIDENCE, paired, table, with_significance
from auditkit.report.shared_samples import data_changes

PLACED = ("shift", "occlusion", "sunglasses", "mask")
NO_CHANGE = {"difference": 0.0, "low": 0.0, "high": 0.0, "p": 1.0}


def _matched(
    blocks: list[Block], report: ReportData, baseline: str | None = None
) -> Iterator[tuple[Block, Block, np.ndarray, list[Caveat]]]:
    """Each block and the baseline's, by default the first model's, on the samples they share, with ids to pair them."""
    ids, first = pd.factorize(report.samples["id"])[0], baseline or report.models[0]
    bases = {(b.dataset, b.condition, b.level): b for b in report.blocks if b.model == first}
    for block in blocks:
        base = bases.get((block.dataset, block.condition, block.level))
        # An attack without gradients is so much weaker that it would rank the hidden model as the robust one.
        if base is None or base is block or base.under.white_box != block.under.white_box:
            continue
        own, other = ids[block.trials["sample"]], ids[base.trials["sample"]]
        if (shared := np.isin(own, other)).any():
            caveats = [*_data_changes(report, block, base), *map(caveat, _differences(report, block, base))]
            yield block.where(shared), base.where(np.isin(other, own)), ids, caveats


def _data_changes(report: ReportData, block: Block, base: Block) -> list[Caveat]:
    key = block.model, base.model, block.dataset
    if key not in report.data_changes:
        same = len({report.audits[model].datasets[block.dataset].fingerprint for model in key[:2]}) == 1
        report.data_changes[key] = [] if same else list(data_changes(report, block, base))
    return report.data_changes[key]


def _differences(report: ReportData, block: Block, base: Block) -> Iterator[Code]:
    """What differs between two runs, besides the model and the data, that would move their results."""
    audits = report.audits[block.model], report.audits[base.model]
    first, second = (audit.datasets[block.dataset] for audit in audits)
    if (
        any(audits[0].task.get(key) != audits[1].task.get(key) for key in ("failure", "fmr"))
        or _other_episodes(block, base)
        or any(first.facts.get(key) != second.facts.get(key) for key in ("points", "normaliser"))
    ):
        yield Code.DIFFERENT_RULES
    if len({audit.attack_steps.get(block.condition) for audit in audits}) > 1:
        yield Code.DIFFERENT_STEPS
    if block.kind == ConditionKind.WORST and _members(report, block) != _members(report, base):
        yield Code.DIFFERENT_ATTACKS
    knows_faces = any(audit.settings.crop or {*BOX} <= {*audit.attributes} for audit in audits)
    early = {audit.versions["auditkit"].startswith("0.1.") for audit in audits}
    if len(early) > 1 and block.condition in PLACED and knows_faces:
        yield Code.DIFFERENT_PLACEMENT
    if "gallery" in first.facts and audits[0].settings.seed != audits[1].settings.seed:
        yield Code.DIFFERENT_GALLERIES


def _other_episodes(block: Block, base: Block) -> bool:
    """Another alarm rule is part of another system, but other episodes are another test."""
    truths = [each.trials.alarms.truth for each in (block, base) if each.trials.alarms is not None]
    return len({(truth.min_episode, truth.grace) for truth in truths}) > 1


def _members(report: ReportData, worst: Block) -> set[tuple[str, int | None]]:
    """The attacks behind a worst case, each with its steps."""
    steps = report.audits[worst.model].attack_steps
    members = worst.under.attacks_behind(report.conditions_of(worst.model, worst.dataset))
    return {(member.name, steps.get(member.name)) for member in members}


def _same_results(block: Block, base: Block, ids: np.ndarray) -> bool:
    """Whether two runs gave every sample the same scores, so that they are of one model and cannot differ."""
    if len(block.trials) != len(base.trials):
        return False
    for ours, theirs in ((block.trials, base.trials), (block.clean, base.clean)):
        own, other = (np.argsort(ids[each["sample"]], kind="stable") for each in (ours, theirs))
        for name in (ours.columns.keys() & theirs.columns.keys()) - {"row", "sample", "person"}:
            first, second = ours[name][own].astype(float), theirs[name][other].astype(float)
            if not np.allclose(first, second, rtol=1e-4, atol=1e-6, equal_nan=True):
                return False
    return True


def _same_rule(block: Block, base: Block) -> bool:
    rules = {each.trials.alarms.trace.rule for each in (block, base) if each.trials.alarms is not None}
    return len(rules) == 1 and not _other_episodes(block, base)


def model_gaps(
    report: ReportData,
    blocks: list[Block],
    grouping: Grouping,
    names: Sequence[str] | None,
    baseline: str | None = None,
) -> pd.DataFrame:
    rows = []
    for block, base, ids, differences in _matched(blocks, report, baseline):
        same, base = _same_results(block, base, ids), base.paired_within(grouping)
        for code, part in block.split(grouping):
            twin = base.where(np.isin(ids[base.trials["sample"]], ids[part.trials["sample"]]))
            for metric in part.metrics(names):
                if not twin.metrics([metric.name]):
                    continue
                value, other = metric.estimate(part.trials), metric.estimate(twin.trials)
                if value and other:
                    keys = block.keys | grouping.labels[code] | {"metric": metric.name}
                    caveats = part.caveats_for(metric) + twin.caveats_for(metric) + differences
                    caveats += undetected_faces(metric, part.trials, twin.trials)
                    row = keys | paired(value, other, caveats) | {"other": other.value}
                    unchanged = same and (not metric.over_time or _same_rule(block, base))
                    rows.append(row | NO_CHANGE if unchanged else row)
    columns = ["difference", "low", "high", "p", "significant", "value", "other", *EVIDENCE]
    return with_significance(table(rows, grouping, columns))


def changed_samples(report: ReportData, blocks: list[Block]) -> pd.DataFrame:
    parts = []
    for block, base, ids, _ in _matched(blocks, report):
        wrong_now, wrong_before = (ids[b.trials["sample"][b.trials[b.failure]]] for b in (block, base))
        samples = np.unique(block.trials["sample"])
        now, before = np.isin(ids[samples], wrong_now), np.isin(ids[samples], wrong_before)
        rows = report.samples.iloc[samples[now != before]][["row", "id"]]
        parts.append(rows.assign(**block.keys, change=np.where(now[now != before], "broken", "mended")))
    columns = [*KEYS, "row", "id", "change"]
    return pd.concat(parts)[columns] if parts else pd.DataFrame(columns=columns)
