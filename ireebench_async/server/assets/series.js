import { drawChart, nameOf } from "./chart.js";
import { badge, dateOf, empty, filterBox, here, LATENCY, link, metricChoice, muted, noRuns, orToast, pager, plural, section, seriesAddress, shortCommit, shown } from "./parts.js";
import { pointView } from "./point.js";
import { get } from "./server.js";

const PAGE = 100;

export const caseList = (cases, metric) => cases.length > 0 && h("ul", { class: "plain" }, cases.map((each) =>
  h("li", {}, h("a", { href: seriesAddress({ case: each.case, metric }), "data-row": "" }, each.case), " ", muted(plural(each.devices, "device")))));

async function choicePage(query) {
  const offset = Number(query.get("offset"));
  const found = await get("cases", { q: query.get("q"), offset, limit: PAGE });
  if (!found.total && !query.get("q")) return { title: "Series", content: noRuns() };
  return {
    title: "Series",
    content: [h("h1", {}, "Choose a case"), h("div", { class: "tools" }, filterBox(query.get("q"), "Filter by model, variant, device")),
      caseList(found.cases, query.get("metric")) || empty("No case fits"), pager(offset, found.cases.length, found.total, "case")],
  };
}

function deviceChips(data) {
  const drawn = new Set(data.lines.map((line) => line.device));
  const cases = [...new Set(data.lines.map((line) => line.case))];
  const chip = (text, devices, isOn) =>
    h("a", { class: isOn ? "chip on" : "chip", "data-stays": "", href: here({ lines: null, case: cases, device: devices, at: null }) }, text);
  const toggled = (name) => (drawn.has(name) ? [...drawn].filter((other) => other !== name) : [...drawn, name]);
  return data.devices.length > 1 && h("div", { class: "chips" }, chip("all", [], false), data.devices.map((name) => chip(name, toggled(name), drawn.has(name))));
}

function pointTable(data, open) {
  const all = data.lines.flatMap((line) => line.points.map((point) => [line, point])).sort(([, a], [, b]) => b.time - a.time);
  const view = h("div", {}, table(["when", "commit", "line", ">value", ">interval", "what changed"], []));
  paged(view.querySelector("tbody"), view, all, 15, ([line, point]) => {
    const when = point.run ? h("a", { href: here({ at: `${line.id}.${point.run}` }), "data-row": "" }, dateOf(point.time)) : h("span", {}, dateOf(point.time));
    when.onclick = (event) => {
      if (!point.run || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      open(line, point);
    };
    const changes = Object.entries(point.changes || {}).map(([what, change]) => `${what}: ${change}`);
    return h("tr", {}, h("td", { class: "word" }, when), h("td", { class: "word" }, shortCommit(point.commit)), h("td", {}, nameOf(line, data.lines)),
      number([point.median && shown(point.median, data.metric), point.state !== "ok" && badge(point.state)]),
      number(point.low !== point.high && `${shown(point.low, data.metric)} to ${shown(point.high, data.metric)}`, "muted"),
      h("td", { class: "muted also" }, point.alert && [link(`/alerts/${point.alert.id}`, `alert ${percent(point.alert.ratio)}`), " "], [point.error, ...changes].filter(Boolean).join("; ")));
  });
  return view;
}

export async function seriesPage(query) {
  if (!query.has("case") && !query.has("lines")) return choicePage(query);
  const data = await get("series", { case: query.getAll("case"), device: query.getAll("device"), lines: query.get("lines"), metric: query.get("metric") || LATENCY });
  const cases = [...new Set(data.lines.map((line) => line.case))];
  const title = cases.length > 1 ? `${cases[0].split("/")[0]}: ${plural(cases.length, "case")}` : cases[0];
  const chart = h("div", { class: "chart" });
  const panel = h("div", { id: "point" });
  const remember = (changes) => {
    history.replaceState(null, "", here(changes));
    relative.href = here({ relative: options.isRelative ? null : 1 });
    unzoom.hidden = !options.range;
    unzoom.href = here({ zoom: null });
  };
  const zoom = query.get("zoom")?.split(",").map(Number);
  const options = {
    isRelative: query.has("relative"),
    range: zoom?.length === 2 && zoom.every((end) => end > 0 && end < 1e11) ? zoom : null,
    selected: query.get("at"),
    onZoom: (range) => remember({ zoom: range && range.map((end) => (range[1] - range[0] > 1000 ? Math.round(end) : end)).join(",") }),
    onPoint: orToast(async (line, point) => {
      const own = (options.selected = `${line.id}.${point.run}`);
      remember({ at: own });
      redraw();
      const view = await pointView(line, point, data.metric, options.onPoint);
      if (options.selected !== own) return;
      panel.replaceChildren(view);
      if (view.getBoundingClientRect().top < 0 || view.getBoundingClientRect().top > innerHeight - 120) view.scrollIntoView({ block: "center" });
    }),
  };
  let redraw = () => {};
  const relative = h("a", { class: options.isRelative ? "chip on" : "chip", "data-stays": "" }, "relative");
  const unzoom = h("a", { class: "chip", "data-stays": "" }, "show all nights");
  remember({});
  const hasNumbers = data.lines.some((line) => line.points.some((point) => point.median));
  return {
    title,
    content: [h("h1", {}, title),
      h("div", { class: "tools" }, metricChoice(data.metric), relative, unzoom, deviceChips(data)),
      data.left_out > 0 && h("p", { class: "warning" }, `${plural(data.left_out, "more line")} would not fit. Choose devices.`),
      !hasNumbers && h("p", { class: "warning" }, "None of these results has a number for this metric."),
      chart,
      h("p", { class: "muted hint" }, "Click a point to open it. Drag to zoom. ◇ alert · ✕ failed · ○ not run · □ not a night · dotted: the build or the device changed."),
      panel, section("Results", pointTable(data, options.onPoint))],
    afterwards: async () => {
      const [line, point] = data.lines.flatMap((each) => each.points.map((own) => [each, own])).find(([each, own]) => `${each.id}.${own.run}` === options.selected) || [];
      if (line) await options.onPoint(line, point);
      redraw = await drawChart(chart, data, options);
    },
  };
}
