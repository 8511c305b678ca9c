// What a user has run, and the panel that lists it with the closed worksheets.

import { $, duration, el } from "./dom.js";

const mostEntries = 200;
const longestEntry = 50_000;
const mostCharacters = 500_000;

// The newest entry is first. Each is {sql, at, ms, failed}.
function entriesOf(shelf) {
  const stored = shelf.read("history");
  return Array.isArray(stored) ? stored : [];
}

export function remember(shelf, entry) {
  if (!entry.sql || entry.sql.length > longestEntry) return;
  let room = mostCharacters;
  const entries = [entry, ...entriesOf(shelf).filter(({ sql }) => sql !== entry.sql)];
  shelf.write("history", entries.slice(0, mostEntries).filter(({ sql }) => (room -= sql.length) >= 0));
}

export const eraseHistory = (shelf) => shelf.remove("history");

const when = (time) => new Date(time).toLocaleString(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });

const item = (sql, note, onclick) => el("li", {}, el("button", { onclick }, el("code", {}, sql.slice(0, 300)), el("small", {}, note)));

export function drawHistory(shelf, closedSheets, { openText, reopen }) {
  const wanted = $("history-filter").value.toLowerCase();
  const matches = (text) => text.toLowerCase().includes(wanted);
  const runs = entriesOf(shelf)
    .filter(({ sql }) => matches(sql))
    .map(({ sql, at, ms, failed }) => item(sql, [when(at), " · ", failed ? el("b", {}, "failed") : duration(ms)], () => openText(sql)));
  const closed = closedSheets
    .filter((sheet) => matches(sheet.name) || matches(sheet.text))
    .map((sheet) => item(sheet.text, `${sheet.name} · closed ${when(sheet.closed)}`, () => reopen(sheet)));
  const group = (title, items) => (items.length ? [el("h3", {}, title), el("ol", { "aria-label": title }, items)] : []);
  const groups = [...group("Closed worksheets", closed), ...group("Statements", runs)];
  const nothing = el("p", { class: "muted" }, wanted ? "Nothing matches." : "What you run is listed here.");
  $("history-list").replaceChildren(...(groups.length ? groups : [nothing]));
}
