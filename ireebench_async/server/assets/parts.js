// Small things that several pages show.
import { address, server } from "./server.js";

export const LATENCY = "latency_ns";
export const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const metricOf = (name) => (Object.hasOwn(server.about.metrics, name) ? server.about.metrics[name] : { title: name, unit: "" });
export const shown = (value, metric) => amount(value, metricOf(metric).unit);
export const link = (href, ...children) => h("a", { href }, ...children);
export const muted = (...children) => h("span", { class: "muted" }, ...children);
export const badge = (state, text = state) => h("span", { class: `state ${state.replaceAll(" ", "-")}` }, text);
export const section = (title, ...children) => children.flat().some(Boolean) && h("section", {}, h("h2", {}, title), ...children);
export const empty = (title, ...children) => h("div", { class: "empty" }, h("h2", {}, title), ...children);
export const noRuns = () => empty("Nothing has been measured yet", h("p", {}, `Runs and nights go into ${server.about.history}. Start one with:`),
  command("ireebench nightly suite.toml --all-devices --commit $(git rev-parse HEAD)"));

const metricInAddress = (metric) => (metric === LATENCY ? null : metric);
export const seriesAddress = (parameters) => address("/series", { ...parameters, metric: metricInAddress(parameters.metric) });

// The page's own address, with some parameters changed.
export function here(changes) {
  const query = new URLSearchParams(location.search);
  const kept = Object.fromEntries([...query.keys()].map((name) => [name, query.getAll(name)]));
  return address(location.pathname, { ...kept, ...changes });
}

export const go = (to, options = {}) => dispatchEvent(new CustomEvent("go", { detail: { to, ...options } }));
export const refresh = () => go(location.href, { stays: true });

export function button(text, action, attributes = {}) {
  const node = h("button", { type: "button", ...attributes }, text);
  node.onclick = action;
  return node;
}

let toastTimer;
export function toast(text, ...more) {
  const node = document.getElementById("toast");
  node.replaceChildren(text, ...more.flatMap((each) => [" ", each]));
  node.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (node.hidden = true), 12000);
}

export const orToast = (action) => (...given) => action(...given).catch((error) => toast(sentence(error.message)));

export const dateOf = (seconds) => new Date(seconds * 1000).toLocaleString("sv").slice(0, 16);

export function ago(seconds) {
  const age = Math.max(Date.now() / 1000 - seconds, 0);
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([least]) => age >= least) || [];
  return h("time", { title: dateOf(seconds) }, unit ? `${Math.floor(age / size)} ${unit} ago` : "just now");
}

export const shortCommit = (name) => (/^[0-9a-f]{13,}$/.test(name) ? name.slice(0, 10) : name);

export function commit(name) {
  const copy = async () => {
    if (!navigator.clipboard) return toast(name); // there is none on plain http, away from loopback
    await navigator.clipboard.writeText(name);
    toast(`Copied ${name}`);
  };
  return button(shortCommit(name), orToast(copy), { class: "commit", title: `Copy ${name}` });
}

// Numbers, with a word in the place of each result that has none. A gap is never drawn as zero.
export function sparkline(trend, width = 110) {
  const numbers = trend.filter((value) => typeof value === "number");
  if (trend.length < 2) return null;
  const [least, most] = [Math.min(...numbers), Math.max(...numbers)];
  const middle = (least + most) / 2;
  const reach = Math.max((most - least) / 2, middle * 0.05); // so that calm data looks calm
  const x = (at) => (3 + (at * (width - 6)) / (trend.length - 1)).toFixed(1);
  const y = (value) => (10 - (8 * (value - middle)) / reach).toFixed(1);
  const steps = trend.map((value, at) => {
    if (typeof value !== "number") return "";
    return typeof trend[at - 1] === "number" ? `L${x(at)} ${y(value)}` : `M${x(at)} ${y(value)}h0`;
  });
  const gaps = trend.map((value, at) => typeof value !== "number"
    && s("rect", { class: value === "failed" ? "gap failed" : "gap", x: x(at) - 1.5, y: 17, width: 3, height: 5 }, s("title", {}, value)));
  return s("svg", { class: "spark", width, height: 22, viewBox: `0 0 ${width} 22`, preserveAspectRatio: "none", role: "img", "aria-label": `the last ${trend.length} results` },
    s("path", { class: "trend", d: steps.join("") }), gaps);
}

export function metricChoice(chosen, { any = false, resets = {} } = {}) {
  const metrics = Object.entries(server.about.metrics).filter(([name, each]) => each.is_stored || name === chosen);
  const select = h("select", { id: "metric", "aria-label": "Metric" }, any && h("option", { value: "" }, "any metric"),
    metrics.map(([name, each]) => h("option", { value: name }, each.title)));
  select.value = chosen || "";
  select.onchange = () => go(here({ metric: any ? select.value : metricInAddress(select.value), offset: null, ...resets }), { stays: true });
  return select;
}

export function filterBox(text, placeholder) {
  const input = h("input", { id: "filter", type: "search", placeholder, "aria-label": placeholder });
  input.value = text || "";
  let timer;
  input.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(() => input.isConnected && go(here({ q: input.value, offset: null }), { stays: true, replaces: true }), 250);
  };
  return input;
}

export function pager(offset, count, total, noun) {
  if (!offset && count >= total) return null;
  return h("p", { class: "pager" }, muted(`${Math.min(offset + 1, total)} to ${offset + count} of ${plural(total, noun)}`),
    offset > 0 && link(here({ offset: null }), "First"), offset + count < total && link(here({ offset: offset + count }), "Next"));
}

// Makes `old` look like `fresh` with as few changes as it takes, so that a selection, the focus
// and the scroll position all survive a live update.
export function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  old.onclick = fresh.onclick;
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  freshes.forEach((child, at) => (olds[at] ? patch(olds[at], child) : old.append(child)));
  olds.slice(freshes.length).forEach((child) => child.remove());
}

export const logView = (lines) => lines.length > 0
  && h("pre", { class: "log", tabindex: 0 }, lines.map(([level, text]) => h("div", { class: level }, text)));
