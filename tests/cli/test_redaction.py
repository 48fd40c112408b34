import sys
from pathlib import Path

import numpy as np
import pytest

import auditkit as ak
from auditkit.cli.redaction import ADVICE, Redactor


@pytest.fixture
def redactor(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my data/Ada King").mkdir(parents=True)
    for name in ("Ada King/a 1.png", "Ada King/a 1.csv", "Ada King/blinks.txt", "Ada 2.JPG", "labels.csv"):
        Path("my data", name).touch()
    dataset = ak.Dataset(np.zeros((1, 8, 8), np.uint8), [0], ids=["ada-7"], subjects=["Ada O'Neil"])
    return Redactor([Path("my data/labels.csv")], [dataset])


@pytest.mark.parametrize(
    "sample",
    [
        "my data/Ada King/a 1.png",
        "{here}/my data/Ada King/a 1.png",
        "Ada King/a 1.csv",
        "my data/Ada King/blinks.txt",
        "my data/Ada King",
        "Ada 2.JPG",
        "my data/Grace Hopper/gone.png",
        "{here}/my data/Grace Hopper/gone.png",
        "Ada King/gone.png",
        "'Grace Hopper/gone.mp4'",
        "elsewhere/grace.pts",
        "'ada-7'",
        '"Ada O\'Neil"',
    ],
)
def test_a_sample_is_hidden_wherever_a_message_quotes_it(redactor, tmp_path, sample):
    message = "my data/labels.csv, line 3: found {}, which isn't usable; mend it."
    hidden = redactor(message.format(sample.format(here=tmp_path)))
    assert hidden == f"{message.format('<sample>')} {ADVICE}"


def test_advice_and_the_users_own_paths_are_shown(redactor):
    message = "No .png in my data fits '{subject}_*.png' or *.jpg; see my data/labels.csv, 'glasses' and out/a.audit."
    assert redactor(message) == message


def test_a_terminal_shows_the_sample(redactor, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert redactor("Ada 2.JPG is too large.") == "Ada 2.JPG is too large."


def test_the_command_names_a_sample_in_a_log_only_with_original_faces(project, edit, auditkit):
    (project / "few.csv").write_text("image,label\nday/Ada0_0.png,0\nday/Ada0_1.png,1\n")
    edit('"day/labels.csv"', '"few.csv"\npattern = "{subject}-*.png"')
    said = auditkit("run project/audit.toml", 2)
    assert "<sample> does not fit the pattern '{subject}-*.png'" in said
    assert "Ada" not in said
    edit('faces = "none"', 'faces = "original"')
    assert "Ada0_0.png" in auditkit("run project/audit.toml", 2)
