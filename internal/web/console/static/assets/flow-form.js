// The form for the selected step: its name, and a field for each of its keys. A field is applied when it is left.

import { $, el } from "./dom.js";
import { focusStep, removeStep, startConnecting } from "./flow-canvas.js";
import { draft, edit, select } from "./flow-draft.js";
import { filesFor, isGlob, pick } from "./flow-files.js";

const examples = new Map(Object.entries({
  query: "SELECT * FROM a_step_or_table",
  file: "orders.csv",
  into: "schema.table",
  mode: "append, overwrite, upsert, cdc, scd2, history or create",
  keys: "[id]",
  fail: "has_id: id IS NOT NULL",
  warn: "usual: amount < 1000",
  safeguards: "min_rows_in: 1",
}));
// In these, Enter begins a new line.
const longKeys = ["query", "condition", "fail", "warn", "compute", "safeguards", "types"];

const form = $("fe-form");
// shown is the step that the form is for. A renaming changes its name, so that edits which wait their turn follow it.
let shown = null;
let fields = new Map();
let fieldsMade = 0;

// applying makes a control's value an edit once, however many events tell of it.
function applying(control, change) {
  control.onchange = async () => {
    const { value } = control;
    if (value === control.applied) return;
    [control.applied, control.waiting] = [value, true];
    const done = await change(value);
    control.waiting = false;
    control.ariaInvalid = String(!done);
    if (done) showForm();
  };
  control.onkeydown = (event) => {
    if (event.key === "Escape") {
      [control.value, control.applied, control.ariaInvalid] = [control.stored, control.stored, "false"];
      focusStep();
    } else if (event.key === "Enter" && !event.shiftKey && !event.isComposing && !control.takesLines) {
      event.preventDefault();
      control.onchange();
    }
  };
  return control;
}

// fill leaves alone what the user has typed and not yet applied.
function fill(control, value) {
  const isTouched = control.waiting || (control.stored !== undefined && control.value !== control.applied);
  if (!isTouched && (control.stored !== value || control.ariaInvalid !== "true")) {
    if (control.value !== value) control.value = value;
    [control.applied, control.ariaInvalid] = [control.value, "false"];
  }
  control.stored = value;
}

function field(key) {
  const own = shown;
  const control = el("textarea", { rows: 1, spellcheck: "false", autocapitalize: "off", placeholder: examples.get(key) });
  control.takesLines = longKeys.includes(key);
  applying(control, (value) => edit(() => ({ action: "set", step: own.name, key, value })));
  fill(control, "");
  fields.set(key, control);
  control.id = `fe-field-${++fieldsMade}`;
  control.row = el("div", { class: "fe-field" }, el("label", { for: control.id, title: key }, key), control);
  $("fe-fields").append(control.row);
  return control;
}

function build(step) {
  const own = (shown = { name: step.step, files: "" });
  fields = new Map();
  const name = applying(el("input", { id: "fe-step-name", "aria-label": "Step name", spellcheck: "false", autocomplete: "off" }), (value) =>
    edit(() => ((own.renaming = value.trim()), { action: "rename", step: own.name, value: value.trim() })),
  );
  const more = el("select", { id: "fe-more", "aria-label": "Further key" });
  const addKey = () => more.value && (Object.assign(field(more.value), { isNew: true }).focus(), showForm());
  form.replaceChildren(
    el(
      "div",
      { class: "row" },
      name,
      more,
      el("button", { onclick: addKey }, "Add key"),
      el("button", { title: "Then choose the step that is to read this one (C)", onclick: () => (startConnecting(own.name), focusStep()) }, "Connect"),
      el("button", { class: "fe-remove", onclick: () => removeStep(own.name) }, "Remove"),
    ),
    el("div", { id: "fe-files" }),
    el("div", { id: "fe-fields" }),
  );
}

// picker without a path is for a step that names no file yet.
function picker(path) {
  const own = shown;
  const onchange = async ({ target }) => {
    const files = [...target.files];
    if (!files.length) return;
    const paths = path ? [path] : files.map(({ name }) => name);
    paths.forEach((each, i) => pick(each, path ? files : [files[i]]));
    // A name that YAML could read as a list or a mapping goes in a list, where it has quotes.
    const value = paths.length === 1 && !/^[[{?-]|:/.test(paths[0]) ? paths[0] : JSON.stringify(paths);
    if (!path) await edit(() => ({ action: "set", step: own.name, key: "file", value }));
    target.value = "";
    select(draft.selected);
  };
  const input = el("input", { type: "file", multiple: true, hidden: true, onchange });
  const button = el("button", { "aria-label": `Pick a file${path && ` for ${path}`}`, onclick: () => input.click() }, isGlob(path) ? "Pick files…" : "Pick a file…");
  return el("div", { class: "row" }, input, button, el("span", { class: "muted" }));
}

function showFiles(step) {
  const paths = step.kind !== "file" ? [] : step.paths?.length ? step.paths : [""];
  if (shown.files !== JSON.stringify(paths)) $("fe-files").replaceChildren(...paths.map(picker));
  shown.files = JSON.stringify(paths);
  paths.forEach((path, i) => {
    const names = filesFor(path).map(({ name }) => name).join(", ");
    $("fe-files").children[i].lastChild.textContent = !names ? path && `for ${path}` : names === path ? `${names} is picked` : `${names} for ${path}`;
  });
}

export function showForm() {
  const step = draft.outline.steps.find(({ step }) => step === draft.selected);
  form.hidden = !step;
  if (!step) return (shown = null);
  if (shown?.renaming === step.step && !draft.outline.steps.some(({ step }) => step === shown.name)) shown.name = step.step;
  if (shown?.name !== step.step) build(step);
  fill($("fe-step-name"), step.step);
  for (const { key, value } of step.fields) fill(Object.assign(fields.get(key) ?? field(key), { isNew: false }), value);
  for (const [key, control] of fields) {
    if (step.fields.some((field) => field.key === key) || control.isNew) continue;
    if (control === document.activeElement) fill(control, "");
    else control.row.remove(), fields.delete(key);
  }
  const unused = step.keys.filter((key) => !fields.has(key));
  const more = $("fe-more");
  if (unused.join() !== [...more.options].map(({ value }) => value).join()) more.replaceChildren(...unused.map((key) => el("option", {}, key)));
  showFiles(step);
}
