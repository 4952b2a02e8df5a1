const data = JSON.parse(document.getElementById("data").textContent);
const PAGE = 200;
const byId = (id) => document.getElementById(id);

function showChanges() {
  const section = byId("changed");
  if (!data.changed.length) return section.append(h("p", { class: "muted" }, "No change is on record."));
  paged(section.appendChild(h("div", {})), section, data.changed, 10, (item) => {
    const [title, unit] = data.metrics[item.metric] || [item.metric, ""];
    const grown = item.dispatches.map(([name, before, after]) => h("tr", {}, h("td", {}, name),
      number(before ? time(before) : "–"), number(after ? time(after) : "–"),
      number(!before ? "new" : !after ? "gone" : percent(after / before), after > 1.1 * before ? "slower" : "")));
    return h("div", { class: item.alarming ? "card alarming" : "card" },
      h("h3", {}, h("b", { class: item.alarming ? "slower" : item.ratio < 0.98 ? "faster" : "" }, percent(item.ratio)),
        `${item.metric === "latency_ns" ? "" : `${title} of `}${item.case} on ${item.device}`),
      h("p", { class: "muted" }, [item.label, item.detail].filter(Boolean).join(" · "), " ", traceLink(item.trace)),
      h("div", { class: "pair" }, historyPlot(item.history, true, unit),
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
      titled("History. A red line is a step; an amber one is a new OS build or driver.", historyPlot(result.history, true))),
    result.metrics && table(["metric", ">value", "history"], result.metrics.map(([name, value, history]) =>
      h("tr", {}, h("td", {}, data.metrics[name][0]), number(value), h("td", {}, historyPlot(history))))),
    dispatches.length > 0 && table(["dispatch", ">calls", ">time", ">share"], dispatches)));
}

function caseRow(result) {
  const row = h("tr", { class: "case", tabindex: 0 }, h("td", {}, result.case),
    result.median ? number(time(result.median)) : number(result.status, result.status), number(result.spread),
    h("td", {}, launchPlot(result)), h("td", {}, historyPlot(result.history)),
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

function showStudies() {
  const section = byId("studies");
  if (!data.studies.length) return section.remove();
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
showStudies();
showShapes();
showTimeline();
showMissing();
byId("filter").oninput = byId("order").onchange = showCases;
