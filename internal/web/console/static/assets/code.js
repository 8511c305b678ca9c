// A code editor: a real textarea, whose own text is clear, over a layer that shows the same text in colours.
// Only the lines in view are drawn. Tab is left alone, so that it moves the focus as it does everywhere else.

import { el } from "./dom.js";
import { pieces } from "./highlight.js";

// These two are also in code.css, in pixels.
const lineHeight = 20;
const padding = 8;
// If the lines in view have more characters than this, they get no colours.
const mostColoured = 30_000;

function lineStarts(text) {
  const starts = [0];
  for (let at = text.indexOf("\n"); at >= 0; at = text.indexOf("\n", at + 1)) starts.push(at + 1);
  return starts;
}

// replaceRange edits a textarea as typing would, so that Ctrl-Z undoes it. Only this old command can do that.
export function replaceRange(textarea, start, end, text) {
  textarea.focus();
  textarea.setSelectionRange(start, end);
  document.execCommand(text ? "insertText" : "delete", false, text);
}

const startOfLine = (text, offset) => (offset ? text.lastIndexOf("\n", offset - 1) + 1 : 0);

// changeLines rewrites the lines that the selection touches.
function changeLines(textarea, change) {
  const { value, selectionStart, selectionEnd } = textarea;
  const start = startOfLine(value, selectionStart);
  const end = `${value}\n`.indexOf("\n", Math.max(selectionStart, selectionEnd - 1));
  const changed = change(value.slice(start, end).split("\n")).join("\n");
  if (changed === value.slice(start, end)) return;
  replaceRange(textarea, start, end, changed);
  if (selectionEnd > selectionStart) textarea.setSelectionRange(start, start + changed.length);
}

function toggleComments(lines, sign) {
  const commented = lines.every((line) => !line.trim() || line.trimStart().startsWith(sign));
  return lines.map((line) => (commented ? line.replace(new RegExp(`${sign} ?`), "") : line.replace(/^\s*(?=\S)/, `$&${sign} `)));
}

function editByKey(event, language) {
  const textarea = event.target;
  if (event.defaultPrevented || event.isComposing || event.altKey || textarea.readOnly) return;
  const { value, selectionStart, selectionEnd } = textarea;
  const indent = () => value.slice(startOfLine(value, selectionStart), selectionStart).match(/^[ \t]*/)[0];
  const edit = {
    Enter: () => replaceRange(textarea, selectionStart, selectionEnd, `\n${indent()}`),
    "Ctrl-]": () => changeLines(textarea, (lines) => lines.map((line) => `  ${line}`)),
    "Ctrl-[": () => changeLines(textarea, (lines) => lines.map((line) => line.replace(/^( {1,2}|\t)/, ""))),
    "Ctrl-/": () => changeLines(textarea, (lines) => toggleComments(lines, language === "sql" ? "--" : "#")),
  }[(event.ctrlKey || event.metaKey ? "Ctrl-" : "") + event.key];
  if (!edit) return;
  event.preventDefault();
  edit();
}

// codeEditor makes an editor for "sql" or "yaml". Give its element a height. Lines count from 1.
// OnInput gets the text after each of the user's edits, and not after setValue.
export function codeEditor({ label, language, onInput }) {
  const textarea = el("textarea", { "aria-label": label, wrap: "off", spellcheck: "false", autocomplete: "off", autocapitalize: "off" });
  const numbers = el("div", { class: "code-numbers", "aria-hidden": "true" });
  const layer = el("div", { class: "code-layer", "aria-hidden": "true" });
  const element = el("div", { class: "code" }, numbers, el("div", { class: "code-text" }, layer, textarea));
  let starts = [0];
  let errors = new Map();
  let marked = null;

  const lineAt = (offset) => starts.findLastIndex((start) => start <= offset) + 1;

  function paint() {
    const { value, scrollTop, scrollLeft, clientHeight } = textarea;
    const first = Math.min(Math.max(Math.floor((scrollTop - padding) / lineHeight), 0), starts.length - 1);
    const last = Math.min(first + Math.ceil(clientHeight / lineHeight) + 2, starts.length);
    const [from, to] = [starts[first], starts[last] ?? value.length];
    const parts = to - from > mostColoured ? [[value.slice(from, to), ""]] : pieces(language, value, from, to);
    const lines = Array.from({ length: last - first }, (_, i) => first + i + 1);
    const top = `${padding + first * lineHeight - scrollTop}px`;
    const bands = lines.map((line) => el("div", { class: errors.has(line) && "wrong" }));
    const text = parts.map(([part, kind]) => (kind ? el("span", { class: kind }, part) : part));
    layer.replaceChildren(
      el("div", { class: "code-bands", style: { top } }, bands),
      el("pre", { style: { top, left: `${-scrollLeft}px` } }, text),
    );
    const number = (line) => {
      const state = errors.has(line) ? "wrong" : marked && line >= marked.first && line <= marked.last && "marked";
      return el("div", { class: state, title: errors.get(line) }, line);
    };
    numbers.style.width = `calc(${Math.max(String(starts.length).length, 2)}ch + 20px)`;
    numbers.replaceChildren(el("div", { style: { top } }, lines.map(number)));
  }

  function setValue(text) {
    if (textarea.value !== text) textarea.value = text;
    starts = lineStarts(textarea.value);
    paint();
  }

  // markErrors replaces the marks on lines. They stay until it is called again.
  function markErrors(found) {
    errors = new Map(found.map(({ line, message }) => [line, message]));
    textarea.ariaInvalid = String(found.length > 0);
    textarea.ariaDescription = found.map(({ line, message }) => `Line ${line}: ${message}`).join("\n") || null;
    paint();
  }

  // markRange draws a bar beside the lines between two offsets, or, without them, beside none.
  function markRange(start, end) {
    marked = start === undefined ? null : { first: lineAt(start), last: lineAt(end) };
    paint();
  }

  // goTo puts the cursor at an offset, and scrolls to its line.
  function goTo(offset) {
    textarea.setSelectionRange(offset, offset);
    textarea.focus();
    showLine(lineAt(offset));
  }

  // showLine scrolls to a line, and leaves the focus where it is.
  function showLine(line) {
    const top = (line - 1) * lineHeight;
    const inView = top >= textarea.scrollTop && top + lineHeight + padding <= textarea.scrollTop + textarea.clientHeight;
    if (!inView) textarea.scrollTop = top - textarea.clientHeight / 3;
  }

  // placeOf returns the rectangle in the window of the character at an offset, which must be in view.
  function placeOf(offset) {
    const line = lineAt(offset) - 1;
    const ruler = el("pre", {}, textarea.value.slice(starts[line], offset));
    layer.append(ruler);
    const { width } = ruler.getBoundingClientRect();
    ruler.remove();
    const { left, top } = textarea.getBoundingClientRect();
    return new DOMRect(left + width - textarea.scrollLeft, top + padding + line * lineHeight - textarea.scrollTop, 0, lineHeight);
  }

  textarea.addEventListener("input", () => {
    setValue(textarea.value);
    onInput?.(textarea.value);
  });
  textarea.addEventListener("scroll", paint);
  element.addEventListener("keydown", (event) => editByKey(event, language)); // After the textarea's own listeners.
  new ResizeObserver(paint).observe(textarea);
  const goToLine = (line) => goTo(starts[Math.min(Math.max(line, 1), starts.length) - 1]);
  return { element, textarea, setValue, markErrors, markRange, goTo, goToLine, showLine, lineAt, placeOf };
}
