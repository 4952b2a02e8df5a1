"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const PAGE = 200;
const byId = (id) => document.getElementById(id);

// Strings become text nodes, so no name or log is ever parsed as markup.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child));
  return node;
}
const h = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const s = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const number = (text, kind = "") => h("td", { class: `number ${kind}` }, text);
const percent = (ratio) => `${ratio >= 1 ? "+" : "−"}${Math.abs(100 * (ratio - 1)).toFixed(1)}%`;
const traceLink = (href) => href && h("a", { href, download: "" }, "Tracy trace");

function time(ns) {
  const [unit, scale] = [["s", 1e9], ["ms", 1e6], ["µs", 1e3]].find(([, size]) => ns >= size) || ["ns", 1];
  return `${(ns / scale).toPrecision(4)} ${unit}`;
}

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

// At least ±5% is always in view, so that calm data looks calm.
function scaleOver(values, from, to) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const [middle, reach] = [(least + most) / 2, Math.max((most - least) / 2, (least + most) * 0.025)];
  const scale = (value) => from + ((value - middle + reach) / (2 * reach)) * (to - from);
  return Object.assign(scale, { low: middle - reach, high: middle + reach });
}

function launchPlot(result, large) {
  if (!result.launches || !result.interval) return null;
  const [width, height] = large ? [440, 60] : [130, 18];
  const x = scaleOver(result.launches.map(([ns]) => ns), 4, width - 4);
  const [low, high] = result.interval.map(x);
  const tall = large ? 40 : height;
  return s("svg", { width, height, role: "img", "aria-label": "launches" },
    s("line", { class: "axis", x1: 0, x2: width, y1: tall / 2, y2: tall / 2 }),
    s("rect", { class: "band", x: low - 1, width: high - low + 2, y: 0, height: tall, rx: 2 }),
    result.launches.map(([ns, throttled], at) =>
      s("circle", { class: throttled ? "dot out" : "dot", cx: x(ns), cy: tall * (0.3 + 0.1 * (at % 5)), r: large ? 3 : 2 },
        s("title", {}, throttled ? `${time(ns)}, left out: ${throttled}` : time(ns)))),
    large && [s("text", { x: 0, y: 56 }, time(x.low)), s("text", { x: width, y: 56, "text-anchor": "end" }, time(x.high))]);
}

function historyPlot(result, large) {
  const points = result && result.history;
  if (!points || points.length < 2) return null;
  const [width, height, left, bottom] = large ? [480, 130, 62, 108] : [130, 18, 0, 17];
  const y = scaleOver(points.map(([ns]) => ns), bottom, large ? 8 : 1);
  const x = (at) => left + (at * (width - left - 4)) / (points.length - 1);
  const mark = (kind, at, text) =>
    s("line", { class: kind, x1: x(at - 0.5), x2: x(at - 0.5), y1: 0, y2: bottom }, s("title", {}, text));
  const label = (at) => (points[at][1] || "").slice(0, 14);
  return s("svg", { width, height, role: "img", "aria-label": "history" },
    large && [y.low, y.high].flatMap((ns) => [
      s("line", { class: "axis", x1: left, x2: width, y1: y(ns), y2: y(ns) }), s("text", { x: 0, y: y(ns) + 4 }, time(ns))]),
    points.flatMap(([, commit, step, software], at) =>
      [step && mark("step", at, `step at ${commit || "this run"}`), software && mark("software", at, software)]),
    s("polyline", { class: "trend", points: points.map(([ns], at) => `${x(at)},${y(ns)}`).join(" ") }),
    large && points.map(([ns, commit, , software], at) => s("circle", { class: "dot", cx: x(at), cy: y(ns), r: 3 },
      s("title", {}, [time(ns), commit, software].filter(Boolean).join(", ")))),
    large && [s("text", { x: left, y: 126 }, label(0)),
      s("text", { x: width, y: 126, "text-anchor": "end" }, label(points.length - 1))]);
}

const titled = (title, plot) => plot && h("div", {}, h("p", { class: "muted" }, title), plot);

function showChanges() {
  const section = byId("changed");
  if (!data.changed.length) return section.append(h("p", { class: "muted" }, "No change is on record."));
  const results = new Map(data.results.map((result) => [`${result.device}\n${result.case}`, result]));
  paged(section.appendChild(h("div", {})), section, data.changed, 10, (item) => {
    const grown = item.dispatches.map(([name, before, after]) => h("tr", {}, h("td", {}, name),
      number(before ? time(before) : "–"), number(after ? time(after) : "–"),
      number(!before ? "new" : !after ? "gone" : percent(after / before), after > 1.1 * before ? "slower" : "")));
    return h("div", { class: item.alarming ? "card alarming" : "card" },
      h("h3", {}, h("b", { class: item.alarming ? "slower" : item.ratio < 0.98 ? "faster" : "" }, percent(item.ratio)),
        `${item.case} on ${item.device}`),
      h("p", { class: "muted" }, [item.label, item.detail].filter(Boolean).join(" · "), " ", traceLink(item.trace)),
      h("div", { class: "pair" }, historyPlot(results.get(`${item.device}\n${item.case}`), true),
        grown.length > 0 && table(["dispatch", ">last good", ">now", ">change"], grown)));
  });
}

