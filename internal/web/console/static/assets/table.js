// One table: its health, columns, history and files. It follows the table's commits, whoever makes them.

import { $, bytes, count, el, plural, problem, table } from "./dom.js";
import { runInEditor } from "./editor.js";
import { card } from "./facts.js";
import { freshness, loadViews, refreshButton } from "./freshness.js";
import { health } from "./health.js";
import { patch } from "./patch.js";
import { addView, tabOf } from "./route.js";
import { call, lakeChanged, onLakeChange } from "./session.js";
import { timeline } from "./timeline.js";

// A load is followed by a pause this many times as long, so that watching a large, busy table costs the server little.
const pauseFactor = 5;
// The hot cache and upkeep change a table's health without a commit.
const healthEveryMs = 5000;

function columns(all) {
  const notes = ({ key, notNull, comment }) => [key && "key", notNull && "not null", comment].filter(Boolean).join(" · ");
  const row = (c) => el("tr", {}, el("td", {}, c.name), el("td", { class: "type" }, c.type), el("td", { class: "muted" }, notes(c)));
  return card("Columns", all.length, el("table", { class: "columns" }, el("tbody", {}, all.map(row))));
}

function partitions({ partitions: all, filesError }) {
  if (filesError) return card("Files", "", problem(filesError));
  if (!all.length) return card("Files", "none yet");
  const [files, size, total, rows] = all[0].slice(5);
  const largest = Math.max(...all.map((partition) => partition[2]));
  const row = ([name, files, size, rows, sizes, ...rest]) => {
    const listed = sizes.split(",").map(Number);
    const unlisted = size - listed.reduce((sum, one) => sum + one);
    const pieces = [...listed.map((one) => [one, bytes(one)]), ...(unlisted > 0 ? [[unlisted, "smaller files"]] : [])];
    const bar = pieces.map(([one, title]) => el("i", { title, style: { flexGrow: one } }));
    return el(
      "tr",
      { "data-key": name },
      el("td", { class: "type" }, name ?? "not partitioned"),
      [count(files), count(rows), count(rest.at(-1)), bytes(size)].map((text) => el("td", { class: "number" }, text)),
      el("td", { class: "wide" }, el("div", { class: `bar ${files > 40 ? "dense" : ""}`, style: { width: `${(100 * size) / largest}%` } }, bar)),
    );
  };
  const names = ["Partition", "Files", "Rows", "Deleted", "Size", "A block for each file"];
  const headings = names.map((name, i) => el("th", { class: i % 5 ? "number" : "" }, name));
  const shown = total > all.length ? `; the largest ${all.length} of ${count(total)} partitions` : "";
  const summary = `${plural(rows, "row")} in ${plural(files, "data file")}, ${bytes(size)}${shown}`;
  return card("Files", summary, table(headings, all.map(row), { class: "partitions" }));
}

// What is known of the table in the address.
let shown = null;

function draw() {
  const { schema, name, entry, found, view, error } = shown;
  const title = el("h2", {}, `${schema}.${name}`);
  if (!found) return patch($("table"), title, error ? problem(error) : el("p", { class: "muted" }, "Loading…"));
  const preview = (version) => runInEditor(`FROM ${found.name}${version ? ` AT (VERSION => ${version})` : ""} LIMIT 100`);
  const history = ({ snapshots, refs }) =>
    card("Snapshots", snapshots.length < 200 ? snapshots.length : "the latest 200", timeline(snapshots, refs, preview));
  const showRows = el("button", { class: "primary", onclick: () => preview() }, "Show rows");
  patch(
    $("table"),
    el("div", { class: "row" }, title, view && refreshButton(view, draw), showRows),
    view && card("Materialized view", "", freshness(view)),
    !entry.view && health(shown.health),
    el("div", { class: "cards" }, columns(found.columns), !entry.view && history(found)),
    !entry.view && partitions(found),
    card("Definition", "", el("pre", {}, found.definition)),
  );
}

async function loadHealth(state) {
  const started = performance.now();
  Object.assign(state, { healthAt: Infinity, healthIsStale: false });
  state.health = await call("health", state.entry).catch(({ message }) => ({ error: message }));
  state.healthAt = performance.now() + pauseFactor * (performance.now() - started);
  if (state === shown) draw();
}

async function loadTable(state) {
  const started = performance.now();
  const { schema, name } = state;
  state.isStale = false;
  const { tables } = await call("tables");
  const entry = tables.find((table) => table.schema === schema && table.table === name) ?? { schema, table: name };
  state.entry = entry;
  state.version = await call("version", entry);
  Object.assign(state, { found: await call("table", entry), error: null, healthIsStale: true });
  state.tableAt = performance.now() + pauseFactor * (performance.now() - started);
}

// In a transaction the version is null, and only the tab's own statements cause a load.
async function update(state) {
  const hasChanged = async () => performance.now() > state.tableAt && (await call("version", state.entry)) !== state.version;
  const mustLoad = state.isStale || (await hasChanged());
  const wasMissing = Boolean(state.error);
  if (mustLoad) await loadTable(state);
  if (wasMissing && state.found) lakeChanged(); // The tree lacks it too.
  if (!state.found) return;
  const mayPoll = state.version !== null;
  const healthIsDue = performance.now() > state.healthAt + (state.healthIsStale ? 0 : mayPoll ? healthEveryMs : Infinity);
  if (!state.entry.view && healthIsDue) loadHealth(state);
  if (mustLoad || mayPoll) state.view = state.found.materialized && (await loadViews(state.entry))[0];
}

async function refresh() {
  const state = shown;
  if (!state || state.isLoading) return;
  state.isLoading = true;
  try {
    await update(state);
  } catch (error) {
    const wasDropped = error.status === 404 && Boolean(state.found);
    const message = wasDropped ? "It has been dropped or renamed." : error.message;
    if (wasDropped || error.status !== 404 || !state.error) state.error = message;
    Object.assign(state, { found: null, health: null, isStale: error.status !== 404 });
    if (state.version !== null) state.version = "";
    if (wasDropped) lakeChanged();
  }
  state.isLoading = false;
  if (state === shown) draw();
}

function show(schema = "", name = "") {
  Object.assign(tabOf("table"), { hidden: false, textContent: name || "Table" });
  shown = { schema, name, isStale: true, tableAt: 0, healthAt: 0 };
  $("table").replaceChildren(); // The listeners of one table's buttons must not serve the next.
  draw();
}

addView("table", { show, refresh });
onLakeChange(() => {
  if (shown) shown.isStale = true;
  if (!$("table").hidden) refresh();
});
