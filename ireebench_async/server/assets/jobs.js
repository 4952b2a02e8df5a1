import { progressOf, sweepView } from "./lab.js";
import { ago, badge, button, empty, go, link, muted, orToast, patch, plural, sentence, toast } from "./parts.js";
import { get, post, server } from "./server.js";
import { person } from "./triage.js";

const ACTIONS = {
  confirm: "Run this build and the last good one again, in pairs",
  bisect: "Find the first build that is worse",
  trace: "Capture a Tracy trace, and the time of each dispatch",
  rerun: "Run the very same bytes again",
};

// `subject` is an alert or a point. `obstacles` say why an action cannot be done.
export function actionButtons(subject, obstacles) {
  if (!server.about.may_write) return null;
  const start = orToast(async (action) => {
    const job = await post("jobs", { action, ...subject, person: person() });
    if (subject.alert) toast(`Job ${job.id} has started.`);
    else go(`/jobs/${job.id}`);
  });
  const buttons = Object.entries(ACTIONS).map(([action, title]) =>
    button(sentence(action), () => start(action), obstacles[action] ? { disabled: "" } : { title }));
  const reasons = [...new Set(Object.values(obstacles).filter(Boolean))].map((why) =>
    `Cannot ${new Intl.ListFormat("en", { type: "disjunction" }).format(Object.keys(ACTIONS).filter((action) => obstacles[action] === why))}: ${why}.`);
  return h("div", { class: "row actions" }, buttons, muted(reasons.join(" ")));
}

function findingView(finding) {
  return h("div", { class: "finding" },
    h("p", {}, muted(`${finding.case} on ${finding.device}: `), h("span", { class: finding.tone }, finding.text), " ", traceLink(finding.trace)),
    finding.dispatches.length > 0 && growthTable(finding.dispatches));
}

export function jobCard(job) {
  const isRunning = job.state === "running";
  const cancel = orToast(() => post(`jobs/${job.id}/cancel`));
  const [first] = job.targets;
  const sweep = job.sweeps?.at(-1);
  const what = job.targets.length > 1 ? plural(job.targets.length, "case") : `${first.case} on ${first.device}`;
  return h("div", { class: "card job" },
    h("h3", {}, h("a", { href: `/jobs/${job.id}`, "data-row": "" }, `Job ${job.id}: ${job.action}`), " ", badge(job.state, job.is_cancelling ? "cancelling" : job.state), " ",
      isRunning && server.about.may_write && !job.is_cancelling && button("Cancel", cancel, { class: "small" })),
    h("p", { class: "muted" }, `${what}, by ${job.person}, `, ago(job.started), job.alert && [", for ", link(`/alerts/${job.alert}`, `alert ${job.alert}`)]),
    isRunning && progressOf(sweep || { ended: 0 }), isRunning && sweep?.log.length > 0 && h("p", { class: "muted" }, sweep.log.at(-1)[1]),
    job.headline && h("p", {}, `${sentence(job.headline).replace(/\.$/, "")}.`), job.findings.map(findingView));
}

export async function jobsPage() {
  const build = (jobs) => h("div", {}, jobs.length ? jobs.map(jobCard)
    : empty("No job has been started", h("p", {}, "Confirm, bisect, trace or rerun from an alert, or from a point of a series.")));
  const view = build(await get("jobs"));
  return { title: "Jobs", content: view, watch: { watch: "jobs" }, update: (jobs) => patch(view, build(jobs)) };
}

export async function jobPage(_, id) {
  const build = (job) => h("div", {}, jobCard(job), h("p", { class: "muted" }, `Its files are in ${job.folder}.`),
    job.sweeps.map((sweep) => h("section", {}, h("h2", {}, sweep.where.split("/").at(-1)), sweepView(sweep))));
  const view = build(await get(`jobs/${encodeURIComponent(id)}`));
  return { title: `Job ${id}`, content: view, watch: { watch: "job", id }, update: (job) => patch(view, build(job)) };
}
