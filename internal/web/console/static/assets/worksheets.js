// A user's worksheets. Each is stored by itself, so a tab writes only the one that it changes, and other tabs follow.

import { count } from "./dom.js";
import { notify, putAtStake } from "./session.js";
import { withoutPasswords } from "./shelf.js";

export const longestName = 60;
const mostOpen = 50;
const mostClosed = 10;
const longestText = 1_000_000;
const folder = "worksheet/";

// A worksheet is {id, name, text, created, closed}. The last two are times, and closed is 0 while it is open.
// One that the page has written, and the user has not changed, also has isPreview.
export class Worksheets {
  #shelf;
  #all = new Map();
  // Each worksheet's text as this tab last read or wrote it.
  #seen = new Map();
  #unsaved = new Set();

  // Changed is called after each change that another tab makes.
  constructor(shelf, changed) {
    this.#shelf = shelf;
    const load = (name) => name.startsWith(folder) && this.#load(name.slice(folder.length));
    shelf.names().forEach(load);
    shelf.onChange((name) => load(name) && changed());
  }

  #load(id) {
    const stored = this.#shelf.read(folder + id);
    if (this.#unsaved.has(id)) return false;
    if (typeof stored?.text === "string") {
      this.#all.set(id, Object.assign(this.#all.get(id) ?? {}, stored, { id }));
      this.#seen.set(id, stored.text);
    } else {
      if (this.#all.has(id)) this.#all.get(id).closed = Date.now(); // This tab may be showing it.
      this.#all.delete(id);
    }
    return true;
  }

  get = (id) => this.#all.get(id);
  open = () => [...this.#all.values()].filter((sheet) => !sheet.closed).sort((a, b) => a.created - b.created);
  closed = () => [...this.#all.values()].filter((sheet) => sheet.closed).sort((a, b) => b.closed - a.closed);

  // The ids of the worksheets that were shown are kept too, with the latest first.
  #shownIds = () => this.#shelf.read("shown") ?? [];
  lastShown = () => this.#shownIds().map(this.get).find((sheet) => sheet?.closed === 0) ?? this.open()[0];
  markShown = ({ id }) => this.#shelf.write("shown", [...new Set([id, ...this.#shownIds()])].slice(0, mostOpen));

  // add numbers the name if there is none, or if it is taken.
  add(text = "", name = "") {
    if (this.open().length >= mostOpen) throw new Error(`At most ${mostOpen} worksheets can be open. Close one first.`);
    const taken = new Set(this.open().map((sheet) => sheet.name));
    let free = name;
    for (let n = name ? 2 : 1; !free || taken.has(free); n++) free = `${name || "Worksheet"} ${n}`;
    return this.#create(text, free);
  }

  #create(text, name) {
    const id = crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
    const sheet = { id, name: name.slice(0, longestName), text, created: Date.now(), closed: 0 };
    this.change(sheet, {});
    return sheet;
  }

  change(sheet, changes) {
    // A tab that was asleep may have missed another's edit. That is taken over, or kept as a copy if both have edited.
    const stored = this.#shelf.read(folder + sheet.id);
    if (stored && stored.text !== this.#seen.get(sheet.id)) {
      this.#seen.set(sheet.id, stored.text);
      if ("text" in changes || this.#unsaved.has(sheet.id)) this.#create(stored.text, `${sheet.name} (other tab)`);
      else sheet.text = stored.text;
    }
    this.#all.set(sheet.id, Object.assign(sheet, changes));
    const fits = sheet.text.length <= longestText;
    const saved = fits && this.#shelf.write(folder + sheet.id, sheet);
    if (saved) this.#seen.set(sheet.id, withoutPasswords(sheet.text));
    else if (!this.#unsaved.has(sheet.id)) {
      const reason = fits ? "the browser's storage is full" : `it has more than ${count(longestText)} characters`;
      notify(`${sheet.name} is not being saved, since ${reason}. You can still run it.`);
    }
    this.#markUnsaved(sheet, !saved);
  }

  #markUnsaved(sheet, isUnsaved) {
    this.#unsaved[isUnsaved ? "add" : "delete"](sheet.id);
    putAtStake("the text that is not saved", this.#unsaved.size > 0);
  }

  // close keeps the latest that have any text, so that they can be opened again.
  close(sheet) {
    this.change(sheet, { closed: Date.now() });
    if (!sheet.text.trim()) this.erase(sheet);
    for (const old of this.closed().slice(mostClosed)) this.erase(old);
  }

  erase(sheet) {
    this.#shelf.remove(folder + sheet.id);
    this.#all.delete(sheet.id);
    this.#markUnsaved(sheet, false);
  }
}
