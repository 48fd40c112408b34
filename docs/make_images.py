"""Take the manual's pictures of the dashboard, from the demo on synthetic faces.

Run from the repository's root, with Chromium on the PATH: python -m docs.make_images
"""

import argparse
import io
import shutil
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import auditkit as ak
from auditkit.demo import run_demo
from tests.views.browsing import QUIET, SETTLED, serving

# Each picture's name, and the address that it shows.
PICTURES = {
    "summary": "section=summary&theme=light",
    "alarms": "section=alarms&theme=light",
    "grid": "section=faces&dataset=synthetic+broad&select=region:0&theme=light",
    "conditions": "section=conditions&dataset=synthetic+broad&theme=dark",
}
CHECKS = [ak.Check("false_alarms_per_hour", at_most=1, dataset="synthetic drives", name="False alarms")]
WIDTH, HEIGHT = 1440, 960
TALLER = {"alarms": 1440}


def take_pictures(report: ak.Report, folder: Path) -> None:
    with serving(report) as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": WIDTH, "height": HEIGHT})
        page.set_default_timeout(120_000)
        for name, query in PICTURES.items():
            page.set_viewport_size({"width": WIDTH, "height": TALLER.get(name, HEIGHT)})
            page.goto(f"{address}?{query}")
            page.wait_for_function(SETTLED)
            page.wait_for_load_state("networkidle")
            Image.open(io.BytesIO(page.screenshot())).save(folder / f"{name}.webp", quality=88)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path(__file__).parent / "images")
    folder = parser.parse_args().folder
    report = run_demo()
    ak.check(report, CHECKS).keep_with(report)
    take_pictures(report, folder)


if __name__ == "__main__":
    main()
