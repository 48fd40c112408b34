import shlex
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

from auditkit.cli import app

MODELS = '''
import sys

import torch


class Redness(torch.nn.Module):
    """Drowsy is red. It was "trained" on BGR from -1 to 1, with drowsy as class 0."""

    def forward(self, images):
        red = images[:, 2].mean(dim=(1, 2))
        return torch.stack([red, -red], dim=1)


def network():
    return Redness()


def blind():
    return lambda images: images.mean(axis=(1, 2, 3)) * 0 + 5


def broken():
    return sys.exit(0)


def darker(image):
    return image // 4


def some_faces(images):
    return [[0, 0, 16, 16] if image[0, 0, 1] % 2 else [float("nan")] * 4 for image in images]


def five_points(images):
    return [[[5, 6], [11, 6], [8, 9], [6, 12], [10, 12]]] * len(images)
'''
AUDIT = """
[model]
factory = "cabin_models:network"
size = [16, 16]
color = "bgr"
mean = 0.5
std = 0.5

[task]
type = "drowsiness"
drowsy = 0

[datasets.day]
path = "day/labels.csv"

[run]
attacks = []
corruptions = []
faces = "none"
"""


@pytest.fixture(scope="session")
def day(tmp_path_factory):
    """40 people, with four frames each. Glasses hide the redness in the first 12, so 15% of frames are missed."""
    folder, random = tmp_path_factory.mktemp("day"), np.random.default_rng(0)
    person, frame = np.divmod(np.arange(160), 4)
    drowsy, glasses = frame % 2, person < 12
    images = random.integers(60, 196, (160, 16, 16, 3), np.uint8)
    images[..., 0] += np.where(drowsy & ~glasses, 30, -30).astype(np.uint8)[:, None, None]
    names = [f"Ada{who}_{number}.png" for who, number in zip(person, frame, strict=True)]
    for name, image in zip(names, images, strict=True):
        Image.fromarray(image).save(folder / name)
    columns = {"subject": [f"Ada{who}" for who in person], "glasses": np.where(glasses, "yes", "no")}
    pd.DataFrame({"image": names, "label": drowsy, **columns}).to_csv(folder / "labels.csv", index=False)
    return folder


@pytest.fixture
def project(tmp_path, day, monkeypatch):
    """A folder with a model, data and audit.toml, which is not the working directory."""
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "day").symlink_to(day)
    (folder / "cabin_models.py").write_text(MODELS)
    (folder / "audit.toml").write_text(AUDIT + "\n[output]\nhtml = false\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.delitem(sys.modules, "cabin_models", raising=False)
    return folder


@pytest.fixture
def edit(project):
    """Replace some text of audit.toml, and add more."""

    def change(old="", new="", add=""):
        text = (project / "audit.toml").read_text()
        assert old in text
        (project / "audit.toml").write_text(text.replace(old, new, 1) + add)

    return change


@pytest.fixture
def auditkit():
    def call(line, code=0):
        result = CliRunner().invoke(app, shlex.split(line))
        assert result.exit_code == code, result.output
        return " ".join(result.output.split())

    return call
