"""Caveats are codes: no verdict or view reads their words, and format 1's sentences become the right codes."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import auditkit as ak
from auditkit.core import wordings
from auditkit.core.caveats import Code
from auditkit.report.migrations import migrated
from auditkit.synthetic import draw_faces

CHECKS = [
    ak.Check("accuracy", at_least=0.5),
    ak.Check("accuracy", by="weak_region", at_least=0.5),
    ak.Check("accuracy", by="subject", at_least=0.1),
    ak.Check("accuracy", condition="Square", at_least=0.1),
]


def outcome(folder):
    """The verdicts, findings and page structure of an audit of too few people to search for weak regions."""
    data = draw_faces(8).dataset("drowsiness")
    images = np.stack(data.read())
    images[:, :4] = np.where(data.targets, 200, 50)[:, None, None, None]
    data = ak.Dataset(images, data.targets, subjects=data.subjects, attributes=data.attributes)
    auditor = ak.Auditor(lambda images: images[:, :4].mean(axis=(1, 2, 3)) - 125, ak.Drowsiness())
    report = auditor.run(data, attacks=[ak.attacks.Square(eps=2 / 255, steps=3)], corruptions=[])
    gate = ak.check(report, CHECKS)
    gate.keep_with(report)
    ak.write_html(report, folder / "page.html")
    classes = re.findall(r'<\w+ class=\\?"[\w -]+', (folder / "page.html").read_text("utf-8"))
    verdicts = {each.name: each.verdict for each in gate.checks}
    return verdicts, [(each.kind, each.severity, each.keys) for each in report.findings], classes


def test_no_verdict_finding_or_view_depends_on_the_words_of_a_caveat(tmp_path, monkeypatch):
    before = outcome(tmp_path)
    assert before[0]["accuracy"] == "pass"
    assert before[0]["accuracy by weak_region"] == "too little evidence"
    for number, (code, wording) in enumerate(wordings.WORDINGS.items()):
        monkeypatch.setitem(wordings.WORDINGS, code, replace(wording, text=f"xyz{number}", anonymous=""))
    assert outcome(tmp_path) == before


def test_every_code_has_words():
    assert set(wordings.WORDINGS) == set(Code)


@pytest.mark.parametrize(
    ("kind", "text", "code"),
    [
        (
            "skipped",
            "On day, weak regions were not searched for: that needs 10 people.",
            Code.REGIONS_NEED_PEOPLE,
        ),
        ("skipped", "On day, the search for weak regions left out 3 images.", Code.REGIONS_LACK_FACES),
        (
            "skipped",
            "On day, only the grids, traits and weak regions use a sample of 9.",
            Code.REGIONS_ON_A_SAMPLE,
        ),
        ("reader", "On day, the reader notes: weak regions left out", Code.READER_NOTE),
    ],
)
def test_the_sentences_of_format_1_become_codes(kind, text, code):
    note = {"model": "m", "dataset": "day", "condition": "", "kind": kind, "severity": "note"}
    tables = {
        "notes": pd.DataFrame([note | {"text": text, "anonymous": text}]),
        "conditions": pd.DataFrame(
            {"kind": ["indirect"], "reason": ["no subject ids; 5% of the data could not be scored"]}
        ),
        "regions": pd.DataFrame(),
    }
    tables = migrated({"format": 1, "audits": {}}, tables)[1]
    assert tables["notes"]["code"].item() == code
    assert tables["conditions"][["caveats", "direct"]].values.tolist() == [
        ["no_subject_ids partly_unscored", False]
    ]


def test_a_report_of_format_1_keeps_the_words_of_its_notes_when_saved_again(tmp_path):
    report = ak.load_report(Path(__file__).parent / "stored/notes/1-drowsiness.audit")
    report.save(tmp_path / "again.audit")
    again = ak.load_report(tmp_path / "again.audit")
    assert again.audits == report.audits
    assert again.notes
    assert all(any(note.caveat.text in finding for finding in report.findings) for note in again.notes)
    assert Code.OTHER not in {note.caveat.code for note in again.notes}
