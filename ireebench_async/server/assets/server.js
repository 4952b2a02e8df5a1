// Talking to the server. The token is kept for this origin, and taken out of the address.

function takeToken() {
  const address = new URL(location);
  const given = address.searchParams.get("token");
  if (given) {
    localStorage.setItem("token", given);
    address.searchParams.delete("token");
    history.replaceState(null, "", address);
  }
}
takeToken();

// `about` is filled once. `version` is the history's, as the page last read it.
export const server = { about: null, version: null };

export function address(path, parameters = {}) {
  const pairs = Object.entries(parameters).flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
  const given = pairs.filter(([, value]) => value !== null && value !== undefined && value !== "");
  // These are legal in a query, and keys are easier to read with them.
  const query = new URLSearchParams(given).toString().replace(/%2F/g, "/").replace(/%2C/g, ",");
  return query ? `${path}?${query}` : path;
}

async function ask(path, options = {}) {
  const token = localStorage.getItem("token");
  const headers = { ...options.headers, ...(token && { authorization: `Bearer ${token}` }) };
  const response = await fetch(`/api/${path}`, { ...options, headers }).catch(() => {
    throw new Error("the server does not answer.");
  });
  const answer = await response.json().catch(() => ({ error: `the server answered ${response.status}.` }));
  if (!response.ok) throw new Error(answer.error);
  return [answer, response.headers.get("x-history-version")];
}

export async function get(path, parameters) {
  const [answer, version] = await ask(address(path, parameters));
  server.version ??= version;
  return answer;
}

export async function post(path, body = {}) {
  const [answer] = await ask(path, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) });
  return answer;
}

// One stream for the tab, and none while it is hidden: all tabs share six connections.
let stream = null;
let wanted = { parameters: {}, update: () => {} };

function connect() {
  stream?.close();
  if (document.hidden) return;
  const own = (stream = new EventSource(address("/api/events", wanted.parameters)));
  const offline = document.getElementById("offline");
  own.onopen = () => (offline.hidden = true);
  own.onerror = () => (offline.hidden = false);
  own.addEventListener("update", (event) => wanted.update(JSON.parse(event.data)));
  own.addEventListener("history", (event) => {
    document.getElementById("news").hidden = !server.version || server.version === JSON.parse(event.data);
  });
}

export function listen(parameters = {}, update = () => {}) {
  wanted = { parameters, update };
  connect();
}

export const stopListening = () => stream?.close();
document.addEventListener("visibilitychange", connect);
addEventListener("pagehide", stopListening);
addEventListener("pageshow", (event) => event.persisted && connect());
