import re
import shutil
import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest

import auditkit as ak
from auditkit.checks import Check, check
from auditkit.checks.summary import summarise
from auditkit.synthetic import draw_faces
from auditkit.views.figures.spread import people_figure
from auditkit.views.page import page
from auditkit.views.redaction import anonymised
from tests.views.audits import SIZE, TASKS, audit, comparison, five_samples, run, viewed
from tests.views.browsing import DRAWN

BARE = {"attacks": [], "corruptions": [], "train": None}
HOSTILE = "</script><img src=x onerror=alert(1)><!--"


@cache
def named(task, faces):
    drawn = draw_faces(24, 4, size=SIZE, seed=5)
    people = np.array([f"Quentin_{name}" for name in drawn.subjects])
    data = ak.Dataset(
        drawn.images,
        people if task == "recognition" else drawn.drowsy,
        subjects=people,
        ids=[f"/home/quentin/{n}.png" for n in range(len(people))],
        attributes=drawn.attributes.assign(nickname=[f"quentin the {name}" for name in drawn.subjects]),
    )
    return run(task, {"road": data}, faces=faces, pool=data, **BARE)


def opened(tab, report, folder):
    ak.write_html(report, folder / "audit.html")
    tab.goto((folder / "audit.html").as_uri())
    tab.wait_for_function(DRAWN)


@pytest.mark.parametrize("task", ["drowsiness", "recognition"])
def test_the_page_holds_no_name_or_path_unless_faces_are_original(task):
    assert "quentin" not in page(named(task, "blur")).lower()
    assert "Quentin_" in page(named(task, "original"))


def test_an_attribute_that_holds_the_names_of_two_drivers_stays_out_of_the_page():
    drawn = draw_faces(2, 12, size=SIZE)
    people = pd.Series([f"Quentin_{name}" for name in drawn.subjects])
    sessions = pd.DataFrame({"session": people + " at night"})
    data = ak.Dataset(drawn.images, drawn.drowsy, subjects=people, attributes=sessions)
    assert "Quentin" not in page(run("drowsiness", {"road": data}, **BARE))


def test_one_private_audit_keeps_the_names_out_of_a_comparison():
    assert (
        "quentin"
        not in page(ak.compare(named("recognition", "original"), named("recognition", "blur"))).lower()
    )


def test_a_classifiers_identities_stay_out_of_the_page():
    data = draw_faces(4, 4, size=SIZE).dataset("recognition")
    names = [f"Quentin_{n}" for n in range(4)]
    task = ak.Recognition(output="scores", identities=names)
    auditor = ak.Auditor(lambda images: images[:, 16, 12:16, 0].astype(float), task)
    report = auditor.run({"road": ak.Dataset(data.read(range(16)), np.repeat(names, 4))}, **BARE)
    assert "Quentin" not in page(report)


def test_without_faces_the_page_has_no_picture():
    stock = re.search(r'id="stock">(.*?)</script>', page(named("drowsiness", "none")))[1]
    assert stock.startswith('{"pictures":{},')


def test_five_samples_of_one_class_make_a_page():
    text = page(five_samples())
    assert "no subject ids" in text
    assert "neither passes nor fails" in text


def test_the_page_records_what_was_audited_and_what_was_not():
    report = named("drowsiness", "blur")
    record = page(report).split('<section id="record"')[1].split("</section>")[0]
    [facts] = report.audits.values()
    wanted = [facts.fingerprint, facts.datasets["road"].fingerprint, f"auditkit {ak.__version__}"]
    assert all(
        text in record for text in [*wanted, "<dt>Seed</dt><dd>0</dd>", "No attacks were run", "Leakage"]
    )


