import json
import zipfile

import numpy as np
import pandas as pd
import pytest

import auditkit as ak
from auditkit.report import file
from tests.planted import audit, crowd, drivers


@pytest.fixture(scope="module")
def report():
    wrong, targets, who = crowd(np.random.default_rng(0), 20)
    odd = np.array([7, "007", None, "</script>"], object)[who % 4]
    first = drivers(wrong, targets, who, odd=odd, tall=who % 2 == 0, seat=who % 3, score=who)
    return audit({"first": first, "second": drivers(wrong, targets, who)}, corruptions=["jpeg"], faces="blur")


def test_a_saved_report_gives_the_same_answers(report, tmp_path):
    report.save(tmp_path / "new" / "a.audit")
    loaded = ak.load_report(tmp_path / "new" / "a.audit")
    for by in (None, "odd", "tall", "seat"):
        pd.testing.assert_frame_equal(loaded.metrics(by), report.metrics(by))
    pd.testing.assert_frame_equal(loaded.gaps(), report.gaps())
    assert [finding.record for finding in loaded.findings] == [finding.record for finding in report.findings]
    assert loaded.audits == report.audits
    assert set(loaded.metrics("odd")["odd"]) == {"7", "007", "</script>", "(missing)"}


def test_a_failed_save_leaves_the_old_report_and_nothing_else(report, tmp_path, monkeypatch):
    report.save(tmp_path / "a.audit")
    before = (tmp_path / "a.audit").read_bytes()

    def full_disk(*_, **__):
        raise OSError("No space left on device")

    monkeypatch.setattr(pd.DataFrame, "to_parquet", full_disk)
    with pytest.raises(OSError, match="No space"):
        report.save(tmp_path / "a.audit")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


@pytest.mark.parametrize(
    "harm", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:5000] + b"x" * 99 + b[5099:]]
)
def test_a_damaged_report_gets_a_clear_message(report, tmp_path, harm):
    report.save(path := tmp_path / "a.audit")
    path.write_bytes(harm(path.read_bytes()))
    with pytest.raises(ak.InputError, match="damaged"):
        ak.load_report(path)


def test_a_flipped_bit_gives_a_message_or_the_same_content(tmp_path):
    scores = pd.DataFrame({"score": [0.25, 0.5]})
    file.write(path := tmp_path / "a.audit", {"tables": ["scores"]}, {"scores": scores})
    whole, refused = path.read_bytes(), 0
    # Every bit of the zip's own records, at both ends, and a ninth of those of the table between them.
    bits = [
        bit for bit in range(8 * len(whole)) if not 8 * 160 < bit < 8 * (len(whole) - 160) or bit % 9 == 0
    ]
    for bit in bits:
        damaged = bytearray(whole)
        damaged[bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        try:
            record, tables = file.read(path)
        except ak.InputError:
            refused += 1
        else:
            assert record == {"format": file.FORMAT, "tables": ["scores"]}
            assert tables["scores"].equals(scores)
    assert refused > len(bits) / 2


def test_a_report_from_a_newer_version_asks_for_an_upgrade(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.audit", "w") as archive:
        archive.writestr("report.json", json.dumps({"format": file.FORMAT + 1}))
    with pytest.raises(ak.InputError, match="upgrade"):
        ak.load_report(tmp_path / "a.audit")


def test_a_report_past_the_size_limit_is_refused(report, tmp_path, monkeypatch):
    report.save(tmp_path / "a.audit")
    monkeypatch.setattr(file, "MOST_BYTES", 1000)
    with pytest.raises(ak.InputError, match="limit"):
        ak.load_report(tmp_path / "a.audit")
