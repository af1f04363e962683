// Keeps a page fresh for as long as its server marks it as live.

const LEAST_WAIT_MS = 2000;

// A page that is slow to make is asked for less often, so that it takes a tenth of the server's time at most.
const WAITS_PER_RENDERING = 10;

const FOCUSABLE = "a, button, input, select, summary";

let shown = document.querySelector("main").innerHTML;

function isInUse(main) {
  const isTyping = main.contains(document.activeElement) && document.activeElement.matches("input, select");
  return isTyping || !getSelection().isCollapsed;
}

// What the reader has opened, scrolled or focused stays so.
function replace(main, fresh) {
  const focused = main.contains(document.activeElement) ? document.activeElement : null;
  const alike = (root) => [...root.querySelectorAll(FOCUSABLE)].filter((it) => it.getAttribute("href") === focused.getAttribute("href"));
  const place = focused && alike(main).indexOf(focused);
  const open = [...main.querySelectorAll("details")].map((details) => details.open);
  const scrolled = [...main.querySelectorAll(".scroll")].map((box) => box.scrollLeft);

  main.replaceWith(fresh);

  fresh.querySelectorAll("details").forEach((details, index) => (details.open = open[index] ?? details.open));
  fresh.querySelectorAll(".scroll").forEach((box, index) => (box.scrollLeft = scrolled[index] ?? 0));
  if (focused) alike(fresh)[place]?.focus({ preventScroll: true });
}

async function refresh() {
  const main = document.querySelector("main");
  if (document.hidden || isInUse(main)) return;

  const response = await fetch(location.href);
  if (response.status === 401) return location.reload();
  if (!response.ok) throw new Error(response.statusText);

  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  if (fresh.innerHTML !== shown) {
    shown = fresh.innerHTML;
    replace(main, fresh);
  }
}

async function keepFresh() {
  const started = performance.now();
  document.querySelector("#stale").hidden = await refresh().then(() => true, () => false);

  if (document.querySelector("main").hasAttribute("data-live")) {
    setTimeout(keepFresh, Math.max(LEAST_WAIT_MS, WAITS_PER_RENDERING * (performance.now() - started)));
  }
}

setTimeout(keepFresh, LEAST_WAIT_MS);
