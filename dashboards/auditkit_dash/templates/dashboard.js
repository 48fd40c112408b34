// Links, menus and figures each carry a query. It is merged into the address, which Dash answers with a screen.

const main = document.querySelector("main");
const choices = () => new URLSearchParams(location.search);
let shown = {};
let listed = null;
let plotly = null;

function rewrite(changes, replacing) {
  const query = choices();
  for (const [name, value] of new URLSearchParams(changes)) value ? query.set(name, value) : query.delete(name);
  const search = query.size ? `?${query}` : "";
  if (search === location.search) return null;
  history[replacing ? "replaceState" : "pushState"](null, "", location.pathname + search);
  return search;
}

function go(changes, replacing = false) {
  const search = rewrite(changes, replacing);
  if (search === null) return;
  if (!shown.section) return location.reload(); // Dash has not started yet
  main.ariaBusy = "true";
  dash_clientside.set_props("address", { search, href: location.href });
}

function present(screen) {
  if (!screen) return;
  if (screen.section !== shown.section) scrollTo(0, 0);
  shown = screen;
  for (const link of document.querySelectorAll("nav a")) {
    markCurrent(link, link.search === `?section=${screen.section}`);
  }
  const hadDrawer = document.querySelector(".drawer .card");
  fill(document.getElementById("head"), screen.head);
  show(document.querySelector(".board"), screen.panels);
  if (!hadDrawer) document.querySelector(".drawer .close")?.focus();
  const query = choices();
  for (const name of ["sample", "sort", "theme"]) query.delete(name);
  const wanted = screen.section === "samples" ? `${query}` : null;
  if (wanted !== listed) dash_clientside.set_props("listed", { data: wanted && location.search });
  listed = wanted;
  main.ariaBusy = "false";
  // The summary needs no figure, so it does not wait for Plotly.
  plotly ??= setTimeout(() => {
    document.body.append(Object.assign(document.createElement("script"), { src: "plotly.js", onload: drawAll }));
  }, 50);
}

function noteSort(request) {
  const [sort] = request?.sortModel ?? [];
  if (request) rewrite({ sort: sort ? (sort.sort === "desc" ? "-" : "") + sort.colId : "" }, true);
}

function openRow(event) {
  const sample = event.target.closest(".ag-row")?.getAttribute("row-id");
  if (sample) go({ sample });
}

addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (event.target.closest(".theme")) rewrite({ theme: root.dataset.theme }, true);
  else if (link?.hasAttribute("download")) link.search = location.search;
  else if (link?.hasAttribute("data-go") && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    go(link.closest("nav") ? `${link.search}&sample=` : link.search);
  } else openRow(event);
});

addEventListener("change", (event) => event.target.matches(".menu select") && go(event.target.value));

let sliding;
addEventListener("input", ({ target }) => {
  if (target.name !== "threshold") return;
  target.nextElementSibling.value = target.value;
  clearTimeout(sliding);
  sliding = setTimeout(() => go({ threshold: target.value }, true), 80);
});

addEventListener("plotted", ({ target: plot }) => {
  const cells = () => plot.layout.meta?.cells;
  plot.on("plotly_click", ({ points: [point] }) => point.customdata?.includes("=") && go(point.customdata));
  plot.on("plotly_selected", (lasso) => {
    if (lasso?.points.length) go({ select: cells() + lasso.points.map((point) => point.customdata) });
  });
  plot.tabIndex = 0;
});

const STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
addEventListener("keydown", (event) => {
  const prefix = event.target.layout?.meta?.cells;
  if (event.key === "Escape") go(choices().has("sample") ? { sample: "" } : { select: "" });
  else if (event.key === "Enter") openRow(event);
  else if (prefix && event.key in STEPS) {
    event.preventDefault();
    const names = event.target.data.find((trace) => trace.mode === "markers").customdata;
    const [, x, y] = choices().get("select")?.match(/^cells:\d+:(\d+)\.(\d+)/) ?? [];
    const next = x ? `${+x + STEPS[event.key][0]}.${+y + STEPS[event.key][1]}` : names[0];
    if (names.includes(next)) go({ select: prefix + next }, true);
  }
});

if (["light", "dark"].includes(choices().get("theme"))) root.dataset.theme = choices().get("theme");
