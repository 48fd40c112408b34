import subprocess
import sys
from pathlib import Path

import pytest

import auditkit as ak


@pytest.fixture
def saved(project, auditkit):
    auditkit("run project/audit.toml -o a.audit")


def imported(*arguments):
    """The exit code of the real command, and the packages that it loaded."""
    script = (
        "import atexit, runpy, sys, werkzeug.serving as w\n"
        "w.BaseWSGIServer.serve_forever = lambda *_, **__: None\n"
        "atexit.register(lambda: print(*sys.modules))\n"
        "runpy.run_module('auditkit', run_name='__main__')"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split())


def test_help_loads_no_heavy_library():
    assert not imported("--help") & {"numpy", "pandas", "torch", "plotly"}


def test_reading_a_report_never_imports_torch(saved):
    Path("limits.toml").write_text("[checks]\naccuracy = { at_least = 0.5 }")
    for line in ("html a.audit", "check a.audit limits.toml", "serve a.audit --port 0"):
        modules = imported(*line.split())
        assert "auditkit.report" in modules
        assert "torch" not in modules
    assert Path("a.html").exists()


def test_an_output_never_overwrites_an_input(saved, auditkit):
    before = Path("a.audit").read_bytes()
    Path("link.html").symlink_to("a.audit")
    for line in (
        "html a.audit -o a.audit",
        "html a.audit -o link.html",
        "compare a.audit a.audit -o ./a.audit",
    ):
        assert "input" in auditkit(line, 2)
    assert Path("a.audit").read_bytes() == before


@pytest.mark.parametrize("command", ["html", "serve", "check", "compare b.audit"])
def test_a_missing_or_damaged_report_is_bad_input(project, auditkit, command):
    assert "no report at" in auditkit(f"{command} b.audit", 2)
    Path("b.audit").write_text("not a zip")
    assert "damaged" in auditkit(f"{command} b.audit", 2)


def test_a_report_without_checks_does_not_pass(saved, auditkit):
    assert "never checked" in auditkit("check a.audit", 2)
    assert "no [checks]" in auditkit("check a.audit project/audit.toml", 2)


def test_check_judges_a_saved_report_and_names_nobody(saved, auditkit):
    Path("limits.toml").write_text(
        '[checks.miss_rate]\nby = "glasses"\nmax_gap = "20%"\n[checks.accuracy]\nby = "subject"\nat_least = 0.5'
    )
    said = auditkit("check a.audit limits.toml --junit c.xml --json c.json --markdown c.md -o b.audit", 1)
    for text in (said, *(Path(name).read_text() for name in ("c.xml", "c.json", "c.md"))):
        assert "where glasses =" in text
        assert "Ada" not in text
    auditkit("check b.audit", 1)


def test_compare_pairs_the_models(saved, edit, auditkit):
    edit("drowsy = 0", "drowsy = 1")
    auditkit("run project/audit.toml -o b.audit")
    said = auditkit("compare a.audit b.audit -o both.audit")
    assert "accuracy 85.0% 15.0%" in said
    assert "worse" in said
    assert len(ak.load_report("both.audit").models) == 2


def test_serve_listens_on_loopback_and_passes_the_image_folders(saved, auditkit, monkeypatch):
    calls = []
    monkeypatch.setattr("auditkit_dash.serve", lambda report, **options: calls.append(options))
    auditkit("serve a.audit --images day=project/day")
    assert calls == [{"host": "127.0.0.1", "port": 8050, "images": {"day": Path("project/day")}}]
    assert "did you mean 'day'" in auditkit("serve a.audit --images dya=project/day", 2)


def test_demo_writes_its_report_and_page(saved, auditkit, monkeypatch):
    monkeypatch.setattr("auditkit.demo.run_demo", lambda progress: ak.load_report("a.audit"))
    assert "auditkit serve out/demo.audit" in auditkit("demo")
    assert sorted(path.name for path in Path("out").iterdir()) == ["demo.audit", "demo.html"]
