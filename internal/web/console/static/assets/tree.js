// The schemas and their tables.

import { $, el, plural, problem } from "./dom.js";
import { go } from "./route.js";
import { call, onLakeChange } from "./session.js";

const mostPerSchema = 500;
const closed = new Set();
let lake = { schemas: [], tables: [] };

function draw() {
  const wanted = $("filter").value.toLowerCase();
  const bySchema = new Map(lake.schemas.map((name) => [name, []]));
  for (const table of lake.tables.filter((t) => `${t.schema}.${t.table}`.toLowerCase().includes(wanted))) {
    if (!bySchema.has(table.schema)) bySchema.set(table.schema, []);
    bySchema.get(table.schema).push(table);
  }
  const mark = ({ view, materialized }) => (view || materialized) && el("small", {}, view ? "view" : "materialized");
  const entry = (table) => el("button", { title: table.table, onclick: () => go("table", table.schema, table.table) }, table.table, mark(table));
  const branch = ([name, tables]) =>
    el(
      "details",
      { open: Boolean(wanted) || !closed.has(name), ontoggle: ({ target }) => (target.open ? closed.delete(name) : closed.add(name)) },
      el("summary", {}, name, el("small", {}, tables.length)),
      tables.slice(0, mostPerSchema).map(entry),
      tables.length > mostPerSchema && el("p", { class: "muted" }, `Search to see the other ${plural(tables.length - mostPerSchema, "table")}.`),
    );
  $("tree").replaceChildren(...[...bySchema].filter(([, tables]) => tables.length || !wanted).map(branch));
  if (!lake.tables.length) {
    $("tree").append(el("p", { class: "muted" }, "No tables yet. Create one in SQL, or run ", el("code", {}, "flightlake load"), "."));
  }
}

async function loadTree() {
  try {
    lake = await call("tables");
    draw();
  } catch (error) {
    $("tree").replaceChildren(problem(error.message));
  }
}

$("filter").oninput = draw;
$("refresh").onclick = loadTree;
onLakeChange(loadTree);
loadTree();
