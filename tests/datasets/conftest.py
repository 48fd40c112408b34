import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def tree(tmp_path):
    """Writes files under tmp_path: a name alone is an image whose pixels give its place in the list."""

    def write(*images, **texts):
        for shade, name in enumerate(images):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            Image.new("L", (6, 4), shade).save(tmp_path / name, "PNG")
        for name, text in texts.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path

    return write


@pytest.fixture
def film(tmp_path):
    """Writes a clip under tmp_path, 10 frames a second, whose frame n shows n in six black or white bars."""
    av = pytest.importorskip("av")

    def write(name, count=20, codec="mpeg4", **options):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        with av.open(str(tmp_path / name), "w") as container:
            stream = container.add_stream(codec, rate=10, options={"g": "8", **options})
            stream.cctx.width, stream.cctx.height = 96, 32
            for number in range(count):
                bars = np.repeat(255 * (number >> np.arange(6) & 1), 16).astype(np.uint8)
                container.mux(stream.encode(av.VideoFrame.from_ndarray(np.tile(bars, (32, 1)), "gray")))
            container.mux(stream.encode())
        return tmp_path / name

    return write
