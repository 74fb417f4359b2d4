// A chart is drawn when it comes near the screen, so that a long page opens at once.
const figures = JSON.parse(document.getElementById("figures").textContent);
const options = {
  displaylogo: false,
  modeBarButtons: [["toImage", "pan2d", "zoom2d", "resetScale2d"]],
  doubleClick: "reset",
};
const places = [...document.querySelectorAll(".figure")];

function draw(place) {
  if (place.dataset.drawn) return;
  place.dataset.drawn = "yes";
  const figure = figures[place.dataset.figure];
  Plotly.newPlot(place, figure.data, figure.layout, options).then(() => {
    keepLabelsInside(place);
    place.on("plotly_afterplot", () => keepLabelsInside(place));
  });
}

// A label starts at its moment, and so may run off the right edge. One that is wider than the chart shrinks.
function keepLabelsInside(place) {
  const edges = place.getBoundingClientRect();
  for (const label of place.querySelectorAll(".annotation")) {
    label.removeAttribute("transform");
    let box = label.getBoundingClientRect();
    let scaling = "";
    if (box.width > edges.width) {
      const [scale, y] = [edges.width / box.width, box.top + box.height / 2 - edges.top];
      scaling = `translate(0, ${y * (1 - scale)}) scale(${scale})`;
      label.setAttribute("transform", scaling);
      box = label.getBoundingClientRect();
    }
    const shift = Math.max(Math.min(edges.right - box.right, 0), edges.left - box.left);
    if (shift) label.setAttribute("transform", `translate(${shift}, 0) ${scaling}`);
  }
}

// Plotly follows only the window's size, and late.
const fitter = new ResizeObserver((entries) =>
  entries.forEach(({ target }) => target.layout && Plotly.relayout(target, { autosize: true })),
);
places.forEach((place) => fitter.observe(place));

const watcher = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => draw(entry.target)),
  { rootMargin: "600px" },
);
places.forEach((place) => watcher.observe(place));
places.filter((place) => place.getBoundingClientRect().top < innerHeight).forEach(draw);
addEventListener("beforeprint", () => places.forEach(draw));
