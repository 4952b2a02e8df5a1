import { dateOf, empty, filterBox, go, here, LATENCY, metricChoice, noRuns, pager, sentence, seriesAddress, sparkline } from "./parts.js";
import { get } from "./server.js";

const PAGE = 50;
const nameOf = (run, runs) => (run.commit && runs.filter((other) => other.commit === run.commit).length === 1 ? run.commit : run.name);

function sidesForm(a, b, runs) {
  const field = (name, value) => Object.assign(h("input", { name, list: "runs", required: "", placeholder: "a commit or a run", "aria-label": name.toUpperCase() }), { value: value || "" });
  const form = h("form", { class: "tools" }, h("label", {}, "A ", field("a", a)), h("label", {}, "B ", field("b", b)), h("button", {}, "Compare"),
    h("datalist", { id: "runs" }, runs.map((run) => h("option", { value: nameOf(run, runs) }, `${dateOf(run.time)}${run.is_night ? ", a night" : ""}`))));
  form.onsubmit = (event) => {
    event.preventDefault();
    go(here({ a: form.a.value, b: form.b.value, offset: null }));
  };
  return form;
}

export async function comparePage(query) {
  const runs = await get("runs", { limit: 400 });
  if (!runs.length) return { title: "Compare", content: noRuns() };
  const nights = runs.filter((run) => run.is_night);
  const usual = nights.length > 1 ? nights : runs;
  const b = query.get("b") || nameOf(usual[0], runs);
  const later = runs.find((run) => run.name === b || run.commit === b) || usual[0];
  const before = usual.find((run) => run.time < later.time);
  const a = query.get("a") || (before && nameOf(before, runs));
  const form = sidesForm(a, b, runs);
  if (!a) return { title: "Compare", content: [form, empty("There is no earlier run to compare it with")] };
  history.replaceState(null, "", here({ a, b })); // so that it means the same tomorrow
  const offset = Number(query.get("offset"));
  const metric = query.get("metric") || LATENCY;
  const contrast = await get("compare", { a, b, metric, q: query.get("q"), offset, limit: PAGE }).catch((error) => ({ error }));
  if (contrast.error) return { title: "Compare", content: [form, empty("These cannot be compared", h("p", {}, sentence(contrast.error.message)))] };
  const trendColumn = {
    title: "history",
    cell: ({ place: [device, key], trend }) =>
      h("a", { href: seriesAddress({ case: key, device, metric: contrast.metric }), "data-row": "", "aria-label": `The history of ${key} on ${device}` }, sparkline(trend) || "series"),
  };
  return {
    title: "Compare",
    content: [form, h("h1", {}, contrast.total ? contrast.headline : "No case fits"),
      h("div", { class: "tools" }, filterBox(query.get("q"), "Filter by case or device"), metricChoice(contrast.metric)),
      contrast.total > 0 && contrastView(contrast, trendColumn), pager(offset, contrast.lines.length, contrast.total, "case")],
  };
}
