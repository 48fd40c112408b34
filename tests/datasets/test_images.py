import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from auditkit.datasets import Dataset, read_image
from auditkit.errors import InputError

RGB = np.random.default_rng(0).integers(0, 256, (24, 40, 3), np.uint8)
GREY = RGB[..., :1]


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["PNG", "BMP", "PPM", "TIFF"])
@pytest.mark.parametrize("pixels", [RGB, GREY], ids=["rgb", "grey"])
def test_the_content_decides_and_not_the_extension(tree, kind, pixels):
    root = tree(**{"face.jpg": encoded(Image.fromarray(pixels.squeeze()), kind)})
    assert np.array_equal(read_image(root / "face.jpg"), pixels)


def test_alpha_is_dropped_and_palettes_are_looked_up():
    assert np.array_equal(read_image(encoded(Image.fromarray(np.dstack([RGB, GREY])), "PNG")), RGB)
    assert np.array_equal(read_image(encoded(Image.fromarray(RGB[..., :2]), "PNG")), GREY)
    palette = Image.frombytes("P", (2, 1), bytes([1, 0]))
    palette.putpalette([10, 20, 30, 40, 50, 60])
    assert read_image(encoded(palette, "PNG", transparency=b"\x10\x80")).tolist() == [
        [[40, 50, 60], [10, 20, 30]]
    ]


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM"])
def test_sixteen_bits_are_scaled_and_not_clipped(kind):
    assert np.array_equal(read_image(encoded(Image.fromarray(GREY[..., 0] * np.uint16(257)), kind)), GREY)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_exif_rotation_is_applied(kind):
    upright = np.zeros((32, 16, 3), np.uint8)
    upright[:16] = 255
    exif = Image.Exif()
    exif[0x0112] = 6  # Turn a quarter clockwise to show.
    found = read_image(encoded(Image.fromarray(np.rot90(upright)), kind, exif=exif))
    assert found.shape == upright.shape
    assert np.array_equal(found > 127, upright > 127)


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("options", [{"subsampling": 0}, {"subsampling": 1}, {"progressive": True}])
def test_jpegs_have_exactly_pillows_pixels(mode, options):
    data = encoded(Image.fromarray(RGB[:23, :37]).convert(mode), "JPEG", **options)
    expected = Image.open(io.BytesIO(data)).convert("L" if mode == "L" else "RGB")
    assert np.array_equal(read_image(data).squeeze(), expected)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "PPM", "BMP"])
def test_a_damaged_file_costs_only_itself(tree, kind):
    data = encoded(Image.fromarray(RGB), kind)
    root = tree("a.png", **{"b.png": data[: len(data) * 4 // 5], "c.png": b"", "d.png": "<html>"})
    found = Dataset(sorted(root.iterdir())).read()
    assert [image is None for image in found] == [False, True, True, True]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [9_000, 10_000, 60_000])
def test_an_image_past_the_limit_is_refused_from_its_header(side):
    png = bytearray(encoded(Image.new("L", (1, 1)), "PNG"))
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    jpeg = bytearray(encoded(Image.new("L", (1, 1)), "JPEG"))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, side, side)
    for data in (png, jpeg):
        with pytest.raises(InputError, match="80,000,000 pixels"):
            read_image(bytes(data))
