"""Every link of the summary is followed, and the figure beside it must then be on the screen."""

import pytest

import auditkit as ak
from tests.views.audits import TASKS, checked, comparison
from tests.views.browsing import serving

# For each link: the words beside it, and what is marked and in view after a click on it.
FOLLOW = """
const seen = [];
draw = () => {}; // the charts hold no quoted figure, and would take most of the time
await until(() => %(ready)s);
for (const link of document.querySelectorAll("%(summary)s :is(a.more, a.tile, .row a)")) {
  const quote = link.closest("li, .tile, .row");
  const figure = quote.matches(".checks li") ? quote : quote.querySelector(".figure, .reading, .value");
  // The dashboard has left the summary after the first click, so each link must work from any view.
  const copy = document.body.appendChild(link.cloneNode());
  copy.click();
  await until(() => %(arrived)s);
  copy.remove();
  const target = document.querySelector("%(target)s"), box = target?.getBoundingClientRect();
  const cell = target?.querySelector(".gap:has(b)") ?? target?.querySelector(".value, p:has(b)");
  seen.push({
    words: quote.textContent,
    quoted: figure?.textContent,
    value: cell?.querySelector("b").textContent,
    interval: quote.matches("li") ? cell?.querySelector("small").textContent.replace(/[()]/g, "") : "",
    table: target?.closest(".card").textContent,
    in_view: !!box && box.top >= 0 && box.bottom <= innerHeight,
  });
}
return seen;
"""
ANSWERED = "document.querySelector('main').ariaBusy === 'false'"
PAGE = {
    "summary": "#summary",
    "ready": "true",
    "arrived": "document.querySelector(':target')?.id === link.hash.slice(1)",
    "target": ":target",
}
DASHBOARD = {
    "summary": ".board",
    "ready": ANSWERED,
    "arrived": ANSWERED,
    "target": ".evidence :is(.quoted, .anchor)",
}


def assert_shown(seen, report):
    held = report.tables["checks"].query("verdict != 'pass'") if "checks" in report.tables else []
    assert len(seen) > max(len(held), 5)
    for link in seen:
        assert link["in_view"], link
        if link["quoted"] and link.get("value"):
            assert link["value"] in link["quoted"], link
            assert link["interval"] in link["quoted"], link
        elif link["quoted"]:  # a share of the samples, in a plain table
            assert any(word in link["table"] for word in link["quoted"].split() if word.endswith("%")), link


@pytest.mark.parametrize("task", [*TASKS, "comparison"])
def test_each_link_of_the_page_and_the_dashboard_shows_the_figure_that_it_quotes(task, reader, tmp_path):
    report = comparison() if task == "comparison" else checked(task)
    ak.write_html(report, tmp_path / "audit.html")
    reader.open((tmp_path / "audit.html").as_uri())
    assert_shown(reader.run(FOLLOW % PAGE), report)
    with serving(report) as address:
        reader.open(address)
        assert_shown(reader.run(FOLLOW % DASHBOARD), report)
        reader.open("about:blank")
