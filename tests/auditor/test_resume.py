"""Kept work is used only while the model would still give it, and by one run at a time."""

import importlib
import sys

import numpy as np
import pandas as pd
import pytest

import auditkit as ak
from auditkit.evaluation import clean
from auditkit.evaluation.work_folder import locked_folder

MODEL = """
import os
from pathlib import Path

import torch


class Redness(torch.nn.Module):
    def forward(self, images):
        red = (images[:, 0] - images[:, 1]).mean(dim=(1, 2))
        dark = images.mean(dim=(1, 2, 3)) < 0.2
        if dark.any():
            import night_settings

            stored = float(Path(__file__).with_name("gain.txt").read_text())
            red = torch.where(dark, red * night_settings.GAIN * stored * float(os.environ["NIGHT_GAIN"]), red)
        return 10 * red
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "night_model.py").write_text(MODEL)
    (tmp_path / "night_settings.py").write_text("GAIN = 1")
    (tmp_path / "gain.txt").write_text("1")
    monkeypatch.setenv("NIGHT_GAIN", "1")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(clean, "SHARD_IMAGES", 40)
    yield tmp_path
    forget_modules()


def forget_modules():
    for name in ("night_model", "night_settings"):
        sys.modules.pop(name, None)


def frames(dark=()):
    targets = np.arange(120) % 2
    images = np.random.default_rng(0).integers(100, 180, (120, 12, 12, 3), np.uint8)
    images[..., 0] += np.where(targets, 40, -40).astype(np.uint8)[:, None, None]
    images[list(dark)] //= 8
    return ak.Dataset(images, targets, subjects=np.arange(120) // 4)


def run(folder, data=None, **settings):
    """As a new process would, with the user's modules read afresh."""
    forget_modules()
    auditor = ak.Auditor(importlib.import_module("night_model").Redness(), ak.Drowsiness(), size=(12, 12))
    settings = {"attacks": [], "corruptions": ["low_light"], "faces": "none", "layouts": ["pca"]} | settings
    return auditor.run(data or frames(), resume=folder, **settings)


def test_a_run_says_when_it_resumes(project, capsys):
    first = run(project / "work")
    assert "Resuming" not in capsys.readouterr().err
    pd.testing.assert_frame_equal(run(project / "work").tables["scores"], first.tables["scores"])
    assert "clean: 3 of 3 shards were kept, of which 1 ran again" in capsys.readouterr().err


@pytest.mark.parametrize("change", ["lazy module", "file", "variable"])
def test_a_change_that_shows_only_in_the_dark_is_not_served_stale(project, monkeypatch, change):
    before = run(project / "work").metrics(condition="low_light", metric="accuracy")["value"]
    if change == "lazy module":
        (project / "night_settings.py").write_text("GAIN = -1")
    elif change == "file":
        (project / "gain.txt").write_text("-1")
    else:
        monkeypatch.setenv("NIGHT_GAIN", "-1")
    resumed = run(project / "work")
    assert resumed.metrics(condition="low_light", metric="accuracy")["value"].min() < 0.5 < before.min()
    pd.testing.assert_frame_equal(resumed.tables["scores"], run(None).tables["scores"])


def test_a_change_for_one_person_in_a_late_shard_is_found(project, monkeypatch, capsys):
    data = frames(dark=range(100, 104))
    # The preflight's outputs are hashed, and must not be what finds it.
    monkeypatch.setattr("auditkit.auditor.evaluate.run_key", lambda *_: "0" * 64)
    run(project / "work", data, corruptions=[])
    monkeypatch.setenv("NIGHT_GAIN", "-1")
    accuracy = run(project / "work", data, corruptions=[]).metrics(metric="accuracy")["value"]
    assert accuracy.item() == pytest.approx(116 / 120)
    assert "starts over" in capsys.readouterr().err


@pytest.mark.parametrize("change", ["lazy module", "package"])
def test_changed_code_is_not_trusted_even_where_a_sample_would_agree(project, capsys, change):
    (project / "lens-1.dist-info").mkdir()
    (project / "lens-1.dist-info/METADATA").write_text("Name: lens\nVersion: 1\n")
    run(project / "work")
    if change == "package":
        (project / "lens-1.dist-info/METADATA").write_text("Name: lens\nVersion: 2\n")
    else:
        (project / "night_settings.py").write_text("GAIN = 1.0")
    run(project / "work")
    assert "corruptions" not in capsys.readouterr().err


def test_a_folder_in_use_is_refused_until_it_is_free(project):
    with locked_folder(project / "work"), pytest.raises(ak.InputError, match="Another run is using"):
        run(project / "work")
    assert not any((project / "work").glob("*.shard"))
    run(project / "work")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX rights")
def test_others_cannot_read_kept_work_and_a_folder_of_other_files_keeps_its_rights(project):
    (project / "work").mkdir(0o755)
    project.chmod(0o755)
    for folder, rights in ((project / "work", 0o700), (project, 0o755)):
        run(folder, corruptions=[])
        assert folder.stat().st_mode & 0o777 == rights
        assert {shard.stat().st_mode & 0o777 for shard in folder.glob("*.shard")} == {0o600}
