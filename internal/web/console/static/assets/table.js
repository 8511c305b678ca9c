// One table: its columns, its history and its files, and how fresh it is if it is a materialized view.

import { $, bytes, count, duration, el, plural, problem, table } from "./dom.js";
import { runInEditor } from "./editor.js";
import { addView, tabOf } from "./route.js";
import { call } from "./session.js";
import { timeline } from "./timeline.js";

const card = (title, aside, ...content) => el("article", {}, el("h3", {}, title, el("small", {}, aside)), content);

function columns(all) {
  const row = ({ name, type, key, notNull, comment }) =>
    el("tr", {}, el("td", {}, name), el("td", { class: "type" }, type), el("td", { class: "muted" }, [key && "key", notNull && "not null", comment].filter(Boolean).join(" · ")));
  return card("Columns", all.length, el("table", { class: "columns" }, el("tbody", {}, all.map(row))));
}

function partitions(all) {
  if (!all.length) return card("Files", "none yet");
  const [files, size, total] = all[0].slice(5);
  const largest = Math.max(...all.map((partition) => partition[2]));
  const row = ([name, files, size, rows, sizes]) => {
    const listed = sizes.split(",").map(Number);
    const rest = size - listed.reduce((sum, one) => sum + one);
    const pieces = [...listed.map((one) => [one, bytes(one)]), ...(rest > 0 ? [[rest, "smaller files"]] : [])];
    const bar = pieces.map(([one, title]) => el("i", { title, style: { flexGrow: one } }));
    return el(
      "tr",
      {},
      el("td", { class: "type" }, name ?? "not partitioned"),
      [count(files), count(rows), bytes(size)].map((text) => el("td", { class: "number" }, text)),
      el("td", { class: "wide" }, el("div", { class: `bar ${files > 40 ? "dense" : ""}`, style: { width: `${(100 * size) / largest}%` } }, bar)),
    );
  };
  const headings = ["Partition", "Files", "Rows", "Size", "A block for each file"].map((name, i) => el("th", { class: i % 4 ? "number" : "" }, name));
  const shown = total > all.length ? `; the largest ${all.length} of ${count(total)} partitions` : "";
  return card("Files", `${plural(files, "data file")}, ${bytes(size)}${shown}`, table(headings, all.map(row), { class: "partitions" }));
}

function freshness([lag, target, at, kind, reason, error, next, sources, owner], failure) {
  const time = (text) => text.replace(/\.\d+/, "");
  const unscheduled = target ? "on the server that holds the lease" : "only on request";
  const facts = {
    Lag: Number(lag) ? duration(lag * 1000) : "up to date",
    "Target lag": target ?? "none",
    "Last refresh": `${time(at)}, ${kind}${reason ? `: ${reason}` : ""}`,
    "Next run": next ? time(next) : unscheduled,
    Sources: sources || "none",
    Owner: owner,
  };
  const row = ([name, text]) => el("tr", {}, el("td", { class: "muted" }, name), el("td", {}, text));
  const trouble = failure ?? error;
  return card("Materialized view", "", el("table", { class: "freshness" }, el("tbody", {}, Object.entries(facts).map(row))), trouble && problem(trouble));
}

let latest;

// A failure is that of the refresh that the user has just asked for.
async function showTable(chosen, failure) {
  const title = el("h2", {}, `${chosen.schema}.${chosen.table}`);
  $("table").replaceChildren(title);
  latest = chosen;
  const found = await call("table", chosen).catch((error) => ({ error }));
  if (latest !== chosen) return;
  if (found.error) return $("table").append(problem(found.error.message));
  const preview = (version) => runInEditor(`FROM ${found.name}${version ? ` AT (VERSION => ${version})` : ""} LIMIT 100`);
  async function refresh({ target }) {
    Object.assign(target, { disabled: true, textContent: "Refreshing…" });
    const { error } = await call("run", { sql: `REFRESH MATERIALIZED VIEW ${found.name}` }).catch((error) => ({ error }));
    if (latest === chosen) showTable(chosen, error?.message);
  }
  $("table").replaceChildren(
    el(
      "div",
      { class: "row" },
      title,
      found.mayRefresh && el("button", { onclick: refresh }, "Refresh"),
      el("button", { class: "primary", onclick: () => preview() }, "Show rows"),
    ),
    found.freshness ? freshness(found.freshness, failure) : "",
    el(
      "div",
      { class: "cards" },
      columns(found.columns),
      !chosen.view && card("Snapshots", found.snapshots.length < 200 ? found.snapshots.length : "the latest 200", timeline(found.snapshots, found.refs, preview)),
    ),
    chosen.view ? "" : partitions(found.partitions),
    card("Definition", "", el("pre", {}, found.definition)),
  );
}

addView("table", {
  async show(schema, name) {
    Object.assign(tabOf("table"), { hidden: false, textContent: name });
    const { tables } = await call("tables");
    showTable(tables.find((table) => table.schema === schema && table.table === name) ?? { schema, table: name });
  },
});
