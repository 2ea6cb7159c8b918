// Keeps the page current: asks for its revision, and fetches the page again when that has moved.
// Short requests, not a held connection, as a browser allows only six of those across all tabs.

import { isOverdue, update } from "./patch.js";

const POLL_MS = 200;
const HIDDEN_POLL_MS = 5000;
const REFRESH_MS = 5000; // ages and silences change with no message
const REST_SHARE = 4; // a busy dashboard spends at most a fifth of its time on one page
const LONGEST_REST_MS = 2000;
const STALE_MS = 4000;
const TIMEOUT_MS = 10000;

let refreshed = Date.now();

async function get(path) {
  // Built on the origin, since fetch refuses an address that holds a password.
  const response = await fetch(location.origin + path, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok && response.status !== 404) throw new Error(response.statusText);
  return response.text();
}

async function refresh() {
  const path = location.pathname + location.search;
  const page = new DOMParser().parseFromString(await get(path), "text/html");
  if (path !== location.pathname + location.search) return; // the search has moved on
  update(document.querySelector("main"), page.querySelector("main"));
  document.title = page.title;
  refreshed = Date.now();
}

async function follow(source) {
  let revision = document.body.dataset.revision;
  let answered = Date.now();
  for (;;) {
    const asked = Date.now();
    try {
      const latest = await get(source);
      if (latest !== revision || Date.now() - refreshed > REFRESH_MS || isOverdue()) await refresh();
      [revision, answered] = [latest, Date.now()];
    } catch {
      refreshed = 0;
    }
    document.getElementById("stale").hidden = Date.now() - answered < STALE_MS;
    const rest = Math.min(Math.max(POLL_MS, REST_SHARE * (Date.now() - asked)), LONGEST_REST_MS);
    await new Promise((resolve) => {
      setTimeout(resolve, document.hidden ? HIDDEN_POLL_MS : rest);
      document.onvisibilitychange = resolve;
    });
  }
}

document.addEventListener("input", ({ target }) => {
  if (target.form?.id !== "search") return;
  history.replaceState(null, "", `${location.pathname}?${new URLSearchParams(new FormData(target.form))}`);
  refreshed = 0;
});

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-print]")) print();
});

if (document.body.dataset.live) follow(document.body.dataset.live);