def test_showing_a_report_never_imports_torch(tmp_path):
    named("drowsiness", "blur").save(tmp_path / "a.audit")
    code = (
        "import sys, auditkit as ak, auditkit_dash; report = ak.load_report('a.audit'); "
        "ak.write_html(report, 'a.html'); auditkit_dash.app(report); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


@pytest.mark.parametrize("task", TASKS)
def test_a_reader_follows_a_finding_and_switches_the_overlay(task, tab, tmp_path):
    report = audit(task)
    opened(tab, report, tmp_path)
    assert report.findings[0].anonymous in tab.inner_text(".findings li")
    tab.locator(".findings .more").first.press("Enter")
    assert tab.evaluate("document.activeElement.closest('section').id") == "evidence"
    board = tab.locator("#faces .place[data-dataset=road]")
    colours = "(plot) => JSON.stringify(plot.data[0].z)"
    before = board.locator(".plot").evaluate(colours)
    board.locator("select[name=overlay]").select_option(label="Training coverage")
    tab.wait_for_function(DRAWN)
    assert board.locator(".plot").evaluate(colours) != before
    assert board.locator(".plot .imagelayer image").count() == 1
    tab.set_viewport_size({"width": 390, "height": 800})
    tab.wait_for_function("document.documentElement.scrollWidth <= 390")


def test_a_name_that_looks_like_a_pictures_address_stays_text(tab, tmp_path):
    data = draw_faces(12, 4, size=SIZE).dataset("drowsiness")
    opened(tab, run("drowsiness", {"data:0": data}, **BARE), tmp_path)
    assert "On data:0, the accuracy" in tab.text_content("#summary")


def test_a_hostile_name_stays_text(tab, tmp_path):
    drawn = draw_faces(12, 4, size=SIZE)
    attributes = pd.DataFrame({HOSTILE: np.tile([HOSTILE, "=SUM(A1)"], 24)})
    data = ak.Dataset(
        drawn.images,
        drawn.drowsy,
        subjects=[HOSTILE + name for name in drawn.subjects],
        attributes=attributes,
    )
    opened(tab, run("drowsiness", {HOSTILE: data}, name=HOSTILE, faces="original", **BARE), tmp_path)
    assert tab.inner_text("h1") == HOSTILE
    assert tab.locator("#datasets .legendtext").text_content().startswith("</script><img")
    assert tab.locator("img[src=x]").count() == 0


def test_a_comparison_gets_its_section():
    assert "smoother against linear" in page(comparison())


def test_the_summary_gives_the_gates_verdict_without_a_drivers_name():
    named_report = named("drowsiness", "blur")
    report = ak.Report(named_report.audits, named_report.tables, named_report.findings)
    check(
        report, [Check("accuracy", at_least=0.999), Check("accuracy", by="subject", at_least=0.5)]
    ).keep_with(report)
    text = page(report)
    assert re.search(r'class="verdict bad".*?<h3>Fail</h3>', text, re.S)
    assert "quentin" not in text.lower()


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="Poppler is not installed")
def test_a_printed_page_has_whole_tables_page_numbers_and_a_running_title(tab, tmp_path):
    budgets = [0.5, 1, 2, 3, 4, 6, 8, 12, 16]
    attack = ak.attacks.FGSM(eps=[each / 255 for each in budgets])
    data = draw_faces(12, 4, size=SIZE).dataset("drowsiness")
    opened(tab, run("drowsiness", {"road": data}, name='a "net"', **BARE | {"attacks": [attack]}), tmp_path)
    for paper in ("A4", "Letter"):
        text = subprocess.run(
            ["pdftotext", "-layout", "-", "-"], input=tab.pdf(format=paper), capture_output=True, check=True
        )
        sheets = text.stdout.decode().split("\f")[:-1]
        for number, sheet in enumerate(sheets, 1):
            assert f"Page {number} of {len(sheets)}" in sheet
            assert 'a "net" · Drowsiness audit' in sheet
        assert re.search(r"Attack +" + " +".join(f"{each}/255" for each in budgets), "".join(sheets))


def test_without_scripts_the_page_says_so_and_its_evidence_can_be_followed(browser, tmp_path):
    ak.write_html(named("drowsiness", "blur"), tmp_path / "audit.html")
    tab = browser.new_page(java_script_enabled=False)
    tab.goto((tmp_path / "audit.html").as_uri())
    assert "JavaScript is off" in tab.inner_text("main")
    assert "This chart needs JavaScript" in tab.inner_text("#faces")
    value = tab.inner_text(".tile b")
    tab.click(".tile")
    assert value in tab.inner_text(":target")
    tab.close()


def test_a_person_has_one_pseudonym_in_the_checks_and_in_the_charts():
    drawn = draw_faces(12, 4, size=SIZE)
    people = np.repeat([f"p{number:02}" for number in range(12, 0, -1)], 4)  # not in the order of their rows
    data = ak.Dataset(drawn.images, drawn.drowsy, subjects=people)
    stored = pd.DataFrame({"id": data.ids, "logit": np.where(people == "p11", -4, 4) * (drawn.drowsy - 0.5)})
    report = ak.Auditor(ak.Predictions(stored), ak.Drowsiness()).run({"road": data}, progress=False)
    check(report, Check("accuracy", by="subject", at_least=0.5)).keep_with(report)
    shared = anonymised(report)
    worst = people_figure(shared, viewed(shared, "groups"))["layout"]["xaxis"]["ticktext"][0]
    assert worst == summarise(report).checks[0].figures[0].evidence.group == "no. 11"
