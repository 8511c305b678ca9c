// A statement's result, with its tools.

import { el, table } from "./dom.js";
import { call } from "./session.js";

export function grid({ columns, rows }) {
  const align = (i) => (columns[i].numeric ? "number" : "");
  const cell = (value, i) =>
    value === null ? el("td", { class: `null ${align(i)}` }, "NULL") : el("td", { class: align(i) }, el("div", {}, value));
  return table(
    columns.map((column, i) => el("th", { class: align(i) }, column.name, el("small", {}, column.type))),
    rows.map((row) => el("tr", {}, row.map(cell))),
    { class: "data" },
  );
}

async function download(sql, format) {
  const { link } = await call("download", { sql, format });
  el("a", { href: link, download: `result.${format}` }).click();
}

// showResult fills a pane, which must have a height of its own. The query is given if it may be run again.
export function showResult(pane, { result, query }) {
  const formats = Object.entries({ csv: "CSV", xlsx: "Excel", json: "JSON" });
  const buttons = formats.map(([format, name]) => el("button", { onclick: () => download(query, format) }, name));
  pane.replaceChildren(query ? el("div", { class: "row downloads" }, "Download", buttons) : "", grid(result));
}
