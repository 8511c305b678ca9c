// The materialized views and their sources, as a graph. It is one stop for the Tab key, and the arrow keys move within it.

import { $, count, el, plural, problem, svg } from "./dom.js";
import { card } from "./facts.js";
import { errorOf, freshness, keyOf, lagOf, loadViews, refreshButton } from "./freshness.js";
import { boxWidth, layOut, pathOf } from "./layout.js";
import { patch } from "./patch.js";
import { addView, address, noteAddress } from "./route.js";
import { onLakeChange } from "./session.js";

const [viewHeight, sourceHeight] = [58, 34];

let views = null;
let boxes = [];
let chosenKey = null;
let failure = null;

// A source is known only by its label, such as main.orders.
function boxesOf(all) {
  const box = (label, view) => ({ label, view, key: view?.key ?? label, height: view ? viewHeight : sourceHeight, inputs: [], readers: [] });
  const made = all.map((view) => box(`${view.schema_name}.${view.view_name}`, view));
  const byLabel = new Map(made.map((one) => [one.label, one]));
  for (const reader of [...made]) {
    for (const label of reader.view.sources) {
      if (!byLabel.has(label)) made.push(byLabel.set(label, box(label)).get(label));
      reader.inputs.push(byLabel.get(label));
      byLabel.get(label).readers.push(reader);
    }
  }
  return made;
}

const chosenBox = () => boxes.find((box) => box.key === chosenKey) ?? boxes.find((box) => errorOf(box.view ?? {})) ?? boxes[0];

function choose(key) {
  const { view } = boxes.find((box) => box.key === key);
  chosenKey = key;
  noteAddress("views", view.schema_name, view.view_name);
  draw();
  $("views").querySelector(".node[aria-pressed=true]").focus();
}

// Left and right follow an edge. Up and down go through all views, column by column.
function move(event) {
  const from = chosenBox();
  const order = boxes.filter((box) => box.view).sort((a, b) => a.x - b.x || a.y - b.y);
  const candidates = {
    ArrowLeft: from.inputs, ArrowRight: from.readers, Home: order, End: order.slice(-1),
    ArrowUp: [order[order.indexOf(from) - 1]], ArrowDown: [order[order.indexOf(from) + 1]],
  }[event.key];
  if (!candidates || event.altKey || event.metaKey) return;
  event.preventDefault();
  choose((candidates.find((box) => box?.view) ?? from).key);
}

function node({ label, view, key, x, y, height }, chosen) {
  const style = { left: `${x}px`, top: `${y - height / 2}px`, width: `${boxWidth}px`, height: `${height}px` };
  if (!view) return el("div", { class: "node source", "data-key": key, title: label, style }, el("span", {}, label));
  const isBehind = Number(view.lag_seconds) > 0;
  const lag = isBehind ? `${lagOf(view)} behind` : lagOf(view);
  const [tone, state] = errorOf(view) ? ["failed", `failed, ${lag}`] : [isBehind ? "behind" : "fresh", lag];
  const isChosen = key === chosen.key;
  const attributes = { class: `node ${tone}`, "data-key": key, title: label, style, "aria-pressed": String(isChosen), tabindex: isChosen ? 0 : -1 };
  return el("button", { ...attributes, onclick: () => choose(key), onkeydown: move }, el("b", {}, label), el("span", { class: "state" }, state));
}

function graph() {
  boxes = boxesOf(views);
  const { edges, width, height } = layOut(boxes);
  const chosen = chosenBox();
  chosenKey ??= chosen.key; // A later failure must not change the view that Refresh is for.
  const line = (edge) => svg("path", { class: [edge.from, edge.to].includes(chosen) ? "link near" : "link", d: pathOf(edge), "marker-end": "url(#view-arrow)" });
  const head = { id: "view-arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 8, markerHeight: 8, markerUnits: "userSpaceOnUse" };
  return el(
    "div",
    { class: "view-graph", role: "group", "aria-label": "Materialized views and their sources" },
    el(
      "div",
      { style: { width: `${width}px`, height: `${height}px` } },
      svg("svg", { width, height, "aria-hidden": "true" }, svg("marker", head, svg("path", { d: "M0 0L8 4L0 8Z" })), edges.map(line)),
      boxes.map((box) => node(box, chosen)),
    ),
  );
}

function details({ label, view }) {
  const link = el("a", { href: address("table", view.schema_name, view.view_name), title: "Open its columns, health and snapshots" }, label);
  return el("article", {}, el("div", { class: "row" }, el("h3", {}, link), refreshButton(view, draw)), freshness(view));
}

function draw() {
  if (failure) return patch($("views"), problem(failure));
  if (!views) return;
  if (!views.length) {
    const example = "CREATE MATERIALIZED VIEW revenue WITH ('target_lag' = '1 minute') AS\nSELECT day, sum(amount) AS total FROM orders GROUP BY day;";
    return patch($("views"), card("No materialized views yet", "", el("p", {}, "One stores a query's result, and keeps it fresh:"), el("pre", {}, example)));
  }
  const { total } = views[0];
  const failed = views.filter(errorOf).length;
  const notes = [total > views.length ? `the first ${views.length} of ${count(total)}` : plural(total, "view"), failed && `${failed} failed`];
  patch($("views"), el("h2", {}, "Materialized views", el("small", {}, notes.filter(Boolean).join(", "))), graph(), details(chosenBox()));
}

let latest;

async function refresh() {
  const turn = (latest = {});
  const found = await loadViews().catch((error) => error);
  if (turn !== latest) return;
  [views, failure] = found instanceof Error ? [null, found.message] : [found, null];
  const isFirst = !$("views").querySelector(".node");
  draw();
  if (isFirst) $("views").querySelector(".node[aria-pressed=true]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

function show(schema, name) {
  chosenKey = name === undefined ? null : keyOf(schema, name);
  draw();
}

addView("views", { show, refresh });
onLakeChange(() => $("views").hidden || refresh());
