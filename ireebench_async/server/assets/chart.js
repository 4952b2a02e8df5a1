// Lines over time, drawn by Plotly. It is large, so it is loaded after a page's text is there.
import { dateOf, metricOf, shortCommit, shown } from "./parts.js";

const COLOURS = ["#3b7ddd", "#e08a1e", "#2fa06a", "#a565d6", "#1fa8b8", "#d9609f", "#8c8f2a", "#a0714f", "#6f7fe8", "#5f9ea0", "#c2a000", "#7d8896"];
const GAPS = { failed: ["x", "--bad"], "not run": ["circle-open", "--warn"], skipped: ["line-ew-open", "--muted"] };
const MOST_LABELS = 10;
let loading;

function loadPlotly() {
  loading ??= new Promise((resolve, reject) =>
    document.head.append(Object.assign(h("script", { src: "/assets/plotly.js" }), { onload: resolve, onerror: reject })));
  return loading;
}

// Plotly reads some tags in a text as markup, and %{...} as a template.
const plain = (text) => text.replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);
const clipped = (text) => (text.length > 90 ? `${text.slice(0, 89)}…` : text);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
const moment = (seconds) => new Date(seconds * 1000).toLocaleString("sv") + (seconds % 1).toFixed(3).slice(1);
const secondsOf = (text) => new Date(text.length > 10 ? text.replace(" ", "T") : `${text}T00:00`).getTime() / 1000;

export function nameOf(line, lines) {
  const differs = (field) => lines.some((other) => other[field] !== line[field]);
  if (!differs("case")) return line.device;
  const parts = line.case.split("/").filter((part, at) => !at || lines.some((other) => other.case.split("/")[at] !== part));
  return differs("device") ? `${parts.join("/")} on ${line.device}` : parts.join("/");
}

function hoverText(name, point, metric) {
  const lines = [name, `${shortCommit(point.commit)}, ${dateOf(point.time)}`];
  if (point.median) lines.push(`${shown(point.median, metric)} (${shown(point.low, metric)} to ${shown(point.high, metric)})`);
  if (point.state !== "ok") lines.push([point.state, point.error].filter(Boolean).join(": "));
  if (point.alert) lines.push(`alert: ${percent(point.alert.ratio)}`);
  lines.push(...Object.entries(point.changes || {}).map(([what, change]) => `${what}: ${change}`));
  return lines.map((line) => plain(clipped(line))).join("<br>");
}

// A kind of change that comes on most nights, such as the compiler's own commit, marks nothing.
function changeMarks(lines) {
  const byTime = new Map();
  for (const { points } of lines) {
    const kinds = points.flatMap((point) => Object.keys(point.changes || {}));
    const isRare = (what) => kinds.filter((kind) => kind === what).length <= Math.max(points.length / 3, 3);
    const rare = new Set([...new Set(kinds)].filter(isRare));
    for (const point of points) {
      const own = Object.keys(point.changes || {}).filter((what) => rare.has(what));
      if (own.length) byTime.set(point.time, new Set([...(byTime.get(point.time) || []), ...own]));
    }
  }
  return [...byTime].sort(([a], [b]) => a - b).map(([time, kinds]) => [moment(time), [...kinds].join(", ")]);
}

function valueScale(data, isRelative) {
  const values = data.lines.flatMap((line) => line.points.map((point) => point.median)).filter(Boolean);
  if (isRelative) {
    const first = (line) => line.points.find((point) => point.median)?.median;
    return { of: (line, value) => 100 * (value / first(line) - 1), title: "change since the first (%)", least: () => 5 };
  }
  const { unit, title } = metricOf(data.metric);
  const multiples = MULTIPLES[unit] || [[unit, 1]];
  const [name, size] = multiples.find(([, each]) => Math.max(...values) >= each) || multiples.at(-1);
  return { of: (_, value) => value / size, title: `${title} (${name})`, least: (middle) => middle * 0.05 };
}

