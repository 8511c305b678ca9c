// A statement's result, with its tools: the grid, a summary, a chart and downloads.
//
// The page may hold only the first rows. Whatever is worked out from those says so, and where the query can be run
// again, the server sorts, counts and summarizes all of them.

import { chart, firstChoice } from "./chart.js";
import { count, el, plural } from "./dom.js";
import { download, rerun } from "./download.js";
import { Grid } from "./grid.js";
import { readSummary, summarize, summarySQL, summaryTable } from "./summary.js";
import { keyOf, sortedRows } from "./values.js";

// One more than the server sends, so that it tells whether there are more.
const sortLimit = 100_001;

export const grid = (result) => new Grid(result).element;

// rowCount says how many rows a result has, as far as is known.
function rowCount({ rows, more, total, counted }) {
  if (!more) return plural(rows.length, "row");
  return `The first ${count(rows.length)} of ${counted ? "" : "at least "}${plural(total, "row")}`;
}

// A result keeps its sort, selection and chart while another of the script's results is shown.
const views = new WeakMap();

// showResult fills a pane, which must have a height of its own. The query is given if it may be run again.
export function showResult(pane, { result, query }) {
  if (!views.has(result)) views.set(result, new ResultView(result, query));
  pane.replaceChildren(views.get(result).element);
}

class ResultView {
  #original;
  #query;
  // The rows in their present order, how they were sorted, and what the user should know about that.
  #shown;
  #sort;
  #sortNote = "";
  #size;
  #fullSummary;
  #choice;
  #grid;
  #mode = "Rows";
  // The query that is being run again, if any.
  #job = null;

  #modes = ["Rows", "Summary", "Chart"].map((mode) => el("button", { onclick: () => this.#switchTo(mode) }, mode));
  #count = el("span", { class: "count" });
  #countAll = el("button", { class: "link", onclick: () => this.#countRows() }, "Count all");
  #copy = el("button", { title: "Copies the selected cells, or else all rows", onclick: () => this.#grid.copy() }, "Copy");
  #expand = el("button", { class: "expand", "aria-pressed": "false", title: "Gives the result the whole window (Esc goes back)" }, "Expand");
  #note = el("div", { class: "note", role: "status" });
  #content = el("div", { class: "content" });

