const data = JSON.parse(document.getElementById("data").textContent);
const PAGE = 200;
const byId = (id) => document.getElementById(id);

// Fills a section, or takes it and its link away.
function show(id, ...content) {
  const parts = content.flat().filter(Boolean);
  if (parts.length) return byId(id).append(...parts);
  byId(id).remove();
  document.querySelector(`nav a[href="#${id}"]`)?.remove();
}

function pagedList(items, size, build) {
  if (!items?.length) return null;
  const list = h("div", {});
  paged(list.appendChild(h("div", {})), list, items, size, build);
  return list;
}

const unitOf = (metric) => data.metrics[metric]?.[1];

function alertCard(alert) {
  const MOST_ROWS = 12;
  const header = [">change", "in", "case", "device", "range"];
  const rest = alert.rows.slice(MOST_ROWS);
  return h("div", { class: "card worse-card" }, h("h3", {}, alert.title), bullets(alert.causes, "causes"), bullets(alert.context, "muted"),
    textTable(header, alert.rows.slice(0, MOST_ROWS)),
    rest.length > 0 && h("details", {}, h("summary", {}, `${rest.length} more`), textTable(header, rest)),
    h("div", { class: "pair" },
      titled("The worst one's history", historyPlot(alert.history, true, unitOf(alert.metric))),
      alert.dispatches.length > 0 && h("div", {}, h("p", { class: "muted" }, alert.dispatchTitle, " ", traceLink(alert.trace)), growthTable(alert.dispatches))),
    h("p", { class: "muted" }, "If it is intended: ", h("code", {}, alert.accept), ". Next:"), command(alert.next));
}

function changeRows(item) {
  const metric = item.metric === "latency_ns" ? "" : `${data.metrics[item.metric]?.[0] || item.metric} of `;
  const row = h("tr", {}, number(percent(item.ratio), item.tone), h("td", {}, metric + item.case), h("td", { class: "word" }, item.device),
    h("td", {}, item.label), h("td", {}, historyPlot(item.history)), h("td", { class: "muted" }, item.detail, " ", traceLink(item.trace)));
  return item.dispatches.length ? [row, h("tr", { class: "detail" }, h("td", { colspan: 6 }, growthTable(item.dispatches)))] : [row];
}

function changesTable(items) {
  if (!items?.length) return null;
  const view = h("div", {}, table([">change", "case", "device", "finding", "history", "details"], []));
  paged(view.querySelector("tbody"), view, items, 30, changeRows);
  return view;
}

function detailRow(result) {
  const dispatches = (result.dispatches || []).map(([name, calls, ns, share]) =>
    h("tr", {}, h("td", {}, name), number(`${calls}`), number(time(ns)), number(`${(100 * share).toFixed(1)}%`)));
  return h("tr", { class: "detail" }, h("td", { colspan: 7 },
    result.error && h("p", {}, result.error),
    (result.origin || []).map((line) => h("p", { class: "muted" }, line)),
    h("div", { class: "pair" },
      titled("Launches, and the median's interval. Red ones were throttled and are left out.", launchPlot(result, true)),
      titled("History. A red line is a step; an amber one is a new OS build or driver.", historyPlot(result.history, true))),
    result.metrics && table(["metric", ">value", "history"], result.metrics.map(([name, value, history]) =>
      h("tr", {}, h("td", {}, data.metrics[name][0]), number(value), h("td", {}, historyPlot(history))))),
    dispatches.length > 0 && table(["dispatch", ">calls", ">time", ">share"], dispatches)));
}

function caseRow(result) {
  const row = h("tr", { class: "case", tabindex: 0 }, h("td", {}, result.case),
    result.median ? number(time(result.median)) : number(stateBadge(result.status)), number(result.spread),
    h("td", {}, launchPlot(result)), h("td", {}, historyPlot(result.history)),
    number(result.memory && `${(result.memory / 1e6).toFixed(1)} MB`),
    h("td", { class: "muted" }, result.notes || (result.error || "").replace(/^(.{44}).+/s, "$1…"), " ", traceLink(result.trace), " ", traceLink(result.timeline)));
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

function showStudies() {
  const section = byId("studies");
  if (!data.studies.length) return show("studies");
  for (const [title, header, rows] of data.studies) {
    const block = section.appendChild(h("div", {}, h("h3", {}, title), table(header.map((name, at) => (at > 1 ? `>${name}` : name)), [])));
    paged(block.querySelector("tbody"), block, rows, PAGE, ([device, key, ...cells]) =>
      h("tr", {}, h("td", {}, device), h("td", {}, key), cells.map((cell) => number(cell, cell === "none" ? "muted" : ""))));
  }
  const studied = data.results.filter((result) => result.charts || result.findings);
  paged(section.appendChild(h("div", {})), section, studied, 10, (result) =>
    h("div", { class: "card" }, h("h3", {}, `${result.case} on ${result.device}`),
      (result.findings || []).map((line) => h("p", { class: "muted" }, `${line}.`)),
      h("div", { class: "pair" }, (result.charts || []).map(studyChart))));
}

const shapeTable = ([title, [first, ...setups], rows]) => [h("h3", {}, title), textTable([first, ...setups.map((setup) => `>${setup}`)], rows)];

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
  byId("timeline").append(h("div", { class: "scroll" }, s("svg", { class: "timeline", viewBox: `0 0 1180 ${22 + 16 * lanes.size}`, role: "img", "aria-label": "timeline" },
    [0, 1, 2, 3, 4].map((at) => s("text", { x: 140 + 255 * at, y: 10, "text-anchor": at ? "end" : "start" }, tick((length * at) / 4))),
    [...lanes].map(([name, at]) => s("text", { x: 0, y: 28 + 16 * at }, name.slice(0, 22))), bars)));
}

function troubleCard([state, cause, why, places]) {
  const MOST_PLACES = 8;
  const rest = places.slice(MOST_PLACES);
  return h("div", { class: "trouble" }, h("p", {}, stateBadge(state), " ", cause && h("b", {}, `${cause}: `), why),
    bullets(places.slice(0, MOST_PLACES), "muted"),
    rest.length > 0 && h("details", {}, h("summary", {}, `${rest.length} more`), bullets(rest.slice(0, 1000), "muted")));
}

show("contrast", data.contrast && contrastView(data.contrast));
show("changed", pagedList(data.alerts, 10, alertCard), changesTable(data.changed));
show("missing", pagedList(data.troubles.filter(([state]) => state !== "skipped"), 20, troubleCard));
show("skipped", pagedList(data.troubles.filter(([state]) => state === "skipped"), 20, troubleCard));
show("grid", data.grid && gridView(data.grid));
show("contests", pagedList(data.contests, 20, contestView));
show("shapes", pagedList(data.shapes, 10, shapeTable));
showStudies();
if (data.results.length) {
  showCases();
  showTimeline();
  byId("filter").oninput = byId("order").onchange = showCases;
} else {
  show("cases");
  show("timeline");
}
