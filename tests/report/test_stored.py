"""Reports of synthetic faces, as releases saved them. They are never written again, and must always open.

Beside each lies a JSON file of what that release read from it.
"""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import auditkit as ak

STORED = sorted((Path(__file__).parent / "stored").glob("*.audit"))


def test_every_format_has_a_stored_report_of_each_task():
    from auditkit.report.file import FORMAT

    tasks = ("drowsiness", "keypoints", "recognition")
    assert {path.stem for path in STORED} >= {f"{n}-{task}" for n in range(1, FORMAT + 1) for task in tasks}


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_a_stored_report_opens_whole(path, tmp_path):
    report, then = ak.load_report(path), json.loads(path.with_suffix(".json").read_text("utf-8"))
    assert {name: len(report.tables[name]) for name in then["rows"]} == then["rows"]
    assert report.findings == [
        each["text"] for each in json.loads(zipfile.Path(path, "report.json").read_bytes())["findings"]
    ]
    figures = report.metrics("glasses").set_index(["dataset", "condition", "level", "glasses", "metric"])[
        "value"
    ]
    saved = {tuple(row[:-1]): row[-1] for row in then["figures"]}
    if path.stem == "1-recognition":
        # Format 1's releases grouped impostor pairs by the probe alone, which is a whole row of the matrix.
        cells = report.fmr_matrix("glasses", condition=None).assign(matches=lambda rows: rows.value * rows.n)
        rows = cells.groupby(figures.index.names)[["matches", "n"]].sum()
        figures.update(rows["matches"] / rows["n"])
        saved = {key: value for key, value in saved.items() if key[-1] != "eer"}
    np.testing.assert_allclose([figures[key] for key in saved], [*saved.values()], atol=1e-6)
    assert [len(region.rows) for region in report.weak_regions(None)] == then["regions"]
    ak.write_html(report, tmp_path / "page.html")
    assert report.datasets[0] in (tmp_path / "page.html").read_text("utf-8")
