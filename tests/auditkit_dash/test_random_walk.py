"""After any run of clicks, Back and reloads, the screen and the export are those of the address alone."""

import io
import json
import random
from urllib.parse import parse_qsl

import pandas as pd

from auditkit_dash import app
from tests.views.audits import comparison
from tests.views.browsing import SETTLED, serving

STEPS = 40
# Each takes `pick`, which chooses from a list, and does nothing where the screen has no such control.
ACTIONS = {
    "section": "pick(all('nav a')).click()",
    "samples": "all('[data-section=samples]')[0].click()",
    "threshold": "all('[data-section=threshold]')[0].click()",
    "link": "pick(all('#screen a[data-go]'))?.click()",
    "menu": """const menu = pick(all('.menu select'));
        if (menu) { menu.value = pick([...menu.options].reverse()).value; send(menu, 'change'); }""",
    "slider": """for (const each of all('[name=stop]')) {
        each.value = pick([0, 9, 40, each.max]); send(each, 'input'); }""",
    "cell": """for (const plot of all('.plot.square')) {
        plot.emit('plotly_click', { points: [{ customdata: pick(plot.data[0].customdata.flat()) }] }); }""",
    "sort": """const before = location.search, header = pick(all('.ag-header-cell-label'));
        if (header) { header.click(); await until(() => location.search !== before); }""",
    "row": "pick(all('.ag-cell'))?.click()",
    "theme": "all('.theme')[0].click()",
    "back": """if (navigation.currentEntry.index > sessionStorage.start) {
        let popped = false;
        addEventListener('popstate', () => (popped = true), { once: true });
        history.back();
        await until(() => popped); }""",
}
TOOLS = """const all = (selector) => [...document.querySelectorAll(selector)];
const pick = (list) => list[Math.floor(%s * list.length)];
const send = (target, name) => target.dispatchEvent(new Event(name, { bubbles: true }));
"""
LOOK = f"""await until(() => {SETTLED});
sessionStorage.start ??= navigation.currentEntry.index;
const words = (html) => new DOMParser().parseFromString(html, "text/html").body.textContent;
const fresh = await (await fetch(`screen${{location.search}}`)).json();
const panels = ["top", "main", "side", "drawer"].flatMap((area) => fresh.panels.filter((each) => each.area === area));
const squeezed = (text) => text.replace(/\\s|<[^>]*>/g, "");
return {{
  address: location.search.slice(1),
  text: all(".board .body").map((each) => squeezed(each.textContent)),
  fresh_text: panels.map((each) => squeezed(words(each.body))),
  figures: all(".plot").map((plot) => plot.drawn),
  fresh_figures: panels.filter((each) => each.figure).map((each) => JSON.stringify(each.figure)),
  controls: all(".menu select").map((each) => each.value)
    .concat(all("#threshold").map((each) => `threshold=${{each.value}}`)),
  links: all("a[data-go]").map((link) => [link.dataset.go, link.search.slice(1)]),
  theme: document.documentElement.dataset.theme ?? "",
  export: all("[href^='samples.csv']")[0]?.getAttribute("href"),
}};"""
LISTS = """await until(() => %s.every((id, row) =>
  all(`.ag-row[row-index='${row}'] [col-id=id]`)[0]?.textContent === id));"""


def test_the_address_the_figures_and_the_export_always_agree(reader):
    report, chance = comparison(), random.Random(16)
    client, addresses, exports = app(report).server.test_client(), set(), 0
    follow_ups = {"samples": ["sort", "menu", "row", "back"], "threshold": ["slider", "menu", "back"]}
    with serving(report) as address:
        reader.open(f"{address}?section=faces")
        plan = ["look", "cell"]
        while len(plan) < STEPS:
            action = chance.choice(
                ["section", "link", "link", "menu", "cell", "back", "reload", "theme", *follow_ups]
            )
            plan += [action, *chance.sample(follow_ups[action], 3)] if action in follow_ups else [action]
        for action in plan:
            tools = TOOLS % chance.random()
            if action == "reload":
                reader.reload()
            seen = reader.run(f"{tools} {{ {ACTIONS.get(action, '')} }} {LOOK}")
            chosen = dict(parse_qsl(seen["address"]))
            assert (seen["text"], seen["figures"]) == (seen["fresh_text"], seen["fresh_figures"]), action
            assert seen["theme"] == chosen.get("theme", "")
            for name, value in parse_qsl("&".join(seen["controls"]), keep_blank_values=True):
                assert chosen.get(name, value) == value, action
            for changes, whole in seen["links"]:
                wanted = chosen | dict(parse_qsl(changes, keep_blank_values=True))
                assert dict(parse_qsl(whole)) == {name: value for name, value in wanted.items() if value}
            if seen.get("export"):
                assert seen["export"] == f"samples.csv?{seen['address']}"
                ids = pd.read_csv(io.BytesIO(client.get(seen["export"]).data), dtype=str)["id"].tolist()
                reader.run(tools + LISTS % json.dumps(ids[:8]))
                exports += 1
            addresses.add(seen["address"])
        reader.open("about:blank")
    assert len(addresses) > STEPS / 3
    assert exports > 3
