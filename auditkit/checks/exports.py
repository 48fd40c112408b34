"""A gate as CI systems read it: JUnit XML, JSON, and Markdown for a pull request."""

import json
import re
from collections.abc import Sequence
from xml.etree import ElementTree

import numpy as np

from auditkit.checks.gate import FAIL, PASS, UNPROVEN, Gate, evidence
from auditkit.report import Finding

FORMAT = 1
FINDINGS = 8
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def as_junit(gate: Gate) -> str:
    """A test case for each check of `gate`. Too little evidence is an error, as CI systems show a skip in green."""
    checks, tags = gate.checks, {FAIL: "failure", UNPROVEN: "error", PASS: "system-out"}
    verdicts = [outcome.verdict for outcome in checks]
    counts = {"tests": len(checks), "failures": verdicts.count(FAIL), "errors": verdicts.count(UNPROVEN)}
    about = {"name": "auditkit", **{key: str(count) for key, count in counts.items()}}
    root = ElementTree.Element("testsuites", about)
    suite = ElementTree.SubElement(root, "testsuite", about, skipped="0")
    for outcome in checks:
        case = ElementTree.SubElement(suite, "testcase", classname=outcome.model, name=outcome.name)
        lines = evidence(outcome, most=100)
        why = {} if outcome.verdict == PASS else {"type": outcome.verdict, "message": lines[0]}
        ElementTree.SubElement(case, tags[outcome.verdict], why).text = "\n".join(lines)
    ElementTree.indent(root)
    text = _NOT_XML.sub("\ufffd", ElementTree.tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'


def as_json(gate: Gate) -> str:
    """Every value of `gate`, under its check. A missing or unbounded number is null."""
    checks = []
    for outcome in gate.checks:
        rows = outcome.rows.drop(columns=["model", "check"]).astype(object)
        results = rows.where(rows.notna() & ~rows.isin([np.inf, -np.inf]), None).to_dict("records")
        checks.append(
            {"model": outcome.model, "name": outcome.name, "verdict": outcome.verdict, "figures": results}
        )
    return json.dumps({"format": FORMAT, "verdict": gate.verdict, "checks": checks}, indent=1) + "\n"


def as_markdown(gate: Gate, findings: Sequence[Finding] = ()) -> str:
    """The verdict of `gate`, a row for each check, and the most severe of `findings`."""
    lines = ["## auditkit", "", f"**{gate.headline}**", "", "| Verdict | Check | Evidence |", "|---|---|---|"]
    for outcome in gate.checks:
        verdict = outcome.verdict if outcome.verdict == PASS else f"**{outcome.verdict}**"
        lines.append(
            f"| {verdict} | {_text(gate.title(outcome))} | {'<br>'.join(map(_text, evidence(outcome)))} |"
        )
    if grave := [finding for finding in findings if finding.severity != "note"]:
        lines += [
            "",
            f"### Findings{f' (the first {FINDINGS} of {len(grave)})' * (len(grave) > FINDINGS)}",
            "",
        ]
        lines += [
            f"- **{each.severity}**: {_text(each if gate.names else each.anonymous)}"
            for each in grave[:FINDINGS]
        ]
    return "\n".join(lines) + "\n"


def _text(text: str) -> str:
    """Text that makes no markup or link. A word joiner after @ and # keeps GitHub from notifying anyone."""
    escaped = re.sub(r"[\\`*_\[\]<>|&~$!]|:(?=\S)|(?<=www)\.", r"\\\g<0>", " ".join(text.split()))
    return re.sub("[@#]", "\\g<0>&#8288;", escaped)
