// Runs a query again: for a file, which the browser streams to its disk, or for the page itself.
// A query is {sql, schema}, with the schema that it first ran in.

import { bytes, count, el, plural } from "./dom.js";
import { call, putAtStake } from "./session.js";

// The tray is apart from any result, since a download goes on while the user runs something else.
const tray = document.body.appendChild(el("div", { id: "transfers", role: "region", "aria-label": "Downloads" }));
let unfinished = 0;

// follow reports a download's progress until it ends, and throws the cause if it fails.
async function follow(ticket, isCancelled, onProgress) {
  for (;;) {
    const progress = await call("downloading", { ticket, cancel: isCancelled() });
    if (progress.error) throw new Error(progress.error);
    if (progress.ended) return progress;
    onProgress(progress);
  }
}

// rerun resolves to a query's result. It is cancelled soon after isCancelled returns true.
export async function rerun(query, isCancelled) {
  const { link, ticket } = await call("download", { ...query, format: "grid" });
  const body = fetch(link).then((reply) => (reply.ok ? reply.json() : null)).catch(() => null);
  await follow(ticket, isCancelled, () => {});
  const result = await body;
  if (!result) throw new Error("The server's answer was cut off.");
  return result;
}

// download saves a query's rows as a file. Total is their number, if that is known.
export async function download(query, format, total) {
  const name = `result.${format}`;
  let cancelled = false;
  const state = el("p", { role: "status" }, "Running the query");
  const figures = el("p", { class: "muted" });
  const bar = el("progress", { max: total || 1, "aria-label": `Progress of ${name}` });
  const button = el("button", { "aria-label": `Stop ${name}` }, "Cancel");
  button.onclick = () => (cancelled = true);
  const card = el("div", { class: "transfer" }, el("div", { class: "row" }, el("b", {}, name), button), bar, state, figures);
  tray.querySelectorAll(".ended").forEach((old) => old.remove());
  tray.append(card);
  putAtStake("the download", ++unfinished > 0);
  try {
    const { link, ticket } = await call("download", { ...query, format });
    el("a", { href: link, download: name }).click();
    const sent = await follow(ticket, () => cancelled, (progress) => {
      if (!progress.rows) return;
      if (total) bar.value = progress.rows;
      if (!figures.textContent) state.textContent = "Downloading";
      figures.textContent = `${count(progress.rows)}${progress.rows <= total ? ` of ${count(total)}` : ""} rows, ${bytes(progress.bytes)}`;
    });
    state.textContent = `Downloaded ${plural(sent.rows, "row")}, ${bytes(sent.bytes)}`;
    setTimeout(() => card.remove(), 8000);
  } catch (error) {
    if (cancelled) state.textContent = "Cancelled";
    else state.replaceWith(el("p", { class: "error", role: "alert" }, `The download failed: ${error.message}`));
  }
  putAtStake("the download", --unfinished > 0);
  bar.remove();
  figures.remove();
  card.classList.add("ended");
  Object.assign(button, { textContent: "Close", ariaLabel: `Close ${name}`, onclick: () => card.remove() });
}
