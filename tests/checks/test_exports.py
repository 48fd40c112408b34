import json
from html import unescape
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from auditkit.checks import Check, as_json, as_junit, as_markdown, check
from auditkit.report import Finding

EXPORTS = (as_json, as_junit, as_markdown, str)
ODD = "</td><script>x</script> | **a** [b](http://c.d) `e` &lt; \\ @f"


@pytest.fixture
def gate(planted):
    limits = {"met": 0.6, "close": 0.8, "missed": 0.95}
    checks = [Check("accuracy", at_least=limit, name=name) for name, limit in limits.items()]
    return check(planted(wrong="person % 5 == 0"), [*checks, Check("auc", condition="PGD", at_least=0.5)])


def test_junit_shows_only_a_pass_as_green(gate):
    suite = ElementTree.fromstring(as_junit(gate)).find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["4", "1", "2", "0"]
    assert {case.get("name"): case[0].tag for case in suite} == {
        "missed": "failure",
        "close": "error",
        "auc under PGD": "error",
        "met": "system-out",
    }


def test_json_is_strict_and_holds_the_figures(gate):
    record = json.loads(as_json(gate), parse_constant=pytest.fail)
    figures = {each["name"]: each["figures"][0] for each in record["checks"]}
    assert record["verdict"] == "fail"
    assert (figures["met"]["value"], figures["met"]["at_least"], figures["met"]["at_most"]) == (
        0.8,
        0.6,
        None,
    )
    assert figures["auc under PGD"]["value"] is None


@pytest.mark.parametrize("export", EXPORTS)
def test_names_are_shown_only_with_original_faces(planted, people, export):
    checks = [
        Check("accuracy", by="subject", at_least=0.5),
        Check("accuracy", by="subject", group="Ada Person", at_least=0.5),
    ]
    assert "Ada" not in export(check(planted(people(6)), checks))
    assert "Ada Person1" in export(check(planted(people(2), faces="original"), checks))


def test_findings_in_markdown_lose_their_paths(gate):
    text = as_markdown(gate, [Finding("Damaged: ada/1.png", severity="warning", anonymous="One is damaged")])
    assert "One is damaged" in text
    assert "1.png" not in text


def test_users_text_stays_text(planted):
    gate = check(planted(), Check("accuracy", at_least=0.5, name=ODD + "\x01\n"))
    assert ElementTree.fromstring(as_junit(gate)).find(".//testcase").get("name").startswith(ODD)
    page = MarkdownIt("commonmark").enable("table").render(as_markdown(gate))
    assert page.count("<td>") == 3
    assert not any(tag in page for tag in ("<script", "<a ", "<code", "<strong>a"))
    assert ODD in unescape(page).replace("\u2060", "")
