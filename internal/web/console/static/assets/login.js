// The tab's login. A page serves one login only: when that ends, the page is loaded anew, so that the next user
// finds nothing of it on the screen or in memory, and no call of the last user's is sent again.

import { $ } from "./dom.js";

const checkEveryMs = 5000;
const never = new Promise(() => {});

let token = sessionStorage.getItem("token");
let leaving = false;

export const hasToken = () => Boolean(token);

async function send(name, body, authorization, options) {
  const reply = await fetch(`console/${name}`, {
    method: "POST",
    headers: { "Content-Type": "application/json", ...(authorization && { Authorization: authorization }) },
    body: JSON.stringify(body),
    ...options,
  }).catch(() => {
    throw new Error(`The server does not answer.${name === "run" ? " If this was a write, look whether it happened before you repeat it." : ""}`);
  });
  const content = await reply.json().catch(() => ({ message: `The server answered ${reply.status} ${reply.statusText}.` }));
  if (!reply.ok) throw Object.assign(new Error(content.message), { status: reply.status });
  return content;
}

export const post = (name, body, options = {}) => send(name, body, token && `Bearer ${token}`, options);

// postAsUser is post for a call that needs a login. Only a tab that has yet to open its session asks for one in place.
export async function postAsUser(name, body) {
  for (;;) {
    if (leaving) return never;
    try {
      return await post(name, body);
    } catch (error) {
      if (leaving) return never;
      if (error.status !== 401) throw error;
      if (token || name !== "open") return startOver(error.message);
      await askForLogin();
    }
  }
}

function hidePage() {
  leaving = true;
  document.body.hidden = true;
  window.onbeforeunload = null;
  history.replaceState(null, "", location.pathname); // An address can name a table.
}

function startOver(reason) {
  hidePage();
  // A page that the Back button has brought back must leave a later login alone.
  if (sessionStorage.getItem("token") === token) {
    sessionStorage.removeItem("token");
    sessionStorage.setItem("reason", reason);
  }
  location.reload();
  return never;
}

export async function logOut() {
  hidePage();
  sessionStorage.clear();
  await post("logout", {}, { keepalive: true, signal: AbortSignal.timeout(10_000) }).catch((error) => {
    const warning = "The server did not confirm the logout, so a duplicate of this tab may still be logged in.";
    if (error.status !== 401) sessionStorage.setItem("reason", warning);
  });
  location.reload();
}

// watchLogin clears a page that nobody uses, once its login has expired or was ended in another tab.
export function watchLogin() {
  const check = () => token && postAsUser("check", {}).catch(() => {}); // A server that is away has ended nothing.
  setInterval(check, checkEveryMs);
  document.addEventListener("visibilitychange", () => document.hidden || check());
}

const base64 = (text) => btoa(String.fromCharCode(...new TextEncoder().encode(text)));

function askForLogin() {
  const dialog = $("login");
  const form = dialog.querySelector("form");
  const complain = (message) => Object.assign(form.querySelector(".error"), { textContent: message, hidden: !message });
  complain(sessionStorage.getItem("reason") ?? "");
  sessionStorage.removeItem("reason");
  return new Promise((resolve) => {
    dialog.oncancel = (event) => event.preventDefault();
    dialog.onclose = () => token || dialog.showModal();
    form.onsubmit = async (event) => {
      event.preventDefault();
      const { user, password, token: jwt } = Object.fromEntries(new FormData(form));
      const authorization = jwt.trim() ? `Bearer ${jwt.trim()}` : `Basic ${base64(`${user}:${password}`)}`;
      const granted = await send("login", {}, authorization).catch((error) => void complain(error.message));
      if (!granted || token) return;
      token = granted.token;
      sessionStorage.setItem("token", token);
      form.password.value = form.token.value = "";
      dialog.close();
      resolve();
    };
    dialog.showModal();
  });
}
