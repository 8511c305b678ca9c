// Where a statement's time went, and which files it read.

import { bytes, count, duration, el, plural } from "./dom.js";

const phases = ["queued", "planning", "running", "committing"];
const mostSquares = 240;

export const totalTime = (query) => phases.reduce((sum, phase) => sum + query.phases[phase], 0);

function timeByPhase(query) {
  const spent = phases.filter((phase) => query.phases[phase] >= 0.05);
  return el(
    "figure",
    { class: "phases" },
    el("figcaption", {}, el("strong", {}, "Time"), " ", duration(totalTime(query))),
    el("div", { class: "bar" }, spent.map((phase) => el("i", { class: phase, style: { flexGrow: query.phases[phase] * 1000 } }))),
    el("div", { class: "legend" }, spent.map((phase) => el("span", {}, el("i", { class: phase }), `${phase} ${duration(query.phases[phase])}`))),
  );
}

function files(scan) {
  const each = Math.ceil(Math.max(scan.files, 1) / mostSquares);
  const squares = Array.from({ length: Math.ceil(scan.files / each) }, (_, i) => el("i", { class: i * each < scan.filesRead ? "read" : "pruned" }));
  const summary = `${count(scan.filesRead)} of ${plural(scan.files, "file")} read, ${bytes(scan.bytesRead)} of ${bytes(scan.bytes)}`;
  return el(
    "figure",
    { class: "files" },
    el("figcaption", {}, el("strong", {}, scan.table), " ", summary),
    el("div", { class: "squares", role: "img", "aria-label": summary }, squares),
    el(
      "div",
      { class: "legend" },
      el("span", {}, el("i", { class: "read" }), "read"),
      el("span", {}, el("i", { class: "pruned" }), "pruned"),
      each > 1 && el("span", {}, `a square is ${count(each)} files`),
    ),
  );
}

export const profile = (query) => el("div", { class: "profile" }, timeByPhase(query), query.scans.map(files));
