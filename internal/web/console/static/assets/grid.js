// A grid of rows. Only the cells in view are in the document, so its speed does not depend on the result's size.

import { copyCells, copyText } from "./clipboard.js";
import { count, el, plural } from "./dom.js";

// Sizes in pixels. The heights are also in result.css.
const rowHeight = 26;
const headHeight = 44;
const letterWidth = 7.9;
const padding = 26;
const [minWidth, maxWidth] = [56, 380];
// So many rows and pixels beyond the edges are drawn too, and so many letters of a value.
const [spareRows, spareWidth, drawnLetters] = [4, 200, 300];
// The cursor's row when it is on the headings.
const headings = -1;

let grids = 0;
const px = (n) => `${n}px`;
const clamp = (n, low, high) => Math.max(low, Math.min(n, high));

// A number is never shortened, since it could be misread. Other columns fit their first values.
function fittingWidth(column, index, rows) {
  let letters = 4;
  for (const row of column.numeric ? rows : rows.slice(0, 500)) letters = Math.max(letters, row[index]?.length ?? 0);
  const heading = Math.min(Math.max(column.name.length * 8.5 + 14, Math.min(column.type.length, 20) * 7), 240);
  return Math.ceil(clamp(Math.max(letters * letterWidth, heading) + padding, minWidth, maxWidth));
}

// showValue opens a value in full.
function showValue(column, text, isCut) {
  const size = text === null ? "NULL" : plural(Array.from(text).length, "character");
  const dialog = el(
    "dialog",
    { class: "value", "aria-label": `A value of ${column.name}`, onclose: () => dialog.remove() },
    el(
      "div",
      { class: "row" },
      el("h3", {}, column.name, el("small", {}, `${column.type} · ${size}`)),
      el("button", { onclick: () => copyText(text ?? ""), title: "With nothing added for a spreadsheet" }, "Copy as it is"),
      el("button", { onclick: () => dialog.close() }, "Close"),
    ),
    isCut && el("p", { class: "caveat" }, "This is only the start of the value. A CSV or JSON download has all of it."),
    el("pre", { tabindex: 0, autofocus: "", class: text === null && "null" }, text ?? "NULL"),
  );
  document.body.append(dialog);
  dialog.showModal();
}

export class Grid {
  #id = `grid${++grids}`;
  #head = el("tr", { role: "row", "aria-rowindex": 1 });
  #body = el("tbody", { role: "rowgroup" });
  #table = el("table", { role: "presentation" }, el("thead", { role: "rowgroup" }, this.#head), this.#body);
  // The selection is the rectangle between the anchor and the cursor. There is none until the anchor is set.
  #cursor = { row: 0, column: 0 };
  #anchor = null;
  // The rows that are in the document, by index, and the range of columns that they have. Each row and cell has an index.
  #drawn = new Map();
  #columns = [0, -1];
  #scrolled = { left: 0, top: 0 };
  #wasHidden = false;
  #result;
  #widths;
  #lefts;
  #sort;
  #events;

