// At least ±5% is always in view, so that calm data looks calm.
function scaleOver(values, from, to) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const [middle, reach] = [(least + most) / 2, Math.max((most - least) / 2, (least + most) * 0.025)];
  const scale = (value) => from + ((value - middle + reach) / (2 * reach)) * (to - from);
  return Object.assign(scale, { low: middle - reach, high: middle + reach });
}

function launchPlot(result, large) {
  if (!result.launches || !result.interval) return null;
  const [width, height] = large ? [440, 60] : [130, 18];
  const x = scaleOver(result.launches.map(([ns]) => ns), 4, width - 4);
  const [low, high] = result.interval.map(x);
  const tall = large ? 40 : height;
  return s("svg", { viewBox: `0 0 ${width} ${height}`, width, role: "img", "aria-label": "launches" },
    s("line", { class: "axis", x1: 0, x2: width, y1: tall / 2, y2: tall / 2 }),
    s("rect", { class: "band", x: low - 1, width: high - low + 2, y: 0, height: tall, rx: 2 }),
    result.launches.map(([ns, throttled], at) =>
      s("circle", { class: throttled ? "dot out" : "dot", cx: x(ns), cy: tall * (0.3 + 0.1 * (at % 5)), r: large ? 3 : 2 },
        s("title", {}, throttled ? `${time(ns)}, left out: ${throttled}` : time(ns)))),
    large && [s("text", { x: 0, y: 56 }, time(x.low)), s("text", { x: width, y: 56, "text-anchor": "end" }, time(x.high))]);
}

function historyPlot(points, large, unit = "ns") {
  const time = (value) => amount(value, unit);
  if (!points || points.length < 2) return null;
  const [width, height, left, bottom] = large ? [480, 130, 78, 108] : [130, 18, 0, 17];
  const y = scaleOver(points.map(([ns]) => ns), bottom, large ? 8 : 1);
  const x = (at) => left + (at * (width - left - 4)) / (points.length - 1);
  const mark = (kind, at, text) =>
    s("line", { class: kind, x1: x(at - 0.5), x2: x(at - 0.5), y1: 0, y2: bottom }, s("title", {}, text));
  const label = (at) => (points[at][1] || "").slice(0, 14);
  return s("svg", { viewBox: `0 0 ${width} ${height}`, width, role: "img", "aria-label": "history" },
    large && [y.low, y.high].flatMap((ns) => [
      s("line", { class: "axis", x1: left, x2: width, y1: y(ns), y2: y(ns) }), s("text", { x: 0, y: y(ns) + 4 }, time(ns))]),
    points.flatMap(([, commit, step, software], at) =>
      [step && mark("step", at, `step at ${commit || "this run"}`), software && mark("software", at, software)]),
    s("polyline", { class: "trend", points: points.map(([ns], at) => `${x(at)},${y(ns)}`).join(" ") }),
    large && points.map(([ns, commit, , software], at) => s("circle", { class: "dot", cx: x(at), cy: y(ns), r: 3 },
      s("title", {}, [time(ns), commit, software].filter(Boolean).join(", ")))),
    large && [s("text", { x: left, y: 126 }, label(0)),
      s("text", { x: width, y: 126, "text-anchor": "end" }, label(points.length - 1))]);
}

const titled = (title, plot) => plot && h("div", {}, h("p", { class: "muted" }, title), plot);

const CHART = { width: 480, height: 170, left: 66, top: 36, bottom: 148 };

function chartFrame(chart, x, xTicks, y, yTicks, shapes) {
  const { width, height, left, top, bottom } = CHART;
  const marks = Object.entries(chart.marks).sort((a, b) => a[1] - b[1]);
  // Each label has a line of its own, since marks may lie close together.
  const labels = marks.map(([name, at], number) => {
    const isNearTheEnd = x(at) > width - 60;
    return s("text", { x: x(at) + (isNearTheEnd ? -3 : 3), y: 9 + 11 * number, "text-anchor": isNearTheEnd ? "end" : "start" }, name);
  });
  return s("svg", { viewBox: `0 0 ${width} ${height}`, width, role: "img", "aria-label": chart.title },
    yTicks.flatMap((value) => [
      s("line", { class: "axis", x1: left, x2: width, y1: y(value), y2: y(value) }),
      s("text", { x: 0, y: y(value) + 4 }, amount(value, chart.y_unit))]),
    xTicks.map((value, at) => s("text", { x: x(value), y: height - 4, "text-anchor": ["start", "middle", "end"][at] }, amount(Number(value.toPrecision(3)), chart.x_unit))),
    shapes,
    marks.map(([name, at]) => s("line", { class: "step", x1: x(at), x2: x(at), y1: 0, y2: bottom }, s("title", {}, `${name}: ${amount(at, chart.x_unit)}`))),
    labels);
}

// Both axes are logarithmic, since the few slow calls are what it is for.
function histogram(chart) {
  const { width, left, top, bottom } = CHART;
  const bins = Object.values(chart.lines)[0];
  const [least, most] = [bins[0][0], bins.at(-1)[1]];
  const tallest = Math.max(...bins.map(([, , count]) => count));
  const x = (value) => left + ((width - left) * Math.log(value / least)) / Math.log(most / least);
  const y = (count) => bottom - ((bottom - top) * Math.log(2 * count)) / Math.log(2 * tallest);
  const bars = bins.map(([from, to, count]) =>
    s("rect", { class: "bar", x: x(from), width: Math.max(x(to) - x(from) - 1, 1), y: y(count), height: bottom - y(count) },
      s("title", {}, `${count} from ${amount(from, chart.x_unit)} to ${amount(to, chart.x_unit)}`)));
  return chartFrame(chart, x, [least, Math.sqrt(least * most), most], y, [...new Set([1, tallest])], bars);
}

function lineChart(chart) {
  const { width, left, top, bottom } = CHART;
  const lines = Object.entries(chart.lines);
  const x = (value) => left + ((width - left) * value) / chart.x_end;
  const y = scaleOver(lines.flatMap(([, points]) => points.map(([, value]) => value)), bottom, top);
  const shapes = lines.map(([, points], number) =>
    s("polyline", { class: `trend line${number}`, points: points.map(([at, value]) => `${x(at)},${y(value)}`).join(" ") }));
  const legend = lines.length > 1 && h("p", { class: "legend" }, lines.map(([name], number) => h("span", { class: `line${number}` }, name)));
  return h("div", {}, chartFrame(chart, x, [0, chart.x_end / 2, chart.x_end], y, [y.low, y.high], shapes), legend);
}

const studyChart = (chart) => titled(chart.title, { histogram, line: lineChart }[chart.kind](chart));
