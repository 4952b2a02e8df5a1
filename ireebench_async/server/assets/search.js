import { dateOf, empty, link, muted, section } from "./parts.js";
import { caseList } from "./series.js";
import { address, get } from "./server.js";
import { stateOf, titleOf } from "./triage.js";

const MOST = 20;
const list = (items) => items.length > 0 && h("ul", { class: "plain" }, items.map((item) => h("li", {}, item)));
const row = (href, text) => h("a", { href, "data-row": "" }, text);

export async function searchPage(query) {
  const q = query.get("q") || "";
  const asked = { q, limit: MOST };
  const [alerts, found, runs] = await Promise.all([get("alerts", asked), get("cases", asked), get("runs", asked)]);
  const words = q.toLowerCase().split(/\s+/);
  const devices = found.devices.filter((name) => words.every((word) => name.toLowerCase().includes(word)));
  const sections = [
    section("Alerts", list(alerts.map((alert) => [row(`/alerts/${alert.id}`, titleOf(alert)), " ", stateOf(alert), " ", muted(alert.cause)]))),
    section("Devices", list(devices.slice(0, MOST).map((name) => row(address("/grid", { q: name }), name)))),
    section("Cases", caseList(found.cases), found.total > MOST && link(address("/series", { q }), `All ${found.total.toLocaleString("en")}`)),
    section("Runs", list(runs.map((run) => [row(address("/compare", { b: run.name }), run.commit || run.name), " ", muted(dateOf(run.time))]))),
  ];
  return { title: `Search for ${q}`, content: sections.some(Boolean) ? sections : empty(`Nothing has “${q}”`) };
}
