// The tab's session, and all calls to the server that need one.

import { $ } from "./dom.js";
import { hasToken, post, postAsUser } from "./login.js";

let session = null;
let opening = null;
// Set when a transaction has ended with its session. The statements that follow are meant for it, and a new session
// would commit each alone, so none runs until the user has ended it too.
let lostTransaction = false;

// What would end with the page, in words such as "the open transaction".
const stakes = new Set();
export const atStake = () => [...stakes];

// putAtStake has the browser ask before it leaves or reloads the page, for as long as something is at stake.
export function putAtStake(what, isAtStake) {
  stakes[isAtStake ? "add" : "delete"](what);
  window.onbeforeunload = stakes.size ? (event) => event.preventDefault() : null;
}

// Whatever may have written calls lakeChanged, and the views that show the lake then load it again.
export const lakeChanged = () => dispatchEvent(new Event("lakechange"));
export const onLakeChange = (reload) => addEventListener("lakechange", () => reload());

// Resolves to the session's user and role once they are known, and with that whose text the tab may show.
let announceUser;
export const userKnown = new Promise((resolve) => (announceUser = resolve));

export function showState(schema, inTransaction) {
  const state = lostTransaction ? " · transaction lost" : inTransaction ? " · in a transaction" : "";
  $("who").textContent = `${session.user} (${session.role}) · lake.${schema}${state}`;
  putAtStake("the open transaction", inTransaction);
  sessionStorage.setItem("inTransaction", inTransaction || lostTransaction);
}

async function open() {
  session = await postAsUser("open", {});
  if (sessionStorage.getItem("user") !== session.user) {
    sessionStorage.removeItem("inTransaction");
    sessionStorage.setItem("user", session.user);
  }
  lostTransaction = sessionStorage.getItem("inTransaction") === "true";
  showState(session.schema, false);
  $("logout").hidden = !hasToken();
  document.querySelector(".brand").title = session.version;
  announceUser(session);
}

export function notify(message) {
  Object.assign($("notice"), { textContent: message, hidden: !message });
}

// These calls may write, and mean what they do only in the session that the user knows.
const writes = ["run", "load", "flow-run", "refresh"];

const reopen = () => (opening ??= open().finally(() => (opening = null)));

export async function call(name, body = {}) {
  if (!session) await reopen();
  const onlyRollback = lostTransaction && writes.includes(name);
  if (onlyRollback && name !== "run") throw new Error("Nothing was run, since the transaction that was open here is lost. Run ROLLBACK first.");
  const used = session;
  try {
    const reply = await postAsUser(name, { ...body, session: used.session, ...(onlyRollback && { onlyRollback }) });
    if (onlyRollback) lostTransaction = false;
    return reply;
  } catch (error) {
    if (error.status !== 410) throw error;
    if (session === used) session = null;
    notify("The session had ended, with its settings, temporary tables and transaction, or is on another server. This is a new one.");
    if (!session) await reopen(); // So the header stops saying that a transaction is open.
    if (writes.includes(name)) throw new Error("Nothing was run, since it may rely on the session that has ended.");
    return call(name, body);
  }
}

export function close() {
  if (session) post("close", { session: session.session }, { keepalive: true }).catch(() => {});
  session = null;
}
