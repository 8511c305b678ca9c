// A line or bar chart of a result, with a first choice of kind and columns that mostly needs no change.

import { count, el, svg } from "./dom.js";
import { isInstant, position } from "./values.js";

const [maxBars, maxSeries, rowNumber] = [200, 5, -1];
const margin = { top: 12, right: 24, bottom: 28 };
const letterWidth = 7;

const isContinuous = (column) => column.numeric || isInstant(column);
const extent = (values) => values.reduce(([low, high], n) => [Math.min(low, n), Math.max(high, n)], [Infinity, -Infinity]);
const scale = ([low, high], from, to) => (n) => (high > low ? from + ((n / 2 - low / 2) / (high / 2 - low / 2)) * (to - from) : (from + to) / 2);
const shorten = (text, letters) => (text.length > letters ? `${text.slice(0, Math.max(letters - 1, 1))}…` : text);

// firstChoice plots one column of numbers against a date, else against a label, else against another number.
export function firstChoice({ columns, rows }) {
  const numbers = columns.flatMap((column, i) => (column.numeric ? [i] : []));
  const label = rows.length <= maxBars ? columns.findIndex((column) => !column.numeric) : -1;
  const date = columns.findIndex(isInstant);
  const x = [label === 0 ? 0 : date, label, numbers.length > 1 ? numbers[0] : -1].find((i) => i >= 0) ?? rowNumber;
  const others = numbers.filter((i) => i !== x);
  const amounts = others.filter((i) => /^(double|float|decimal)/.test(columns[i].type)); // An integer is often a key.
  return { x, ys: [...amounts, ...others].slice(0, 1), kind: x === rowNumber || isContinuous(columns[x]) ? "line" : "bar" };
}

// numberTicks returns about so many round numbers that cover a range, each with its label.
function numberTicks([low, high], wanted) {
  const rough = (high / wanted - low / wanted) || Math.abs(high) || 1;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((n) => n * power >= rough) ?? 10);
  const first = Math.floor(low / step);
  const size = Math.max(Math.abs(low), Math.abs(high));
  const notation = size >= 1e15 || (size && size < 1e-4) ? "scientific" : step >= 1e4 ? "compact" : "standard";
  const { format } = new Intl.NumberFormat("en", { notation, maximumSignificantDigits: 15, useGrouping: "min2" });
  const ticks = Array.from({ length: Math.min(Math.ceil(high / step) - first, 2 * wanted) + 1 }, (_, i) => (first + i) * step);
  return ticks.filter(Number.isFinite).map((at) => ({ at, label: format(at + 0) }));
}

// thin keeps the first, lowest, highest and last point in each column of pixels, which draws the same line as all would.
function thin(points) {
  const kept = [];
  for (let start = 0, end = 0; start < points.length; start = end) {
    let [lowest, highest] = [start, start];
    for (; end < points.length && Math.round(points[end][0]) === Math.round(points[start][0]); end++) {
      if (points[end][1] < points[lowest][1]) lowest = end;
      if (points[end][1] > points[highest][1]) highest = end;
    }
    for (const i of new Set([start, Math.min(lowest, highest), Math.max(lowest, highest), end - 1])) kept.push(points[i]);
  }
  return kept;
}

// line has a gap for each value that is not a finite number. A stretch of one point shows as a dot.
function line(points) {
  const stretches = [[]];
  for (const point of points) {
    if (Number.isFinite(point[1])) stretches.at(-1).push(point);
    else if (stretches.at(-1).length) stretches.push([]);
  }
  const draw = (stretch) => `M${thin(stretch).map(([x, y]) => `${x.toFixed(1)},${y.toFixed(1)}`).join("L")}h0`;
  return svg("path", { class: "line", d: stretches.filter((stretch) => stretch.length).map(draw).join("") });
}

