"use strict";
// Strings become text nodes, so no name or log is ever parsed as markup.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(3).filter((child) => child));
  return node;
}
const h = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const s = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const number = (text, kind = "") => h("td", { class: `number ${kind}` }, text);
const percent = (ratio) => `${ratio >= 1 ? "+" : "−"}${Math.abs(100 * (ratio - 1)).toFixed(1)}%`;
const traceLink = (href) => href && h("a", { href, download: "" }, href.endsWith(".pftrace") ? "Perfetto timeline" : "Tracy trace");

const MULTIPLES = {
  ns: [["s", 1e9], ["ms", 1e6], ["µs", 1e3], ["ns", 1]],
  bytes: [["GB", 1e9], ["MB", 1e6], ["kB", 1e3], ["B", 1]],
  J: [["J", 1], ["mJ", 1e-3], ["µJ", 1e-6]],
  W: [["W", 1], ["mW", 1e-3]],
  C: [["°C", 1]],
  calls: [["", 1]],
};

function amount(value, unit) {
  const multiples = MULTIPLES[unit] || [[unit, 1]];
  const [name, scale] = multiples.find(([, size]) => value >= size) || multiples.at(-1);
  const digits = (value / scale).toPrecision(4);
  return `${unit === "ns" ? digits : Number(digits)} ${name}`;
}
const time = (ns) => amount(ns, "ns");

function table(header, rows) {
  const cells = header.map((name) => h("th", name.startsWith(">") ? { class: "number" } : {}, name.replace(">", "")));
  return h("div", { class: "scroll" }, h("table", {}, h("thead", {}, h("tr", {}, cells)), h("tbody", {}, rows)));
}

// Only a page of items is ever built, which keeps a large run quick.
function paged(container, button, items, size, build) {
  let shown = 0;
  const more = h("button", {});
  more.onclick = () => {
    container.append(...items.slice(shown, shown + size).flatMap((item, at) => build(item, items[shown + at - 1])));
    shown += size;
    more.textContent = `Show more (${(items.length - shown).toLocaleString()} left)`;
    more.hidden = shown >= items.length;
  };
  more.onclick();
  button.append(more);
}

