import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import auditkit as ak

DOTS = '''
import numpy as np


def build():
    """Finds the dot of each point by its grey level, and answers y then x, as fractions."""

    def locate(images):
        spots = [(images[..., 0] == 250 - point).reshape(len(images), -1).argmax(axis=1) for point in range(5)]
        return np.stack(np.unravel_index(np.stack(spots, axis=1), images.shape[1:3]), axis=2) / images.shape[1]

    return locate
'''


def quick_run(auditkit, config):
    Path(config).write_text(Path(config).read_text().replace('"standard"', "[]"))
    assert "guessed settings" in auditkit(f"run {config} -o a.audit")
    return ak.load_report("a.audit")


def test_init_finds_the_planted_conventions_and_shows_the_evidence(project, auditkit):
    said = auditkit("init project/cabin_models.py:network project/day -o elsewhere/new.toml")
    text = Path("elsewhere/new.toml").read_text()
    settings = tomllib.loads(text)
    assert (settings["model"]["color"], settings["task"]["drowsy"]) == ("bgr", 0)
    for shown in (said, " ".join(text.split())):
        assert "160 images of 40 people" in shown
        assert "drowsy = 0 balanced accuracy 85.0% chosen" in shown
        assert all(
            f"CONFIRM: {what}" in shown for what in ("the colour order", "the normalisation", "which output")
        )
    report = quick_run(auditkit, "elsewhere/new.toml")
    assert report.metrics(metric="accuracy")["value"].tolist() == [pytest.approx(0.85)]


def test_init_says_when_the_evidence_decides_nothing(project, auditkit):
    said = auditkit("init project/cabin_models.py:blind project/day")
    assert "No setting that was tried makes the model work" in said
    assert "too close to tell" in said


def test_init_finds_the_units_and_order_of_keypoints(project, auditkit):
    names = ak.Keypoints("celeba5").scheme.names
    random, rows = np.random.default_rng(0), []
    Path("dots").mkdir()
    for number in range(12):
        points = np.array([[8, 10], [22, 10], [15, 16], [10, 24], [20, 24]]) + random.integers(-2, 3, 2)
        image = random.integers(0, 200, (32, 32), np.uint8)
        image[points[:, 1], points[:, 0]] = 250 - np.arange(5)
        Image.fromarray(image).save(f"dots/{number}.png")
        rows.append([f"{number}.png", *points.ravel()])
    columns = ["image", *(f"{name}_{axis}" for name in names for axis in "xy")]
    pd.DataFrame(rows, columns=columns).to_csv("dots/labels.csv", index=False)
    Path("dots_model.py").write_text(DOTS)
    assert "no check can pass" in auditkit("init dots_model:build dots")  # it has no subjects
    task = tomllib.loads(Path("audit.toml").read_text())["task"]
    assert task == {"type": "keypoints", "points": "celeba5", "units": "fraction", "order": "yx"}
    assert quick_run(auditkit, "audit.toml").metrics(metric="nme")["value"].item() < 1e-6


def test_init_takes_folders_of_people_for_recognition(project, auditkit):
    random = np.random.default_rng(0)
    for person, face in enumerate(random.integers(0, 160, (15, 8, 8), np.uint8)):
        Path(f"people/p{person}").mkdir(parents=True)
        for number in range(3):
            Image.fromarray(face + random.integers(0, 90, (8, 8), np.uint8)).save(
                f"people/p{person}/{number}.png"
            )
    Path("flat.py").write_text(
        "def build():\n    return lambda images: images.reshape(len(images), -1) - 125.0"
    )
    auditkit("init flat:build people")
    assert quick_run(auditkit, "audit.toml").metrics(metric="rank1")["value"].item() == 1


def test_init_never_replaces_a_file(project, auditkit):
    before = (project / "audit.toml").read_text()
    assert "exists already" in auditkit(
        "init project/cabin_models.py:network project/day -o project/audit.toml", 2
    )
    assert (project / "audit.toml").read_text() == before


def test_init_asks_which_classes_are_drowsy_rather_than_guess(project, auditkit):
    for row in pd.read_csv(project / "day/labels.csv").itertuples():
        folder = Path("sorted", ("set b", "set a")[row.label])
        folder.mkdir(parents=True, exist_ok=True)
        (folder / row.image).write_bytes((project / "day" / row.image).read_bytes())
    line = "init project/cabin_models.py:network sorted"
    assert "--class NAME=1" in auditkit(line, 2)
    auditkit(f"{line} --class 'set a=1' --class 'set b=0'")
    assert quick_run(auditkit, "audit.toml").metrics(metric="accuracy")["value"].item() == pytest.approx(0.85)


def test_init_reads_stored_predictions(project, auditkit):
    labels = pd.read_csv(project / "day/labels.csv")
    pd.DataFrame({"id": labels["image"], "awake": 0.9 - 0.8 * labels["label"]}).to_csv(
        "vendor.csv", index=False
    )
    auditkit("init vendor.csv project/day")
    task = tomllib.loads(Path("audit.toml").read_text())["task"]
    assert (task["output"], task["drowsy"]) == ("probabilities", 0)
    assert quick_run(auditkit, "audit.toml").metrics(metric="accuracy")["value"].item() == 1


def test_init_suggests_a_pattern_that_keeps_namesakes_apart(project, auditkit):
    for row in pd.read_csv(project / "day/labels.csv").head(40).itertuples():
        folder = Path("named", ("open", "closed")[row.label])
        folder.mkdir(parents=True, exist_ok=True)
        name = f"Ann_{('Lee', 'Roe')[row.Index % 2]}_{row.Index}.png"
        (folder / name).write_bytes((project / "day" / row.image).read_bytes())
    auditkit("init project/cabin_models.py:blind named")
    settings = tomllib.loads(Path("audit.toml").read_text().replace("# pattern =", "pattern ="))
    assert set(ak.load_dataset(**settings["datasets"]["named"]).subjects) == {"Ann_Lee", "Ann_Roe"}
