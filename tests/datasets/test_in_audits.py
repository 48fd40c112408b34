import itertools
import os
import sys

import numpy as np
import pytest
import torch
from PIL import Image

import auditkit as ak


class Brightness(torch.nn.Module):
    def forward(self, x):
        return x.mean((1, 2, 3))[:, None] * 20 - 10


@pytest.fixture
def folder(tmp_path):
    random = np.random.default_rng(0)
    for number in range(24):
        path = tmp_path / "eyes" / ("open", "closed")[number % 2] / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 120, (16, 16), np.uint8) + np.uint8(number % 2 * 130)).save(path)
    return tmp_path / "eyes"


def test_images_removed_at_any_stage_of_a_run_give_a_message_or_a_report(folder, monkeypatch):
    data, read = ak.load_dataset(folder, subjects="distinct"), ak.Dataset.read
    options = {"attacks": [ak.attacks.FGSM(eps=0.01)], "corruptions": ["low_light"]}
    files = {path: path.read_bytes() for path in folder.glob("open/*")}
    reads, messages = [], []

    def reading(dataset, rows=slice(None)):
        reads.append(rows)
        if len(reads) == stage:
            for path in files:
                path.unlink()
        return read(dataset, rows)

    monkeypatch.setattr(ak.Dataset, "read", reading)
    for stage in itertools.count(1):
        reads.clear()
        for path, content in files.items():
            path.write_bytes(content)
        try:
            ak.Auditor(Brightness(), ak.Drowsiness()).run(data, **options)
        except ak.InputError as error:
            messages.append(str(error))
        if len(reads) < stage:
            break
    assert sum("changed during the run" in message for message in messages) >= 2


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode names")
@pytest.mark.parametrize("reader", ["folder", "paths"])
def test_a_latin_1_name_reaches_the_saved_report_and_the_page(folder, tmp_path, reader):
    (folder / "open/0.png").rename(folder / "open" / os.fsdecode(b"caf\xe9.png"))
    (folder / "open" / os.fsdecode(b"ab\xeem\xe9.png")).write_bytes(b"")
    folder = folder.rename(tmp_path / os.fsdecode(b"donn\xe9es"))
    paths = sorted(folder.glob("*/*"))
    data = (
        ak.Dataset(paths, [path.parent.name for path in paths])
        if reader == "paths"
        else ak.load_dataset(folder)
    )
    ak.Auditor(Brightness(), ak.Drowsiness()).run(data, attacks=[], corruptions=[]).save(tmp_path / "a.audit")
    report = ak.load_report(tmp_path / "a.audit")
    assert "open/café.png" in report.samples["id"].tolist()
    assert any("open/abîmé.png" in finding for finding in report.findings)
    ak.write_html(report, tmp_path / "a.html")
    assert "1 of 25 images" in (tmp_path / "a.html").read_text("utf-8")
