// A summary of each column: of the rows that the page holds, or by a query of all rows.

import { count, el, svg, table } from "./dom.js";
import { compare, isFloat, isInstant, keyOf, position } from "./values.js";

const [bins, commonValues, meanDigits] = [20, 3, 4];

// exactMean divides the sum of integers or decimals, and rounds it to four more places than they have.
function exactMean(counts, total) {
  let [sum, scale] = [0n, 0];
  for (const [text, times] of counts) {
    sum += BigInt(text.replace(".", "")) * BigInt(times);
    scale = text.split(".")[1]?.length ?? 0;
  }
  return divide(sum, scale, total);
}

function divide(sum, scale, total) {
  const twice = ((sum < 0n ? -sum : sum) * 10n ** BigInt(meanDigits) * 2n) / BigInt(total);
  const digits = String((twice + 1n) / 2n).padStart(scale + meanDigits + 1, "0");
  const point = digits.length - scale - meanDigits;
  return `${sum < 0n && twice > 0n ? "-" : ""}${digits.slice(0, point)}.${digits.slice(point)}`.replace(/\.?0*$/, "");
}

function floatMean(column, counts, total) {
  let mean = 0;
  for (const [text, times] of counts) mean += position(column, text) * (times / total);
  return String(Number(mean.toPrecision(10)));
}

function histogram(column, counts) {
  const points = Array.from(counts, ([text, times]) => [position(column, text), times]).filter(([at]) => Number.isFinite(at));
  const [low, high] = points.reduce(([low, high], [at]) => [Math.min(low, at), Math.max(high, at)], [Infinity, -Infinity]);
  if (!(high > low) || !Number.isFinite(high - low)) return null;
  // Whole numbers and days get ranges of a whole width, or some ranges would hold more of them than others, or none.
  const unit = column.type === "date" ? 86_400_000 : column.numeric && points.every(([at]) => Number.isSafeInteger(at)) ? 1 : 0;
  const width = unit ? Math.ceil(((high - low) / unit + 1) / bins) * unit : (high - low) / bins;
  const heights = Array(unit ? Math.floor((high - low) / width) + 1 : bins).fill(0);
  for (const [at, times] of points) heights[Math.min(Math.floor((at - low) / width), heights.length - 1)] += times;
  const step = (bins * 8) / heights.length;
  const tallest = Math.max(...heights);
  const bar = (rows, i) => {
    const height = Math.max((rows / tallest) * 22, 1);
    return rows > 0 && svg("rect", { x: i * step, y: 22 - height, width: step - 1, height }, svg("title", {}, `${count(rows)} rows`));
  };
  const label = `Rows in ${heights.length} equal ranges: ${heights.join(", ")}`;
  return svg("svg", { class: "histogram", width: bins * 8, height: 22, role: "img", "aria-label": label }, heights.map(bar));
}

function mostCommon(counts) {
  const repeated = [...counts].filter(([, times]) => times > 1).sort((a, b) => b[1] - a[1]);
  const chip = ([text, times]) => el("span", { class: "common" }, el("span", {}, text.slice(0, 60)), el("small", {}, count(times)));
  return repeated.slice(0, commonValues).map(chip);
}

// summarize returns the figures of one column of the rows that the page holds.
export function summarize({ columns, rows }, index) {
  const column = columns[index];
  const counts = new Map();
  let filled = 0;
  for (const { [index]: text } of rows) {
    if (text === null) continue;
    counts.set(text, (counts.get(text) ?? 0) + 1);
    filled++;
  }
  const figures = { rows: rows.length, nulls: rows.length - filled, distinct: column.cut ? null : counts.size };
  const toKey = keyOf(column);
  if (toKey) {
    let least, greatest;
    const keys = new Set(); // Two texts can be one value, as are 0 and -0, or 1 day and 24 hours.
    for (const text of counts.keys()) {
      const key = toKey(text);
      if (isFloat(column) || column.type === "interval") figures.distinct = keys.add(key).size;
      if (least === undefined || compare(key, least) < 0) [least, figures.min] = [key, text];
      if (greatest === undefined || compare(key, greatest) > 0) [greatest, figures.max] = [key, text];
    }
  }
  if (column.numeric && filled) figures.mean = isFloat(column) ? floatMean(column, counts, filled) : exactMean(counts, filled);
  figures.spread = ((column.numeric || isInstant(column)) && histogram(column, counts)) || mostCommon(counts);
  return figures;
}

// Integers and decimals of up to 20 digits are added exactly. A sum of longer ones could overflow.
const addsExactly = (column) => column.numeric && !isFloat(column) && !(/^decimal\((\d+)/.exec(column.type)?.[1] > 20);

// summarySQL lists the aggregates of columns named c0, c1 and so on. readSummary takes the row that they give.
export function summarySQL(columns) {
  const mean = (column, i) => (addsExactly(column) ? `sum(c${i})` : column.numeric ? `avg(c${i})` : "NULL");
  const figures = (column, i) => `count(*) - count(c${i}), count(DISTINCT c${i}), min(c${i}), max(c${i}), ${mean(column, i)}`;
  return `count(*), ${columns.map(figures).join(", ")}`;
}

export function readSummary(columns, [rows, ...values]) {
  return columns.map((column, i) => {
    const [nulls, distinct, min, max, added] = values.slice(i * 5, i * 5 + 5);
    const figures = { rows, nulls, distinct, min, max };
    if (added === null) return figures;
    if (!addsExactly(column)) return { ...figures, mean: floatMean(column, [[added, 1]], 1) };
    return { ...figures, mean: divide(BigInt(added.replace(".", "")), added.split(".")[1]?.length ?? 0, rows - nulls) };
  });
}

function share(nulls, rows) {
  const percent = (100 * nulls) / rows;
  return percent > 0 && el("small", {}, percent < 1 ? "<1%" : `${Math.floor(percent)}%`);
}

// summaryTable draws the figures that figuresOf gives for each column's index. It lets the page breathe between columns.
export function summaryTable(columns, figuresOf, withSpread) {
  const headings = ["Column", "NULLs", "Distinct", "Least", "Greatest", "Mean", ...(withSpread ? ["Values"] : [])];
  const element = table(
    headings.map((name, i) => el("th", { scope: "col", class: [1, 2, 5].includes(i) && "number" }, name)),
    [],
    { class: "summary", "aria-busy": "true" },
  );
  const value = (text, column) => el("td", { class: !column.numeric && "text", title: text?.slice(0, 1000) }, text?.slice(0, 200));
  (async () => {
    let rested = performance.now();
    for (const [i, column] of columns.entries()) {
      const { rows, nulls, distinct, min, max, mean, spread } = figuresOf(i);
      const cells = [
        el("th", { scope: "row", title: column.name }, column.name, el("small", {}, column.type)),
        el("td", { class: "number" }, count(nulls), share(nulls, rows)),
        el("td", { class: "number" }, distinct !== null && count(distinct)),
        value(min, column),
        value(max, column),
        el("td", { class: "number" }, mean),
        withSpread && el("td", { class: "spread" }, spread),
      ];
      element.tBodies[0].append(el("tr", {}, cells));
      if (performance.now() - rested < 30) continue;
      await new Promise((wake) => setTimeout(wake));
      if (!element.isConnected) return;
      rested = performance.now();
    }
    element.ariaBusy = null;
  })();
  return element;
}
