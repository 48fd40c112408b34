"""Models that a release saved, trained on synthetic faces, with their outputs in that release. Never rewrite them."""

import json
from pathlib import Path

import pytest
import torch

import auditkit_models as models

STORED = Path(__file__).parent / "stored"
OUTPUTS = json.loads((STORED / "outputs.json").read_text())
PATTERN = torch.linspace(0, 1, 3 * 48 * 48).view(1, 3, 48, 48).mul(37).sin().abs()[..., :16, :16]


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_released_model_file_opens_whole_and_gives_its_outputs(name):
    model = models.load(STORED / f"{name}.safetensors")
    pixels = PATTERN[:, : 1 if model.preparation().color == "gray" else 3]
    assert model.network(pixels).flatten()[:4].tolist() == pytest.approx(OUTPUTS[name], rel=0.01, abs=0)
    assert "synthetic, 16 images of 4 people" in models.card(model)
    assert (len(model.trained_on.images), len(model.trained_on.people)) == (16, 4)
    assert (model.aligner is not None) == (name == "1-recognition-capsnet")
