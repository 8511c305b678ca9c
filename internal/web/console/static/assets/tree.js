// The schemas, their tables, and the columns of those that are open. The arrow keys move, open and close.

import { $, el, plural, problem } from "./dom.js";
import { patch } from "./patch.js";
import { go } from "./route.js";
import { call, onLakeChange } from "./session.js";

const mostPerSchema = 500;
const closed = new Set();
// By a table's key: its columns or an error, or neither while they load.
const opened = new Map();
let lake = { schemas: [], tables: [] };

const keyOf = ({ schema, table, temporary }) => JSON.stringify([schema, table, temporary]);

async function loadColumns(table) {
  const state = { ...opened.get(keyOf(table)) };
  opened.set(keyOf(table), state);
  draw();
  Object.assign(state, await call("columns", table).then((columns) => ({ columns, error: null }), (error) => ({ error: error.message })));
  draw();
}

function toggle(table) {
  if (opened.delete(keyOf(table))) draw();
  else loadColumns(table);
}

function columnList(table, { columns, error }) {
  if (error || !columns) return el("p", { class: error ? "error" : "muted" }, error ?? "Loading…");
  const item = ({ name, type, key, comment }) => {
    const title = [`${name} ${type}`, key && "key", comment].filter(Boolean).join(" · ");
    return el("li", { tabindex: -1, title }, el("span", { class: key && "key" }, name), " ", el("small", {}, type));
  };
  return el("ul", { "aria-label": `Columns of ${table.table}` }, columns.map(item));
}

function entry(table) {
  const state = opened.get(keyOf(table));
  const mark = (table.view || table.materialized) && el("small", {}, table.view ? "view" : "materialized");
  const attributes = { title: table.table, "aria-expanded": String(Boolean(state)), "aria-description": "The right arrow lists its columns" };
  return el(
    "div",
    { class: "entry", "data-key": keyOf(table) },
    el("span", { class: "expander", "aria-hidden": "true", onclick: () => toggle(table) }),
    el("button", { ...attributes, onclick: () => go("table", table.schema, table.table) }, table.table, mark),
    state && columnList(table, state),
  );
}

function draw() {
  const wanted = $("filter").value.toLowerCase();
  const bySchema = new Map(lake.schemas.map((name) => [name, []]));
  for (const table of lake.tables.filter((t) => `${t.schema}.${t.table}`.toLowerCase().includes(wanted))) {
    if (!bySchema.has(table.schema)) bySchema.set(table.schema, []);
    bySchema.get(table.schema).push(table);
  }
  const branch = ([name, tables]) =>
    el(
      "details",
      { "data-key": name, open: (Boolean(wanted) || !closed.has(name)) && "", ontoggle: ({ target }) => closed[target.open ? "delete" : "add"](name) },
      el("summary", {}, name, el("small", {}, tables.length)),
      tables.slice(0, mostPerSchema).map(entry),
      tables.length > mostPerSchema && el("p", { class: "muted" }, `Search to see the other ${plural(tables.length - mostPerSchema, "table")}.`),
    );
  const branches = [...bySchema].filter(([, tables]) => tables.length || !wanted).map(branch);
  const hint = lake.tables.length ? !branches.length && "No table matches." : "No tables yet. Drop a file on this page, or create one in SQL.";
  patch($("tree"), branches, hint && el("p", { class: "muted" }, hint));
}

const stops = () => [...$("tree").querySelectorAll("summary, [open] button, [open] li")];

function onkeydown(event) {
  const { target, key } = event;
  const all = stops();
  const at = all.indexOf(target);
  const isSchema = target.matches("summary");
  const isOpen = isSchema ? target.parentNode.open : target.ariaExpanded === "true";
  const flip = () => (isSchema ? target : target.previousSibling).click();
  const parent = () => (target.matches("li") ? target.closest(".entry").querySelector("button") : target.closest("details").firstChild);
  const act = {
    ArrowDown: () => all[at + 1]?.focus(),
    ArrowUp: () => (all[at - 1] ?? $("filter")).focus(),
    Home: () => all[0].focus(),
    End: () => all.at(-1).focus(),
    ArrowRight: () => (isOpen ? all[at + 1]?.focus() : target.matches("li") || flip()),
    ArrowLeft: () => (isOpen ? flip() : parent().focus()),
  }[key];
  if (!act || at < 0 || event.altKey || event.metaKey) return;
  event.preventDefault();
  act();
}

let latest;

async function loadTree() {
  const turn = (latest = {});
  const found = await call("tables").catch((error) => error);
  if (turn !== latest) return;
  if (found instanceof Error) return patch($("tree"), problem(found.message));
  lake = found;
  draw();
  for (const table of lake.tables) if (opened.has(keyOf(table))) await loadColumns(table);
}

$("filter").oninput = draw;
$("filter").onkeydown = (event) => {
  if (event.key !== "ArrowDown") return;
  event.preventDefault();
  stops()[0]?.focus();
};
$("tree").onkeydown = onkeydown;
$("refresh").onclick = loadTree;
onLakeChange(loadTree);
loadTree();
