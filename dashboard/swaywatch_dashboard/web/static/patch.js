// Brings the page up to date without taking anything from under the reader's hand.
//
// Only what differs is changed, and an element keeps its identity: its id or, in a list, its link.
// So focus, typed text and a click under way all survive. While a row is pointed at, its list keeps
// its order, and whatever is pointed at keeps its place on the screen. `data-keep` is left alone.

const ROW = "tr, li, nav > a";
// A parked mouse must not keep an alarm from the top of a wall display.
const MOUSE_RESTS_MS = 20000;
const FINGER_RESTS_MS = 4000;

let pointer = null; // { x, y, until }
let held = false;

function note({ clientX, clientY, pointerType }) {
  const rests = pointerType === "mouse" ? MOUSE_RESTS_MS : FINGER_RESTS_MS;
  pointer = { x: clientX, y: clientY, until: Date.now() + rests };
}

export function letGo() {
  pointer = null;
}

function pointedAt() {
  if (!pointer || Date.now() > pointer.until) return null;
  const element = document.elementFromPoint(pointer.x, pointer.y);
  return element?.closest(`main :is(a, button, summary, input, select, textarea, tr, li, .chart)`) ?? null;
}

// Whether an order that was held back can now be shown.
export function isOverdue() {
  return held && !pointedAt()?.closest(ROW);
}

function keyOf(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
  const link = !node.id && node.matches("tr, li") && node.querySelector("a");
  return `${node.nodeName}#${node.id}${link ? link.getAttribute("href") : ""}`;
}

function patch(shown, fresh, row) {
  if (shown.isEqualNode(fresh)) return;
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    shown.nodeValue = fresh.nodeValue;
    return;
  }
  if (shown.hasAttribute("data-keep")) return;
  for (const name of shown.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (name !== "open" && shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }

  const spare = new Map();
  for (const child of shown.childNodes) {
    const key = keyOf(child);
    (spare.get(key) ?? spare.set(key, []).get(key)).push(child);
  }
  const wanted = [...fresh.childNodes].map((child) => {
    const known = spare.get(keyOf(child))?.shift();
    if (known) patch(known, child, row);
    return known ?? child;
  });

  if (row?.parentNode === shown) {
    const [before, rows] = [[...shown.children], wanted.filter((child) => child.nodeType === Node.ELEMENT_NODE)];
    held = before.some((child, index) => child !== rows[index]);
    shown.append(...rows.filter((child) => child.parentNode !== shown));
    return;
  }
  for (const child of [...spare.values()].flat()) child.remove();
  let next = shown.firstChild;
  for (const child of wanted) {
    // Text is what moves, since an element that moves loses its scroll position.
    while (child.nodeType === Node.ELEMENT_NODE && next && next.nodeType !== Node.ELEMENT_NODE) next = next.nextSibling;
    if (child === next) next = next.nextSibling;
    else shown.insertBefore(child, next);
  }
}

// The page may be too short to scroll that far, or at its top. Then it gets room for the while.
function keepPlace(element, top) {
  const moved = () => element.getBoundingClientRect().top - top;
  if (Math.abs(moved()) < 1) return;
  const style = document.body.style;
  style.minHeight = `${scrollY + innerHeight + Math.max(moved(), 0)}px`;
  scrollBy(0, moved());
  if (moved() <= -1) style.paddingTop = `${(parseFloat(style.paddingTop) || 0) - moved()}px`;
}

export function update(shown, fresh) {
  const [pointed, focused] = [pointedAt(), document.activeElement];
  const top = pointed?.getBoundingClientRect().top;
  held = false;
  patch(shown, fresh, pointed?.closest(ROW));
  if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
  document.dispatchEvent(new Event("live"));
  if (pointed?.isConnected) keepPlace(pointed, top);
  else if (!pointed) document.body.style.minHeight = document.body.style.paddingTop = "";
  document.getElementById("held").hidden = !held;
}

document.addEventListener("pointerdown", note);
document.addEventListener("pointermove", note);
document.addEventListener("keydown", letGo);
document.addEventListener("input", letGo);
document.documentElement.addEventListener("pointerleave", ({ pointerType }) => pointerType === "mouse" && letGo());
