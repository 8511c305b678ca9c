// Starts the page. Each view's module registers itself.

import { $ } from "./dom.js";
import "./editor.js";
import "./flow.js";
import "./flows.js";
import "./load.js";
import { logOut, watchLogin } from "./login.js";
import "./queries.js";
import { startRoutes } from "./route.js";
import { atStake, close, notify } from "./session.js";
import "./sync.js";
import "./table.js";
import "./tree.js";
import "./views.js";

$("notice").onclick = () => notify("");
$("logout").onclick = () => (!atStake().length || confirm(`Logging out ends ${atStake().join(" and ")}. Log out?`)) && logOut();
addEventListener("pagehide", close);
addEventListener("unhandledrejection", (event) => notify(event.reason.message));

watchLogin();
startRoutes();
