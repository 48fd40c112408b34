// The address is the only state. Links, menus and figures each carry a change to it, and the server answers an
// address with a screen. Nothing here remembers a choice.

const main = document.querySelector("main");
const choices = () => new URLSearchParams(location.search);
let shown = {};
let asking = null;
let listed = null; // the choices for which the table of samples was built; Dash builds it
let dashHasStarted = false;
let plotly = null;

async function follow() {
  asking?.abort();
  const { signal } = (asking = new AbortController());
  main.ariaBusy = "true";
  const response = await fetch(`screen${location.search}`, { signal }).catch(() => null);
  const screen = response?.ok ? await response.json().catch(() => null) : null;
  if (signal.aborted) return;
  // Old figures must not stand under a new address.
  document.getElementById("screen").hidden = !screen;
  document.getElementById("stopped").hidden = !!response;
  document.getElementById("failed").hidden = !response || !!screen;
  if (screen) present(screen);
  main.ariaBusy = "false";
}

async function go(changes, replacing = false) {
  const query = choices();
  for (const [name, value] of new URLSearchParams(changes)) value ? query.set(name, value) : query.delete(name);
  const changed = `${query}` !== `${choices()}`;
  history[replacing || !changed ? "replaceState" : "pushState"](null, "", `?${query}`);
  await follow();
}

// Another view closes the evidence that led to this one, and starts again from the worst clip.
const choose = (changes, replacing) => go(`evidence=&clips=&${new URLSearchParams(changes)}`, replacing);

function present(screen) {
  const arrived = shown.section && (screen.section !== shown.section || (screen.evidence && screen.evidence !== shown.evidence));
  const hadDrawer = document.querySelector(".drawer .card");
  shown = screen;
  // The server has dropped the choices that it could not honour.
  history.replaceState(history.state, "", `?${screen.address}`);
  if (screen.theme !== (root.dataset.theme ?? "")) setTheme(screen.theme);
  for (const link of document.querySelectorAll("nav a")) {
    link.search = screen.links[link.dataset.section];
    markCurrent(link, link.dataset.section === screen.section);
  }
  fill(document.getElementById("head"), screen.head);
  show(document.querySelector(".board"), screen.panels);
  if (arrived) {
    scrollTo(0, 0);
    if (!document.activeElement.closest("nav")) main.focus({ preventScroll: true });
    document.querySelector(".quoted")?.scrollIntoView({ block: "nearest" });
  }
  if (!hadDrawer) document.querySelector(".drawer .close")?.focus();
  listSamples();
  // The summary needs no figure, so it does not wait for Plotly.
  plotly ??= setTimeout(() => {
    document.body.append(Object.assign(document.createElement("script"), { src: "plotly.js", onload: drawAll }));
  }, 50);
}

function tableChoices(query) {
  for (const name of ["sample", "theme", "evidence"]) query.delete(name);
  query.sort();
  return `${query}`;
}

function listSamples() {
  const wanted = shown.section === "samples" ? tableChoices(choices()) : null;
  if (!dashHasStarted || wanted === listed) return;
  // A table that the reader has sorted is built anew even for the choices that it began with.
  dash_clientside.set_props("listed", { data: wanted && { query: wanted, built: performance.now() } });
  listed = wanted;
}

function noteDashStart() {
  dashHasStarted = true;
  listSamples();
}

// The table calls this by name.
window.dashAgGridFunctions = { sortByHeader };

function sortByHeader(api) {
  const column = api.getColumnState().find((each) => each.sort);
  const sort = column ? (column.sort === "desc" ? "-" : "") + column.colId : "";
  const query = choices();
  sort ? query.set("sort", sort) : query.delete("sort");
  listed = tableChoices(query);
  go({ sort });
}

function openRow(event) {
  const sample = event.target.closest(".ag-row")?.getAttribute("row-id");
  if (sample) go({ sample });
}

addEventListener("popstate", follow);
addEventListener("themed", () => go({ theme: root.dataset.theme }, true));

addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (event.target.closest(".retry")) follow();
  else if (link?.matches(".skip")) {
    event.preventDefault();
    main.focus();
  } else if (link?.hasAttribute("download")) link.search = location.search; // the screen may be on its way
  else if (link?.dataset.go && !event.ctrlKey && !event.metaKey && !event.shiftKey) {
    event.preventDefault();
    go(link.dataset.go);
  } else openRow(event);
});

addEventListener("change", ({ target }) => {
  if (target.matches(".menu select")) choose(target.value);
  else if (["threshold", "limit"].includes(target.name)) choose({ [target.name]: target.value });
  else if (target.matches(".rule input")) {
    const rule = target.closest(".rule");
    const fields = [...rule.querySelectorAll("input")];
    if (fields.every((field) => field.reportValidity())) choose({ rule: [rule.dataset.kind, ...fields.map((field) => field.value)] });
  }
});

// One drag, or one run of arrow keys, is one step of the history.
let sliding = null;
addEventListener("input", ({ target }) => {
  if (target.name !== "stop") return;
  const threshold = JSON.parse(target.dataset.stops)[target.value];
  document.getElementById("threshold").value = threshold;
  clearTimeout(sliding);
  main.ariaBusy = "true";
  asking?.abort();
  sliding = setTimeout(() => {
    choose({ threshold }, history.state === "sliding");
    history.replaceState("sliding", "");
  }, 80);
});

// Where the side column lies under the figure, as on a phone, the selection's faces would be out of view.
async function pick(changes) {
  await choose(changes);
  const faces = document.querySelector(".side .card:has(.gallery)");
  if (faces && faces.getBoundingClientRect().top > innerHeight - 150) faces.scrollIntoView({ block: "nearest" });
}

addEventListener("plotted", ({ target: plot }) => {
  plot.on("plotly_click", ({ points: [point] }) => {
    plot.focus({ preventScroll: true });
    if (point.customdata?.includes("=")) pick(point.customdata);
  });
  plot.on("plotly_selected", (lasso) => {
    if (!lasso?.lassoPoints) return;
    // The address holds the selection. Plotly's own outline would swallow the clicks inside it.
    setTimeout(() => Plotly.relayout(plot, { selections: [] }));
    plot.focus({ preventScroll: true });
    if (lasso.points.length) pick({ select: plot.layout.meta.cells + lasso.points.map((point) => point.customdata) });
  });
  plot.tabIndex = 0;
});

const STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
addEventListener("keydown", (event) => {
  const prefix = event.target.layout?.meta?.cells;
  if (event.key === "Escape") choices().has("sample") ? go({ sample: "" }) : choose({ select: "" });
  else if (event.key === "Enter") openRow(event);
  else if (prefix && event.key in STEPS) {
    event.preventDefault();
    const names = event.target.data.find((trace) => trace.mode === "markers").customdata;
    const [, x, y] = choices().get("select")?.match(/^cells:\d+:(\d+)\.(\d+)/) ?? [];
    const next = x ? `${+x + STEPS[event.key][0]}.${+y + STEPS[event.key][1]}` : names[0];
    if (names.includes(next)) choose({ select: prefix + next }, true);
  }
});

if (["light", "dark"].includes(choices().get("theme"))) setTheme(choices().get("theme"));
follow();
