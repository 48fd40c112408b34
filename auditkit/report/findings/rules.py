"""Every rule that makes findings. A rule is a function of the results and a model's name that yields symptoms."""

from dataclasses import replace

from auditkit.report.finding import SEVERITIES, Finding
from auditkit.report.findings import (
    changes,
    clean,
    episodes,
    gaps,
    perturbations,
    regions,
    score_gaps,
    setup,
    thin_groups,
)
from auditkit.report.findings.kinds import completed
from auditkit.report.findings.problems import Symptom, merged
from auditkit.report.results import Results

RULES = (
    setup.notes,
    setup.doubts,
    setup.tainted_groups,
    changes.against_first_model,
    changes.against_previous_release,
    episodes.alarms,
    clean.headlines,
    clean.no_face,
    clean.error_rates,
    clean.outliers,
    gaps.between_datasets,
    gaps.between_groups,
    score_gaps.score_gaps,
    gaps.not_compared,
    thin_groups.thin_groups,
    regions.weak_regions,
    regions.holes,
    regions.collecting,
    perturbations.corruptions,
    perturbations.widened_gaps,
    perturbations.attacks,
)


def find(report: Results) -> list[Finding]:
    """The current models' findings, in the order of a summary. Of a problem that they share, the last one's leads."""
    found: list[Finding] = []
    for model in reversed(report.current_models):
        own = merged(_placed(report, model, symptom) for rule in RULES for symptom in rule(report, model))
        found += [_unless_shared(finding, found) for finding in own]
    if len(report.current_models) > 1:
        found = [finding.of_model() for finding in found]
    return sorted(found, key=lambda finding: finding.rank)


def _placed(report: Results, model: str, symptom: Symptom) -> Symptom:
    finding = symptom.finding.but(keys={"model": model, **symptom.finding.keys})
    return replace(symptom, finding=completed(report, finding))


def _unless_shared(finding: Finding, later: list[Finding]) -> Finding:
    """A note, if a later model has a finding on the same thing that is as severe and as sure."""
    if finding.severity == "note":
        return finding
    for other in later:
        same = (other.kind, other.title, other.evidence.dataset) == (
            finding.kind,
            finding.title,
            finding.evidence.dataset,
        )
        as_grave = SEVERITIES.index(other.severity) <= SEVERITIES.index(finding.severity)
        if same and as_grave and other.provisional <= finding.provisional:
            note = finding.but(severity="note", merged=True)
            return note.extended(f"The finding on {other.keys['model']} stands for both models.")
    return finding
