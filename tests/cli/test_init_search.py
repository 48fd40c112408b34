"""`init` on synthetic data and planted models, which each need a framing, an output or a reader of their own."""

import json
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import auditkit as ak
from auditkit.cli.build import auditor_of, run_options
from auditkit.cli.config import read_config
from auditkit.datasets import BOX
from tests.auditor import test_framing as planted

MODELS = """
import numpy as np

from tests.auditor.test_framing import nearest_dots, redness


def eyes():
    return redness


def offset():
    return lambda images: (redness(images) + 26) / 10


def heads():
    def answer(images):
        count = len(images)
        points = nearest_dots(images).swapaxes(1, 2).reshape(count, 10) / 24
        return {"face": np.ones((count, 2)), "box": np.ones((count, 4)), "marks": points}

    return answer


def turned():
    return lambda images: nearest_dots(images.swapaxes(1, 2)).reshape(len(images), 10) / 24


def pixels():
    return lambda images: images.reshape(len(images), -1) - 125.0


def centred():
    import torch

    class Peaks(torch.nn.Module):  # on the scale from -1 to 1, grey levels near 78 and 178 lie on its flat peaks
        def forward(self, x):
            return (4 * x).sin().flatten(1)

    return Peaks()


def two_classes():
    return lambda images: np.column_stack([-redness(images), redness(images)])
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.delitem(sys.modules, "framed", raising=False)
    Path("framed.py").write_text(MODELS)


def write(dataset):
    Path("data").mkdir()
    table = dataset.attributes.assign(
        image=[f"{row}.png" for row in range(len(dataset))], subject=dataset.subjects
    )
    for name, image in zip(table["image"], dataset.read(), strict=True):
        Image.fromarray(image.squeeze()).save(f"data/{name}")
    if dataset.points:
        names = [f"{point}_{axis}" for point in dataset.points.names for axis in "xy"]
        table[names] = dataset.targets.reshape(len(dataset), -1)
    else:
        table["label"] = dataset.targets
    table.to_csv("data/labels.csv", index=False)


def settings():
    return tomllib.loads(Path("audit.toml").read_text())


def value(metric, **changes):
    """The result of audit.toml as it was written, or with other keys in [model]."""
    config = read_config(Path("audit.toml"))
    config.sections["model"].update(changes)
    auditor = auditor_of(config)
    quick = {"attacks": [], "corruptions": [], "analyses": [], "faces": "none"}
    return auditor.run(**run_options(config, auditor.task) | quick).metrics(metric=metric)["value"].item()


def test_init_zooms_for_a_model_of_tighter_crops_and_draws_what_it_is_fed(auditkit):
    write(planted.tinted_eyes())
    assert "out/audit.inputs.png" in auditkit("init framed:eyes data")
    assert settings()["model"]["crop"]["type"] == "zoom"
    assert "max_perturbed" not in settings()["run"]
    assert 1 - value("accuracy") <= 1.1 * (1 - value("accuracy", crop={"type": "zoom", "factor": 2.25}))
    auditor, dataset = auditor_of(read_config(Path("audit.toml"))), ak.load_dataset("data")
    [fed] = auditor.predictor.inputs(dataset, np.arange(len(dataset)), dataset.read())
    first_tile = np.asarray(Image.open("out/audit.inputs.png"))[4:112:3, 4:112:3]
    assert any(np.array_equal(first_tile, image) for image in fed.images)


def test_init_finds_a_framing_that_the_threshold_hides(auditkit):
    write(planted.tinted_eyes(people=100))
    said = auditkit("init framed:offset data")
    assert settings()["model"]["crop"]["type"] == "zoom"
    assert value("auc") > 0.95
    assert "does not divide them" in " ".join(said.replace("#", "").split())


def test_init_finds_the_head_the_order_and_the_box_of_a_landmark_model(auditkit):
    write(planted.dotted_frames())
    assert "helps the model" in auditkit("init framed:heads data --size 24 24")
    model, task = settings()["model"], settings()["task"]
    assert (model["output"], model["crop"]["type"]) == ("marks", "labelbox")
    assert (task["points"], task["units"], task["order"]) == ("celeba5", "fraction", "xxyy")
    by_hand = min(value("nme", crop={"type": "labelbox", "margin": margin}) for margin in (0.2, 0.3))
    assert value("nme") <= 1.1 * by_hand
    assert "4 numbers" in auditkit("init framed:heads data --size 24 24 --output box -o other.toml", 2)
    assert "marks" in auditkit("init framed:heads data --size 24 24 --output mark -o other.toml", 2)


def test_init_finds_that_a_landmark_model_takes_transposed_images(auditkit):
    write(planted.dotted_frames())
    auditkit("init framed:turned data --size 24 24")
    assert settings()["model"]["transposed"]
    assert value("nme") < 0.1 < value("nme", transposed=False)


def test_init_crops_a_recogniser_to_the_boxes(auditkit):
    random, people = np.random.default_rng(0), np.arange(60) // 3
    images, corners = random.integers(0, 255, (60, 30, 30), np.uint8), random.integers(0, 22, (60, 2))
    for image, face, (x, y) in zip(images, random.integers(0, 160, (20, 8, 8))[people], corners, strict=True):
        image[y : y + 8, x : x + 8] = face + random.integers(0, 90, (8, 8))
    boxes = dict(zip(BOX, np.hstack([corners, corners + 8]).T, strict=True))
    names = [f"p{person}" for person in people]
    write(ak.Dataset(images, names, subjects=names, attributes=boxes))
    auditkit("init framed:pixels data --size 8 8 --output written.toml")
    Path("written.toml").rename("audit.toml")
    assert settings()["model"]["crop"] == {"type": "box"}
    assert value("rank1") == 1


def test_init_tells_a_faultless_recognisers_normalisations_apart_by_its_scores(auditkit):
    random, people = np.random.default_rng(0), np.arange(60) // 3
    faces = random.integers(0, 2, (20, 12, 12, 1))[people] * 100 + random.integers(68, 88, (60, 12, 12, 1))
    names = [f"p{person}" for person in people]
    write(ak.Dataset(faces.astype(np.uint8), names, subjects=names))
    auditkit("init framed:centred data --size 12 12")
    assert (settings()["model"]["mean"], settings()["model"]["std"]) == (0.5, 0.5)


def test_init_leaves_a_well_framed_model_uncropped(auditkit, day):
    auditkit(f"init framed:eyes {day}")
    assert "crop" not in settings()["model"]


def test_a_two_class_model_is_no_recogniser_of_peoples_folders(auditkit):
    dataset = planted.tinted_eyes(people=6)
    for row, image in enumerate(dataset.read()):
        path = Path(f"data/p{row // 4}/{('a', 'b')[row % 2]}_{row}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[10:26, 10:26]).save(path)
    assert "too short for an embedding" in auditkit("init framed:two_classes data", 2)
    assert not Path("audit.toml").exists()
    auditkit("init framed:two_classes data --pattern {subject}/{target}_*.png --class a=0 --class b=1")
    assert settings()["datasets"]["data"]["pattern"] == "{subject}/{target}_*.png"
    assert value("accuracy") > 0.9


def test_init_reads_a_mesh_of_three_coordinates(auditkit):
    write(planted.dotted_frames(8))
    Path("mesh.py").write_text(
        "import numpy as np\ndef build():\n    return lambda images: np.ones((len(images), 1, 1, 1404))"
    )
    assert "No setting that was tried makes the model work" in auditkit("init mesh:build data")
    assert settings()["task"]["points"] == "mediapipe468"
    assert "crop" not in settings()["model"]


class RedIsDrowsy(torch.nn.Module):
    def forward(self, images):
        red = images[:, 0].mean(dim=(1, 2)) - 0.5
        return torch.stack([red, -red], dim=1).mul(50).softmax(dim=1)


def test_a_yolo_export_keeps_its_own_preprocessing_and_class_names(auditkit, day):
    facts = {"stride": 32, "names": {0: "drowsy", 1: "awake"}, "task": "classify", "imgsz": [16, 16]}
    traced = torch.jit.trace(RedIsDrowsy(), torch.rand(1, 3, 16, 16))
    traced.save("best.torchscript", _extra_files={"config.txt": json.dumps(facts)})
    auditkit(f"init best.torchscript {day}")
    assert settings()["model"] == {"path": "best.torchscript", "size": [16, 16]}
    assert settings()["task"] == {"type": "drowsiness", "threshold": 0.5}
    assert value("accuracy") == pytest.approx(0.85)


def test_init_takes_a_log_without_images_and_offers_an_alarm(auditkit):
    times, drivers = np.tile(np.arange(100) / 5, 8), np.arange(8).repeat(100)
    closed = times % 10 >= 5
    ratio = np.random.default_rng(0).normal(0.3 - 0.15 * closed, 0.02)
    log = {
        "subject": drivers,
        "clip": drivers,
        "time": times,
        "label": closed * 1,
        "ear": ratio,
        "speed": times,
    }
    pd.DataFrame(log).to_csv("log.csv", index=False)
    assert "--output COLUMN" in auditkit("init log.csv log.csv", 2)
    assert "log without images" in auditkit("init framed:eyes log.csv", 2)
    assert "does not divide them: their median is 0.2" in auditkit(
        "init log.csv log.csv --output ear"
    ).replace("# ", "")
    assert (settings()["task"]["output"], settings()["task"]["drowsy"]) == ("scores", 0)
    text = Path("audit.toml").read_text().replace("threshold = 0.5", "threshold = 0.22")
    Path("audit.toml").write_text(text.replace("# alarm =", "alarm =", 1))
    assert (value("episode_miss_rate"), value("false_alarms_per_hour")) == (0, 0)
