"""The effects' arithmetic runs on the model's device."""

import numpy as np
import pytest
import torch

from auditkit.corruptions import NAMES, Builtin, batch
from auditkit.synthetic import draw_faces

ON_THE_HOST = ("low_resolution", "jpeg", "occlusion", "sunglasses", "mask", "shift")


@pytest.mark.parametrize("side", [24, 160])  # small blurs and large ones take different ways
@pytest.mark.parametrize("name", NAMES)
def test_an_effect_keeps_to_its_device_and_fetches_only_its_result(name, side, monkeypatch):
    """torch's "meta" device holds no values, so it refuses to be read or mixed with the CPU's tensors."""
    fetched = []

    def fetch(tensor):
        fetched.append(tensor.device.type)
        return torch.zeros(tensor.shape, dtype=tensor.dtype)

    monkeypatch.setitem(batch._VALUES_PER_BATCH, "meta", 2**24)
    monkeypatch.setattr(torch.Tensor, "cpu", fetch)
    images = list(np.zeros((3, side, side, 3), np.uint8))
    changed, _ = Builtin(name).apply(images, 5, np.arange(3), device="meta")
    assert [(image.shape, image.dtype) for image in changed] == [(images[0].shape, np.uint8)] * 3
    assert fetched.count("meta") == (name not in ON_THE_HOST)


@pytest.mark.cuda
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("side", [24, 160])
@pytest.mark.parametrize("name", NAMES)
def test_a_gpu_gives_the_cpus_images_up_to_rounding(name, side, channels):
    images = list(draw_faces(2, 2, size=side).images[..., :channels].copy())
    here, there = (Builtin(name).apply(images, 5, np.arange(4), device=each)[0] for each in ("cpu", "cuda"))
    assert np.abs(np.array(here, int) - there).max() <= 2
