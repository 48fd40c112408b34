import io
import pickle
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from auditkit.core.errors import InputError
from auditkit.datasets import BOX, Dataset, load_dataset, read_image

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


def deep_png(pixels):
    """A 16-bit RGB file, which Pillow cannot write."""
    header = struct.pack(">IIBBBBB", *pixels.shape[1::-1], 16, 2, 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM", "colour"])
def test_a_dataset_has_one_scale_for_the_bits_that_its_camera_uses(tree, kind, bits):
    bright = RGB if kind == "colour" else GREY
    dark = bright // 16

    def file(pixels):
        deep = np.rint(pixels / 255 * (2**bits - 1)).astype(np.uint16)
        return deep_png(deep) if kind == "colour" else encoded(Image.fromarray(deep[..., 0]), kind)

    root = tree(**{"a.png": file(dark), "b.png": file(bright), "c.png": encoded(Image.fromarray(RGB), "PNG")})
    assert np.array_equal(load_dataset(root).read([0])[0], dark)
    sent = pickle.dumps(load_dataset(root).select([0]).detached())
    assert np.array_equal(pickle.loads(sent).read()[0], dark)
    assert all(map(np.array_equal, load_dataset(root).read([2, 1, 0]), [RGB, bright, dark]))


def tagged(pixels, orientation, kind="PNG"):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encoded(Image.fromarray(pixels), kind, exif=exif)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("columns", ["nose_x,nose_y,chin_x,chin_y", "xmin,ymin,xmax,ymax"])
def test_coordinates_on_a_turned_image_need_their_convention(tree, kind, columns):
    table = f"image,{columns}\na.png,3,4,9,12\nb.png,3,4,9,12\n"
    root = tree(**{"a.png": tagged(RGB, 1, kind), "b.png": tagged(RGB, 6, kind), "labels.csv": table})
    assert load_dataset(root / "labels.csv").read([0])[0].shape == (24, 40, 3)
    with pytest.raises(InputError, match=r"b\.png is turned by an EXIF tag"):
        load_dataset(root / "labels.csv").read()
    assert load_dataset(root / "labels.csv", exif="displayed").read([1])[0].shape == (40, 24, 3)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_labels_in_stored_pixels_turn_with_their_image(tree, orientation):
    stored = np.zeros((24, 40), np.uint8)
    stored[4, 9], stored[6, 30] = 100, 200
    data = Dataset(
        [tree(**{"a.png": tagged(stored, orientation)}) / "a.png"],
        [[[9, 4], [30, 6]]],
        points=["right_eye", "left_eye"],
        attributes=dict(zip(BOX, [[9], [4], [31], [7]], strict=True)),
        exif="stored",
    ).replace(subjects="distinct")
    image = data.read()[0][..., 0]
    mirrored = orientation in (2, 4, 5, 7)
    assert [image[y, x] for x, y in data.targets[0].astype(int)] == ([200, 100] if mirrored else [100, 200])
    assert tuple(data.attributes.iloc[0]) == Image.fromarray(image).getbbox()
