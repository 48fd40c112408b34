"""Models that a release saved, trained on synthetic faces, with their outputs in that release. Never rewrite them."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import auditkit_models as models
from auditkit.evaluation.reading import hashes_of
from auditkit.synthetic import draw_faces

STORED = Path(__file__).parent / "stored"
OUTPUTS = json.loads((STORED / "outputs.json").read_text())
PATTERN = torch.linspace(0, 1, 3 * 48 * 48).view(1, 3, 48, 48).mul(37).sin().abs()[..., :16, :16]


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_released_model_file_opens_whole_and_gives_its_outputs(name):
    model = models.load(STORED / f"{name}.safetensors")
    pixels = PATTERN[:, : 1 if model.preprocessing().color == "gray" else 3]
    assert model.network(pixels).flatten()[:4].tolist() == pytest.approx(OUTPUTS[name], rel=0.01, abs=0)
    assert "synthetic, 16 images of 4 people" in models.card(model)
    assert (len(model.trained_on.images), len(model.trained_on.people)) == (16, 4)
    assert (model.aligner is not None) == name.endswith("recognition-capsnet")


@pytest.mark.parametrize("name", ["1-eyes-cnn", "2-eyes-cnn"])
def test_a_released_file_knows_its_training_data_and_is_saved_again_without_pictures(name, tmp_path):
    original, again = STORED / f"{name}.safetensors", tmp_path / "again.safetensors"
    models.load(original).save(again)
    assert {key for key in load_file(again) if not key.startswith("network.")} == {"images", "people"}
    learnt = draw_faces(4, 4, size=48).dataset("drowsiness")
    others = draw_faces(4, 4, size=48, seed=1).dataset("drowsiness")
    # Another processor may draw a pixel differently, so a sample is known by its person if not by its hash.
    for path in (original, again):
        run = models.auditor(path).run({"learnt": learnt, "others": others}, attacks=[], corruptions=[])
        assert run.samples["leaked"].tolist() == [True] * 16 + [False] * 16
    assert models.load(again).trained_on.seen_images(*hashes_of(learnt)).any()
