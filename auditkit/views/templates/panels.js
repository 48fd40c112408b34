// What the page and the dashboard share: the theme, and putting panels on a board.

const root = document.documentElement;
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const isDark = () =>
  !root.classList.contains("paper") && (root.dataset.theme ? root.dataset.theme === "dark" : prefersDark.matches);

function draw(plot) {
  if (!window.Plotly || !plot.isConnected) return;
  const dark = isDark();
  const figure = JSON.parse(plot.source, (_, value) => (dark && DARK.get(value)) || value);
  const grid = figure.layout.meta?.cells;
  // A finger on the grid must still scroll the page.
  if (matchMedia("(pointer: coarse)").matches) figure.layout.dragmode = false;
  // On a phone the tools would cover the legend.
  if (grid && plot.clientWidth < 520) figure.layout.margin.t += 20;
  const tools = [...(figure.layout.dragmode === "zoom" ? [] : ["lasso2d"]), "zoom2d", "pan2d", "resetScale2d"];
  const config = { displayModeBar: !!grid, modeBarButtons: [tools], displaylogo: false, showTips: false };
  Object.assign(figure.layout, { width: plot.clientWidth, height: plot.clientHeight });
  const fresh = !plot.layout;
  Plotly.react(plot, figure.data, figure.layout, config);
  plot.drawn = plot.source;
  if (fresh) plot.dispatchEvent(new Event("plotted", { bubbles: true }));
}

const drawAll = () => document.querySelectorAll(".plot").forEach(draw);

// One figure at a time, after the text around it is on the screen.
const drawSoon = (plot) => requestAnimationFrame(() => setTimeout(draw, 0, plot));

const widths = new ResizeObserver((entries) => {
  for (const { target } of entries) if (target.layout && target.layout.width !== target.clientWidth) drawSoon(target);
});

// Replaces only what changed, and hands the keyboard's focus to the same control.
function fill(element, html) {
  if (element.source === html) {
    for (const menu of element.querySelectorAll("select")) menu.value = menu.querySelector("[selected]")?.value;
    return;
  }
  const focused = element.contains(document.activeElement) && document.activeElement;
  const fresh = Object.assign(document.createElement("template"), { innerHTML: html }).content;
  const key = (each) => each.name || each.dataset.go;
  const twin = focused && [...fresh.querySelectorAll("a, select, input")].find((each) => key(each) === key(focused));
  element.source = html;
  if (twin?.type === "range" && focused.matches(":active")) {
    // A slider that is being dragged stays, and what stands beside it is replaced.
    for (const other of [...focused.parentElement.children]) if (other !== focused) other.remove();
    const beside = [...twin.parentElement.children];
    focused.before(...beside.slice(0, beside.indexOf(twin)));
    focused.after(...beside.slice(beside.indexOf(twin) + 1));
    return;
  }
  element.replaceChildren(fresh);
  if (twin) twin.focus({ preventScroll: true });
}

function dropPlot(card) {
  const plot = card.querySelector(".plot");
  if (!plot) return;
  widths.unobserve(plot);
  window.Plotly?.purge(plot);
  plot.remove();
}

function show(board, panels) {
  for (const area of board.children) {
    const own = panels.filter((panel) => area.classList.contains(panel.area));
    for (const card of [...area.children].slice(own.length)) {
      dropPlot(card);
      card.remove();
    }
    own.forEach((panel, position) => {
      if (!area.children[position]) {
        area.insertAdjacentHTML("beforeend", '<article><header></header><div class="body"></div></article>');
      }
      const card = area.children[position];
      card.className = `card ${panel.style}`;
      fill(card.children[0], panel.head);
      fill(card.children[1], panel.body);
      // Plotly keeps the margins of a figure of another kind.
      if (card.children[2]?.data?.[0]?.type !== panel.figure?.data[0]?.type) dropPlot(card);
      if (!panel.figure) return dropPlot(card);
      const plot = card.children[2] ?? card.appendChild(document.createElement("div"));
      const source = JSON.stringify(panel.figure);
      if (plot.source === source) return;
      plot.source = source;
      plot.classList.add("plot");
      plot.classList.toggle("square", !panel.figure.layout.height);
      plot.style.height = panel.figure.layout.height ? `${panel.figure.layout.height}px` : "";
      plot.setAttribute("role", "figure");
      plot.setAttribute("aria-label", panel.title);
      widths.observe(plot);
      drawSoon(plot);
    });
  }
}

function markCurrent(link, current) {
  link.ariaCurrent = current ? "page" : null;
  if (current) link.parentElement.scrollLeft = link.offsetLeft - 120; // on a phone the links are one row
}

function setTheme(theme) {
  root.dataset.theme = theme;
  drawAll();
}

prefersDark.addEventListener("change", drawAll);
addEventListener("click", (event) => {
  if (!event.target.closest(".theme")) return;
  setTheme(isDark() ? "light" : "dark");
  dispatchEvent(new Event("themed"));
});

// Figures are drawn at a fixed width, so the page takes the paper's width before they are drawn again.
for (const [name, printing] of [["beforeprint", true], ["afterprint", false]]) {
  addEventListener(name, () => {
    root.classList.toggle("paper", printing);
    for (const details of document.querySelectorAll("details")) details.open = printing;
    drawAll();
  });
}
