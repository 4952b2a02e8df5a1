import { ago, commit, empty, filterBox, go, here, link, metricChoice, muted, noRuns, pager, plural, section, sparkline } from "./parts.js";
import { address, get, server } from "./server.js";
import { stateOf, titleOf, triageForm } from "./triage.js";

const PAGE = 40;
const STALE_SECONDS = 36 * 3600;
const RECOVERIES_SECONDS = 30 * 86400;
const TABS = {
  "": ["Waiting", ["open", "suspect", "acknowledged"]],
  open: ["Open", ["open", "suspect"]],
  acknowledged: ["Acknowledged", ["acknowledged"]],
  fixed: ["Fixed", ["fixed"]],
  accepted: ["Accepted", ["accepted"]],
  noise: ["Noise", ["noise"]],
  all: ["All", ["open", "suspect", "acknowledged", "fixed", "accepted", "noise"]],
};

function nightLine(night) {
  if (!night) return h("p", { class: "night muted" }, "No night has run yet. Alerts come from ", h("code", {}, "ireebench nightly"), ".");
  const { ok = 0, failed = 0, skipped = 0 } = night.results;
  const isStale = Date.now() / 1000 - night.time > STALE_SECONDS;
  return h("p", { class: "night" }, h("b", {}, "Last night"), commit(night.commit || night.name),
    h("span", { class: isStale ? "warning" : "muted" }, ago(night.time), isStale && ": have the nights stopped?"),
    h("span", {}, `${plural(ok, "case")} measured`),
    failed > 0 && link("/grid", h("span", { class: "state failed" }, `${failed.toLocaleString("en")} failed`)),
    skipped > 0 && muted(`${skipped.toLocaleString("en")} skipped`),
    night.before && link(address("/compare", { a: night.before.name, b: night.name }), "Compare with the night before"),
    night.report && link(night.report, "Report"),
    night.headline && h("span", { class: "muted whole" }, `${night.headline}.`));
}

function alertRow(alert, box) {
  const worst = alert.cases[alert.worst];
  const tone = ["open", "acknowledged"].includes(alert.state) ? "worse" : "muted";
  return h("li", { class: "alert" }, box,
    h("b", { class: `change ${tone}` }, percent(worst.ratio)),
    h("div", { class: "what" },
      h("a", { href: `/alerts/${alert.id}`, "data-row": "" }, titleOf(alert)),
      h("div", { class: "cause" }, alert.cause),
      h("div", { class: "muted" }, `#${alert.id} · ${plural(alert.cases.length, "case")} · `,
        alert.last_good && [commit(alert.last_good), " → "], commit(alert.since), " · ", ago(alert.time),
        alert.fixed_at && [" · recovered at ", commit(alert.fixed_at)]),
      alert.note && h("div", { class: "note" }, alert.note)),
    h("div", { class: "side" }, sparkline(alert.trend), stateOf(alert)));
}

function alertList(alerts) {
  const boxes = alerts.map((alert) => h("input", { type: "checkbox", "aria-label": `Select alert ${alert.id}` }));
  const chosen = () => alerts.filter((_, at) => boxes[at].checked);
  const form = triageForm(chosen);
  const list = h("ul", { class: "alerts" }, alerts.map((alert, at) => alertRow(alert, form && boxes[at])));
  if (!form) return list;
  const all = h("input", { type: "checkbox" });
  const count = h("b", {});
  const bar = h("div", { class: "bulk", hidden: "" }, count, form);
  list.onchange = () => {
    bar.hidden = !chosen().length;
    count.textContent = `${chosen().length} selected`;
    all.checked = chosen().length === alerts.length;
    form.offer();
  };
  all.onchange = () => {
    boxes.forEach((box) => (box.checked = all.checked));
    list.onchange();
  };
  return h("div", {}, h("label", { class: "all muted" }, all, "Select all"), list, bar);
}

function deviceChoice(devices, chosen) {
  const select = h("select", { id: "device", "aria-label": "Device" }, h("option", { value: "" }, "any device"),
    devices.map((name) => h("option", { value: name }, name)));
  select.value = chosen || "";
  select.onchange = () => go(here({ device: select.value, offset: null }), { stays: true });
  return select;
}

export async function inboxPage(query) {
  const tab = Object.hasOwn(TABS, query.get("state") || "") ? query.get("state") || "" : "";
  const offset = Number(query.get("offset"));
  const filters = { q: query.get("q"), device: query.get("device"), metric: query.get("metric") };
  const [page, night, known, fixed] = await Promise.all([
    get("inbox", { ...filters, state: TABS[tab][1], offset, limit: PAGE }), get("night"), get("cases", { limit: 1 }),
    tab === "" && get("inbox", { ...filters, state: "fixed", limit: 5 })]);
  if (!known.total) return { title: "Inbox", content: noRuns() };
  const countOf = (name) => TABS[name][1].reduce((sum, state) => sum + (page.counts[state] || 0), 0);
  const tabs = Object.entries(TABS).map(([name, [title]]) =>
    h("a", { href: here({ state: name, offset: null }), class: name === tab ? "on" : "" }, title, " ", muted(`${countOf(name)}`)));
  const isFiltered = Object.values(filters).some(Boolean);
  const nothing = isFiltered ? empty("No alert fits these filters", link(address("/", { state: tab }), "Clear them"))
    : empty(tab ? "There are none" : "No alert is waiting");
  const recoveries = (fixed?.alerts || []).filter((alert) => alert.fixed_time > Date.now() / 1000 - RECOVERIES_SECONDS && !alert.is_unverified);
  return {
    title: "Inbox",
    content: [nightLine(night),
      h("div", { class: "tools" }, h("div", { class: "tabs" }, tabs), filterBox(filters.q, "Filter by case, commit, cause"),
        deviceChoice(known.devices, filters.device), metricChoice(filters.metric, { any: true })),
      page.alerts.length ? alertList(page.alerts) : nothing,
      pager(offset, page.alerts.length, countOf(tab), "alert"),
      section("Recovered lately", recoveries.length > 0 && h("ul", { class: "alerts" },
        recoveries.map((alert) => alertRow(alert, server.about.may_write && h("span", { class: "box" })))))],
  };
}
