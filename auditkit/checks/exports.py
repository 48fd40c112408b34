"""A gate as CI systems read it: JUnit XML, JSON, and Markdown for a pull request."""

import json
import re
from collections.abc import Sequence
from xml.etree import ElementTree

import numpy as np

from auditkit.checks.gate import FAIL, PASS, UNPROVEN, Gate, evidence
from auditkit.checks.summary import outline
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
    """The verdict of `gate`, any doubt on the set-up, a row for each check, and the first of the other `findings`."""
    summary = outline(findings, gate, names=gate.names)
    lines = ["## auditkit", "", f"**{gate.headline}** {_text(summary.caution)}".rstrip()]
    lines += _listed("Set-up", summary.setup)
    lines += ["", "| Verdict | Check | Evidence |", "|---|---|---|"]
    for outcome in gate.checks:
        verdict = outcome.verdict if outcome.verdict == PASS else f"**{outcome.verdict}**"
        lines.append(
            f"| {verdict} | {_text(gate.title(outcome))} | {'<br>'.join(map(_text, evidence(outcome)))} |"
        )
    return "\n".join([*lines, *_listed("Findings", summary.findings)]) + "\n"


def _listed(heading: str, findings: Sequence[Finding]) -> list[str]:
    if not findings:
        return []
    if len(findings) > FINDINGS:
        heading += f" (the first {FINDINGS} of {len(findings)})"
    lines = ["", f"### {heading}", ""]
    for each in findings[:FINDINGS]:
        step = f"<br>Next: {_text(each.next_step)}" if each.next_step else ""
        figure = f": {_text(str(each.figure))}" if each.figure else ""
        lines.append(f"- **{_text(each.title)}** ({each.standing}){figure}<br>{_text(each)}{step}")
    return lines


def _text(text: str) -> str:
    """Text that makes no markup or link. A word joiner after @ and # keeps GitHub from notifying anyone."""
    escaped = re.sub(r"[\\`*_\[\]<>|&~$!]|:(?=\S)|(?<=www)\.", r"\\\g<0>", " ".join(text.split()))
    return re.sub("[@#]", "\\g<0>&#8288;", escaped)
