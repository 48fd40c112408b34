"""Every rule that makes findings, and their order. A rule is a function of the results and a model's name."""

from auditkit.report.finding import SEVERITIES, Finding
from auditkit.report.findings import clean, gaps, perturbations, regions, setup, thin_groups
from auditkit.report.findings.kinds import completed
from auditkit.report.results import Results

RULES = (
    setup.notes,
    setup.doubts,
    clean.headlines,
    clean.rare_classes,
    setup.tainted_groups,
    gaps.between_datasets,
    gaps.between_groups,
    thin_groups.thin_groups,
    gaps.not_compared,
    regions.weak_regions,
    regions.holes,
    regions.collecting,
    perturbations.attacks,
    perturbations.corruptions,
    perturbations.widened_gaps,
    clean.against_first_model,
)


def find(report: Results) -> list[Finding]:
    found = []
    for model in report.models:
        named = f"{model}: " if len(report.models) > 1 else ""
        for finding in (finding for rule in RULES for finding in rule(report, model)):
            keyed = finding.but(keys={"model": model, **finding.keys})
            found.append(
                completed(report, keyed).but(text=named + finding, anonymous=named + finding.anonymous)
            )
    return sorted(found, key=lambda finding: (SEVERITIES.index(finding.severity), -finding.weight))
