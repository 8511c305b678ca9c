// Ties the views together.

import { $ } from "./dom.js";
import { runInEditor, startEditor } from "./editor.js";
import { refreshFlows, startFlows } from "./flows.js";
import { logOut, watchLogin } from "./login.js";
import { refreshQueries } from "./queries.js";
import { close, notify } from "./session.js";
import { refreshSync } from "./sync.js";
import { showTable } from "./table.js";
import { loadTree, startTree } from "./tree.js";

let watching = null;

// Refreshes a view each second, until another is shown.
async function watch(refresh) {
  const turn = (watching = {});
  while (refresh && watching === turn) {
    if (!document.hidden) await refresh();
    await new Promise((wake) => setTimeout(wake, 1000));
  }
}

function show(view) {
  for (const button of document.querySelectorAll("nav button")) {
    button.setAttribute("aria-current", button.dataset.view === view);
    $(button.dataset.view).hidden = button.dataset.view !== view;
  }
  watch({ queries: refreshQueries, flows: refreshFlows, sync: refreshSync }[view]);
}

function query(sql) {
  show("editor");
  runInEditor(sql);
}

for (const button of document.querySelectorAll("nav button")) button.onclick = () => show(button.dataset.view);
$("notice").onclick = () => notify("");
$("logout").onclick = logOut;
addEventListener("pagehide", close);
addEventListener("unhandledrejection", (event) => notify(event.reason.message));

watchLogin();
startEditor(loadTree);
startFlows();
startTree((table) => {
  Object.assign($("table-tab"), { hidden: false, textContent: table.table });
  show("table");
  showTable(table, query);
});
show("editor");
