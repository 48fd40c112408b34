import numpy as np
import pytest
from PIL import Image

from auditkit.core.errors import InputError
from auditkit.datasets import load_dataset

RAMP = np.linspace(0, 1, 64 * 64).reshape(64, 64)


def save(root, images):
    for name, pixels in images.items():
        (root / name).parent.mkdir(exist_ok=True)
        Image.fromarray(np.rint(pixels).astype(np.uint16)).save(root / name)
    return root


@pytest.mark.parametrize(
    "ten_bits",
    [{"a/2.png": np.minimum(RAMP * 1100, 1023)}, {"b/1.png": RAMP * 1023, "b/2.png": RAMP.T * 1023}],
    ids=["a clipped highlight", "a folder that stops at full scale"],
)
def test_cameras_of_two_depths_are_refused(tmp_path, ten_bits):
    with pytest.raises(InputError, match=r"10-bit data in .* 12-bit data elsewhere"):
        load_dataset(save(tmp_path, {"a/1.png": RAMP * 4000, **ten_bits}))


@pytest.mark.parametrize("peak", [900, 1023])
def test_a_dark_folder_stays_dark_and_the_depth_is_noted(tmp_path, peak):
    data = load_dataset(save(tmp_path, {"day/1.png": RAMP * 4095, "night/1.png": RAMP * peak}))
    assert [image.max() for image in data.read()] == [255, peak // 16]
    [note] = data.notes
    assert "12-bit" in note
    assert "1 of their folders" in note
