// One result, with the state of its device at each launch.
import { actionButtons } from "./jobs.js";
import { badge, button, commit, dateOf, link, logView, metricOf, muted, shown } from "./parts.js";
import { address, get } from "./server.js";

const FILES = { trace: "Tracy trace", timeline: "Perfetto timeline", log: "The device's log", report: "The run's report" };
const degrees = (value) => (value === undefined ? "" : `${value.toFixed(1)} °C`);
const megahertz = (khz) => (khz ? `${Math.round(khz / 1000)} MHz` : "");

function launchRow(launch, at) {
  const [before, after, gpu] = [launch.before || {}, launch.after || {}, launch.gpu || {}];
  return [`${at + 1}`, time(launch.latency_ns), launch.peak_memory_bytes ? amount(launch.peak_memory_bytes, "bytes") : "",
    [degrees(before.temperature), degrees(after.temperature)].filter(Boolean).join(" → "),
    after.thermal_status ? `${after.thermal_status}` : "", megahertz(after.cpu_khz), megahertz(after.cpu_limit_khz),
    megahertz(gpu.clock_mhz * 1000 || after.gpu_hz / 1000), degrees(gpu.temperature), gpu.power_w ? `${gpu.power_w} W` : "",
    after.battery === undefined ? "" : `${after.battery}%`, launch.other_load === undefined ? "" : `${launch.other_load.toFixed(2)} cores`,
    launch.throttled ? `left out: ${launch.throttled}` : launch.cap || ""];
}

const LAUNCH_COLUMNS = [">launch", ">latency", ">memory", ">temperature", ">thermal status", ">CPU clock", ">limit", ">GPU clock", ">GPU", ">power", ">battery", ">other load", "notes"];
const part = (title, content) => content && h("div", {}, h("h3", {}, title), content);

function neighbours(line, point, open) {
  const points = line.points.filter((each) => each.run);
  const at = points.indexOf(point);
  const step = (text, key, to) => to && button(text, () => open(line, to), { class: "small", "data-key": key });
  return h("span", {}, step("← earlier", "ArrowLeft", points[at - 1]), " ", step("later →", "ArrowRight", points[at + 1]));
}

export async function pointView(line, point, metric, open) {
  const result = await get(`points/${line.id}/${point.run}`, { metric });
  const numbers = Object.entries(result.metrics).map(([name, { median, low, high }]) =>
    h("div", {}, muted(metricOf(name).title), h("b", {}, shown(median, name)), low !== high && muted(`${shown(low, name)} to ${shown(high, name)}`)));
  const facts = [["built with", result.built_with], ["flags", result.flags.join(" ")], ...Object.entries(result.conditions)].filter(([, value]) => value);
  const dispatches = (result.dispatches || []).map((each) => [each.name, `${each.calls}`, time(each.time_ns), `${(100 * each.share).toFixed(1)}%`]);
  return h("div", { class: "card point" },
    h("h2", {}, `${result.case} on ${result.device}`),
    h("p", { class: "night" }, commit(result.commit || result.run), muted(dateOf(result.time)), result.state !== "ok" && badge(result.state),
      point.alert && link(`/alerts/${point.alert.id}`, "Its alert"),
      result.before && link(address("/compare", { a: result.before.run, b: result.run }), "Compare with the one before"),
      Object.entries(result.files || {}).map(([kind, href]) => link(href, FILES[kind])), neighbours(line, point, open)),
    result.error && h("p", {}, h("b", {}, `${result.cause}: `), result.error),
    h("div", { class: "numbers" }, numbers),
    bullets((result.differences || []).map((each) => `Since ${result.before.commit}, ${each.what}: ${each.change}`), "causes"),
    bullets([(result.remarks || []).join(", "), ...result.notes].filter(Boolean), "muted"),
    !result.log && h("p", { class: "warning" }, "This run's folder is not here any more, so its launches, sensors and log cannot be shown."),
    part("Launches", result.launches?.length > 0 && textTable(LAUNCH_COLUMNS, result.launches.map(launchRow))),
    part("Dispatches", dispatches.length > 0 && textTable(["dispatch", ">calls", ">time", ">share"], dispatches)),
    h("details", {}, h("summary", {}, "Build and conditions"), h("dl", {}, facts.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]))),
    result.log && h("details", {}, h("summary", {}, "Log"), logView(result.log)),
    part("Get it again", h("div", {}, actionButtons({ series: line.id, run: point.run, metric }, result.obstacles), result.replay && command(result.replay))));
}