function lineTraces(line, at, data, scale, selected) {
  const name = nameOf(line, data.lines);
  const hue = COLOURS[at % COLOURS.length];
  const y = (value) => (value ? scale.of(line, value) : null);
  const trace = (points, more) => ({
    x: points.map((point) => moment(point.time)), y: points.map((point) => y(point.median)),
    hovertext: points.map((point) => hoverText(name, point, data.metric)), hoverinfo: "text",
    customdata: points.map((point) => `${at}.${line.points.indexOf(point)}`),
    mode: "markers", legendgroup: `${line.id}`, showlegend: false, ...more,
  });
  // A run that did not measure this metric, or someone's own run that failed, leaves the line whole.
  const drawn = line.points.filter((point) => point.median || (point.is_night && point.state !== "not measured"));
  const reach = (end) => drawn.map((point) => point.median && Math.abs(y(point[end]) - y(point.median)));
  const ring = (points, symbol, color) => trace(points, { marker: { symbol, size: 14, color, line: { width: 2 } } });
  const alerted = line.points.filter((point) => point.alert);
  const gaps = line.points.filter((point) => GAPS[point.state]);
  return [
    trace(drawn, {
      name: plain(name), showlegend: true, mode: "lines+markers", line: { color: hue, width: 1.6 },
      marker: { size: 6, symbol: drawn.map((point) => (point.is_night ? "circle" : "square-open")) },
      error_y: { array: reach("high"), arrayminus: reach("low"), symmetric: false, width: 0, thickness: 1.2, color: hue },
    }),
    ring(alerted, "diamond-open", alerted.map((point) => colour(point.alert.is_closed ? "--muted" : "--bad"))),
    ring(line.points.filter((point) => `${line.id}.${point.run}` === selected), "circle-open", colour("--ink")),
    trace(gaps, {
      yaxis: "y2", y: gaps.map(() => at), cliponaxis: false,
      marker: { size: 8, symbol: gaps.map((point) => GAPS[point.state][0]), color: gaps.map((point) => colour(GAPS[point.state][1])) },
    }),
  ];
}

// Of what is in view, so that zooming in time also zooms the values.
function valueRange(data, scale, range) {
  const isInView = (point) => point.median && (!range || (point.time >= range[0] && point.time <= range[1]));
  const values = data.lines.flatMap((line) => line.points.filter(isInView).flatMap((point) => [scale.of(line, point.low), scale.of(line, point.high)]));
  if (!values.length) return [0, 1];
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const middle = (least + most) / 2;
  const reach = Math.max(0.58 * (most - least), scale.least(middle));
  return [least > 0 && middle - reach < 0 ? 0 : middle - reach, middle + reach];
}

function layout(data, scale, { range, height = 420 }, isNarrow) {
  const marks = changeMarks(data.lines);
  const hasGaps = data.lines.some((line) => line.points.some((point) => GAPS[point.state]));
  const axis = { gridcolor: colour("--line"), linecolor: colour("--line"), zeroline: false, automargin: true };
  const hasLabels = marks.length <= (isNarrow ? 3 : MOST_LABELS);
  return {
    height: height + (isNarrow ? 20 * data.lines.length : 0), margin: { l: 10, r: 10, t: 34, b: 10 }, paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: "system-ui, sans-serif", size: 12, color: colour("--muted") }, hovermode: "closest",
    hoverlabel: { bgcolor: colour("--card"), bordercolor: colour("--line"), font: { color: colour("--ink") }, align: "left" },
    showlegend: true, legend: { orientation: "h", yref: "container", y: 0, yanchor: "bottom" },
    xaxis: { ...axis, type: "date", anchor: hasGaps ? "y2" : "y", showgrid: false, range: range?.map(moment) },
    yaxis: { ...axis, title: { text: plain(scale.title) }, domain: [hasGaps ? 0.13 : 0, 1], range: valueRange(data, scale, range), fixedrange: true },
    yaxis2: { domain: [0, 0.1], range: [-1 - data.lines.length / 3, data.lines.length], fixedrange: true, showgrid: false, zeroline: false, visible: hasGaps,
      tickvals: [(data.lines.length - 1) / 2], ticktext: ["n/a"] },
    shapes: marks.map(([x]) => ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, layer: "below", line: { color: colour("--muted"), width: 1, dash: "dot" } })),
    annotations: hasLabels ? marks.map(([x, text], at) =>
      ({ x, yref: "paper", y: 1, yanchor: "bottom", yshift: 13 * (at % 2), xanchor: "right", text: plain(text), showarrow: false, font: { size: 11 } })) : [],
  };
}

// `options` may change afterwards; the function that this returns then draws again.
export async function drawChart(node, data, options) {
  await loadPlotly();
  if (!node.isConnected) return () => {};
  const scale = valueScale(data, options.isRelative);
  const draw = () => Plotly.react(node, data.lines.flatMap((line, at) => lineTraces(line, at, data, scale, options.selected)),
    layout(data, scale, options, node.clientWidth < 640), { displayModeBar: false, responsive: true, showTips: false, doubleClick: "autosize" });
  await draw();
  node.on("plotly_click", ({ points: [hit] }) => {
    const [lineAt, pointAt] = hit.customdata.split(".");
    const line = data.lines[lineAt];
    if (line.points[pointAt].run) options.onPoint(line, line.points[pointAt]);
  });
  node.on("plotly_relayout", (change) => {
    if (change["xaxis.autorange"]) options.range = null;
    else if (change["xaxis.range[0]"]) options.range = node.layout.xaxis.range.map(secondsOf);
    else return;
    options.onZoom?.(options.range);
    draw();
  });
  const scheme = matchMedia("(prefers-color-scheme: dark)");
  scheme.onchange = () => node.isConnected && draw();
  return draw;
}
