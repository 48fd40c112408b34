import json

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import auditkit_models as models
from auditkit.errors import InputError

QUIET = {"attacks": [], "corruptions": [], "faces": "none"}


def test_a_file_holds_the_whole_model_and_its_aligner(faces, tiny, tmp_path):
    points, path = tmp_path / "points.safetensors", tmp_path / "who.safetensors"
    models.train(tiny("keypoints-wideresnet", epochs=5), {"synthetic": faces.dataset("keypoints")}).save(
        points
    )
    data = faces.dataset("recognition")
    model = models.train(tiny("recognition-capsnet", crop=str(points)), {"synthetic": data})
    model.save(path)
    points.unlink()
    before, after = (each.run(data, **QUIET).samples for each in (model.auditor(), models.auditor(path)))
    np.testing.assert_allclose(after["score"], before["score"], atol=1e-5)
    assert str(tmp_path).encode() not in path.read_bytes()


def test_training_images_are_reported_as_leakage_and_held_out_drops_their_people(faces, tiny, tmp_path):
    data, recipe, path = faces.dataset("drowsiness"), tiny("eyes-cnn"), tmp_path / "eyes.safetensors"
    learnt, held = (side["data"] for side in models.split(recipe, {"data": data}))
    models.train(recipe, {"data": learnt.select(slice(None, None, 2))}).save(path)
    assert models.held_out(path, data).ids.tolist() == held.ids.tolist()
    assert any("leakage from training" in each for each in models.auditor(path).run(learnt, **QUIET).findings)
    assert not models.auditor(path).run(held, **QUIET).samples["leaked"].any()
    assert learnt.subjects[0].encode() not in path.read_bytes()
    with pytest.raises(InputError, match="fair test"):
        models.held_out(path, learnt)


def test_foreign_damaged_newer_and_missing_files_are_named(tmp_path):
    save_file({"weight": torch.zeros(2)}, tmp_path / "foreign.safetensors")
    save_file({}, tmp_path / "newer.safetensors", {"auditkit": json.dumps({"format": 3})})
    (tmp_path / "damaged.safetensors").write_bytes(b"no header")
    messages = {
        "foreign": "not written by",
        "damaged": "damaged",
        "newer": "upgrade",
        "missing": "no model at",
    }
    for name, message in messages.items():
        with pytest.raises(InputError, match=message):
            models.load(tmp_path / f"{name}.safetensors")
