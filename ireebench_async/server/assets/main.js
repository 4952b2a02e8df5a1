// Addresses, and the keyboard. A page is a function from its address to its content.
import { alertPage } from "./alert.js";
import { comparePage } from "./compare.js";
import { gridPage } from "./grid.js";
import { inboxPage } from "./inbox.js";
import { jobPage, jobsPage } from "./jobs.js";
import { labPage, sweepPage } from "./lab.js";
import { empty, go, link, refresh, sentence } from "./parts.js";
import { searchPage } from "./search.js";
import { seriesPage } from "./series.js";
import { address, get, listen, server, stopListening } from "./server.js";

const PAGES = {
  "": inboxPage, "alerts/": alertPage, series: seriesPage, compare: comparePage, grid: gridPage,
  lab: labPage, "sweeps/": sweepPage, jobs: jobsPage, "jobs/": jobPage, search: searchPage,
};
const SECTIONS = { alerts: "", sweeps: "lab" };
const AFTER_G = { i: "/", s: "/series", c: "/compare", g: "/grid", l: "/lab", j: "/jobs" };
const byId = (id) => document.getElementById(id);
const main = byId("page");
let latest = 0;

async function build() {
  const [, name, id] = location.pathname.split("/");
  try {
    server.about = await get("about");
    return await PAGES[id ? `${name}/` : name](new URLSearchParams(location.search), id && decodeURIComponent(id));
  } catch (error) {
    return { title: "Not shown", content: empty("This cannot be shown", h("p", {}, sentence(error.message)), link("/", "To the inbox")) };
  }
}

function showBanner({ is_simulated, is_read_only, may_write }) {
  const lines = [is_simulated && "Simulated data: these devices, commits and numbers are made up."];
  if (is_read_only) lines.push("This server is read-only.");
  else if (!may_write) lines.push("You can look. To decide alerts or start jobs, open the address that the server printed.");
  byId("banner").textContent = lines.filter(Boolean).join(" ");
  byId("banner").hidden = !byId("banner").textContent;
}

// `stays` keeps the scroll position, the focus and what is being typed.
async function show({ stays = false } = {}) {
  const own = ++latest;
  stopListening();
  server.version = null;
  main.setAttribute("aria-busy", "true");
  const page = await build();
  if (own !== latest) return;
  const focused = document.activeElement;
  main.replaceChildren(...[page.content].flat().filter(Boolean));
  document.title = `${page.title} · ireebench`;
  const name = location.pathname.split("/")[1];
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.pathname === `/${SECTIONS[name] ?? name}` ? "page" : null;
  if (server.about) showBanner(server.about);
  byId("news").hidden = true;
  if (!stays) scrollTo(0, 0);
  else if (focused?.id === "filter" && byId("filter")) byId("filter").replaceWith(focused);
  if (stays && focused?.id) byId(focused.id)?.focus({ preventScroll: true });
  listen(page.watch, page.update);
  await page.afterwards?.();
  if (own === latest) main.removeAttribute("aria-busy");
}

addEventListener("go", ({ detail }) => {
  const isSame = new URL(detail.to, location).href === location.href;
  history[detail.replaces || isSame ? "replaceState" : "pushState"](null, "", detail.to);
  show(detail);
});
addEventListener("popstate", () => show());
document.addEventListener("click", (event) => {
  const anchor = event.target.closest("a[href]");
  const isPlain = !(event.ctrlKey || event.metaKey || event.shiftKey || event.defaultPrevented);
  if (!anchor || !isPlain || anchor.origin !== location.origin || /^\/(files|api)\//.test(anchor.pathname)) return;
  event.preventDefault();
  go(anchor.href, { stays: "stays" in anchor.dataset });
});
byId("search").onsubmit = (event) => {
  event.preventDefault();
  event.target.q.blur();
  go(address("/search", { q: event.target.q.value }));
};
byId("help").onclick = () => byId("keys").showModal();
byId("news").querySelector("button").onclick = refresh;

function step(by) {
  const rows = [...main.querySelectorAll("[data-row]")].filter((row) => row.checkVisibility());
  const at = rows.findIndex((row) => row === document.activeElement || row.closest("li, tr")?.contains(document.activeElement));
  rows[Math.max(0, Math.min(rows.length - 1, at + by))]?.focus();
}

const KEYS = {
  "/": () => byId("search").q.select(),
  "?": () => byId("keys").showModal(),
  j: () => step(1),
  k: () => step(-1),
  x: () => document.activeElement.closest("li")?.querySelector("input")?.click(),
  r: refresh,
};
let wasG = false;
document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input:not([type=checkbox]), select, textarea");
  if (isTyping && event.key === "Escape") event.target.blur();
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || byId("keys").open) return;
  const target = [...document.querySelectorAll("[data-key]")].find((node) => node.dataset.key === event.key && node.checkVisibility());
  // After g, a key never decides an alert.
  const action = wasG ? AFTER_G[event.key] && (() => go(AFTER_G[event.key])) : KEYS[event.key] || (target && (() => target.click()));
  wasG = !wasG && event.key === "g";
  if (!action) return;
  event.preventDefault();
  action();
});
show();
