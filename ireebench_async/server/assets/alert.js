import { drawChart } from "./chart.js";
import { actionButtons, jobCard } from "./jobs.js";
import { ago, badge, button, commit, go, LATENCY, link, metricOf, muted, patch, section, seriesAddress, shown } from "./parts.js";
import { address, get, server } from "./server.js";
import { DECISIONS, stateOf, titleOf, triageForm, undo } from "./triage.js";

const MOST_LINES = 6;

function caseTable(alert) {
  const view = h("div", { class: "cases" }, table([">change", ">interval", "metric", "case", "device", ">was", "state"], []));
  paged(view.querySelector("tbody"), view, alert.cases, 12, (each) => h("tr", {},
    number(percent(each.ratio)), number(each.low !== each.high && `${percent(each.low)} to ${percent(each.high)}`, "muted"),
    h("td", { class: "word" }, metricOf(each.metric).title),
    h("td", {}, h("a", { href: seriesAddress({ case: each.case, device: each.device, metric: each.metric }), "data-row": "" }, each.case)),
    h("td", { class: "word" }, each.device), number(shown(each.before, each.metric)),
    h("td", { class: "word" }, each.fixed_at ? badge("recovered") : badge(each.state))));
  return view;
}

function decisionLine(decision) {
  const words = decision.kind === "reopen" ? "reopened" : DECISIONS[decision.kind][2];
  const mayUndo = server.about.may_write && !decision.is_undone && decision.kind !== "reopen";
  return h("li", {},
    h("span", { class: decision.is_undone ? "undone" : "" }, h("b", {}, words), ` by ${decision.person}, `, ago(decision.time)),
    decision.is_undone && muted(" (undone)"), " ", mayUndo && button("Undo", () => undo(decision.id), { class: "small" }),
    decision.note && h("div", { class: "note" }, decision.note),
    /^https?:\/\//i.test(decision.link) && h("a", { href: decision.link, rel: "noopener noreferrer" }, decision.link));
}

function causeCard(alert) {
  const words = (each) => `${each.what}: ${each.change}${each.where ? ` (${each.where})` : ""}`;
  const causes = alert.differences.filter((each) => each.of_build).map(words);
  const others = alert.differences.filter((each) => !each.of_build).map((each) => `Also changed: ${words(each)}`);
  if (alert.unchanged.length) others.push(`The same: ${alert.unchanged.join(", ")}`);
  if (alert.state === "suspect") others.push("No paired rerun has confirmed this yet: the change is against earlier nights.");
  return h("div", { class: "card" }, h("h3", {}, "What differs from the last good night"),
    bullets(causes.length ? causes : [alert.cause], "causes"), bullets(others, "muted"));
}

export async function alertPage(_, id) {
  const [alert, jobs] = await Promise.all([get(`alerts/${encodeURIComponent(id)}`), get("jobs", { alert: id })]);
  const worst = alert.cases[alert.worst];
  const lines = [...new Set([worst, ...alert.cases].filter((each) => each.metric === worst.metric).map((each) => each.series))].slice(0, MOST_LINES);
  const drawn = { lines: lines.join(","), metric: worst.metric };
  const chart = h("div", { class: "chart" });
  const jobList = (list) => h("div", {}, list.map(jobCard));
  const jobsView = jobList(jobs);
  const [good, bad] = alert.runs;
  return {
    title: `Alert ${alert.id}`,
    content: [
      h("h1", {}, h("span", { class: alert.state === "suspect" ? "" : "worse" }, percent(worst.ratio)), " ", titleOf(alert)),
      h("p", { class: "night" }, muted(`#${alert.id}`), stateOf(alert),
        h("span", {}, alert.last_good && [commit(alert.last_good), " → "], commit(alert.since)), muted(ago(alert.time)),
        alert.fixed_at && h("span", {}, "recovered at ", commit(alert.fixed_at)),
        good && link(address("/compare", { a: good, b: bad, metric: worst.metric === LATENCY ? null : worst.metric }), "Compare these nights"),
        link(seriesAddress(drawn), "Open in Series")),
      causeCard(alert), triageForm(() => [alert]), chart,
      section("Follow it up", actionButtons({ alert: alert.id }, alert.obstacles), jobsView,
        h("p", { class: "muted" }, "Or in a terminal:"), command(alert.next_command)),
      section("Cases", caseTable(alert)),
      section("Where the time changed", alert.explanations.map((each) =>
        h("div", {}, h("h3", {}, `${each.case} on ${each.device} `, traceLink(each.trace)), each.dispatches.length > 0 && growthTable(each.dispatches)))),
      section("Decisions", alert.history.length > 0 && h("ul", { class: "decisions" }, alert.history.map(decisionLine)))],
    watch: { watch: "jobs", alert: alert.id },
    update: (list) => patch(jobsView, jobList(list)),
    afterwards: async () => drawChart(chart, await get("series", drawn), {
      isRelative: true,
      height: 300,
      onPoint: (line, point) => go(seriesAddress({ ...drawn, at: `${line.id}.${point.run}` })),
    }),
  };
}
