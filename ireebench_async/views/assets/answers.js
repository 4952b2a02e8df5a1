// Tables that answer a question: B against A, the fastest way, and models against devices.

const stateBadge = (state) => h("span", { class: `state ${state.replace(" ", "-")}` }, state);
const bullets = (lines, kind = "") => lines.length > 0 && h("ul", { class: kind }, lines.map((line) => h("li", {}, line)));
const command = (text) => h("pre", {}, h("code", {}, text));

// A table of text. Columns that are empty throughout are left out.
function textTable(header, rows) {
  const kept = header.map((_, at) => at).filter((at) => rows.some((row) => row[at]));
  const cell = (row, at) => (header[at].startsWith(">") ? number(row[at]) : h("td", { class: header[at] === "device" ? "word" : "" }, row[at]));
  return table(kept.map((at) => header[at]), rows.map((row) => h("tr", {}, kept.map((at) => cell(row, at)))));
}

const growthTable = (rows) => textTable(["dispatches", ">before", ">after", ">change"], rows);

// On a logarithmic axis, so that twice as fast and twice as slow are equally far.
function ratioBar([estimate, low, high], reach, tone) {
  const width = 150;
  const x = (ratio) => (width / 2) * (1 + Math.max(-1, Math.min(1, Math.log(ratio) / reach)));
  return s("svg", { width, height: 14, class: `ratio ${tone}`, role: "img", "aria-label": percent(estimate) },
    s("line", { class: "zero", x1: width / 2, x2: width / 2, y1: -5, y2: 19 }),
    s("rect", { x: Math.min(x(1), x(estimate)), width: Math.abs(x(estimate) - x(1)), y: 3, height: 8 }),
    s("line", { class: "whisker", x1: x(low), x2: x(high), y1: 7, y2: 7 }));
}

// `extra` may add a column: its title, and a function from a line to its cell.
function contrastView(contrast, extra) {
  const reach = contrast.lines.reduce((most, line) => Math.max(most, line.ratio ? 1.15 * Math.abs(Math.log(line.ratio[0])) : 0), 0.1);
  const header = ["case", "device", ">A", ">B", ">change", ">interval", "", "verdict", "also", ...(extra ? [extra.title] : [])];
  const rows = table(header, []);
  rows.classList.add("contrast");
  const view = h("div", {},
    h("p", {}, contrast.means.join(" ")),
    h("dl", {}, contrast.sides.map((side, at) => [h("dt", {}, "AB"[at]), h("dd", {}, side)]).flat()),
    bullets(contrast.differences), rows);
  paged(rows.querySelector("tbody"), view, contrast.lines, 200, (line) => {
    const [name, device, a, b, change, interval, verdict, also] = line.cells;
    const isFailure = verdict === "failed" || verdict === "still failing";
    return h("tr", {}, h("td", { title: line.place[1] }, name), h("td", { class: "word" }, device), number(a), number(b),
      number(change, line.tone), number(interval, "muted"), h("td", {}, line.ratio && ratioBar(line.ratio, reach, line.tone)),
      h("td", { class: `word ${line.tone}` }, isFailure ? h("span", { class: "state failed" }, verdict) : verdict),
      h("td", { class: "muted also" }, also), extra && h("td", {}, extra.cell(line)));
  });
  view.append(...contrast.notes.map((note) => h("p", { class: "muted" }, note)));
  paged(view.appendChild(h("div", {})), view, contrast.dispatches, 10, ([title, growth]) => [h("h3", {}, title), growthTable(growth)]);
  return view;
}

function contestView(contest) {
  const rows = contest.entrants.map(({ name, state, cells, share, notes }) => {
    if (state) return h("tr", {}, h("td", {}, name), number(stateBadge(state)), h("td", { colspan: 4 }));
    const bar = h("div", { class: notes.startsWith("winner") ? "meter winner" : "meter" });
    bar.style.width = `${Math.max(100 * share, 1)}%`;
    return h("tr", {}, h("td", {}, name), cells.map((cell) => number(cell)), h("td", { class: "bars" }, bar), h("td", { class: "muted also" }, notes));
  });
  return h("div", { class: "card contest" }, h("h3", {}, contest.title), h("p", {}, contest.verdict),
    table(["how", ">latency", ">interval", ">vs best", "", "notes"], rows));
}

function gridView(grid) {
  const rows = table(["case", ...grid.columns.map((name) => `>${name}`)], []);
  rows.classList.add("grid");
  const view = h("div", {}, rows, grid.common && h("p", { class: "muted" }, `All cases are ${grid.common}.`));
  paged(rows.querySelector("tbody"), view, grid.rows, Math.ceil(5000 / grid.columns.length), ([name, cells]) =>
    h("tr", {}, h("td", {}, name), cells.map(([text, state]) => number(state === "ok" ? text : state && stateBadge(state)))));
  return view;
}
