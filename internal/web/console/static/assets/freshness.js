// How fresh a materialized view is, and the button that refreshes it.

import { el, problem } from "./dom.js";
import { age, facts, instant } from "./facts.js";
import { call, lakeChanged, putAtStake } from "./session.js";

// By a view's key: the refreshes that this page is waiting for, and why its last one failed.
const running = new Set();
const failures = new Map();

export const keyOf = (schema, name) => JSON.stringify([schema, name]);

// loadViews returns the rows of sys.materialized_views, or only that of one view.
export async function loadViews(only) {
  return (await call("views", only)).map(({ state, mayRefresh }) => {
    const key = keyOf(state.schema_name, state.view_name);
    const failure = failures.get(key);
    if (failure) failure.refreshedAt ??= state.refreshed_at;
    // The page's note is for failures that the server keeps none of, and lasts until a refresh succeeds.
    if (state.last_error || failure?.refreshedAt !== state.refreshed_at) failures.delete(key);
    return { ...state, key, mayRefresh, sources: JSON.parse(state.sources) };
  });
}

export const errorOf = (view) => failures.get(view.key)?.message ?? view.last_error;

export const lagOf = (view) => (Number(view.lag_seconds) ? age(view.lag_seconds * 1000) : "up to date");

// refreshButton calls draw whenever it has to look different. It is never disabled, which would drop the focus.
export function refreshButton({ key, schema_name: schema, view_name: table, mayRefresh }, draw) {
  function setRunning(isRunning) {
    running[isRunning ? "add" : "delete"](key);
    putAtStake("the running refresh", running.size > 0);
    draw();
  }
  async function onclick() {
    if (running.has(key)) return;
    failures.delete(key);
    setRunning(true);
    await call("refresh", { schema, table }).catch(({ message }) => failures.set(key, { message }));
    setRunning(false);
    lakeChanged();
  }
  const isRunning = running.has(key);
  return mayRefresh && el("button", { "data-key": key, "aria-disabled": isRunning, onclick }, isRunning ? "Refreshing…" : "Refresh");
}

export function freshness(view) {
  const unscheduled = view.target_lag ? "on the server that holds the lease" : "only on request";
  const error = errorOf(view);
  return [
    facts("freshness", {
      Lag: lagOf(view),
      "Target lag": view.target_lag ?? "none",
      "Last refresh": `${instant(view.refreshed_at)}, ${view.refresh}${view.reason ? `: ${view.reason}` : ""}`,
      "Next run": view.next_run ? instant(view.next_run) : unscheduled,
      Sources: view.sources.join(", ") || "none",
      Owner: view.owner,
    }),
    error && problem(error),
  ];
}
