"""Text is shared only where it is known to name nobody."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import auditkit as ak
from auditkit.checks import as_json, as_junit, as_markdown, kept_gate
from auditkit.checks.settings import arguments
from auditkit.cli.build import RUN
from auditkit.cli.reports import html as html_command
from auditkit.datasets.readers.driver_videos import _SCENARIOS
from auditkit.report.pseudonyms import hidden_values
from auditkit.synthetic import draw_faces
from auditkit.views.page import page
from auditkit.views.redaction import anonymised
from tests.planted import audit, drivers, said

NAMES = ["okoro", "VANTERPOOL", "Ilse, B.", "m.ruiz@example.org"]
CHECK = ak.Check("accuracy", by="crew", at_least=0.8)


def crew_audit(**settings):
    """The model fails on okoro, who is the last of the sorted values."""
    which = np.arange(160) // 40
    return audit(drivers(which == 0, np.arange(160) % 2, None, crew=np.array(NAMES)[which]), **settings)


def leaks(text):
    return [name for name in NAMES if name in text]


@pytest.mark.parametrize(
    ("header", "values", "people", "hidden"),
    [
        ("crew", ["okoro", "LIND", "李伟"], 0, ["okoro", "LIND", "李伟"]),
        ("site", ["Berlin", "Paris"], 0, ["Berlin", "Paris"]),
        ("site", ["Berlin", "Paris"], 4, ["Berlin", "Paris"]),
        ("site", ["Berlin", "Paris"], 5, []),
        ("crew", ["White", "Okoro", "Lind"], 0, ["White", "Okoro", "Lind"]),
        ("sex", ["Female", "male", "ask Okoro"], 0, ["ask Okoro"]),
        ("band", ["20-29", "60+", "Type IV", "B", "East Asian"], 0, []),
        ("contact", ["07700 900123", "1984-03-02", "J. D."], 0, ["07700 900123", "1984-03-02", "J. D."]),
        ("born", ["02.03.1984", "2.3.84", "0.5-1.5", "1.5+"], 0, ["02.03.1984", "2.3.84"]),
        ("Surname", ["White", "Young"], 9, ["White", "Young"]),
        ("E-Mail", ["okoro", "lind"], 9, ["okoro", "lind"]),
        ("camera_operator", ["okoro", "lind"], 9, ["okoro", "lind"]),
        ("source", ["a@example.org", "/home/lind", "lab"], 9, ["a@example.org", "/home/lind"]),
    ],
)
def test_only_text_that_is_known_to_be_safe_is_shown(header, values, people, hidden):
    column = pd.Series(values * max(people, 1), name=header)
    subjects = pd.Series([f"s{row}" if people else None for row in column.index])
    assert hidden_values(column, subjects) == set(hidden)


def test_what_built_in_readers_write_is_shown_without_subjects():
    written = [word for words in _SCENARIOS.values() for word in words]
    written += ["RealSense", "IDS", "Aptina", "Others", "slowblinkwithnodding", "validation"]
    written += draw_faces(30, size=16).attributes.to_numpy().ravel().tolist()
    assert hidden_values(pd.Series(written, name="made"), pd.Series([None] * len(written))) == set()


def test_a_hidden_group_is_compared_and_has_one_number_everywhere():
    report = crew_audit()
    gate = ak.check(report, CHECK)
    gate.keep_with(report)
    [gap] = said(report, "group gap")
    assert "crew = okoro" in gap
    assert "crew = no. 4" in gap.anonymous
    assert gate.results["group"].iloc[0] == "no. 4"
    html = page(report)
    assert "Crew: no. 4" in html
    assert "to write_html" in html
    assert not leaks(html + as_json(gate) + as_junit(gate) + as_markdown(gate, report.findings))


def test_public_attributes_are_shown_as_they_are(tmp_path):
    crew_audit(public=["crew"]).save(tmp_path / "a.audit")
    assert "crew = okoro" in said(ak.load_report(tmp_path / "a.audit"), "group gap")[0].anonymous
    report = crew_audit()
    ak.check(report, CHECK).keep_with(report)
    ak.write_html(report, tmp_path / "a.html", public=["crew"])
    html = (tmp_path / "a.html").read_text("utf-8")
    assert leaks(html) == NAMES
    assert "no. 4" not in html
    with pytest.raises(ak.InputError, match="crew"):
        crew_audit(public=["crow"])


def test_a_stored_report_that_quotes_names_is_protected_when_it_opens(tmp_path):
    report = crew_audit(public=["crew"])
    ak.check(report, [CHECK, ak.Check("miss_rate", by="crew", group="okor", at_most=0.1)]).keep_with(report)
    assert leaks(" ".join(finding.anonymous for finding in report.findings))
    # As a release without `public` saved it.
    [(model, audit)] = report.audits.items()
    report.audits[model] = replace(audit, settings=replace(audit.settings, public=()))
    report.save(tmp_path / "old.audit")
    stored = ak.load_report(tmp_path / "old.audit")
    assert stored.findings == report.findings
    assert not leaks(as_markdown(kept_gate(stored), stored.findings) + page(stored))


def test_regions_and_saliency_are_numbered_too():
    report = crew_audit()
    report.tables["regions"] = pd.DataFrame({"description": ["crew = Ilse, B. (90% against 5%)"]})
    report.tables["saliency"] = pd.DataFrame({"key": ["all", "crew=okoro"]})
    findings = [ak.report.Finding("It stands out by crew = okoro (90% against 5%).", keys={"region": 1})]
    shared = anonymised(ak.Report(report.audits, report.tables, findings))
    assert shared.tables["regions"]["description"].item() == "crew = no. 1 (90% against 5%)"
    assert shared.tables["saliency"]["key"].tolist() == ["all", "crew=no. 4"]
    assert shared.findings[0] == "It stands out by crew = no. 4 (90% against 5%)."


def test_the_command_shows_what_is_listed_as_public(tmp_path):
    crew_audit().save(tmp_path / "a.audit")
    html_command([tmp_path / "a.audit"], public=["crew"])
    assert leaks((tmp_path / "a.html").read_text("utf-8")) == NAMES
    assert arguments({"public": ["crew"]}, RUN) == {"public": ["crew"]}
