"""Several models, or several runs of one, in one report and against the first."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from auditkit.core.errors import InputError
from auditkit.datasets import BOX
from auditkit.report.blocks import KEYS, Block, omission
from auditkit.report.groups import Grouping, one_type
from auditkit.report.metrics import TRUST, paired, table, with_significance

if TYPE_CHECKING:
    from auditkit.report.core import Report

PLACED = ("shift", "occlusion", "sunglasses", "mask")
NO_CHANGE = {"difference": 0.0, "low": 0.0, "high": 0.0, "p": 1.0}


def compare(*reports: "Report") -> "Report":
    """One report that holds every model of `reports`. A repeated model name gets a number."""
    if not reports:
        raise InputError("There is nothing to compare; give one report or more.")
    kinds = {(report.task.name, report.task.headline) for report in reports}
    if len(kinds) > 1:
        found = " and ".join(f"{name} (by {headline})" for name, headline in sorted(kinds))
        raise InputError(f"Found reports on {found}; only audits of one task can be compared.")
    audits: dict[str, Any] = {}
    parts: dict[str, list[pd.DataFrame]] = {}
    for report in reports:
        names = {}
        for model, audit in report.audits.items():
            free = (name for n in range(1, len(audits) + 2) if (name := _numbered(model, n)) not in audits)
            names[model] = next(free)
            audits[names[model]] = audit
        for name, rows in report.tables.items():
            if len(rows):
                parts.setdefault(name, []).append(rows.assign(model=rows["model"].astype(str).map(names)))
    tables = {name: pd.concat(rows, ignore_index=True) for name, rows in parts.items()}
    for name in {name for audit in audits.values() for name in audit["attributes"]}:
        tables["samples"][name] = one_type(tables["samples"][name])
    return type(reports[0])(audits, tables)


def _numbered(name: str, number: int) -> str:
    return name if number == 1 else f"{name} ({number})"


def _matched(blocks: list[Block], report: "Report") -> Iterator[tuple[Block, Block, np.ndarray, list[str]]]:
    """Each later model's block and the first model's, on the samples they share, and the order that pairs them."""
    ids, first = pd.factorize(report.samples["id"])[0], report.models[0]
    bases = {(b.dataset, b.condition, b.level): b for b in report.blocks if b.model == first}
    for block in blocks:
        base = bases.get((block.dataset, block.condition, block.level))
        # An attack without gradients is so much weaker that it would rank the hidden model as the robust one.
        if base is None or base is block or base.white_box != block.white_box:
            continue
        own, other = ids[block.trials["sample"]], ids[base.trials["sample"]]
        if (shared := np.isin(own, other)).any():
            reasons = list(_unlike(report, block, base))
            yield block.where(shared), base.where(np.isin(other, own)), ids, reasons


def _unlike(report: "Report", *blocks: Block) -> Iterator[str]:
    """What differs between two runs, besides the model, that would move their figures."""
    audits = [report.audits[block.model] for block in blocks]
    first, second = (
        {key: audit["task"].get(key) for key in ("failure", "fmr")} | audit["datasets"][blocks[0].dataset]
        for audit in audits
    )
    if first["fingerprint"] != second["fingerprint"]:
        yield "the data differs between the two runs"
    if any(first.get(key) != second.get(key) for key in ("failure", "fmr", "points", "normaliser")):
        yield "the two runs were scored by different rules"
    if len({audit["attack_steps"].get(blocks[0].condition) for audit in audits}) > 1:
        yield "the attack took different numbers of steps in the two runs"
    if blocks[0].kind == "worst" and _members(report, blocks[0]) != _members(report, blocks[1]):
        yield "the worst case is taken over different attacks in the two runs"
    knows_faces = any(audit["settings"].get("crop") or {*BOX} <= {*audit["attributes"]} for audit in audits)
    early = {audit["versions"]["auditkit"].startswith("0.1.") for audit in audits}
    if len(early) > 1 and blocks[0].condition in PLACED and knows_faces:
        yield "auditkit 0.1 placed this corruption without regard to the face; audit that model again"
    if "gallery" in first and audits[0]["settings"]["seed"] != audits[1]["settings"]["seed"]:
        yield "the two runs drew their galleries with different seeds"


def _members(report: "Report", worst: Block) -> set[tuple[str, int | None]]:
    """The attacks behind a worst case, each with its steps."""
    ran = report.conditions
    ran = ran[
        (ran["model"] == worst.model) & (ran["dataset"] == worst.dataset) & (ran["level"] == worst.level)
    ]
    norm = ran.loc[ran["condition"] == worst.condition, "norm"].iloc[0]
    names = ran.loc[(ran["norm"] == norm) & ~ran["kind"].isin(["worst", "masked"]), "condition"]
    return {(name, report.audits[worst.model]["attack_steps"].get(name)) for name in names}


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


def model_gaps(
    report: "Report", blocks: list[Block], grouping: Grouping, names: Sequence[str] | None
) -> pd.DataFrame:
    rows = []
    for block, base, ids, reasons in _matched(blocks, report):
        same, base = _same_results(block, base, ids), base.paired_within(grouping)
        for code, part in block.split(grouping):
            twin = base.where(np.isin(ids[base.trials["sample"]], ids[part.trials["sample"]]))
            for metric in part.metrics(names):
                if metric not in twin.metrics():
                    continue
                value, other = metric.estimate(part.trials), metric.estimate(twin.trials)
                if value and other:
                    keys = block.keys | grouping.labels[code] | {"metric": metric.name}
                    doubts = (
                        part.doubt(metric),
                        twin.doubt(metric),
                        omission(metric, part.trials, twin.trials),
                    )
                    row = keys | paired(value, other, *doubts, *reasons) | {"other": other.value}
                    rows.append(row | NO_CHANGE if same else row)
    columns = ["difference", "low", "high", "p", "significant", "value", "other", *TRUST]
    return with_significance(table(rows, grouping, columns))


def changed_samples(report: "Report", blocks: list[Block]) -> pd.DataFrame:
    parts = []
    for block, base, ids, _ in _matched(blocks, report):
        wrong_now, wrong_before = (ids[b.trials["sample"][b.trials[b.failure]]] for b in (block, base))
        samples = np.unique(block.trials["sample"])
        now, before = np.isin(ids[samples], wrong_now), np.isin(ids[samples], wrong_before)
        rows = report.samples.iloc[samples[now != before]][["row", "id"]]
        parts.append(rows.assign(**block.keys, change=np.where(now[now != before], "broken", "mended")))
    columns = [*KEYS, "row", "id", "change"]
    return pd.concat(parts)[columns] if parts else pd.DataFrame(columns=columns)
