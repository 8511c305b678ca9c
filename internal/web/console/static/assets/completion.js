// The list of words that may finish the one being typed. The server finds them, as it does for the shell.

import { replaceRange } from "./code.js";
import { el } from "./dom.js";
import { pieces } from "./highlight.js";
import { call } from "./session.js";

const pauseMs = 150;
// In a longer text the list opens only on request.
const longestWhileTyping = 100_000;

// addCompletion must come before the textarea's other key listeners, which leave alone a key that it has taken.
export function addCompletion(editor) {
  const { textarea } = editor;
  const list = el("ul", { id: "completions", role: "listbox", "aria-label": "Completions", hidden: true, tabindex: -1 });
  editor.element.after(list);
  textarea.setAttribute("aria-autocomplete", "list");
  textarea.setAttribute("aria-controls", list.id);
  // Offer is what the list shows. Enter takes from it only once the user has turned to it, and otherwise ends the line.
  let offer = null;
  // Set from a key that is part of a word until the next key, so only one Tab in a row can complete, and the next leaves.
  let inWord = false;
  let timer = 0;
  let turn = 0;

  function hide() {
    offer = null;
    list.hidden = true;
    textarea.removeAttribute("aria-activedescendant");
  }

  // close also gives up on what has been asked.
  function close() {
    clearTimeout(timer);
    turn++;
    inWord = false;
    hide();
  }

  function accept(word, choice) {
    replaceRange(textarea, textarea.selectionEnd - word.length, textarea.selectionEnd, choice);
    close();
  }

  function point(index) {
    offer.index = (index + offer.choices.length) % offer.choices.length;
    [...list.children].forEach((option, i) => (option.ariaSelected = String(i === offer.index)));
    list.children[offer.index].scrollIntoView({ block: "nearest" });
    textarea.setAttribute("aria-activedescendant", list.children[offer.index].id);
  }

  function show(word, choices, turnedTo) {
    offer = { word, choices, turnedTo };
    const option = (choice, i) => el("li", { id: `completion-${i}`, role: "option", onclick: () => accept(word, choice) }, choice);
    list.replaceChildren(...choices.map(option));
    list.hidden = false;
    const { left, top, bottom } = editor.placeOf(textarea.selectionEnd - word.length);
    list.style.left = `${Math.max(Math.min(left, innerWidth - list.offsetWidth - 8), 0)}px`;
    list.style.top = `${bottom + list.offsetHeight > innerHeight ? top - list.offsetHeight : bottom}px`;
    point(0);
  }

  async function suggest(onRequest) {
    clearTimeout(timer);
    const { value, selectionEnd: at } = textarea;
    const own = ++turn;
    const asked = call("complete", { head: value.slice(0, at), tail: value.slice(at) });
    const { word, choices } = await (onRequest ? asked : asked.catch(() => ({ choices: [] })));
    if (own !== turn || textarea.value !== value || textarea.selectionEnd !== at) return;
    present(word, choices, onRequest);
  }

  function present(word, choices, onRequest) {
    const isTyped = (choice) => choice.toLowerCase() === word.toLowerCase();
    if (choices.every(isTyped) || (choices.some(isTyped) && !onRequest)) hide();
    else if (onRequest && choices.length === 1) accept(word, choices[0]);
    else if (offer?.word !== word || String(offer.choices) !== String(choices) || onRequest) show(word, choices, onRequest);
  }

  textarea.addEventListener("input", ({ inputType, data }) => {
    const last = offer;
    const erasing = last && inputType === "deleteContentBackward";
    close();
    if (!erasing && !(inputType === "insertText" && /^[\p{L}\p{N}_."]$/u.test(data))) return;
    const { value, selectionEnd: at } = textarea;
    const kind = pieces("sql", value, at - 1, at).find(([text]) => text)?.[1];
    inWord = !["comment", "string"].includes(kind) && !/(^|[^\p{L}\p{N}_])\d[\d.]*$/u.test(value.slice(Math.max(at - 80, 0), at));
    const isWorthAsking = /([\p{L}\p{N}_"]{2}|\.[\p{L}_"]?)$/u.test(value.slice(Math.max(at - 2, 0), at));
    if (inWord && isWorthAsking && value.length <= longestWhileTyping) timer = setTimeout(suggest, pauseMs, false);
    if (!last || erasing || !/[\p{L}\p{N}_]/u.test(data)) return;
    // Until the server answers, the list that was open narrows.
    const word = last.word + data;
    present(word, last.choices.filter((choice) => choice.toLowerCase().startsWith(word.toLowerCase())), false);
  });

  function actionFor({ key, ctrlKey, metaKey, altKey, shiftKey }) {
    if (ctrlKey && key === " ") return () => suggest(true);
    if (ctrlKey || metaKey || altKey || shiftKey) return null;
    if (!offer) return key === "Tab" && inWord ? () => (close(), suggest(true)) : null;
    if (key === "Tab" || (key === "Enter" && offer.turnedTo)) return () => accept(offer.word, offer.choices[offer.index]);
    const step = { ArrowDown: 1, ArrowUp: -1 }[key];
    if (step) return () => ((offer.turnedTo = true), point(offer.index + step));
    return key === "Escape" ? close : null;
  }

  textarea.addEventListener("keydown", (event) => {
    if (event.isComposing || ["Shift", "Control", "Backspace"].includes(event.key)) return;
    const action = actionFor(event);
    const isTyping = event.key.length === 1 && !event.ctrlKey && !event.metaKey;
    if (action) {
      event.preventDefault();
      action();
    } else if (!isTyping) close();
  });
  for (const name of ["blur", "pointerdown", "wheel"]) textarea.addEventListener(name, close, { passive: true });
  list.onmousedown = (event) => event.preventDefault(); // The focus stays in the text.
  return { close };
}
