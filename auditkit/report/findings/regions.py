"""Findings on weak regions, on holes in the training data, and on what to collect."""

from collections.abc import Iterator

from auditkit.core.conditions import CLEAN
from auditkit.report.blocks import KEYS
from auditkit.report.finding import Finding, provisional, severity_for
from auditkit.report.regions import Region
from auditkit.report.results import Results

HOLE = 0.2  # the coverage under which faces are less than a quarter as common in training as in the audit
ALIKE = 0.5  # the resemblance from which a pool image counts as one of the weak kind


def _finding(region: Region, more: str, severity: str) -> Finding:
    keys = {name: getattr(region, name) for name in ("dataset", "condition", "level", "region")}
    return Finding(
        region.summary + more + provisional(vars(region)), "weak region", severity, keys, weight=region.harm
    )


def weak_regions(report: Results, model: str) -> Iterator[Finding]:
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
            yield _finding(
                region, " The training data has few such faces." * bool(thin), severity_for(region.harm)
            )
        # Many perturbations break the same faces, so the worst speaks for them all.
        if perturbed := [region for region in own if region.condition != CLEAN]:
            others = list(dict.fromkeys(region.condition for region in perturbed))[1:]
            listed = ", ".join(others[:5]) + (f" and {len(others) - 5} more" if len(others) > 5 else "")
            yield _finding(
                perturbed[0], f" There are weak regions under {listed} too." * bool(others), "warning"
            )


def holes(report: Results, model: str) -> Iterator[Finding]:
    samples = report.samples[report.samples["model"] == model]
    if "coverage" not in samples:
        return
    for dataset, coverage in samples.groupby("dataset", sort=False)["coverage"]:
        if (share := (coverage.dropna() < HOLE).mean()) >= 0.1:
            text = f"On {dataset}, {share:.0%} of the faces are of a kind that is rare or missing in the training data."
            yield Finding(text, "coverage", "warning", {"dataset": dataset}, weight=share / 10)


def collecting(report: Results, model: str) -> Iterator[Finding]:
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
    yield Finding(text, "collect", "note", weight=0.5)
