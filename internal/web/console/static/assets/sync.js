// The tables that follow PostgreSQL's, and their groups.

import { $, bytes, count, el, problem, table } from "./dom.js";
import { age, card, instant } from "./facts.js";
import { patch } from "./patch.js";
import { addView, tabOf } from "./route.js";
import { call, lakeChanged } from "./session.js";

const targetsPerCall = 20;
// By target: its rows, and when they were counted.
const counts = new Map();

const number = (text) => el("td", { class: "number" }, text);
const heading = (names, numbers) => names.map((name, i) => el("th", { class: numbers.includes(i) && "number" }, name));
const reason = (key, error, retry, span) =>
  error && el("tr", { "data-key": key }, el("td", { colspan: span }, problem(retry ? `${error}\nTried again at ${instant(retry)}` : error)));

function sourceRows([label, target, sources, state, seconds, lag, changes, error, retry]) {
  const tone = { STREAMING: "", ERRORED: "failed", DISABLED: "cancelled" }[state] ?? "live";
  const cells = [el("td", {}, label), el("td", {}, target), number(sources), el("td", { class: "state" }, state)];
  const rows = counts.get(target)?.rows;
  cells.push([seconds && age(seconds * 1000), lag && bytes(Number(lag)), count(changes), rows && count(rows)].map(number));
  return [el("tr", { class: tone, "data-key": label }, cells), reason(label, error, retry, cells.flat().length)];
}

function groupRows([name, enabled, host, database, slot, tables, error, retry]) {
  const cells = [...[name, enabled, host, database, slot].map((text) => el("td", {}, text)), number(tables)];
  return [el("tr", { "data-key": name }, cells), reason(name, error, retry, cells.length)];
}

function draw({ sources, groups }) {
  if (groups.length === 0) {
    const example = "CALL sync.create_group('shop', conninfo => 'postgres://USER@HOST/DATABASE');\nCALL sync.add_table('public.orders', sync_group => 'shop');";
    return patch($("sync"), card("No table follows PostgreSQL yet", "", el("p", {}, "To start one:"), el("pre", {}, example)));
  }
  const names = ["Source", "Target", "Its sources", "State", "Lag", "Log behind", "Changes synced", "Target's rows"];
  patch(
    $("sync"),
    card("Sources", sources.length, table(heading(names, [2, 4, 5, 6, 7]), sources.map(sourceRows))),
    card("Groups", groups.length, table(heading(["Group", "Enabled", "Server", "Database", "Slot", "Tables"], [5]), groups.map(groupRows))),
  );
}

let countAt = 0;

// countTargets counts a few at a time, those with the oldest counts first, and then pauses ten times as long as it took.
async function countTargets(sources) {
  const started = performance.now();
  if (started < countAt) return;
  countAt = Infinity;
  const countedAt = (target) => counts.get(target)?.at ?? 0;
  const targets = [...new Set(sources.map((source) => source[1]))].sort((a, b) => countedAt(a) - countedAt(b)).slice(0, targetsPerCall);
  const found = await call("target-rows", { targets }).catch(() => ({})); // The status says what is wrong.
  if (targets.some((target) => found[target] && !counts.get(target)?.rows)) lakeChanged(); // Sync may have just created it.
  for (const target of targets) counts.set(target, { rows: found[target], at: started });
  countAt = performance.now() + 10 * (performance.now() - started);
}

async function refresh() {
  const found = await call("sync").catch((error) => error);
  if (found instanceof Error) return patch($("sync"), problem(found.message));
  draw(found);
  if (found.sources.length) countTargets(found.sources);
}

addView("sync", { refresh });
call("may-sync").then((may) => (tabOf("sync").hidden = !may));
