// The SQL editor and its result.

import { $, duration, el, plural, problem, table } from "./dom.js";
import { profile, totalTime } from "./profile.js";
import { addView, go } from "./route.js";
import { call, lakeChanged, notify, putAtStake, showState, userKnown } from "./session.js";

let running = null;
let downloadable = "";
// The query that runInEditor last put in the editor, and the user's texts that such queries took the place of.
let generated = "";
const displaced = [];

function grid({ columns, rows }) {
  const align = (i) => (columns[i].numeric ? "number" : "");
  const cell = (value, i) =>
    value === null ? el("td", { class: `null ${align(i)}` }, "NULL") : el("td", { class: align(i) }, el("div", {}, value));
  return table(
    columns.map((column, i) => el("th", { class: align(i) }, column.name, el("small", {}, column.type))),
    rows.map((row) => el("tr", {}, row.map(cell))),
    { class: "data" },
  );
}

function showError(error, script, offset, { done, rolledBack } = {}) {
  const before = script.slice(0, error.start);
  const line = $("sql").value.slice(0, offset).concat(before).split("\n").length;
  const shown = problem(error.message);
  if (error.end > error.start) {
    shown.append(
      `\n\nLine ${line}: ${before.split("\n").at(-1).slice(-80)}`,
      el("mark", {}, script.slice(error.start, error.end)),
      script.slice(error.end).split("\n")[0].slice(0, 80),
    );
    // The cursor only moves there, since Run would take a selection for the whole statement.
    $("sql").focus();
    $("sql").setSelectionRange(offset + error.start, offset + error.start);
  }
  const stopped = done ? `Stopped after ${plural(done, "statement")}` : "Stopped";
  $("status").textContent = rolledBack ? `${stopped}, and the transaction was rolled back` : stopped;
  $("result").replaceChildren(shown);
}

function showResult({ result, stats }) {
  const rows = result?.columns.length ? `${result.more ? "The first " : ""}${plural(result.rows.length, "row")}` : "Done";
  $("status").textContent = stats ? `${rows} in ${duration(totalTime(stats))}` : rows;
  $("result").replaceChildren(result?.columns.length ? grid(result) : "");
}

// watch shows the statement's progress. It repeats a cancellation, which could come between two statements of a script.
async function watch(run) {
  const start = performance.now();
  while ((await new Promise((wake) => setTimeout(wake, 300)), running === run)) {
    if (run.cancelled) await call("interrupt");
    const own = (await call("queries").catch(() => [])).find((query) => query.own && query.running);
    if (running === run && own) {
      const share = own.progress > 0 ? `, ${Math.floor(own.progress * 100)}%` : "";
      $("status").textContent = `${own.state} for ${duration(performance.now() - start)}${share}`;
    }
  }
}

async function run() {
  if (running) return;
  const { value, selectionStart, selectionEnd, placeholder } = $("sql");
  const offset = selectionEnd > selectionStart ? selectionStart : 0;
  const sql = value.slice(selectionStart, selectionEnd) || value || placeholder;
  setRunning({ cancelled: false });
  watch(running);
  try {
    const outcome = await call("run", { sql });
    showState(outcome.schema, outcome.inTransaction);
    if (outcome.error) showError(outcome.error, sql, offset, outcome);
    else showResult(outcome);
    if (outcome.stats && !outcome.error) $("profile").append(profile(outcome.stats));
    downloadable = outcome.query;
    if (!outcome.query || outcome.done > 1) lakeChanged();
  } catch (error) {
    showError(error, sql, offset);
  } finally {
    setRunning(null);
  }
}

function setRunning(state) {
  running = state;
  putAtStake("the running statement", Boolean(state));
  if (state) {
    downloadable = "";
    $("status").textContent = "running";
    $("profile").replaceChildren();
  }
  $("run").disabled = Boolean(state);
  $("cancel").disabled = !state;
  $("downloads").hidden = !downloadable;
  $("result").setAttribute("aria-busy", Boolean(state));
}

function cancel() {
  if (!running) return;
  running.cancelled = true;
  call("interrupt");
}

async function download(format) {
  const { link } = await call("download", { sql: downloadable, format });
  el("a", { href: link, download: `result.${format}` }).click();
}

const keepText = () => sessionStorage.setItem("sql", $("sql").value.slice(0, 1 << 20));

// replaceText sets aside what the user has typed, so that it is neither lost nor part of the next Run.
function replaceText(text) {
  const editor = $("sql");
  if (editor.value.trim() && editor.value !== generated) displaced.push(editor.value);
  editor.value = text;
  editor.focus();
  $("restore").hidden = !displaced.length;
}

function restoreText() {
  replaceText(displaced.pop());
  keepText();
}

// runInEditor runs a query in the place of the editor's text.
export function runInEditor(sql) {
  go("editor");
  if (running) return notify("A statement is still running. Wait for it, or cancel it.");
  replaceText(sql);
  generated = sql;
  run();
}

userKnown.then(() => ($("sql").value ||= sessionStorage.getItem("sql") ?? ""));
$("sql").oninput = keepText;
$("restore").onclick = restoreText;
$("sql").onkeydown = (event) => {
  if (event.key === "Escape") cancel();
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    run();
  }
};
$("run").onclick = run;
$("cancel").onclick = cancel;
for (const button of $("downloads").querySelectorAll("button")) button.onclick = () => download(button.dataset.format);
addView("editor");
