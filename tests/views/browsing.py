"""Headless Chromium, in which any console error or outside request fails the test."""

import shutil

import pytest

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
OWN = ("http://127.0.0.1:", "file:", "data:", "blob:")
DRAWN = "[...document.querySelectorAll('.plot')].every((plot) => plot.drawn === plot.source)"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield (launched := playwright.chromium.launch(executable_path=chromium, args=QUIET))
        launched.close()


@pytest.fixture
def tab(browser):
    page, faults = browser.new_page(viewport={"width": 1400, "height": 900}), []
    page.set_default_timeout(60_000)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url.startswith(OWN) or faults.append(request.url))
    yield page
    page.close()
    assert faults == []
