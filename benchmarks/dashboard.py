"""The dashboard's first view and clicks, and the page's size, with 100,000 samples.

The report is a standard audit of 2,000 synthetic faces whose clean results are repeated for 50 sets of people.
Run from the repository's root, with Chromium on the PATH: python -m benchmarks.dashboard
"""

import argparse
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import pandas as pd
from playwright.sync_api import Page, sync_playwright

import auditkit as ak
from auditkit.evaluation.results import CLEAN_PAIRS
from auditkit.synthetic import draw_faces
from tests.views import audits
from tests.views.browsing import DRAWN, QUIET

FACES, COPIES = 2000, 50
SERVE = "import auditkit, auditkit_dash, sys; auditkit_dash.serve(auditkit.load_report(sys.argv[1]), port=0)"
# From the click to the first frame after the answer's text and figures are in place.
WATCH = """() => { window.timed = new Promise((done) => addEventListener("pointerup", () => {
  const start = performance.now(), before = shown;
  const look = () => shown !== before && DRAWN
    ? done(performance.now() - start) : requestAnimationFrame(look);
  look();
}, { once: true, capture: true })); }""".replace("DRAWN", DRAWN)


def _repeated_pairs(pairs: pd.DataFrame, probes: int) -> pd.DataFrame:
    """As many clean impostor pairs as an audit keeps, spread over the copies."""
    is_clean = pairs["condition"] == "clean"
    every = -(-is_clean.sum() * COPIES // CLEAN_PAIRS)
    kept = pairs[is_clean].iloc[::every]
    copies = [
        kept.assign(trial=kept["trial"] + copy * probes, other=kept["other"] + copy * FACES)
        for copy in range(COPIES)
    ]
    return pd.concat([*copies, pairs[~is_clean]], ignore_index=True)


def large_report(path: Path, task: str) -> None:
    faces = draw_faces(FACES // 8, 8, size=audits.SIZE, seed=3).dataset(task)
    small = audits.run(task, {"road": faces}, attacks=None, corruptions=None, max_perturbed=1000)
    tables = dict(small.tables)
    for name in ("samples", "scores", "layouts", "region_rows"):
        rows = tables[name]
        clean = rows[rows["condition"] == "clean"] if "condition" in rows else rows
        named = [column for column in ("id", "subject", "unit") if column in rows]
        copies = [
            clean.assign(
                row=clean["row"] + copy * FACES, **{column: clean[column] + f"/{copy}" for column in named}
            )
            for copy in range(1, COPIES)
        ]
        tables[name] = pd.concat([rows, *copies], ignore_index=True)
    if len(tables["pairs"]):
        tables["pairs"] = _repeated_pairs(tables["pairs"], small.samples["scored"].sum())
    datasets = small.audits["linear"].datasets
    datasets["road"] = replace(datasets["road"], images=FACES * COPIES)
    ak.Report(small.audits, tables).save(path)


def clicked(page: Page, selector: str, x: float = 0.5, y: float = 0.5) -> float:
    target = page.locator(selector).first
    target.scroll_into_view_if_needed()
    box = target.bounding_box()
    assert box is not None
    page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
    page.wait_for_timeout(700)
    page.evaluate(WATCH)
    page.mouse.down()
    page.mouse.up()
    return page.evaluate("timed")


def browse(path: Path) -> None:
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-c", SERVE, path], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            [address] = re.findall(r"http://\S+", server.stdout.readline())
            print(f"server ready          {time.perf_counter() - start:6.2f} s")
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
                page = browser.new_page(viewport={"width": 1440, "height": 900})
                start = time.perf_counter()
                page.goto(address, wait_until="commit")
                page.wait_for_selector(".findings")
                print(f"first view            {time.perf_counter() - start:6.2f} s")
                page.wait_for_function("window.Plotly")
                page.wait_for_timeout(3000)  # a reader's look at the summary
                for section in ("groups", "threshold", "conditions", "attacks", "datasets", "faces"):
                    if page.locator(f"[data-section={section}]").count():
                        print(f"open {section:16} {clicked(page, f'[data-section={section}]'):6.0f} ms")
                page.wait_for_function(DRAWN)
                cells = [
                    clicked(page, ".plot .nsewdrag", (n + 0.5) / 12, (n * 5 % 12 + 0.5) / 12)
                    for n in range(12)
                ]
                print(
                    f"click a cell          {statistics.median(cells):6.0f} ms median, {max(cells):.0f} at most"
                )
                clicked(page, "[data-section=groups]")
                groups = [clicked(page, f".main .row a >> nth={n}") for n in range(6)]
                print(
                    f"click a group         {statistics.median(groups):6.0f} ms median, {max(groups):.0f} at most"
                )
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--report", type=Path, help="where to keep the report between runs")
    parser.add_argument("--task", choices=audits.TASKS, default="drowsiness")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = options.report or Path(folder, "large.audit")
        if not path.exists():
            large_report(path, options.task)
        browse(path)
        report, wall, cpu = ak.load_report(path), time.perf_counter(), time.process_time()
        ak.write_html(report, page := Path(folder, "large.html"))
        spent = f"{time.perf_counter() - wall:.1f} s ({time.process_time() - cpu:.1f} CPU s)"
        print(f"page                  {page.stat().st_size / 1e6:6.1f} MB, written in {spent}")


if __name__ == "__main__":
    main()