function detailRow(result) {
  const dispatches = (result.dispatches || []).map(([name, calls, ns, share]) =>
    h("tr", {}, h("td", {}, name), number(`${calls}`), number(time(ns)), number(`${(100 * share).toFixed(1)}%`)));
  return h("tr", { class: "detail" }, h("td", { colspan: 7 },
    result.error && h("p", {}, result.error),
    (result.origin || []).map((line) => h("p", { class: "muted" }, line)),
    h("div", { class: "pair" },
      titled("Launches, and the median's interval. Red ones were throttled and are left out.", launchPlot(result, true)),
      titled("History. A red line is a step; an amber one is a new OS build or driver.", historyPlot(result, true))),
    dispatches.length > 0 && table(["dispatch", ">calls", ">time", ">share"], dispatches)));
}

function caseRow(result) {
  const row = h("tr", { class: "case", tabindex: 0 }, h("td", {}, result.case),
    result.median ? number(time(result.median)) : number(result.status, result.status), number(result.spread),
    h("td", {}, launchPlot(result)), h("td", {}, historyPlot(result)),
    number(result.memory && `${(result.memory / 1e6).toFixed(1)} MB`),
    h("td", { class: "muted" }, result.notes || (result.error || "").replace(/^(.{44}).+/s, "$1…"), " ", traceLink(result.trace)));
  row.onclick = () => (row.nextSibling?.className === "detail" ? row.nextSibling.remove() : row.after(detailRow(result)));
  row.onkeydown = (event) => event.key === "Enter" && row.onclick();
  return row;
}

function showCases() {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  const chosen = data.results.filter((result) => {
    const text = `${result.device} ${result.case} ${result.status} ${result.notes || ""}`.toLowerCase();
    return words.every((word) => text.includes(word));
  });
  const key = { median: (r) => r.median || 0, noise: (r) => (r.median ? (r.interval[1] - r.interval[0]) / r.median : 0) }[byId("order").value];
  if (key) chosen.sort((a, b) => key(b) - key(a));
  byId("shown").textContent = `${chosen.length.toLocaleString()} of ${data.results.length.toLocaleString()}; click a case for details`;
  byId("rows").replaceChildren(table(["case", ">latency", ">interval", "launches", "history", ">peak memory", "notes"], []));
  paged(byId("rows").querySelector("tbody"), byId("rows"), chosen, PAGE, (result, previous) => [
    ...(previous?.device === result.device ? [] : [h("tr", { class: "device" },
      h("td", { colspan: 7 }, result.device, h("span", { class: "muted" }, Object.hasOwn(data.devices, result.device) && data.devices[result.device])))]),
    caseRow(result)]);
}

function showShapes() {
  const section = byId("shapes");
  if (!data.shapes.length) return section.remove();
  paged(section.appendChild(h("div", {})), section, data.shapes, 10, ([title, [first, ...setups], rows]) => [
    h("h3", {}, title),
    table([first, ...setups.map((setup) => `>${setup}`)],
      rows.map(([shape, ...cells]) => h("tr", {}, h("td", {}, shape), cells.map((cell) => number(cell)))))]);
}

function showTimeline() {
  const timed = data.results.filter((result) => result.span);
  if (!timed.length) return byId("timeline").append(h("p", { class: "muted" }, "Nothing was launched."));
  const start = timed.reduce((least, result) => Math.min(least, result.span[0]), Infinity);
  const length = timed.reduce((most, result) => Math.max(most, result.span[1] - start), 0.1);
  const lanes = new Map([...new Set(timed.map((result) => result.device))].map((name, at) => [name, at]));
  const x = (moment) => 140 + (1020 * (moment - start)) / length;
  const drawn = new Set();
  const bars = timed.flatMap((result) => {
    const [from, to, failed] = [x(result.span[0]), x(result.span[1]), result.status !== "ok"];
    const cell = `${result.device} ${failed} ${Math.round(from / 8)} ${Math.round(to / 8)}`;
    if (timed.length > 5000 && drawn.has(cell)) return [];
    drawn.add(cell);
    return s("rect", { class: failed ? "bar out" : "bar", x: from, width: Math.max(to - from - 1, timed.length > 5000 ? 8 : 1), y: 18 + 16 * lanes.get(result.device), height: 11, rx: 2 },
      s("title", {}, `${result.case}: ${(result.span[1] - result.span[0]).toFixed(1)} s`));
  });
  const tick = (seconds) => (length > 600 ? `${Math.round(seconds / 60)} min` : `${seconds.toFixed(1)} s`);
  byId("timeline").append(s("svg", { viewBox: `0 0 1180 ${22 + 16 * lanes.size}`, role: "img", "aria-label": "timeline" },
    [0, 1, 2, 3, 4].map((at) => s("text", { x: 140 + 255 * at, y: 10, "text-anchor": at ? "end" : "start" }, tick((length * at) / 4))),
    [...lanes].map(([name, at]) => s("text", { x: 0, y: 28 + 16 * at }, name.slice(0, 22))), bars));
}

function showMissing() {
  const rows = [
    ...Object.entries(data.failedDevices).map(([device, why]) => [device, "(the device)", "failed", why]),
    ...data.results.filter((r) => r.status !== "ok").map((r) => [r.device, r.case, r.status, r.error]),
    ...data.neverRun.map(([slot, key]) => [slot, key, "never run", "the sweep was interrupted"]),
  ].sort((a, b) => (b[2] === "failed") - (a[2] === "failed"));
  const section = byId("missing");
  if (!rows.length) return section.append(h("p", { class: "muted" }, data.results.length ? "Every planned case has a timing." : "No case was planned."));
  section.append(table(["device", "case", ">status", "why"], []));
  paged(section.querySelector("tbody"), section, rows, PAGE, ([device, key, status, why]) =>
    h("tr", {}, h("td", {}, device), h("td", {}, key), number(status, status), h("td", {}, why)));
}

showChanges();
showCases();
showShapes();
showTimeline();
showMissing();
byId("filter").oninput = byId("order").onchange = showCases;
