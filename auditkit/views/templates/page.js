// The page holds every variant of each board; its menus choose among them.

const stock = JSON.parse(document.getElementById("stock").textContent);
const withPictures = (panel) =>
  JSON.parse(JSON.stringify(panel).replace(/data:([\da-f]{16}),/g, (mark, key) => stock.pictures[key] ?? mark));

function refresh(place) {
  const chosen = [...place.querySelectorAll(".controls select")].map((menu) => menu.value).join("&");
  const panels = JSON.parse(place.dataset.variants)[chosen].map((number) => withPictures(stock.panels[number]));
  show(place.querySelector(".board"), panels);
}

document.querySelectorAll(".place").forEach(refresh);
addEventListener("change", (event) => refresh(event.target.closest(".place")));

const reading = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      markCurrent(document.querySelector(`nav [href="#${target.id}"]`), isIntersecting);
    }
  },
  { rootMargin: "-30% 0px -69% 0px" },
);
document.querySelectorAll("section").forEach((section) => reading.observe(section));
