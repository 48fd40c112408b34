"""One problem is one finding. A rule reports symptoms, and those of one problem are merged here.

Two symptoms are of one problem if they name the same cause, or if the same samples fail in both.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

import numpy as np

from auditkit.report.finding import SEVERITIES, Finding
from auditkit.report.findings.contrasts import Contrast

MOST_MENTIONED = 2


@dataclass(frozen=True, eq=False)
class Symptom:
    """A finding, with what tells whether another is about the same problem."""

    finding: Finding
    causes: tuple[Hashable, ...] = ()  # what it is about, such as an attribute or a condition
    contrast: Contrast | None = None  # the samples that do badly
    accounts_for: tuple[Hashable, ...] = ()  # the causes of other symptoms that follow from this one


@dataclass(eq=False)
class _Problem:
    lead: Symptom
    same_cause: list[Finding] = field(default_factory=list)
    same_samples: list[Finding] = field(default_factory=list)

    def has_cause_of(self, symptom: Symptom) -> bool:
        return not {*self.lead.causes, *self.lead.accounts_for}.isdisjoint(symptom.causes)

    def findings(self) -> list[Finding]:
        """The lead, which mentions the other symptoms, and each of them as a note."""
        lead, others = self.lead.finding, [*self.same_samples, *self.same_cause]
        # The lead speaks for the others, so it must be as severe as any that is as sure.
        equals = [each for each in self.same_cause if lead.provisional or not each.provisional]
        equals = [each for each in equals if each.stage == lead.stage]
        severity = min((each.severity for each in (lead, *equals)), key=SEVERITIES.index)
        grave = [
            view for each in equals if each.severity == "critical" for view in (each.evidence, *each.also)
        ]
        merged = lead.extended(_mention(lead, others)).but(severity=severity, also=(*lead.also, *grave))
        return [merged, *(_as_part_of(lead, each) for each in others)]


def _as_part_of(lead: Finding, symptom: Finding) -> Finding:
    elsewhere = lead.title == symptom.title and lead.evidence.dataset not in ("", symptom.evidence.dataset)
    whole = f"the same finding on {lead.evidence.dataset}" if elsewhere else f"“{lead.title}”"
    return symptom.but(severity="note", merged=True).extended(f"It is part of {whole}.")


def _mention(lead: Finding, others: list[Finding]) -> str:
    if not others:
        return ""
    titles = [title for title in dict.fromkeys(each.title for each in others) if title != lead.title]
    if not titles:
        datasets = {each.evidence.dataset for each in others} - {lead.evidence.dataset, ""}
        return f"It shows on {' and '.join(sorted(datasets))} too." if datasets else ""
    quoted = " and ".join(f"“{title}”" for title in titles[:MOST_MENTIONED])
    more = ", among others" if len(titles) > MOST_MENTIONED else ""
    return f"This also covers {quoted}{more}."


def _precedence(symptom: Symptom) -> tuple[object, ...]:
    """A symptom can be explained only by earlier ones: the sure ones, and those that best predict the errors."""
    finding, contrast = symptom.finding, symptom.contrast
    step = 0 if contrast is None else 2 if contrast.outside is None else 1
    strength = contrast.strength if contrast and step == 1 else 0
    return finding.provisional, finding.stage, step, -strength, finding.rank


def merged(symptoms: Iterable[Symptom]) -> list[Finding]:
    """One finding above a note for each problem of one model. Its other symptoms remain, as notes."""
    found: list[Finding] = []
    problems: list[_Problem] = []
    for symptom in sorted(symptoms, key=_precedence):
        if symptom.finding.severity == "note":
            found.append(symptom.finding)
        elif problem := _explanation(symptom, problems):
            problem.same_samples.append(symptom.finding)
        elif problem := next((each for each in problems if each.has_cause_of(symptom)), None):
            problem.same_cause.append(symptom.finding)
        else:
            problems.append(_Problem(symptom))
    return found + [finding for problem in problems for finding in problem.findings()]


def _explanation(symptom: Symptom, problems: list[_Problem]) -> _Problem | None:
    """The problem whose samples hold this symptom's failures, if there is one."""
    own = symptom.contrast
    # Harm that is there on clean images is not explained by what a condition adds to it.
    stage = symptom.finding.stage
    earlier = [
        (problem, problem.lead.contrast)
        for problem in problems
        if problem.lead.contrast and problem.lead.finding.stage <= stage
    ]
    if own is None or not earlier:
        return None
    for problem, contrast in earlier:
        if own.fails_within(contrast):
            return problem
    if own.is_explained_by([contrast for _, contrast in earlier]):
        return earlier[int(np.argmin([own.gap_without([contrast]) for _, contrast in earlier]))][0]
    return None