  constructor(result, query) {
    [this.#original, this.#shown, this.#query] = [result, result, query];
    this.#size = { total: result.total, counted: result.counted };
    this.#choice = firstChoice(result);
    this.#grid = new Grid(result, { onSort: (index) => this.#sortBy(index), onCopy: (words) => this.#say(words) });
    const save = ([format, name]) =>
      el("button", { onclick: () => download(query, format, this.#size.counted ? this.#size.total : undefined) }, name);
    const tools = el(
      "div",
      { class: "tools" },
      el("div", { class: "modes", role: "group", "aria-label": "Show the result as" }, this.#modes),
      this.#count,
      this.#countAll,
      this.#expand,
      this.#copy,
      query ? el("span", { class: "downloads" }, "Download", Object.entries({ csv: "CSV", xlsx: "Excel", json: "JSON" }).map(save)) : null,
    );
    this.element = el("div", { class: "result" }, tools, this.#content, this.#note);
    this.#expand.onclick = () => this.#fillWindow(this.#expand.ariaPressed !== "true");
    this.element.addEventListener("keydown", ({ key }) => key === "Escape" && this.#fillWindow(false));
    // The keyboard must not move on to something that the result covers.
    this.element.addEventListener("focusout", ({ relatedTarget: next }) => {
      if (next && !next.closest(".result, dialog, #transfers")) this.#fillWindow(false);
    });
    this.#switchTo("Rows");
  }

  #fillWindow(fill) {
    this.#expand.ariaPressed = fill;
    this.element.classList.toggle("whole-window", fill);
  }

  #switchTo(mode) {
    this.#mode = mode;
    this.#copy.disabled = mode !== "Rows";
    for (const button of this.#modes) button.ariaPressed = button.textContent === mode;
    if (mode === "Rows") this.#content.replaceChildren(this.#grid.element);
    else this.#content.replaceChildren(mode === "Chart" ? chart(this.#shown, this.#choice) : this.#summary());
    this.#say();
  }

  #summary() {
    const [shown, full] = [this.#shown, this.#fullSummary];
    const table = summaryTable(shown.columns, (i) => full?.[i] ?? summarize(shown, i), !full);
    return el("div", { class: "scroller", tabindex: 0, role: "region", "aria-label": "Summary of each column" }, table);
  }

  // say updates the count and the line below the rows. News follows what is always said there.
  #say(...news) {
    this.#count.textContent = rowCount({ ...this.#shown, ...this.#size });
    this.#countAll.hidden = !this.#shown.more || this.#size.counted || !this.#query;
    if (this.#job) news = [this.#job.words, el("button", { class: "link", onclick: () => this.#stop() }, "Stop")];
    this.#note.replaceChildren(...[...this.#scope(), ...news].filter(Boolean).map((part) => (part.nodeType ? part : el("span", {}, part))));
  }

  // scope says which rows the present view is of, unless it is plainly all.
  #scope() {
    const only = (what) => el("span", { class: "caveat" }, `${what} of only the first ${plural(this.#shown.rows.length, "row")}.`);
    if (this.#mode === "Summary" && this.#fullSummary) {
      return [`A summary of all ${plural(this.#fullSummary[0].rows, "row")}, from running the query again.`];
    }
    if (this.#mode === "Rows") return [this.#sortNote];
    if (!this.#shown.more) return [];
    if (this.#mode === "Chart") return [only("A chart")];
    const summarizeAll = el("button", { class: "link", onclick: () => this.#summarizeAll() }, "Summarize all rows");
    return [only("A summary"), this.#query && !this.#job && summarizeAll];
  }

  #stop() {
    this.#job = null;
    this.#say();
  }

  // ask runs the query again inside another, where its columns are named c0, c1 and so on. It resolves to null if
  // that fails, is stopped, or is replaced by the next.
  async #ask(words, select, ending = "") {
    const job = (this.#job = { words });
    this.#say();
    const names = this.#original.columns.map((_, i) => `c${i}`).join(", ");
    const sql = `SELECT ${select} FROM (\n${this.#query.sql}\n) AS result(${names}) ${ending}`;
    const isCancelled = () => this.#job !== job || !this.element.isConnected;
    const answer = await rerun({ ...this.#query, sql }, isCancelled).catch((error) => error);
    if (this.#job !== job) return null;
    this.#job = null;
    if (!(answer instanceof Error)) return answer;
    if (this.element.isConnected) this.#fail(answer.message);
    else this.#say();
    return null;
  }

  #fail(message) {
    this.#say(el("span", { class: "error", role: "alert" }, `Running the query again failed: ${message}`));
  }

  async #countRows() {
    const answer = await this.#ask("Counting all rows…", "count(*)");
    if (!answer) return;
    this.#size = { total: Number(answer.rows[0][0]), counted: true };
    this.#say();
  }

  async #summarizeAll() {
    const { columns } = this.#original;
    const answer = await this.#ask("Summarizing all rows…", summarySQL(columns));
    if (!answer) return;
    this.#fullSummary = readSummary(columns, answer.rows[0]);
    this.#size = { total: Number(answer.rows[0][0]), counted: true };
    if (this.#mode === "Summary") this.#switchTo("Summary");
    else this.#say();
  }

  // sortBy goes from ascending to descending, and then back to the statement's own order.
  async #sortBy(index) {
    const last = this.#job?.sort ?? this.#sort;
    const again = last?.index === index;
    this.#job = null;
    if (again && last.descending) return this.#showRows(this.#original, undefined, "");
    const sort = { index, descending: again };
    const { columns, rows, more } = this.#original;
    const exact = Boolean(keyOf(columns[index]));
    // A HUGEINT can arrive as text, and only the server can tell it from text that is all digits.
    const mayBeNumbers = columns[index].type === "varchar" && rows.every((row) => /^-?\d+$/.test(row[index] ?? 0));
    if (this.#query && (more || !exact || mayBeNumbers)) return this.#sortOnServer(sort);
    const caveats = [more && `Only the first ${plural(rows.length, "row")} are sorted.`, !exact && "Sorted as text."].filter(Boolean);
    const note = caveats.length ? el("span", { class: "caveat" }, caveats.join(" ")) : "";
    this.#showRows(reordered(this.#original, sortedRows(this.#original, index, again)), sort, note);
  }

  async #sortOnServer(sort) {
    const order = `ORDER BY c${sort.index} ${sort.descending ? "DESC" : "ASC"} NULLS LAST LIMIT ${sortLimit}`;
    const asking = this.#ask("Sorting all rows…", "*", order);
    this.#job.sort = sort;
    const answer = await asking;
    if (!answer) return;
    const { columns } = this.#original;
    const types = (columns) => JSON.stringify(columns.map(({ type }) => type));
    if (types(answer.columns) !== types(columns)) return this.#fail("it now gives other columns.");
    answer.columns.forEach((column, i) => (column.name = columns[i].name));
    // The rows may have changed since the first run.
    if (answer.counted && answer.total < sortLimit) this.#size = { total: answer.total, counted: true };
    else if (answer.total > this.#size.total) this.#size = { total: answer.total, counted: false };
    this.#showRows(answer, sort, "All rows were sorted, by running the query again.");
  }

  #showRows(result, sort, note) {
    [this.#shown, this.#sort, this.#sortNote] = [result, sort, note];
    if (result === this.#original && !(result.more && this.#size.total > result.total)) {
      this.#size = { total: result.total, counted: result.counted };
    }
    this.#grid.show(result, sort);
    if (this.#mode === "Rows") this.#say();
    else this.#switchTo(this.#mode);
  }
}

// reordered returns a result with its rows in another order, in which the marks of cut values follow their rows.
function reordered(result, rows) {
  const moved = (column) => (column.cut ? { ...column, cut: column.cut.map((row) => rows.indexOf(result.rows[row])) } : column);
  return { ...result, rows, columns: result.columns.map(moved) };
}
