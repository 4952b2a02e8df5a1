import { ago, badge, empty, link, logView, muted, patch, plural, section } from "./parts.js";
import { get } from "./server.js";

const READING_STAYS_FRESH = 90; // seconds

export const progressOf = (sweep) => h("div", { class: "progress" },
  h("progress", { max: sweep.planned || 1, value: sweep.ended }), muted(sweep.planned ? `${sweep.ended} of ${plural(sweep.planned, "case")}` : "starting"),
  sweep.failed > 0 && badge("failed", `${sweep.failed} failed`));

function readingCells({ reading, read_at }) {
  const isOld = reading && Date.now() / 1000 - read_at > READING_STAYS_FRESH;
  const heat = [reading?.temperature && `${reading.temperature.toFixed(0)} °C`, reading?.thermal_status && `status ${reading.thermal_status}`];
  return [number([heat.filter(Boolean).join(", "), isOld && muted(" ", ago(read_at))]), number(reading?.battery !== undefined && `${reading.battery}%`)];
}

function doing(device) {
  const text = device.case ? [device.case, device.last_launch_ns && muted(` ${time(device.last_launch_ns)}`)] : [muted(device.detail)];
  return h("td", { class: "doing" }, device.sweep ? link(`/sweeps/${encodeURIComponent(device.sweep)}`, ...text.flat()) : text);
}

function sweepCard(sweep) {
  return h("div", { class: "card" },
    h("h3", {}, h("a", { href: `/sweeps/${encodeURIComponent(sweep.id)}`, "data-row": "" }, sweep.id), " ", badge(sweep.state)),
    h("p", { class: "muted" }, `${plural(sweep.devices, "device")}, started `, ago(sweep.started), `, in ${sweep.where}`),
    progressOf(sweep), sweep.headline && h("p", {}, `${sweep.headline}.`), sweep.state === "running" && logView(sweep.log));
}

function labView(lab) {
  const rows = lab.devices.map((device) => h("tr", {},
    h("td", { class: "word" }, h("b", {}, device.name), h("div", { class: "muted" }, [device.model, device.pool].filter(Boolean).join(", "))),
    h("td", { class: "word" }, badge(device.state)), readingCells(device), h("td", { class: "word" }, device.holder), doing(device)));
  return h("div", { class: "lab" },
    h("div", {}, lab.problem && h("p", { class: "warning" }, lab.problem)),
    rows.length ? table(["device", "state", ">heat", ">battery", "holder", "doing"], rows) : empty(lab.problem ? "No devices" : "Looking for devices…"),
    section("Sweeps", lab.sweeps.length ? lab.sweeps.map(sweepCard) : h("p", { class: "muted" }, "None is running. One that starts shows here by itself.")));
}

export async function labPage() {
  const view = labView(await get("lab"));
  return { title: "Lab", content: view, watch: { watch: "lab" }, update: (lab) => patch(view, labView(lab)) };
}

export function sweepView(sweep) {
  const rows = Object.entries(sweep.devices).map(([name, device]) =>
    h("tr", {}, h("td", { class: "word" }, name), h("td", { class: "word" }, badge(device.state)), readingCells(device), doing(device)));
  return h("div", {}, progressOf(sweep), sweep.headline && h("p", {}, `${sweep.headline}.`),
    table(["device", "state", ">heat", ">battery", "doing"], rows), logView(sweep.log));
}

export async function sweepPage(_, id) {
  const build = (sweep) => h("div", {}, h("h1", {}, `Sweep ${sweep.id} `, badge(sweep.state)),
    h("p", { class: "muted" }, "Started ", ago(sweep.started), `, in ${sweep.where}`), sweepView(sweep));
  const view = build(await get(`sweeps/${encodeURIComponent(id)}`));
  return { title: `Sweep ${id}`, content: view, watch: { watch: "sweep", id }, update: (sweep) => patch(view, build(sweep)) };
}
