// The tables that follow PostgreSQL's, and their groups.

import { $, bytes, count, duration, el, problem, table } from "./dom.js";
import { addView } from "./route.js";
import { call } from "./session.js";

const number = (text) => el("td", { class: "number" }, text);
const heading = (names, numbers) => names.map((name, i) => el("th", { class: numbers.includes(i) && "number" }, name));
const reason = (error, retry, span) =>
  error && el("tr", {}, el("td", { colspan: span }, problem(retry ? `${error}\nTried again at ${retry}` : error)));

function sourceRows([label, target, sources, state, seconds, lag, rows, error, retry]) {
  const tone = { STREAMING: "", ERRORED: "failed", DISABLED: "cancelled" }[state] ?? "live";
  const cells = [el("td", {}, label), el("td", {}, target), number(sources), el("td", { class: "state" }, state)];
  cells.push(number(seconds && duration(seconds * 1000)), number(lag && bytes(Number(lag))), number(count(rows)));
  return [el("tr", { class: tone }, cells), reason(error, retry, cells.length)];
}

function groupRows([name, enabled, host, database, slot, tables, error, retry]) {
  const cells = [...[name, enabled, host, database, slot].map((text) => el("td", {}, text)), number(tables)];
  return [el("tr", {}, cells), reason(error, retry, cells.length)];
}

async function refreshSync() {
  const { sources, groups } = await call("sync").catch((error) => {
    $("sync").replaceChildren(problem(error.message));
    return {};
  });
  if (!groups) return;
  if (groups.length === 0) {
    const example = "CALL sync.create_group('shop', conninfo => 'postgres://USER@HOST/DATABASE');\nCALL sync.add_table('public.orders', sync_group => 'shop');";
    return $("sync").replaceChildren(el("p", {}, "No table follows PostgreSQL yet. To start one:"), el("pre", {}, example));
  }
  $("sync").replaceChildren(
    el("h3", {}, "Sources"),
    table(heading(["Source", "Target", "Its sources", "State", "Lag", "Log behind", "Rows"], [2, 4, 5, 6]), sources.map(sourceRows)),
    el("h3", {}, "Groups"),
    table(heading(["Group", "Enabled", "Server", "Database", "Slot", "Tables"], [5]), groups.map(groupRows)),
  );
}

addView("sync", { refresh: refreshSync });
