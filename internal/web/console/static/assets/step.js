// The box of one step of a flow, and the same in words.

import { count, duration, svg } from "./dom.js";
import { boxWidth } from "./layout.js";

const padding = 10;
const inner = boxWidth - 2 * padding;
const right = { x: boxWidth - padding, "text-anchor": "end" };
const fonts = { name: "600 13px system-ui, sans-serif", value: "13px system-ui, sans-serif", small: "11px system-ui, sans-serif" };
const ruler = new OffscreenCanvas(1, 1).getContext("2d");

const figureRows = [
  { rows_in: "rows in", rows_out: "rows out" },
  { rows_inserted: "inserted", rows_updated: "updated", rows_deleted: "deleted" },
  { pass: "PASS", warn: "WARN", fail: "FAIL" },
];

const figuresOf = (step) =>
  figureRows.map((row) => Object.entries(row).filter(([key]) => key in step).map(([key, label]) => ({ key, label, value: count(step[key]) })));

export const time = (ms) => (Number(ms) < 1000 ? `${Number(ms) || "<1"} ms` : duration(Number(ms)));

const widthOf = (words, font) => Object.assign(ruler, { font }).measureText(words).width;

// shorten cuts out the middle, since names often differ only at the end.
function shorten(words, font, room) {
  if (widthOf(words, font) <= room) return words;
  const letters = [...words];
  for (let kept = Math.min(letters.length >> 1, 30); kept > 0; kept--) {
    const short = `${letters.slice(0, kept).join("")}…${letters.slice(-kept).join("")}`;
    if (widthOf(short, font) <= room) return short;
  }
  return "…";
}

// drawStep takes the step's state in a word, and the other steps of its statement. Long figures get a line each, and are never cut.
export function drawStep(step, state, fusedWith) {
  const parts = [];
  let y = 20;
  const write = (words, name, font, place) => parts.push(svg("text", { class: name, x: padding, y, ...place, style: { font } }, words));
  write(shorten(step.step, fonts.name, inner), "name", fonts.name);
  y += 16;
  const tag = step.problem ? "error" : state || step.note || (fusedWith.length ? "fused" : "");
  write(shorten(step.kind, fonts.small, inner - widthOf(` ${tag}`, fonts.small)), "kind", fonts.small);
  if (tag) write(tag, { failed: "fail", error: "fail", fused: "shared" }[tag] ?? (step.note ? "note" : "label"), fonts.small, right);
  if (step.source) {
    y += 15;
    write(`← ${shorten(step.source, fonts.small, inner - widthOf("← ", fonts.small))}`, "source", fonts.small);
  }
  if (step.target) {
    y += 15;
    write(`→ ${shorten(step.target, fonts.small, inner - widthOf("→ ", fonts.small))}`, "target", fonts.small);
  }
  const rule = () => parts.push(svg("line", { x1: padding, x2: boxWidth - padding, y1: (y += 8), y2: y }));
  const rows = figuresOf(step).filter((row) => row.length);
  if (rows.length) rule();
  for (const row of rows) {
    const cell = (inner + 4) / Math.max(row.length, 2);
    const abreast = row.every(({ value }) => widthOf(value, fonts.value) + 6 <= cell);
    if (abreast) y += 31;
    row.forEach(({ key, label, value }, i) => {
      if (!abreast) y += 17;
      const x = abreast ? padding + i * cell : padding;
      write(value, value === "0" ? "zero" : key, fonts.value, abreast ? { x, y: y - 13 } : right);
      write(label, "label", fonts.small, { x });
    });
  }
  if (step.statement) {
    rule();
    y += 15;
    const tone = fusedWith.length ? "shared" : "time";
    write(`statement ${step.statement}`, tone, fonts.small);
    write(time(step.ms), tone, fonts.small, right);
  }
  const height = y + 9;
  return { height, parts: [svg("rect", { width: boxWidth, height, rx: 8 }), parts] };
}

export function describeStep(step, state, fusedWith) {
  const figures = figuresOf(step).flat().map(({ label, value }) => `${value} ${label}`);
  const shared = fusedWith.length ? `, shared with ${fusedWith.map((other) => other.step).join(", ")}` : "";
  return [
    `${step.step}: ${step.kind}`,
    step.problem ?? state,
    step.note,
    step.source && `takes ${step.source}`,
    step.inputs.length && `reads ${step.inputs.join(", ")}`,
    step.target && `writes ${step.target}`,
    figures.join(", "),
    step.statement && `statement ${step.statement} took ${time(step.ms)}${shared}`,
  ].filter(Boolean).join(" · ");
}
