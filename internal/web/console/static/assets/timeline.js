// Snapshots, newest first, with a lane for each line of descent.

import { count, el, plural, svg } from "./dom.js";
import { instant } from "./facts.js";

const laneWidth = 16;
const rowHeight = 30;

// childrenFirst mends the order of snapshots made within one millisecond.
function childrenFirst(snapshots) {
  const children = Map.groupBy(snapshots, (snapshot) => snapshot.parent);
  const ordered = new Set();
  const place = (snapshot) => {
    if (ordered.has(snapshot)) return;
    (children.get(snapshot.id) ?? []).forEach(place);
    ordered.add(snapshot);
  };
  snapshots.forEach(place);
  return [...ordered];
}

// assignLanes gives main the first. Any other line takes the first lane that is free down to its fork.
function assignLanes(snapshots, head) {
  const byId = new Map(snapshots.map((snapshot, row) => [snapshot.id, Object.assign(snapshot, { row })]));
  const busyUntil = [Infinity];
  const follow = (from, lane) => {
    let last = from;
    for (let s = from; s && s.lane === undefined; s = byId.get(s.parent)) last = Object.assign(s, { lane });
    return (byId.get(last.parent) ?? last).row;
  };
  if (byId.has(head)) follow(byId.get(head), 0);
  for (const snapshot of snapshots.filter((s) => s.lane === undefined)) {
    if (snapshot.lane !== undefined) continue;
    const free = busyUntil.findIndex((row) => row < snapshot.row);
    const lane = free < 0 ? busyUntil.length : free;
    busyUntil[lane] = follow(snapshot, lane);
  }
  return { byId, lanes: busyUntil.length };
}

function graph(snapshots, byId, lanes) {
  const x = (s) => (s.lane + 0.5) * laneWidth;
  const y = (s) => (s.row + 0.5) * rowHeight;
  const colour = (s) => `lane${s.lane && 1 + ((s.lane - 1) % 3)}`;
  const line = (s, parent) => svg("path", { class: colour(s), d: `M${x(s)} ${y(s)}V${y(parent) - rowHeight / 2}Q${x(s)} ${y(parent)} ${x(parent)} ${y(parent)}` });
  return svg(
    "svg",
    { width: lanes * laneWidth, height: snapshots.length * rowHeight, "aria-hidden": "true" },
    snapshots.filter((s) => byId.has(s.parent)).map((s) => line(s, byId.get(s.parent))),
    snapshots.map((s) => svg("circle", { class: colour(s), cx: x(s), cy: y(s), r: 4 })),
  );
}

export function timeline(rows, refs, preview) {
  if (!rows.length) return el("p", { class: "muted" }, "Nothing has been written yet.");
  const snapshots = childrenFirst(rows.map(([id, parent, at, operation, added, deleted, keys]) => ({ id, parent, at, operation, added, deleted, keys })));
  const { byId, lanes } = assignLanes(snapshots, refs.find(([name]) => name === "main")?.[2]);
  const label = ([name, type]) => el("span", { class: `ref ${type.toLowerCase()}`, title: type.toLowerCase() }, name);
  const change = (sign, digits) => /^\d+$/.test(digits) && digits !== "0" && `${sign}${count(digits)} `;
  const entry = (s) =>
    el(
      "li",
      { "data-key": s.id, style: { height: `${rowHeight}px` } },
      el("time", {}, instant(s.at)),
      el("button", { title: "Show the rows of this snapshot", onclick: () => preview(s.id) }, s.id),
      el("span", {}, s.operation),
      el("span", { class: "muted" }, change("+", s.added), change("−", s.deleted), change("", s.keys) && `−${plural(s.keys, "key")}`),
      refs.filter((ref) => ref[2] === s.id).map(label),
    );
  const older = refs.filter((ref) => !byId.has(ref[2]));
  return [
    el("div", { class: "timeline" }, graph(snapshots, byId, lanes), el("ol", {}, snapshots.map(entry))),
    older.length > 0 && el("p", { class: "muted" }, "On older snapshots: ", older.map(label)),
  ];
}
