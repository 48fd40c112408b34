"""May it ship, and if not, what do we change?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from auditkit.checks import FAIL, PASS
from auditkit.checks.summary import CheckSummary, Summary, summarise
from auditkit.report import Finding, Report
from auditkit.report.evidence import Quantity
from auditkit.views import wording
from auditkit.views.evidence import choices_for
from auditkit.views.panel import Panel
from auditkit.views.pictures import picture
from auditkit.views.queries import cached
from auditkit.views.view import View

TONES = {PASS: "good", FAIL: "bad", "critical": "bad", "note": ""}  # any other is a warning
FIRST_FINDINGS, FIRST_FIGURES = 8, 5


@cached
def summary_of(report: Report) -> Summary:
    """A page's report has lost its names before it gets here."""
    return summarise(report, names=True)


def verdict(report: Report, view: View) -> Iterator[Panel]:
    summary = summary_of(report)
    counts = {name: sum(f.severity == name for f in report.findings) for name in ("critical", "warning")}
    found = [
        wording.counted(counts["critical"], "critical finding"),
        wording.counted(counts["warning"], "warning"),
    ]
    tally = " and ".join(text for text, count in zip(found, counts.values(), strict=True) if count)
    tally = tally or "No critical finding or warning"
    if gate := summary.gate:
        tone, title = TONES.get(gate.verdict, "warning"), gate.verdict
        text = f"{wording.capital(gate.tally)} {tally}."
        if gate.verdict == PASS and summary.uncovered:
            tone, title = "warning", "The checks pass, but do not cover every critical finding"
    else:
        tone = "bad" if counts["critical"] else "warning" if counts["warning"] else ""
        title, text = tally, "No checks were set, so this audit neither passes nor fails."
    if report.are_releases:
        text = f"The latest of {len(report.models)} releases, {report.models[-1]}. {text}"
    signs = {FAIL: "✕", PASS: "!" if summary.uncovered else "✓"}
    sign = signs.get(gate.verdict, "?") if gate else "!" if tone else "i"
    facts = {"tone": tone, "sign": sign, "title": title, "text": text, "caution": summary.caution}
    yield Panel(body="verdict", facts=facts, area="top", style="bare")


def _entry(report: Report, view: View, finding: Finding) -> dict[str, Any]:
    evidence, face = finding.evidence, ""
    go = choices_for(report, evidence)
    if go and evidence.quantity == Quantity.REGION:
        own = replace(view, model=evidence.model, dataset=evidence.dataset)
        face = picture(report, own, "region", str(evidence.region), go["condition"])
    return {
        "finding": finding,
        "tone": TONES.get(finding.severity, "warning"),
        "unchecked": finding in summary_of(report).uncovered,
        "go": go,
        "picture": face,
    }


def _listed(
    report: Report, view: View, title: str, caption: str, findings: Sequence[Finding], first: int
) -> Panel:
    facts = {"entries": [_entry(report, view, finding) for finding in findings], "first": first}
    return Panel(title, caption, "findings", facts, quotes=tuple(finding.evidence for finding in findings))


def setup(report: Report, view: View) -> Iterator[Panel]:
    if doubts := summary_of(report).setup:
        caption = "Until these are settled, the figures below may not describe the model."
        yield replace(
            _listed(report, view, "First check the set-up", caption, doubts, len(doubts)), area="top"
        )


def _check(report: Report, view: View, check: CheckSummary) -> dict[str, Any]:
    # A page holds the evidence of each figure that did not pass, and of a passed check's closest.
    figures = [
        {
            "checked": each,
            "tone": TONES.get(each.verdict, "warning"),
            "go": choices_for(report, each.evidence)
            if view.live or each.verdict != PASS or not place
            else {},
        }
        for place, each in enumerate(check.figures)
    ]
    # A check without a name of its own is titled by its metric's, such as "fnmr".
    first, *rest = check.title.split(" ")
    metric = report.definitions.get(first)
    unmet = sum(each.verdict != PASS for each in check.figures)
    return {
        "check": check,
        "title": " ".join([metric.label if metric else first, *rest]),
        "tone": TONES.get(check.verdict, "warning"),
        "figures": figures,
        "unmet": unmet,
        "first": min(max(unmet, 1), FIRST_FIGURES),
    }


def checks(report: Report, view: View) -> Iterator[Panel]:
    if entries := [_check(report, view, check) for check in summary_of(report).checks]:
        caption = "A check passes only if the whole interval of each of its figures keeps to the limit."
        quotes = (each["checked"].evidence for entry in entries for each in entry["figures"] if each["go"])
        yield Panel("Checks", caption, "checks", {"entries": entries}, quotes=tuple(quotes))


def findings(report: Report, view: View) -> Iterator[Panel]:
    summary = summary_of(report)
    if summary.findings:
        first = max(
            FIRST_FINDINGS, *(n for n, f in enumerate(summary.findings, 1) if f.severity == "critical"), 0
        )
        caption = "On clean images first, then under conditions and attacks; provisional ones last."
        yield _listed(report, view, "Findings", caption, summary.findings, first)
    if notes := [note for note in summary.notes if not note.merged]:
        caption = "The overall results, and what this audit cannot say."
        first = 0 if summary.findings else FIRST_FINDINGS
        yield replace(_listed(report, view, "Notes", caption, notes, first), style="notes")
    if merged := [note for note in summary.notes if note.merged]:
        caption = "Other signs of the problems that the findings name."
        yield replace(
            _listed(report, view, "The same problems elsewhere", caption, merged, 0), style="notes merged"
        )
