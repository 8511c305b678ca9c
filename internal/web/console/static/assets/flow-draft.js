// The flow that is being edited. Its text is all there is of it: the server makes each edit to the text, and reads
// the outline from the text again.

import { call, putAtStake, userKnown } from "./session.js";
import { shelfOf } from "./shelf.js";

const mostUndone = 200;
// Typing is one step of undo until it pauses this long, in milliseconds, and is outlined after a shorter pause.
const [undoPause, outlinePause] = [1000, 150];

export const draft = {
  name: "flow.yaml",
  // The text has the line endings of its file, which a textarea would change.
  text: "",
  // The revision counts changes to the text and to the parameters.
  revision: 0,
  parameters: new Map(),
  outline: { steps: [], parameters: [], problems: [] },
  kinds: [],
  selected: "",
  past: [],
  future: [],
  // The outcome is that of the last check or run, and the refusal that of the last edit.
  outcome: null,
  refusal: "",
  notes: [],
};

let changed = () => {};
export const onDraftChange = (listener) => (changed = listener);

let shelf = null;
let outlined = -1;
let lastTyped = 0;
let timer;

function store() {
  if (shelf) putAtStake("the flow that is being edited", !shelf.write("flow", { name: draft.name, text: draft.text }));
}

function restore({ user }) {
  shelf = shelfOf(user);
  const { name, text } = shelf.read("flow") ?? {};
  if (typeof text === "string" && !draft.text) Object.assign(draft, { name: String(name), text, revision: draft.revision + 1 });
}

// Calls go one at a time, so that each edit is made to the result of the one before.
let queue = userKnown.then(restore);
const inTurn = (job) => (queue = queue.then(job));

function revise(values) {
  Object.assign(draft, { outcome: null, refusal: "", revision: draft.revision + 1 }, values);
  store();
}

const present = () => ({ name: draft.name, text: draft.text, selected: draft.selected });

function remember() {
  draft.past = [...draft.past.slice(1 - mostUndone), present()];
  draft.future = [];
}

// send reports whether the server made the edit, if there is one.
async function send(change) {
  const { text, revision } = draft;
  try {
    const reply = await call("flow-outline", { text, parameters: Object.fromEntries(draft.parameters), edit: change });
    if (change && text !== draft.text) throw new Error("The YAML changed while that edit was being made. Make it again.");
    if (revision !== draft.revision && !change) return false;
    const isCurrent = revision === draft.revision;
    if (reply.text !== text && change) {
      remember();
      lastTyped = 0;
      const selected = { add: change.step, rename: change.value, remove: "" }[change.action] ?? draft.selected;
      revise({ text: reply.text, selected });
    }
    if (isCurrent) outlined = draft.revision;
    // While the text is not YAML, the last graph says more than the start of the text does.
    const { outline, kinds } = reply;
    const keepsLast = outline.partial && outline.steps.length <= draft.outline.steps.length && draft.outline.steps.length;
    Object.assign(draft, { kinds, outline: keepsLast ? { ...draft.outline, partial: true, problems: outline.problems } : outline });
    return true;
  } catch (error) {
    draft.refusal = error.message;
    return false;
  } finally {
    changed();
  }
}

// settled resolves once all edits so far are made, and the outline is that of the text.
export const settled = () => inTurn(() => outlined === draft.revision || send());

// edit takes a dataflow.Edit, or a function that returns one when its turn comes.
export const edit = (change) => inTurn(() => send(typeof change === "function" ? change() : change));

function outlineSoon() {
  clearTimeout(timer);
  timer = setTimeout(settled, outlinePause);
}

// typed takes the textarea's value, and changes only the part of the text that differs from it.
export function typed(value) {
  const old = draft.text;
  const same = (letter, other) => other === (letter[0] === "\r" ? "\n" : letter);
  let [start, from, end, to] = [0, 0, old.length, value.length];
  while (start < end && from < to && same(old[start], value[from])) [start, from] = [start + (old.startsWith("\r\n", start) ? 2 : 1), from + 1];
  while (start < end && from < to && same(old[end - 1], value[to - 1])) [end, to] = [end - (old.endsWith("\r\n", end) ? 2 : 1), to - 1];
  if (Date.now() - lastTyped > undoPause) remember();
  lastTyped = Date.now();
  revise({ text: old.slice(0, start) + value.slice(from, to).replaceAll("\n", old.match(/\r\n?|\n/)?.[0] ?? "\n") + old.slice(end) });
  outlineSoon();
}

export function setParameter(name, value) {
  if (value) draft.parameters.set(name, value);
  else draft.parameters.delete(name);
  revise();
  outlineSoon();
}

function travel(from, to) {
  inTurn(() => {
    if (!draft[from].length) return;
    draft[to].push(present());
    lastTyped = 0;
    revise(draft[from].pop());
    return send();
  });
}

export const undo = () => travel("past", "future");
export const redo = () => travel("future", "past");

// openDraft can be undone, so it need not ask. Without a text, it only changes the name.
export function openDraft(name, text, notes) {
  inTurn(() => {
    remember();
    lastTyped = 0;
    revise(text === undefined ? { name } : { name, text, notes, selected: "", outline: { steps: [], parameters: [], problems: [] } });
    return send();
  });
}

export function select(step) {
  draft.selected = step;
  changed();
}
