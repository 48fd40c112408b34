import re

import auditkit as ak

CHECKS = '\n[checks]\nbaseline = "released.audit"\naccuracy = { at_least = 0.7, max_regression = 0.05 }\n'


def test_a_first_run_starts_a_history_of_tagged_releases(project, edit, auditkit):
    edit(add=CHECKS)
    assert "--first-run" in auditkit("run project/audit.toml", 2)
    assert "with a value" in auditkit("run project/audit.toml --first-run --tag version=", 2)
    assert "waived" in auditkit("run project/audit.toml --first-run --tag version=1.9 -o 1.9.audit")
    (project / "released.audit").write_bytes((project.parent / "1.9.audit").read_bytes())
    assert "no first run" in auditkit("check 1.9.audit project/audit.toml --first-run", 2)
    for version in ("1.10", "1.11"):
        assert f"version={version}" in auditkit(
            f"run project/audit.toml --tag version={version} -o {version}.audit"
        )
    said = auditkit("compare 1.10.audit 1.11.audit 1.9.audit --by subject --html all.html")
    assert re.search(r"The latest release, \S+ 1\.11\. Pass", said)
    assert "Ada" not in said
    assert "The latest of 3 releases" in (project.parent / "all.html").read_text("utf-8")


def test_the_command_gives_the_threshold_that_python_does(project, auditkit):
    auditkit("run project/audit.toml -o day.audit")
    choice = ak.load_report("day.audit").choose_threshold(false_alarm_rate=0.2)
    said = auditkit("threshold day.audit false_alarm_rate=20% --by subject")
    assert f"threshold = {choice.threshold} under [task]" in said
    assert "Ada" not in said
    assert "too few" in auditkit("threshold day.audit false_alarm_rate=0.001", 3)
    assert "write it as" in auditkit("threshold day.audit 0.05", 2)
    assert "0.05 for 5%" in auditkit("threshold day.audit miss_rate=5", 2)
