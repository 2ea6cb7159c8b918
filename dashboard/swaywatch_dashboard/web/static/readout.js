// Pointing at or tapping a place in one chart shows the value there in each chart of its group.
// The reading is kept by its label, so it stays on its moment when a live update moves the axis.

let reading = null; // { group: its id, x, label }

function draw() {
  for (const group of document.querySelectorAll("[data-places]")) {
    const chosen = reading?.group === group.id;
    group.classList.toggle("pointed", chosen);
    if (!chosen) continue;
    const places = JSON.parse(group.dataset.places);
    const distances = places.map(([x, label]) => (label === reading.label ? -1 : Math.abs(x - reading.x)));
    const nearest = distances.indexOf(Math.min(...distances));
    [reading.x, reading.label] = places[nearest];
    for (const chart of group.querySelectorAll("[data-readings]")) {
      const value = JSON.parse(chart.dataset.readings)[nearest];
      chart.querySelector("output").textContent = `${reading.label}: ${value} ${chart.dataset.unit}`;
      for (const end of ["x1", "x2"]) chart.querySelector(".cursor").setAttribute(end, `${reading.x}%`);
    }
  }
}

function point({ target, clientX, type, pointerType }) {
  const plot = target.closest?.("[data-places] [data-readings]")?.querySelector(".plot");
  if (plot) {
    const { left, width } = plot.getBoundingClientRect();
    reading = { group: plot.closest("[data-places]").id, x: (100 * (clientX - left)) / width };
  } else if (reading && (pointerType === "mouse" || type === "pointerup")) {
    reading = null; // a finger's reading stays until it taps elsewhere
  } else return;
  draw();
}

for (const type of ["pointerdown", "pointermove", "pointerup"]) document.addEventListener(type, point);
document.addEventListener("live", draw);
