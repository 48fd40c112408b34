import csv
import io
import os
import socket

import numpy as np
import pytest
from PIL import Image

import auditkit as ak
from auditkit_dash import app
from auditkit_dash.server import listening
from tests.views.audits import audit


def with_ids(*ids):
    report = audit("drowsiness")
    samples = report.samples.assign(id=[*ids, *report.samples["id"][len(ids) :]])
    return ak.Report(report.audits, report.tables | {"samples": samples}, report.findings)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "images").mkdir()
    for name in ("images/a.png", "images/other.png", "outside.png"):
        Image.new("RGB", (40, 30), (200, 10, 10)).save(tmp_path / name)
    (tmp_path / "images/link.png").symlink_to(tmp_path / "outside.png")
    (tmp_path / "images/notes.txt").write_text("not an image")
    return tmp_path / "images"


def test_only_a_samples_own_image_inside_the_folder_is_served(folder):
    report = with_ids("a.png", "../outside.png", str(folder.parent / "outside.png"), "link.png", "notes.txt")
    client = app(report, images=folder).server.test_client()
    image = Image.open(io.BytesIO(client.get("/original/0").data))
    assert image.size == (40, 30)
    np.testing.assert_allclose(image.getpixel((5, 5)), (200, 10, 10), atol=4)
    assert [client.get(f"/original/{n}").status_code for n in (1, 2, 3, 4, 10**6)] == [404] * 5
    assert client.get("/original/other.png").mimetype != "image/png"
    assert app(report).server.test_client().get("/original/0").status_code == 404


def test_a_file_with_a_latin_1_name_is_served(folder):
    (folder / "a.png").rename(folder / os.fsdecode("José.png".encode("latin-1")))
    client = app(with_ids("José.png"), images=folder).server.test_client()
    assert Image.open(io.BytesIO(client.get("/original/0").data)).size == (40, 30)


def test_a_missing_or_wrong_folder_is_named(folder):
    with pytest.raises(ak.InputError, match="no folder"):
        app(audit("drowsiness"), images=folder / "gone")
    with pytest.raises(ak.InputError, match="none of the report's images"):
        app(audit("drowsiness"), images=folder)


def test_a_formula_in_a_name_is_exported_as_text():
    text = (
        app(with_ids("=SUM(A1)"))
        .server.test_client()
        .get("/samples.csv?dataset=lab")
        .data.decode("utf-8-sig")
    )
    ids = [row["id"] for row in csv.DictReader(io.StringIO(text))]
    assert len(ids) == 96
    assert "'=SUM(A1)" in ids


def test_a_request_under_another_sites_name_is_refused():
    server = app(audit("drowsiness")).server
    assert not server.debug
    assert server.test_client().get("/samples.csv", headers={"Host": "elsewhere.example"}).status_code == 400
    assert server.test_client().get("/samples.csv", headers={"Host": "127.0.0.1:8050"}).status_code == 200


def test_every_route_refuses_a_foreign_host():
    server = app(audit("drowsiness")).server
    client = server.test_client()
    paths = {rule.rule for rule in server.url_map.iter_rules()} | {"/samples.csv", "/original/0"}
    for host in ("elsewhere.example", "localhost.elsewhere.example:8050", "notlocalhost", "[::2]:8050"):
        for method in ("GET", "POST"):
            assert {
                client.open(path, method=method, headers={"Host": host}).status_code for path in paths
            } == {400}
    for host in ("localhost", "127.0.0.1:8050", "[::1]:8050"):
        assert client.get("/samples.csv", headers={"Host": host}).status_code == 200
    server.config["TRUSTED_HOSTS"] = [".proxy.example"]
    assert client.get("/samples.csv", headers={"Host": "lab.proxy.example"}).status_code == 200


def test_a_busy_port_gets_one_sentence():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ak.InputError, match="another port"):
        listening(audit("drowsiness"), "127.0.0.1", taken.getsockname()[1])
