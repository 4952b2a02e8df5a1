// Deciding about alerts, on the inbox and on an alert's own page.
import { badge, button, metricOf, orToast, plural, refresh, toast } from "./parts.js";
import { post, server } from "./server.js";

// Each has its button, its key, its past tense and what it does.
export const DECISIONS = {
  acknowledge: ["Acknowledge", "a", "acknowledged", "Someone is on it. Nights go on watching for a fix."],
  accept: ["Accept", "c", "accepted", "It is intended. The latest night becomes the baseline."],
  noise: ["Noise", "n", "marked as noise", "It is not real. It is closed, and nights stop mentioning it."],
  fixed: ["Fixed", "f", "marked as fixed", "The next night checks that, and reopens it if it is not."],
  note: ["Add note", "", "noted", "Only the note and the link."],
};

export const person = () => localStorage.getItem("person") || "";

export function stateOf(alert) {
  if (alert.state !== "fixed") return badge(alert.state);
  return alert.is_unverified ? badge("unverified", "fixed, unverified") : badge("recovered");
}

export function titleOf(alert) {
  const worst = alert.cases[alert.worst];
  const places = new Set(alert.cases.map((each) => JSON.stringify([each.device, each.case])));
  const devices = new Set(alert.cases.map((each) => each.device));
  const measured = [...new Set([worst, ...alert.cases].map((each) => each.metric))];
  // The number beside the title is of the first metric, and another's may be far larger.
  const metrics = measured.map((name, at) => metricOf(name).title + (at ? ` ${percent(alert.cases.find((each) => each.metric === name).ratio)}` : ""));
  const models = [...new Set([worst, ...alert.cases].map((each) => each.case.split("/")[0]))];
  const names = models.length > 3 ? `${models.slice(0, 2).join(", ")} and ${models.length - 2} more` : models.join(", ");
  const where = devices.size > 1 ? plural(devices.size, "device") : worst.device;
  return `${places.size > 1 ? names : worst.case} on ${where}: ${metrics.join("; also ")}`;
}

export const undo = orToast(async (id) => {
  await post(`decisions/${id}/undo`);
  toast("Undone.");
  refresh();
});

// `chosen` gives the alerts that a decision is about.
export function triageForm(chosen) {
  if (!server.about.may_write) return null;
  const field = (name, placeholder, maxlength) => h("input", { name, placeholder, maxlength, "aria-label": placeholder });
  const [note, link, name] = [field("note", "Note", 2000), field("link", "Link", 1000), field("person", "Your name", 100)];
  name.value = person();
  name.onchange = () => localStorage.setItem("person", name.value);
  const decide = orToast(async (decision) => {
    const alerts = chosen().map((alert) => alert.id);
    const done = await post("decisions", { alerts, decision, note: note.value, link: link.value, person: name.value });
    const others = alerts.length - done.alerts.length;
    toast(`${plural(done.alerts.length, "alert")} ${DECISIONS[decision][2]}.${others ? ` It does not apply to ${others} more.` : ""}`,
      button("Undo", () => undo(done.id), { "data-key": "u" }));
    refresh();
  });
  const buttons = Object.entries(DECISIONS).map(([decision, [text, key, , title]]) =>
    button(text, () => decide(decision), { title, "data-key": key, "data-decision": decision }));
  const form = h("div", { class: "triage" }, h("div", { class: "row" }, note, link, name), h("div", { class: "row" }, buttons));
  form.offer = () => buttons.forEach((each) => (each.disabled = !chosen().some((alert) => alert.decisions.includes(each.dataset.decision))));
  form.offer();
  return form;
}
