// The cards, lists of facts and times that the views of tables share.

import { duration, el } from "./dom.js";

export const card = (title, aside, ...content) =>
  el("article", { "data-key": title, "aria-label": title, tabindex: 0 }, el("h3", {}, title, el("small", {}, aside)), content);

// facts lists an object's names and values, except the values that are false or null.
export function facts(className, all) {
  const row = ([name, value]) => el("tr", { "data-key": name }, el("td", { class: "muted" }, name), el("td", {}, value));
  return el("table", { class: `facts ${className}` }, el("tbody", {}, Object.entries(all).filter(([, value]) => value).map(row)));
}

// instant shows the server's text for a time to the second, and names its zone.
export const instant = (text) => text.replace(/(?:\.\d+)?(?:\+00|([+-]\d\d(?::\d\d)*))$/, " UTC$1");

// age is duration for spans that may reach hours or days.
export function age(ms) {
  const [unit, size] = [["days", 86_400_000], ["hours", 3_600_000]].find(([, size]) => ms >= 2 * size) ?? [];
  return unit ? `${Number((ms / size).toFixed(1))} ${unit}` : duration(ms);
}
