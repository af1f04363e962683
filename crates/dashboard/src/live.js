// Keeps a page fresh: often while it is marked as live, and otherwise when the sweep that it watches changes.

const LEAST_WAIT_MS = 2000;

// A page that is slow to make is asked for less often, so that it takes a tenth of the server's time at most.
const WAITS_PER_RENDERING = 10;

// An answer that is this much later than usual is told of, and one that takes the second is given up.
const LATE_MS = 4000;
const TIMEOUT_MS = 120000;

const main = document.querySelector("main");
const stale = document.querySelector("#stale");

// How long the last three answers took. Their least is the page's own cost, which one hang does not raise.
const durations = [0];

function keyOf(node) {
  if (!(node instanceof Element)) return node.nodeName;
  return [node.nodeName, ...["id", "class", "href", "action", "data-key"].map((name) => node.getAttribute(name))].join();
}

function tally(nodes) {
  const counts = new Map();
  for (const key of [...nodes].map(keyOf)) counts.set(key, (counts.get(key) ?? 0) + 1);
  return counts;
}

function patchAttributes(shown, fresh) {
  // The reader decides what is unfolded.
  const names = new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()].filter((name) => name !== "open"));
  for (const name of names) {
    const value = fresh.getAttribute(name);
    if (value === null) shown.removeAttribute(name);
    else if (value !== shown.getAttribute(name)) shown.setAttribute(name, value);
  }
}

// Changes only the nodes that differ, so what the reader has typed, selected, unfolded, scrolled or focused stays so.
function patch(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (!(shown instanceof Element)) {
    shown.nodeValue = fresh.nodeValue;
    return;
  }
  patchAttributes(shown, fresh);

  const [left, wanted] = [tally(shown.childNodes), tally(fresh.childNodes)];
  let next = shown.firstChild;
  const pass = () => {
    const node = next;
    left.set(keyOf(node), left.get(keyOf(node)) - 1);
    next = node.nextSibling;
    return node;
  };

  for (const child of [...fresh.childNodes]) {
    const key = keyOf(child);
    while (next && keyOf(next) !== key && left.get(keyOf(next)) > (wanted.get(keyOf(next)) ?? 0)) pass().remove();

    if (next && keyOf(next) === key) patch(pass(), child);
    else shown.insertBefore(child, next);
    wanted.set(key, wanted.get(key) - 1);
  }
  while (next) pass().remove();
}

async function read(address) {
  const response = await fetch(address, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (response.status === 401) location.reload();
  if (!response.ok) throw new Error(response.statusText);
  return response.text();
}

async function refresh() {
  const { watch, state } = main.dataset;
  if (watch && (await read(watch)) === state) return;

  const started = performance.now();
  const page = await read(location.href);
  durations.push(performance.now() - started);
  durations.splice(0, durations.length - 3);

  patch(main, new DOMParser().parseFromString(page, "text/html").querySelector("main"));
}

async function keepFresh() {
  if (!document.hidden) {
    const late = setTimeout(() => (stale.hidden = false), LATE_MS + 2 * Math.min(...durations));
    stale.hidden = await refresh().then(() => true, () => false);
    clearTimeout(late);
  }
  schedule();
}

function schedule() {
  if (main.matches("[data-live], [data-watch]")) {
    setTimeout(keepFresh, Math.max(LEAST_WAIT_MS, WAITS_PER_RENDERING * Math.min(...durations)));
  }
}

// A page that the Back button brings out of memory still has what was typed to leave it.
addEventListener("pageshow", (event) => {
  if (event.persisted) document.querySelectorAll("form.filters").forEach((form) => form.reset());
});

schedule();
