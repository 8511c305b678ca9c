// What a run did: a line for each statement of a script, and the chosen one's time, files, and result or error.

import { $, count, duration, el, plural, problem } from "./dom.js";
import { profile, totalTime } from "./profile.js";
import { showResult } from "./result.js";

const dropped = "This result was dropped to make room for later ones.";

function rowsOf({ result, counts, stats }) {
  if (counts && Number(stats?.rows) > 0) return `${plural(stats.rows, "row")} changed`;
  if (counts || !result?.columns.length) return "Done";
  const { rows, more, total = rows.length, counted = !more } = result;
  return counted ? plural(total, "row") : `The first ${plural(rows.length, "row")}`;
}

function errorPane({ message, start, end }, sql, firstLine) {
  const shown = problem(message);
  if (end > start) {
    const lines = sql.slice(0, start).split("\n");
    shown.append(
      `\n\nLine ${firstLine + lines.length - 1}: ${lines.at(-1).slice(-80)}`,
      el("mark", {}, sql.slice(start, end)),
      sql.slice(end, end + 80).split("\n")[0],
    );
  }
  return shown;
}

// Outcome holds the server's reply to a text, which began on some line of its worksheet.
export class Outcome {
  #reply;
  #sql;
  #firstLine;
  #reports;

  constructor(reply, sql, firstLine) {
    [this.#reply, this.#sql, this.#firstLine] = [reply, sql, firstLine];
    this.#reports = [...(reply.earlier ?? []), reply];
    this.chosen = this.#reports.length - 1;
  }

  get ms() {
    return this.#reports.reduce((sum, { stats }) => sum + (stats ? totalTime(stats) : 0), 0);
  }

  get status() {
    const { error, done, rolledBack, stats, statements } = this.#reply;
    const stopped = done ? `Stopped after ${plural(done, "statement")}` : "Stopped";
    if (error) return rolledBack ? `${stopped}, and the transaction was rolled back` : stopped;
    if (statements === 0) return "There is no statement to run";
    const last = stats ? `${rowsOf(this.#reply)} in ${duration(totalTime(stats))}` : rowsOf(this.#reply);
    return done > 1 ? `${last} · ${plural(done, "statement")} in ${duration(this.ms)}` : last;
  }

  // show draws it all. OnChoose is given the report of a statement that the user picks.
  show(onChoose) {
    const { statements = 1, done = 0, error, rolledBack } = this.#reply;
    const begun = Math.min(done + (error ? 1 : 0), statements);
    const unlisted = begun - this.#reports.length;
    const choose = (i) => {
      if (!this.#reports[i]) return;
      this.chosen = i;
      this.#showChosen();
      $("statements").querySelectorAll("button")[i].focus();
      onChoose(this.#reports[i]);
    };
    const note = (text) => el("li", { class: "muted" }, text);
    $("statements").hidden = statements < 2;
    $("statements").replaceChildren(
      unlisted > 0 ? note(`${plural(unlisted, "earlier statement")} ran`) : "",
      ...this.#reports.map((report, i) => this.#line(report, unlisted + i + 1, (step) => choose(i + step))),
      begun < statements ? note(`${plural(statements - begun, "statement")} did not run`) : "",
      rolledBack ? note("The transaction was rolled back") : "",
    );
    this.#showChosen();
  }

  #line(report, number, move) {
    const said = report.error ? "Failed" : rowsOf(report);
    const onkeydown = (event) => {
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (!step) return;
      event.preventDefault();
      move(step);
    };
    return el(
      "li",
      {},
      el(
        "button",
        { class: report.error && "failed", onclick: () => move(0), onkeydown },
        el("span", { class: "ordinal" }, count(number)),
        el("code", {}, this.#sql.slice(report.start ?? 0, report.end).slice(0, 200)),
        el("span", { class: "state" }, said),
        el("time", {}, report.stats && duration(totalTime(report.stats))),
      ),
    );
  }

  #showChosen() {
    const report = this.#reports[this.chosen];
    $("statements").querySelectorAll("button").forEach((button, i) => {
      Object.assign(button, { ariaCurrent: String(i === this.chosen), tabIndex: i === this.chosen ? 0 : -1 });
    });
    $("profile").replaceChildren(...(report.stats && !report.error ? [profile(report.stats)] : []));
    $("statements").querySelector('[aria-current="true"]').scrollIntoView({ block: "nearest" });
    const pane = $("result");
    if (report.error) pane.replaceChildren(errorPane(report.error, this.#sql, this.#firstLine));
    else if (report.dropped) pane.replaceChildren(el("p", { class: "muted" }, dropped));
    else if (report.result?.columns.length) showResult(pane, report);
    else pane.replaceChildren();
  }
}

export function showNoOutcome() {
  $("statements").hidden = true;
  for (const id of ["statements", "profile", "result"]) $(id).replaceChildren();
}
