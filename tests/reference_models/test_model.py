import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import auditkit_models as models
from auditkit import Dataset
from auditkit.core.errors import InputError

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


def test_a_file_knows_its_people_in_other_pictures_and_spellings(faces, tiny, tmp_path):
    data, path = faces.dataset("drowsiness"), tmp_path / "eyes.safetensors"
    person, first = np.unique(data.subjects, return_inverse=True)[1], np.arange(len(data)) % 8 < 4
    models.train(tiny("eyes-cnn"), {"data": data.replace(subjects=person).select(first & (person < 5))}).save(
        path
    )
    others = data.replace(subjects=[f"{each:03d}" for each in person]).select(~first)
    assert models.auditor(path).run(others, **QUIET).samples["leaked"].tolist() == [True] * 20 + [False] * 40


def test_a_bundled_models_numbered_people_are_not_the_users(faces):
    data = faces.dataset("keypoints")
    numbered = data.replace(subjects=np.unique(data.subjects, return_inverse=True)[1])
    assert len(models.held_out("keypoints-simplecnn", numbered)) == len(data)


def test_a_file_keeps_one_hash_of_an_image_and_nothing_of_its_looks(faces, tiny, tmp_path):
    data, kept = faces.dataset("drowsiness"), []
    changed = np.stack(data.read())
    changed[:, 0, 0, 0] ^= 1
    for each in (data, Dataset(changed, data.targets, subjects=data.subjects)):
        models.train(tiny("eyes-cnn"), {"data": each}).save(tmp_path / "m.safetensors")
        tensors = load_file(tmp_path / "m.safetensors")
        assert {name for name in tensors if not name.startswith("network.")} == {"images", "people"}
        kept.append(tensors["images"].numpy())
    assert kept[0].shape == (len(data),)
    assert not np.intersect1d(*kept).size
