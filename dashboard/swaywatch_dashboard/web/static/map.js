// The buildings on a Leaflet map. Each live update brings new points, and the view stays.

const MOST_MARKS = 300; // a browser is slow with more
const MOST_NAMES = 40;
const CROWD = 60;
const CELL_PX = 18;
const CLOSEST_FIT = 16;

let map, marks, notice, fitted;
let drawn = new Map();
let points = [];
let legend = {};
let moved = false;

function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function marker([north, east, mark, site, name, place], side, named, order) {
  const link = Object.assign(element("a", "building"), { href: `/buildings/${site}`, title: `${name}: ${legend[mark]}` });
  link.innerHTML = `<svg class="mark mark-${mark}" aria-hidden="true"><use href="#mark-${mark}"/></svg>`;
  link.setAttribute("aria-label", link.title);
  if (side) {
    const label = link.appendChild(element("span", named ? side : `${side} numbered`, named ? name : ""));
    if (place) label.prepend(element("b", "", place));
  }
  const icon = L.divIcon({ html: link, className: "", iconSize: [24, 24] });
  // The gravest lie on top, and the link inside takes the focus.
  return L.marker([north, east], { icon, keyboard: false, zIndexOffset: -1000 * order });
}

// A label goes where it covers no mark or graver label, and is left out if there is no such side.
function sideOfLabel(point, width, taken) {
  const { x, y } = map.latLngToContainerPoint(point.slice(0, 2));
  const sides = {
    right: L.bounds([x + 13, y - 8], [x + 13 + width, y + 8]),
    left: L.bounds([x - 13 - width, y - 8], [x - 13, y + 8]),
    below: L.bounds([x - width / 2, y + 13], [x + width / 2, y + 29]),
    above: L.bounds([x - width / 2, y - 29], [x + width / 2, y - 13]),
  };
  const view = L.bounds([0, 0], map.getSize());
  const side = Object.keys(sides).find((name) => view.contains(sides[name]) && !taken.some((box) => box.overlaps(sides[name])));
  if (side) taken.push(sides[side]);
  return side;
}

// In a crowd, only the gravest building of each small square is drawn.
function thinned(inView) {
  if (inView.length <= CROWD) return inView;
  const cells = new Map();
  for (const point of inView) {
    const cell = String(map.project(point.slice(0, 2)).divideBy(CELL_PX).floor());
    if (!cells.has(cell)) cells.set(cell, point);
    if (cells.size === MOST_MARKS) break;
  }
  return [...cells.values()];
}

function draw() {
  const view = map.getBounds();
  const inView = points.filter((point) => view.contains(point.slice(0, 2)));
  const shown = thinned(inView);
  const taken = shown.map((point) => {
    const centre = map.latLngToContainerPoint(point.slice(0, 2));
    return L.bounds(centre.subtract([10, 10]), centre.add([10, 10]));
  });
  const before = drawn;
  drawn = new Map();
  shown.forEach((point, order) => {
    const [name, place] = point.slice(4);
    const labelled = order < MOST_NAMES;
    const named = labelled && sideOfLabel(point, Math.min(7 * name.length, 150) + (place ? 28 : 6), taken);
    const side = named || (labelled && place && sideOfLabel(point, 22, taken));
    const key = JSON.stringify([point.slice(0, 5), side, named, side && place]);
    drawn.set(key, before.get(key)?.setZIndexOffset(-1000 * order) ?? marker(point, side, named, order).addTo(marks));
  });
  before.forEach((mark, key) => drawn.has(key) || marks.removeLayer(mark));
  notice.textContent = `${shown.length} of ${inView.length.toLocaleString("en")} shown, the gravest in each place`;
  notice.hidden = shown.length === inView.length;
}

function fit() {
  map.invalidateSize({ animate: false });
  if (!moved) {
    const pad = Math.min(map.getSize().x / 8, 70);
    const all = points.map((point) => point.slice(0, 2));
    map.fitBounds(all, { padding: [pad, 30], maxZoom: CLOSEST_FIT, animate: false });
  }
  draw();
}

function start(box, { tiles, attribution }) {
  map?.remove();
  [drawn, moved] = [new Map(), false];
  // In a long page, the wheel and one finger scroll the page.
  const alone = Boolean(box.closest("#whole-map"));
  map = L.map(box, { zoomSnap: 0.25, maxZoom: 19, scrollWheelZoom: alone, dragging: alone || !L.Browser.mobile });
  map.attributionControl.setPrefix("Leaflet");
  if (tiles) {
    const credit = element("span", "", attribution).innerHTML; // Leaflet takes it for HTML
    L.tileLayer(tiles, { attribution: credit, maxZoom: 19, referrerPolicy: "origin" }).addTo(map);
  }
  L.control.scale({ imperial: false }).addTo(map);
  notice = element("p", "crowded");
  Object.assign(L.control({ position: "topright" }), { onAdd: () => notice }).addTo(map);
  marks = L.layerGroup().addTo(map);
  map.on("moveend", draw);
  for (const touch of ["pointerdown", "wheel", "keydown"]) {
    box.addEventListener(touch, () => (moved ||= alone || touch !== "wheel"), { capture: true, passive: true });
  }
  new ResizeObserver(() => box.isConnected && fit()).observe(box);
}

function update() {
  const box = document.getElementById("map");
  if (!box) return;
  const given = box.parentElement.dataset;
  const isNew = map?.getContainer() !== box;
  if (!isNew && given.points === fitted) return;
  [fitted, points, legend] = [given.points, JSON.parse(given.points), JSON.parse(given.legend)];
  if (isNew) start(box, given);
  fit();
}

document.addEventListener("live", update);
matchMedia("print").addEventListener("change", () => map && fit());
update();
