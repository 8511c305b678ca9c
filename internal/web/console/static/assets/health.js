// A table's health, as "t$health" has it.

import { bytes, count, el, plural, problem } from "./dom.js";
import { age, card, facts, instant } from "./facts.js";

// A retention longer than this stands for forever.
const centuryMs = 100 * 365 * 86_400_000;

const percent = (part, whole) => (Number(whole) ? part / whole : 0).toLocaleString("en", { style: "percent", maximumFractionDigits: 1 });

const tile = (name, figure, note) =>
  el("div", { class: "tile" }, el("dt", {}, name), el("dd", { class: "figure" }, figure), el("dd", { class: "muted" }, note));

function expiry({ upkeep, max_snapshot_age_ms: maxAge, min_snapshots_to_keep: least, next_expiry_at: next }) {
  if (upkeep !== "full") return `Only by expire_snapshots, since flightlake.upkeep is ${upkeep}.`;
  if (maxAge > centuryMs) return "Snapshots are kept forever.";
  const policy = `Snapshots are kept for ${age(Number(maxAge))}, and the newest ${count(least)} at any age.`;
  return `${next ? `The next is due at ${instant(next)}.` : "None is due until more is written."} ${policy}`;
}

function upkeep({ upkeep, upkeep_checked_at: checked, last_upkeep_at: changed, last_upkeep: job }) {
  if (upkeep === "off") return "Off for this table.";
  if (!checked) return "None on this server since it started.";
  return `${changed ? `Ran ${job} at ${instant(changed)}.` : "Nothing done since this server started."} Checked at ${instant(checked)}.`;
}

export function health(h) {
  if (!h) return card("Health", "counting…");
  if (h.error) return card("Health", "", problem(h.error));
  const stored = Number(h.live_rows) + Number(h.deleted_rows);
  const deleteFiles = `${plural(h.delete_files, "delete file")}, ${bytes(Number(h.delete_bytes))}`;
  return card(
    "Health",
    "",
    el(
      "dl",
      { class: "tiles" },
      tile("Rows", count(h.live_rows), `of ${count(stored)} stored`),
      tile("Data files", count(h.data_files), bytes(Number(h.data_bytes))),
      tile("Deleted rows", count(h.deleted_rows), deleteFiles),
      tile("Hot", percent(h.hot_bytes, h.data_bytes), `${count(h.hot_files)} of ${plural(h.data_files, "file")}`),
      tile("History", h.history_bytes ? bytes(Number(h.history_bytes)) : "unknown", plural(h.snapshots, "snapshot")),
    ),
    facts("upkeep", { Expiry: expiry(h), "Last upkeep": upkeep(h) }),
    h.upkeep_error && problem(`Upkeep failed, and will be tried again: ${h.upkeep_error}`),
  );
}