// pointsOf returns the points to plot, from left to right, and words for what it leaves out.
function pointsOf({ columns, rows }, { kind, x, ys }) {
  const continuous = kind === "line" && x !== rowNumber && isContinuous(columns[x]);
  const taken = kind === "bar" ? rows.slice(0, maxBars) : rows;
  const all = taken.map((row, i) => ({
    row,
    label: x === rowNumber ? String(i + 1) : (row[x] ?? "NULL"),
    at: continuous ? position(columns[x], row[x]) : i,
    values: ys.map((y) => position(columns[y], row[y])),
  }));
  const points = all.filter(({ at }) => Number.isFinite(at)).sort((a, b) => a.at - b.at);
  const gaps = all.filter(({ at, values }) => ![at, ...values].every(Number.isFinite)).length;
  const omissions = [
    taken.length < rows.length && `Bars for only the first ${maxBars} rows.`,
    gaps && `Not drawn: NULL, NaN or infinity in ${count(gaps)} of the rows.`,
  ];
  return { points, numericAxis: continuous && columns[x].numeric, omissions: omissions.filter(Boolean).join(" ") };
}

// labelTicks labels as many points as there is room for.
function labelTicks(points, toX, width) {
  const longest = Math.min(extent(points.map(({ label }) => label.length))[1], 26);
  const band = width / points.length;
  const letters = band >= 8 * letterWidth ? Math.min(longest, Math.floor(band / letterWidth) - 1) : longest;
  const ticks = [];
  for (const { at, label } of points) {
    if (ticks.length && toX(at) - toX(ticks.at(-1).at) < (letters + (band > 20 ? 0.9 : 5)) * letterWidth) continue;
    ticks.push({ at, label: shorten(label, letters) });
  }
  return ticks;
}

// plot returns the picture's parts, and a function from a point's place on the axis to its pixel.
function plot({ points, numericAxis }, { kind, ys }, width, height) {
  const values = points.flatMap((point) => point.values).filter(Number.isFinite);
  const bottom = height - margin.bottom;
  const yTicks = numberTicks(extent(kind === "bar" ? values.concat(0) : values), Math.max(Math.floor(height / 50), 2));
  const left = Math.max(...yTicks.map(({ label }) => label.length)) * letterWidth + 20;
  const right = width - margin.right;
  const toY = scale(extent([...yTicks.map(({ at }) => at), ...extent(values)]), bottom, margin.top);
  const range = kind === "bar" ? [-0.5, points.length - 0.5] : [points[0].at, points.at(-1).at];
  const toX = scale(range, left, right);
  const xTicks = numericAxis
    ? numberTicks(range, Math.max(Math.floor(width / 130), 2)).filter(({ at }) => at >= range[0] && at <= range[1])
    : labelTicks(points, toX, right - left);
  const barWidth = Math.min(((right - left) / points.length) * 0.8, 90) / ys.length;
  const bar = (series) => ({ at, values: { [series]: value } }) => {
    if (!Number.isFinite(value)) return null;
    const x = toX(at) + (series - ys.length / 2) * barWidth;
    return svg("rect", { x, width: barWidth, y: Math.min(toY(value), toY(0)), height: Math.abs(toY(value) - toY(0)) });
  };
  const marks = (series) => (kind === "bar" ? points.map(bar(series)) : line(points.map((p) => [toX(p.at), toY(p.values[series])])));
  const xLabel = ({ at, label }) => {
    const half = (label.length * letterWidth) / 2;
    return toX(at) + half <= width + letterWidth && svg("text", { x: Math.max(toX(at), half), y: bottom + 18, "text-anchor": "middle" }, label);
  };
  const parts = [
    yTicks.map(({ at, label }) => [
      svg("line", { class: "rule", x1: left, x2: right, y1: toY(at), y2: toY(at) }),
      svg("text", { x: left - 8, y: toY(at) + 4, "text-anchor": "end" }, label),
    ]),
    xTicks.map(xLabel),
    ys.map((_, series) => svg("g", { class: `series series${series}` }, marks(series))),
  ];
  return { parts, toX };
}

