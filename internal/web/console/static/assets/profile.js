// Where a statement's time went, and which files it read.

import { bytes, count, duration, el, plural } from "./dom.js";
import { call } from "./session.js";

const phases = ["queued", "planning", "running", "committing"];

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

const uses = { read: "read", counted: "counted from metadata", pruned: "pruned" };

// The squares of the scans that were shown last, since the Queries view draws a running statement each second.
const asked = new Map();

function squaresOf(query, scan) {
  const key = `${query.id}/${scan}`;
  if (!asked.has(key)) asked.set(key, call("squares", { id: query.id, scan }).catch(() => [])); // The bar says the same without names.
  if (asked.size > 100) asked.delete(asked.keys().next().value);
  return asked.get(key);
}

function describe({ path, partition, files, read, counted }) {
  const name = [partition, path.split("/").at(-1)].filter(Boolean).join(" · ");
  const use = read ? "read" : counted ? "counted" : "pruned";
  if (files === 1) return { use, words: `${name}: ${uses[use]}` };
  return { use, words: `${name} and ${count(files - 1)} more: ${count(read)} read, ${count(counted)} counted, ${count(files - read - counted)} pruned` };
}

// squares shows each one's name when it is pointed at, or reached with the arrow keys.
function squares(all) {
  const described = all.map(describe);
  const name = el("p", { class: "file-name", "aria-live": "polite" }, all[0].files > 1 ? `A square is ${count(all[0].files)} files.` : "");
  let at = -1;
  const choose = (i) => {
    drawn.children[at]?.classList.remove("pointed");
    at = Math.max(0, Math.min(i, all.length - 1));
    drawn.children[at].classList.add("pointed");
    name.textContent = described[at].words;
  };
  const onkeydown = (event) => {
    const next = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: all.length }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    choose(next);
  };
  const drawn = el(
    "div",
    { class: "squares", tabindex: 0, role: "group", "aria-label": "The table's files. The arrow keys move between them.", onkeydown },
    described.map(({ use, words }, i) => el("i", { class: use, title: words, onpointerenter: () => choose(i) })),
  );
  return [drawn, name];
}

function files(query, scan, index) {
  const shares = { read: scan.filesRead, counted: scan.filesCounted, pruned: scan.files - scan.filesRead - scan.filesCounted };
  const present = Object.keys(uses).filter((use) => shares[use] > 0);
  const bar = el("div", { class: "bar" }, present.map((use) => el("i", { class: use, style: { flexGrow: shares[use] } })));
  const legend = el("div", { class: "legend" }, present.map((use) => el("span", {}, el("i", { class: use }), `${count(shares[use])} ${uses[use]}`)));
  squaresOf(query, index).then((all) => {
    if (!all.length) return;
    const [drawn, name] = squares(all);
    bar.replaceWith(drawn);
    legend.after(name);
  });
  const summary = `${count(scan.filesRead)} of ${plural(scan.files, "file")} read, ${bytes(scan.bytesRead)} of ${bytes(scan.bytes)}`;
  return el("figure", { class: "files" }, el("figcaption", {}, el("strong", {}, scan.table), " ", summary), bar, legend);
}

export const profile = (query) => el("div", { class: "profile" }, timeByPhase(query), query.scans.map((scan, i) => files(query, scan, i)));
