import { ago, badge, empty, filterBox, LATENCY, link, metricChoice, muted, noRuns, pager, seriesAddress, shown, sparkline } from "./parts.js";
import { get } from "./server.js";

function cellView(cell, key, slot, metric) {
  if (!cell) return h("td", {});
  const remarks = [
    cell.is_best && h("span", { class: "better" }, "best"),
    cell.versus_best && muted(`${cell.versus_best.toFixed(2)}×`),
    cell.is_stale && h("span", { class: "warning" }, ago(cell.time)),
    cell.alert && h("a", { href: `/alerts/${cell.alert}`, class: "state open" }, "alert")];
  const title = [cell.change && `${percent(cell.change)} against the median of the results before`, cell.failures && `${cell.failures} of these failed`, cell.cause];
  return h("td", { class: cell.is_stale ? "cell stale" : "cell" },
    h("a", { href: seriesAddress({ case: key, device: slot, metric }), title: title.filter(Boolean).join("; ") },
      h("span", { class: "value" }, cell.median && shown(cell.median, metric), cell.state !== "ok" && badge(cell.state)), sparkline(cell.trend, 64)),
    h("div", { class: "remarks" }, remarks));
}

export async function gridPage(query) {
  const offset = Number(query.get("offset"));
  const grid = await get("grid", { metric: query.get("metric") || LATENCY, q: query.get("q"), offset });
  if (!grid.total && !query.get("q")) return { title: "Grid", content: noRuns() };
  const rows = grid.models.flatMap((model) => model.rows.map((row, at) => h("tr", { class: at ? "" : "first" },
    h("td", {}, h("a", { href: seriesAddress({ case: row.case, metric: grid.metric }), title: row.case, "data-row": "" }, row.name)),
    row.cells.map((cell, column) => cellView(cell, row.case, grid.columns[column], grid.metric)))));
  const view = table(["case", ...grid.columns], rows);
  view.classList.add("grid", "models");
  return {
    title: "Grid",
    content: [h("div", { class: "tools" }, filterBox(query.get("q"), "Filter by model, variant, device"), metricChoice(grid.metric)),
      grid.total ? view : empty("No case fits", link("/grid", "Clear the filter")),
      h("p", { class: "muted hint" }, "The latest result, and the last 20. A red tick is a failure. × is against the model's best on that device, which is named only when no other's interval meets its own. ",
        grid.common && `Left out of each name: ${grid.common}.`),
      pager(offset, grid.models.length, grid.total, "model")],
  };
}
