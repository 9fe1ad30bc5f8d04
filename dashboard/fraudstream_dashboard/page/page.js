// Asks the server once a second, and wires up the controls.

import { alertList, showAlerts, showDetail } from "./alerts.js";
import { drawCharts } from "./charts.js";
import { byId } from "./elements.js";
import { showNoAnswer, showNotices } from "./notices.js";
import { showPanels } from "./panels.js";
import { navigate, onRoute, route } from "./route.js";
import { showRules } from "./rules.js";

const COLOURS = {
  live: ["#1f66b0", "#2a9d8f", "#6b7c93"],
  challenger: ["#d9822b", "#8e5bb5", "#b5546f"],
};
const CONTROLS = { span: "300", role: "live", search: "" };

const latestRequest = {};

/** Passes the answer to `show`, or null if there is none. An answer that was overtaken is dropped. */
async function ask(path, parameters, show) {
  const request = (latestRequest[path] = Symbol());
  const answer = await fetch(`api/${path}?${new URLSearchParams(parameters)}`, { signal: AbortSignal.timeout(10_000) })
    .then((response) => (response.ok ? response.json() : null))
    .catch(() => null);
  if (latestRequest[path] === request) show(answer);
}

function showOverview(view) {
  if (!view) return showNoAnswer();
  for (const [role, colours] of Object.entries(COLOURS)) {
    const groups = view.groups.filter((group) => group.shadow === (role === "challenger"));
    groups.forEach((group, index) => (group.colour = colours[index % colours.length]));
  }
  byId("role").hidden = !view.readers.challenger_alerts.exists && byId("role").value === "live";
  showNotices(view);
  showPanels(view);
  showRules(view);
  drawCharts(view);
}

function refresh() {
  const [role, search, key] = [byId("role").value, byId("search").value.trim(), route().alert];
  return Promise.all([
    ask("overview", { span: byId("span").value }, showOverview),
    ask("alerts", { role, search }, (found) => found && showAlerts(found, role, search)),
    key && ask("alert", { role, key }, (alert) => route().alert === key && showDetail(key, alert)),
  ]);
}

function closeDetail() {
  const dialog = byId("detail");
  const { key } = dialog.dataset;
  if (!key) return;
  delete dialog.dataset.key;
  dialog.close();
  if (route().alert === key) navigate({ alert: "" });
  alertList.focus(key);
}

function followRoute() {
  for (const [id, fallback] of Object.entries(CONTROLS)) {
    const control = byId(id);
    const wanted = route()[id] ?? fallback;
    if (control.value !== wanted) control.value = wanted;
    if (control.selectedIndex === -1) control.value = fallback;
  }
  if (!route().alert) closeDetail();
}

async function keepFresh() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(keepFresh, 1000);
  }
}

for (const [id, fallback] of Object.entries(CONTROLS)) {
  byId(id).addEventListener("input", ({ target: { value } }) => {
    navigate({ [id]: value === fallback ? "" : value }, { replace: true });
  });
}
byId("alerts").addEventListener("click", ({ target }) => {
  const key = target.closest("tr")?.dataset.key;
  if (key && !target.closest("a")) navigate({ alert: key });
});
byId("close").addEventListener("click", closeDetail);
byId("detail").addEventListener("close", ({ target }) => target.open || closeDetail());
onRoute(() => {
  followRoute();
  refresh();
});
followRoute();
keepFresh();
