// The statements in progress, and the latest that have ended.

import { $, count, duration, el, problem, redraw, table } from "./dom.js";
import { profile, totalTime } from "./profile.js";
import { addView, noteAddress } from "./route.js";
import { call } from "./session.js";

let chosen = null;
// Rows are kept between two refreshes, so that a button does not change under a click.
let rows = new Map();

function detail(query) {
  redraw("query-detail", query ?? null, (pane) => {
    if (!query || query.failure) return pane.replaceChildren(query ? problem(query.failure) : "");
    pane.replaceChildren(el("pre", {}, query.sql), query.error ? problem(query.error) : "", profile(query));
  });
}

function row(query) {
  const cells = ["number", "", "state", "number", "number", "sql", ""].map((name) => el("td", { class: name }));
  const kill = el("button", { class: "danger", onclick: () => call("kill", { query: query.id }).then(refresh) }, "Kill");
  cells[5].append(el("button", { onclick: () => (noteAddress("queries", (chosen = query.id)), refresh()) }, query.sql || query.id));
  cells[6].append(kill);
  const element = el("tr", {}, cells);
  const update = (now) => {
    const state = now.running && now.progress > 0 ? `${now.state} ${Math.floor(now.progress * 100)}%` : now.state;
    [now.id, now.user, state, duration(totalTime(now)), count(now.rows)].forEach((text, i) => (cells[i].textContent = text));
    element.className = `${now.running ? "live" : now.state} ${now.id === chosen ? "chosen" : ""}`;
    kill.hidden = !now.running;
  };
  return { element, update };
}

async function refresh() {
  const queries = await call("queries");
  const order = String([...rows.keys()]);
  rows = new Map(queries.map((query) => [query.id, rows.get(query.id) ?? row(query)]));
  for (const query of queries) rows.get(query.id).update(query);
  detail(queries.find((query) => query.id === chosen));
  if (order === String([...rows.keys()]) && $("query-list").firstChild) return;
  const headings = ["Id", "User", "State", "Time", "Rows", "Statement", ""].map((name, i) => el("th", { class: [0, 3, 4].includes(i) && "number" }, name));
  $("query-list").replaceChildren(table(headings, [...rows.values()].map(({ element }) => element)));
}

addView("queries", {
  show: (id = null) => (chosen = id),
  refresh: () => refresh().catch((error) => detail({ failure: error.message })),
});
