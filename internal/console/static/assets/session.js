// The tab's login and session, and all calls to the server.

import { $ } from "./dom.js";

let session = null;
let opening = null;

async function post(name, body, options = {}) {
  const token = sessionStorage.getItem("token");
  const reply = await fetch(`console/${name}`, {
    method: "POST",
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
    body: JSON.stringify(body),
    ...options,
  }).catch(() => {
    throw new Error("The server does not answer. If this was a write, look whether it happened before you repeat it.");
  });
  const content = await reply.json().catch(() => ({ message: `The server answered ${reply.status} ${reply.statusText}.` }));
  if (!reply.ok) throw Object.assign(new Error(content.message), { status: reply.status });
  return content;
}

let asking = null;

function askForLogin(refusal) {
  const dialog = $("login");
  const form = dialog.querySelector("form");
  const complain = (message) => Object.assign(form.querySelector(".error"), { textContent: message, hidden: !message });
  asking ??= new Promise((resolve) => {
    complain(sessionStorage.getItem("token") ? refusal.message : "");
    sessionStorage.removeItem("token");
    dialog.oncancel = (event) => event.preventDefault();
    dialog.onclose = () => asking && dialog.showModal();
    form.onsubmit = async (event) => {
      event.preventDefault();
      const { user, password, token } = Object.fromEntries(new FormData(form));
      const granted = token.trim() ? { access_token: token.trim() } : await tradePassword(user, password);
      if (!granted.access_token) return complain(granted.error_description);
      sessionStorage.setItem("token", granted.access_token);
      form.password.value = form.token.value = "";
      asking = null;
      dialog.close();
      resolve();
    };
    dialog.showModal();
  });
  return asking;
}

const tradePassword = (user, password) =>
  fetch("v1/oauth/tokens", { method: "POST", body: new URLSearchParams({ client_id: user, client_secret: password }) })
    .then((reply) => reply.json())
    .catch(() => ({ error_description: "The server does not answer." }));

// A call that is refused for its login has done nothing, so it can be sent again.
async function postAsUser(name, body) {
  for (;;) {
    try {
      return await post(name, body);
    } catch (error) {
      if (error.status !== 401) throw error;
      await askForLogin(error);
    }
  }
}

export function showState(schema, inTransaction) {
  $("who").textContent = `${session.user} (${session.role}) · lake.${schema}${inTransaction ? " · in a transaction" : ""}`;
  window.onbeforeunload = inTransaction ? (event) => event.preventDefault() : null;
}

async function open() {
  session = await postAsUser("open", {});
  showState(session.schema, false);
  $("logout").hidden = !sessionStorage.getItem("token");
  document.querySelector(".brand").title = session.version;
}

export function notify(message) {
  Object.assign($("notice"), { textContent: message, hidden: !message });
}

export async function call(name, body = {}) {
  if (!session) await (opening ??= open().finally(() => (opening = null)));
  const used = session;
  try {
    return await postAsUser(name, { ...body, session: used.session });
  } catch (error) {
    if (error.status !== 410) throw error;
    if (session === used) session = null;
    notify("The session had ended, with its settings, temporary tables and transaction, or is on another server. This is a new one.");
    if (name === "run") throw new Error("Nothing was run, since it may rely on the session that has ended.");
    return call(name, body);
  }
}

export function close() {
  if (session) post("close", { session: session.session }, { keepalive: true }).catch(() => {});
  session = null;
}