  // Events are onSort(column's index), without which headings do nothing, and onCopy(words that say what was copied).
  constructor(result, events = {}) {
    this.#events = events;
    this.element = el(
      "div",
      {
        class: `grid ${events.onSort ? "sortable" : ""}`,
        role: "grid",
        tabindex: 0,
        "aria-label": "Rows",
        "aria-multiselectable": "true",
        "aria-readonly": "true",
        "aria-colcount": result.columns.length,
        onscroll: () => this.#draw(),
        onkeydown: (event) => this.#press(event),
        onpointerdown: (event) => this.#point(event),
        ondblclick: (event) => event.target.closest("td") && this.#open(),
      },
      this.#table,
    );
    this.#widths = result.columns.map(() => 0);
    this.show(result);
    new ResizeObserver(() => this.#resize()).observe(this.element);
  }

  // show replaces the rows with others of the same columns. Sort is {index, descending} if they are sorted.
  show(result, sort) {
    [this.#result, this.#sort, this.#anchor] = [result, sort, null];
    this.#cursor.row = Math.min(this.#cursor.row, 0, result.rows.length - 1);
    this.#widths = result.columns.map((column, i) =>
      this.#widths[i] && !column.numeric ? this.#widths[i] : Math.max(this.#widths[i], fittingWidth(column, i, result.rows)),
    );
    this.element.setAttribute("aria-rowcount", result.rows.length + 1);
    this.element.scrollTop = this.#scrolled.top = 0;
    this.#layOut();
  }

  // copy copies the selection, or else all rows. Whole columns come with their names.
  copy() {
    const { columns, rows, more } = this.#result;
    const range = this.#selection() ?? { top: headings, bottom: rows.length - 1, left: 0, right: columns.length - 1 };
    const top = Math.max(range.top, 0);
    copyCells(this.#result, { ...range, top }, range.top === headings);
    const part = more && top === 0 && range.bottom === rows.length - 1 ? "only the first " : "";
    const isCut = columns.slice(range.left, range.right + 1).some(({ cut }) => cut?.some((row) => row >= top && row <= range.bottom));
    const size = `${plural(range.bottom - top + 1, "row")} of ${plural(range.right - range.left + 1, "column")}`;
    this.#events.onCopy?.(`Copied ${part}${size}${isCut ? ", with values that are cut short" : ""}`);
  }

  #layOut() {
    const { rows } = this.#result;
    this.#lefts = [Math.ceil(count(rows.length).length * 7.5 + 18)];
    for (const width of this.#widths) this.#lefts.push(this.#lefts.at(-1) + width);
    this.#table.style.setProperty("--gutter", px(this.#lefts[0]));
    this.#table.style.width = px(this.#lefts.at(-1));
    this.#body.style.height = px(rows.length * rowHeight);
    this.#columns = [0, -1];
    this.#drawn.clear();
    for (const part of [this.#head, this.#body]) part.replaceChildren();
    this.#draw();
  }

  // A browser forgets how far an element was scrolled once it leaves the document.
  #resize() {
    const hidden = !this.element.clientWidth;
    if (this.#wasHidden && !hidden) this.element.scrollTo(this.#scrolled);
    this.#wasHidden = hidden;
    if (!hidden) this.#draw();
  }

  #columnAt(x) {
    const next = this.#lefts.findIndex((left) => left > x);
    return next < 0 ? this.#widths.length - 1 : Math.max(next - 1, 0);
  }

  #draw() {
    const { scrollTop, scrollLeft, clientHeight, clientWidth } = this.element;
    if (clientWidth && !this.#wasHidden) this.#scrolled = { left: scrollLeft, top: scrollTop };
    const right = scrollLeft + (clientWidth || innerWidth); // A grid has no size until it is on the screen.
    const moved = this.#columnAt(scrollLeft) < this.#columns[0] || this.#columnAt(right) > this.#columns[1];
    if (moved) {
      this.#columns = [this.#columnAt(scrollLeft - spareWidth), this.#columnAt(right + spareWidth)];
      this.#fitCells(this.#head, (i) => this.#heading(i));
    }
    const first = Math.max(Math.floor(scrollTop / rowHeight) - spareRows, 0);
    const end = Math.min(Math.ceil((scrollTop + (clientHeight || innerHeight)) / rowHeight) + spareRows, this.#result.rows.length);
    // Rows that have left the view are filled again, which is much faster than making new ones.
    const free = [...this.#body.children].filter((row) => row.index < first || row.index >= end);
    for (const row of free) this.#drawn.delete(row.index);
    for (let index = end - 1; index >= first; index--) {
      const kept = this.#drawn.get(index);
      if (kept && !moved) continue;
      const row = kept ?? free.pop() ?? el("tr", { role: "row" });
      this.#fitCells(row, () => el("td", { role: "gridcell" }, ""));
      this.#fill(row, index);
      const next = this.#drawn.get(index + 1) ?? null;
      if (!kept && (!row.parentNode || row.nextSibling !== next)) this.#body.insertBefore(row, next);
      this.#drawn.set(index, row);
    }
    for (const row of free) row.remove();
    this.#body.style.paddingTop = px(first * rowHeight); // A position for each row would restyle all its cells.
    this.#markSelection();
  }

  // fitCells gives a row the cells of the columns in view, and keeps those that it has.
  #fitCells(row, make) {
    const [first, last] = this.#columns;
    const place = (i) => {
      const cell = Object.assign(make(i), { index: i, ariaColIndex: i + 1 });
      Object.assign(cell.style, { left: px(this.#lefts[i]), width: px(this.#widths[i]) });
      if (this.#result.columns[i].numeric) cell.classList.add("number");
      return cell;
    };
    while (row.firstChild?.index < first) row.firstChild.remove();
    while (row.lastChild?.index > last) row.lastChild.remove();
    for (let i = (row.firstChild?.index ?? first) - 1; i >= first; i--) row.prepend(place(i));
    for (let i = (row.lastChild?.index ?? first - 1) + 1; i <= last; i++) row.append(place(i));
  }

  #heading(i) {
    const { name, type } = this.#result.columns[i];
    const order = this.#sort?.index === i && (this.#sort.descending ? "descending" : "ascending");
    const attributes = { role: "columnheader", "aria-sort": order, title: `${name} (${type})` };
    const onclick = (event) => event.target.matches(".edge") || this.#events.onSort?.(i);
    return el("th", { ...attributes, onclick }, el("span", {}, name), el("small", {}, type), el("i", { class: "edge" }));
  }

  #fill(row, index) {
    if (row.index !== index) {
      Object.assign(row, { index, ariaRowIndex: index + 2 });
      row.dataset.number = index + 1;
    }
    for (const cell of row.children) {
      const value = this.#result.rows[index][cell.index];
      const text = value?.slice(0, drawnLetters).replace(/\r?\n/g, "↵") ?? "NULL";
      if (cell.firstChild.data !== text) cell.firstChild.data = text;
      cell.classList.toggle("null", value === null);
    }
  }

  #selection() {
    const [a, b] = [this.#anchor, this.#cursor];
    if (!a) return null;
    const [top, bottom] = [Math.min(a.row, b.row), Math.max(a.row, b.row)];
    return { top, bottom, left: Math.min(a.column, b.column), right: Math.max(a.column, b.column) };
  }

  #markSelection() {
    const range = this.#selection();
    for (const [row, { children }] of [[headings, this.#head], ...this.#drawn]) {
      for (const cell of children) {
        const column = cell.index;
        const inside = range && row >= range.top && row <= range.bottom && column >= range.left && column <= range.right;
        if (Boolean(inside) !== (cell.ariaSelected === "true")) cell.ariaSelected = inside ? "true" : null;
        const isCursor = row === this.#cursor.row && column === this.#cursor.column;
        cell.classList.toggle("cursor", isCursor);
        if (isCursor) this.element.setAttribute("aria-activedescendant", (cell.id = `${this.#id}-${row}-${column}`));
        else if (cell.id) cell.removeAttribute("id");
      }
    }
  }

  #select(anchor, cursor) {
    [this.#anchor, this.#cursor] = [anchor, cursor];
    this.#markSelection();
  }

  // moveTo puts the cursor on a cell, and scrolls to it.
  #moveTo(row, column, extend) {
    const to = { row: clamp(row, headings, this.#result.rows.length - 1), column: clamp(column, 0, this.#widths.length - 1) };
    this.#select(extend ? (this.#anchor ?? this.#cursor) : to, to);
    const view = this.element;
    const [top, left] = [to.row * rowHeight, this.#lefts[to.column]];
    view.scrollTop = Math.min(Math.max(view.scrollTop, top + rowHeight + headHeight - view.clientHeight), top);
    view.scrollLeft = Math.min(Math.max(view.scrollLeft, left + this.#widths[to.column] - view.clientWidth), left - this.#lefts[0]);
    this.#draw();
  }

  #open() {
    const { row, column } = this.#cursor;
    if (row === headings) return this.#events.onSort?.(column);
    const { columns, rows } = this.#result;
    showValue(columns[column], rows[row][column], Boolean(columns[column].cut?.includes(row)));
  }

  #press(event) {
    if (event.altKey) return;
    const { row, column } = this.#cursor;
    const [lastRow, lastColumn] = [this.#result.rows.length - 1, this.#widths.length - 1];
    const page = Math.max(Math.floor((this.element.clientHeight - headHeight) / rowHeight), 1);
    const control = event.ctrlKey || event.metaKey;
    const move = (row, column) => () => this.#moveTo(row, column, event.shiftKey);
    const plainKeys = {
      ArrowUp: move(row - 1, column),
      ArrowDown: move(row + 1, column),
      ArrowLeft: move(row, column - 1),
      ArrowRight: move(row, column + 1),
      PageUp: move(Math.max(row - page, 0), column),
      PageDown: move(row + page, column),
      Home: move(row, 0),
      End: move(row, lastColumn),
      Enter: () => this.#open(),
      Escape: () => this.#select(null, this.#cursor),
    };
    const controlKeys = {
      ArrowUp: move(0, column),
      ArrowDown: move(lastRow, column),
      ArrowLeft: move(row, 0),
      ArrowRight: move(row, lastColumn),
      Home: move(0, 0),
      End: move(lastRow, lastColumn),
      " ": () => this.#select({ row: lastRow, column }, { row: headings, column }),
      a: () => this.#select({ row: lastRow, column: lastColumn }, { row: headings, column: 0 }),
      c: () => (this.#anchor || this.#select(this.#cursor, this.#cursor), this.copy()),
    };
    const action = (control ? controlKeys : plainKeys)[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }

  #cellAt({ clientX, clientY }) {
    const body = this.#body.getBoundingClientRect();
    const row = clamp(Math.floor((clientY - body.top) / rowHeight), 0, this.#result.rows.length - 1);
    return { row, column: this.#columnAt(clientX - body.left) };
  }

  #point(event) {
    if (event.button !== 0 || !event.target.closest("tr")) return;
    const start = this.#cellAt(event);
    if (event.target.matches(".edge")) {
      const index = event.target.parentNode.index;
      const offset = this.#widths[index] - event.clientX;
      return drag(({ clientX }) => {
        this.#widths[index] = clamp(offset + clientX, minWidth, drawnLetters * letterWidth);
        this.#layOut();
      });
    }
    if (event.target.closest("thead")) return this.#select(null, { row: headings, column: start.column });
    // A row's number selects the whole row.
    const wholeRows = event.clientX - this.element.getBoundingClientRect().left < this.#lefts[0];
    const anchor = (event.shiftKey && this.#anchor) || start;
    this.#select(wholeRows ? { row: anchor.row, column: this.#widths.length - 1 } : anchor, wholeRows ? { ...start, column: 0 } : start);
    if (event.pointerType === "touch") return; // A finger scrolls.
    drag((moved) => {
      const { row, column } = this.#cellAt(moved);
      if (row !== this.#cursor.row || (!wholeRows && column !== this.#cursor.column)) this.#moveTo(row, wholeRows ? 0 : column, true);
    });
  }
}

// drag follows the pointer until it is let go.
function drag(onMove) {
  const done = new AbortController();
  addEventListener("pointermove", onMove, { signal: done.signal });
  for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => done.abort(), { signal: done.signal });
}