// picture draws the chart at the size of its element. The pointer and the arrow keys read out a point's exact values.
function picture(columns, data, choice, readout) {
  const { points } = data;
  const names = choice.ys.map((y) => columns[y].name);
  const label = `A ${choice.kind} chart of ${names.join(", ")} by ${columns[choice.x]?.name ?? "row"}. Arrow keys read its values.`;
  const element = el("div", { class: "picture", tabindex: 0, role: "img", "aria-label": label });
  const marker = svg("line", { class: "marker", y1: margin.top, visibility: "hidden" });
  let [toX, current] = [null, -1];
  const read = (index) => {
    current = Math.max(0, Math.min(index, points.length - 1));
    const { at, label, row } = points[current];
    const place = { x1: toX(at), x2: toX(at), y2: element.clientHeight - margin.bottom, visibility: "visible" };
    for (const [name, value] of Object.entries(place)) marker.setAttribute(name, value);
    readout.textContent = [shorten(label, 60), ...choice.ys.map((y, i) => `${names[i]}: ${row[y] ?? "NULL"}`)].join(" · ");
  };
  element.onpointermove = ({ clientX }) => {
    if (!toX) return;
    const x = clientX - element.getBoundingClientRect().left;
    const next = points.findIndex(({ at }) => toX(at) >= x);
    if (next < 0) read(Infinity);
    else read(next > 0 && x - toX(points[next - 1].at) < toX(points[next].at) - x ? next - 1 : next);
  };
  element.onkeydown = (event) => {
    const index = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: Infinity }[event.key];
    if (index === undefined || event.altKey) return;
    event.preventDefault();
    read(index);
  };
  new ResizeObserver(() => {
    const { clientWidth: width, clientHeight: height } = element;
    if (!width) return;
    const drawn = plot(data, choice, width, height);
    toX = drawn.toX;
    marker.setAttribute("visibility", "hidden");
    element.replaceChildren(svg("svg", { width, height }, drawn.parts, marker));
  }).observe(element);
  return element;
}

// chart returns a chart with its controls, which change the choice in place.
export function chart(result, choice) {
  const { columns } = result;
  if (!columns.some((column) => column.numeric)) return el("p", { class: "empty" }, "A chart needs a column of numbers.");
  const [stage, readout, omissions] = [el("div", { class: "stage" }), el("span", { role: "status" }), el("span", { class: "caveat" })];
  const menu = (label, options, chosen, choose) =>
    el(
      "select",
      { "aria-label": label, onchange: (event) => (choose(event.target.value), draw()) },
      options.map(([value, name]) => el("option", { value, selected: value === chosen && "" }, name)),
    );
  const toggle = (y) => {
    choice.ys = choice.ys.includes(y) ? choice.ys.filter((other) => other !== y) : [...choice.ys, y].slice(-maxSeries);
    draw();
  };
  const toggles = columns.map((column, y) => column.numeric && el("button", { onclick: () => toggle(y) }, el("i"), column.name));
  function draw() {
    toggles.forEach((button, y) => {
      if (!button) return;
      button.ariaPressed = choice.ys.includes(y);
      button.firstChild.className = `series${choice.ys.indexOf(y)}`;
    });
    const data = pointsOf(result, choice);
    const drawable = data.points.some(({ values }) => values.some(Number.isFinite));
    const nothing = choice.ys.length ? "There are no numbers to draw." : "Choose a column to draw.";
    [readout.textContent, omissions.textContent] = ["", data.omissions];
    stage.replaceChildren(drawable ? picture(columns, data, choice, readout) : el("p", { class: "empty" }, nothing));
  }
  draw();
  const axes = [[rowNumber, "row number"], ...columns.map((column, i) => [i, column.name])];
  return el(
    "div",
    { class: "chart" },
    el(
      "div",
      { class: "row" },
      menu("Kind of chart", [["line", "Line"], ["bar", "Bars"]], choice.kind, (kind) => (choice.kind = kind)),
      "of",
      el("div", { class: "toggles", role: "group", "aria-label": "Columns to draw" }, toggles),
      "by",
      menu("Horizontal axis", axes, choice.x, (x) => (choice.x = Number(x))),
    ),
    stage,
    el("div", { class: "row readout" }, readout, omissions),
  );
}
