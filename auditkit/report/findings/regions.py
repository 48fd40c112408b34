"""Findings on weak regions, on holes in the training data, and on what to collect."""

from collections.abc import Hashable, Iterator

import numpy as np

from auditkit.core.conditions import CLEAN
from auditkit.report.blocks import KEYS
from auditkit.report.evidence import Quantity
from auditkit.report.finding import Finding, gap_severity, provisional, quoting, spaced
from auditkit.report.findings.contrasts import losses, samples_of, within_dataset
from auditkit.report.findings.perturbations import perturbation_causes
from auditkit.report.findings.problems import Symptom
from auditkit.report.regions import WORDS, Region
from auditkit.report.results import Results

HOLE = 0.2  # the coverage under which faces are less than a quarter as common in training as in the audit
# A region is chosen for its errors and an attribute is not, so an attribute that predicts them nearly as well leads.
TRUST = 0.6
ALIKE = 0.5  # the resemblance from which a pool image counts as one of the weak kind


def _title(region: Region) -> str:
    phrases = [
        f"{trait} = {value}"
        if value
        else WORDS.get(trait, (f"lower {trait}", f"higher {trait}"))[int(effect > 0)]
        for trait, value, effect in region.traits[["trait", "value", "effect"]].itertuples(index=False)
        if effect > 0 or not value
    ]
    kind = f"with {' and '.join(phrases[:2])}" if phrases else "on one kind of face"
    return f"More errors {kind}" + (f", under {spaced(region.condition)}" if region.setting else "")


def _symptom(report: Results, region: Region, more: str) -> Symptom:
    row, clean = vars(region), region.condition == CLEAN
    finding = Finding(
        region.summary + more + provisional(row),
        "weak region",
        gap_severity(region.harm, row) if clean and region.difference_low > 0 else "warning",
        {name: row[name] for name in ("dataset", "condition", "level", "region")},
        weight=region.harm,
        title=_title(region),
        next_step="Look at these faces on the grid, and train on more like them.",
        **quoting(region.definition, row, Quantity.REGION),
    )
    chosen = np.zeros(len(report.samples), bool)
    chosen[np.flatnonzero(samples_of(report, region.model, region.dataset))[region.rows]] = True
    loss = losses(report, region.model, region.definition, region.condition, region.level)
    contrast = within_dataset(report, region.model, region.dataset, loss, chosen, TRUST)
    # Regions that look alike, as on two datasets, have one cause. So have a perturbation's.
    causes: list[Hashable] = [("looks", finding.title)] if clean and len(region.traits) else []
    causes += [] if clean else perturbation_causes(report, region.model, region.dataset, region.condition)
    return Symptom(finding, tuple(causes), contrast)


def weak_regions(report: Results, model: str) -> Iterator[Symptom]:
    regions = [region for region in report.weak_regions(None) if region.model == model]
    headline = set(
        report.conditions.loc[report.conditions["headline"], KEYS].itertuples(index=False, name=None)
    )
    for dataset, samples in report.samples[report.samples["model"] == model].groupby("dataset", sort=False):
        own = [
            r for r in regions if r.dataset == dataset and (model, dataset, r.condition, r.level) in headline
        ]
        for region in (region for region in own if region.condition == CLEAN):
            thin = "coverage" in samples and samples["coverage"].iloc[region.rows].mean() < HOLE
            yield _symptom(report, region, " The training data has few such faces." if thin else "")
        # Many perturbations break the same faces, so the worst speaks for them all.
        if perturbed := [region for region in own if region.condition != CLEAN]:
            others = list(dict.fromkeys(region.condition for region in perturbed))[1:]
            listed = ", ".join(others[:5]) + (f" and {len(others) - 5} more" if len(others) > 5 else "")
            yield _symptom(
                report, perturbed[0], f" There are weak regions under {listed} too." if others else ""
            )


def holes(report: Results, model: str) -> Iterator[Symptom]:
    samples = report.samples[report.samples["model"] == model]
    if "coverage" not in samples:
        return
    for dataset, coverage in samples.groupby("dataset", sort=False)["coverage"]:
        if (share := (coverage.dropna() < HOLE).mean()) >= 0.1:
            text = f"On {dataset}, {share:.0%} of the faces are of a kind that is rare or missing in the training data."
            finding = Finding(text, "coverage", "warning", {"dataset": dataset}, weight=share / 10)
            yield Symptom(finding, ("coverage",))


def collecting(report: Results, model: str) -> Iterator[Symptom]:
    if not (size := report.audits[model].pool):
        return
    pool = report.to_collect(model=model)
    alike = int((pool["confirmed"] & (pool["resemblance"] >= ALIKE)).sum())
    if not len(pool):
        text = f"The pool of {size:,} images has nothing new to collect."
    elif alike:
        text = f"The pool of {size:,} images has {alike:,} that look like a weak region or dataset; label those first."
    else:
        text = (
            f"None of the {size:,} images in the pool looks much like a confirmed weak region or dataset. They are "
            "ranked by their likeness to the model's errors, which may be chance."
        )
    if left := size - len(pool):
        text += (
            f" {left:,} were left out as unreadable, without a face, or copies of audited or training images."
        )
    yield Symptom(Finding(text, "collect", "note", weight=0.5))
