// Asks the server once a second, and wires up the controls.

import { showAlerts, showDetail } from "./alerts.js";
import { drawCharts } from "./charts.js";
import { byId } from "./elements.js";
import { showNoAnswer, showNotices } from "./notices.js";
import { COLOURS, hasChallenger, showPanels } from "./panels.js";

/** Null if the server gives no answer. */
async function ask(path, parameters) {
  const address = `api/${path}?${new URLSearchParams(parameters)}`;
  try {
    const response = await fetch(address, { signal: AbortSignal.timeout(10_000) });
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

async function refreshOverview() {
  const view = await ask("overview", { span: byId("span").value });
  if (!view) return showNoAnswer();
  for (const [role, colours] of Object.entries(COLOURS)) {
    const groups = view.groups.filter((group) => group.shadow === (role === "challenger"));
    groups.forEach((group, index) => (group.colour = colours[index % colours.length]));
  }
  byId("role").hidden = !hasChallenger(view) && byId("role").value === "live";
  showNotices(view);
  showPanels(view);
  drawCharts(view);
}

let latestAsked = 0;
let pressing = false;

async function refreshAlerts() {
  const turn = ++latestAsked;
  const search = byId("search").value.trim();
  const found = await ask("alerts", { role: byId("role").value, search });
  // A row that was replaced between the press and the release would get no click.
  if (found && turn === latestAsked && !pressing) showAlerts(found, search);
}

async function keepFresh() {
  try {
    if (!document.hidden) await Promise.all([refreshOverview(), refreshAlerts()]);
  } finally {
    setTimeout(keepFresh, 1000);
  }
}

byId("span").addEventListener("change", refreshOverview);
byId("role").addEventListener("change", refreshAlerts);
byId("search").addEventListener("input", refreshAlerts);
byId("close").addEventListener("click", () => byId("detail").close());
byId("alerts").addEventListener("pointerdown", () => (pressing = true));
for (const release of ["pointerup", "pointercancel", "contextmenu"]) {
  addEventListener(release, () => (pressing = false));
}
byId("alerts").addEventListener("click", async ({ target }) => {
  const key = target.closest("tr")?.querySelector(".link")?.value;
  if (key) showDetail(await ask("alert", { role: byId("role").value, key }));
});
keepFresh();
