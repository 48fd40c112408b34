// The page holds every variant of each board; its menus choose among them.

const stock = JSON.parse(document.getElementById("stock").textContent);
const withPictures = (panel) =>
  JSON.parse(JSON.stringify(panel).replace(/data:(\d+),/g, (mark, number) => stock.pictures[number] ?? mark));

function refresh(place) {
  const chosen = [...place.querySelectorAll(".controls select")].map((menu) => menu.value).join("&");
  const panels = JSON.parse(place.dataset.variants)[chosen].map((number) => withPictures(stock.panels[number]));
  show(place.querySelector(".board"), panels);
}

document.querySelectorAll(".place").forEach(refresh);
addEventListener("change", (event) => refresh(event.target.closest(".place")));

// A finding's link goes to its dataset's board, and sets the menus that the board has.
addEventListener("click", (event) => {
  const link = event.target.closest("[data-find]");
  if (!link) return;
  const wanted = new URLSearchParams(link.dataset.find);
  const places = [...document.querySelectorAll(`#${wanted.get("section")} .place`)];
  const place = places.find(({ dataset }) => dataset.model === wanted.get("model") && dataset.dataset === wanted.get("dataset")) ?? places[0];
  if (!place) return;
  event.preventDefault();
  for (const option of place.querySelectorAll("option")) {
    if ([...new URLSearchParams(option.value)].every(([name, value]) => wanted.get(name) === value)) option.selected = true;
  }
  refresh(place);
  history.pushState(null, "", link.hash);
  (place === places[0] ? place.parentElement : place).scrollIntoView();
});

const reading = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      markCurrent(document.querySelector(`nav [href="#${target.id}"]`), isIntersecting);
    }
  },
  { rootMargin: "-30% 0px -69% 0px" },
);
document.querySelectorAll("section").forEach((section) => reading.observe(section));
