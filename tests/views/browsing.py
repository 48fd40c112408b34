"""Headless Chromium, in which any console error or outside request fails the test, and Firefox."""

import shutil
import threading
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from auditkit_dash.server import listening

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
OWN = ("http://127.0.0.1:", "file:", "data:", "blob:")
DRAWN = "[...document.querySelectorAll('.plot')].every((plot) => plot.drawn === plot.source)"
SETTLED = f"document.querySelector('main').ariaBusy === 'false' && {DRAWN}"
UNTIL = """const until = async (ready) => {
  for (const end = Date.now() + 60000; !ready(); await new Promise((go) => setTimeout(go, 20))) {
    if (Date.now() > end) throw Error(`Waited in vain for ${ready} at ${location}`);
  }
};"""


@contextmanager
def serving(report):
    server = listening(report, "127.0.0.1", 0)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.port}/"
    finally:
        server.shutdown()
        server.server_close()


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
    page.faults = faults
    yield page
    page.close()
    assert faults == []


@pytest.fixture(scope="module")
def firefox():
    binary, driver = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
    if not binary or not driver:
        pytest.skip("Firefox or geckodriver is not installed")
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.FirefoxOptions()
    options.binary_location = binary
    options.add_argument("--headless")
    options.set_preference("network.dns.disabled", True)
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as launched:
        launched.set_window_size(1400, 900)
        launched.set_script_timeout(300)
        yield launched


@dataclass(frozen=True)
class Reader:
    """What a test needs of either browser."""

    open: Callable
    reload: Callable
    evaluate: Callable

    def run(self, body):
        """The result of an async function's body, which may wait with `until`."""
        return self.evaluate(f"(async () => {{ {UNTIL} {body} }})()")


@pytest.fixture(params=["chromium", "firefox"])
def reader(request):
    if request.param == "chromium":
        tab = request.getfixturevalue("tab")
        return Reader(tab.goto, tab.reload, tab.evaluate)
    driver = request.getfixturevalue("firefox")
    return Reader(driver.get, driver.refresh, lambda code: driver.execute_script(f"return {code}"))
