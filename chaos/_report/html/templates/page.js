// A chart is drawn when it comes near the screen, so that a long page opens at once.
const figures = JSON.parse(document.getElementById("figures").textContent);
const options = {
  responsive: true,
  displaylogo: false,
  modeBarButtons: [["toImage", "pan2d", "zoom2d", "resetScale2d"]],
  doubleClick: "reset",
};
const places = [...document.querySelectorAll(".figure")];

function draw(place) {
  if (place.dataset.drawn) return;
  place.dataset.drawn = "yes";
  const figure = figures[place.dataset.figure];
  Plotly.newPlot(place, figure.data, figure.layout, options);
}

const watcher = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => draw(entry.target)),
  { rootMargin: "600px" },
);
places.forEach((place) => watcher.observe(place));
places.filter((place) => place.getBoundingClientRect().top < innerHeight).forEach(draw);
addEventListener("beforeprint", () => places.forEach(draw));
