// The list of alerts, and one alert in full.

import { byId, el, empty, fact, fill, meter, note, table } from "./elements.js";
import { count, modelName, moment, money, score, several, short } from "./figures.js";
import { StableList } from "./list.js";
import { linkTo, route } from "./route.js";

const COLUMNS = [
  ["Transaction", ".wrapping"],
  ["Scored", ".optional"],
  ["Score", ".number"],
  ["Amount", ".number"],
  ["Reasons", ".optional.wrapping"],
  ["Outcome"],
];

const MANY_INPUTS = 40;

const value = (text) => text ?? el("small", "missing");
const pairs = (all) => all.map(([name, text]) => fact(name, value(text)));

function outcome(label) {
  if (label == null) return el("span.pill", "unknown");
  return label ? el("span.pill.bad", "fraud") : el("span.pill.good", "genuine");
}

function cells(alert) {
  const link = Object.assign(el("a.link", alert.id), { href: linkTo({ alert: alert.key }) });
  const transaction = [link, route().role === "challenger" && el("small", alert.group || alert.model.name)];
  const reasons = alert.rules.length ? `${alert.action}: ${alert.rules.join(", ")}` : alert.inputs.join(", ");
  return [transaction, moment(alert.scored_at), score(alert.score), money(alert.amount), reasons, outcome(alert.label)];
}

export const alertList = new StableList("alerts", COLUMNS, cells);

export function showAlerts({ alerts, found, searched }, role, search) {
  alertList.show(alerts, `${role} ${search}`, searched ? "No alert matches." : "No alert yet.");

  const among = `the newest ${several(searched, "alert")}`;
  const matches = search ? `${count(found)} found among ${among}` : `Search covers ${among}`;
  const shown = found > alerts.length ? `; ${alerts.length} are listed.` : ".";
  fill("found", searched ? matches + shown : "");
}

function reasons(alert) {
  if (!alert.reasons.length) return note("This alert names no reasons.");
  const strongest = Math.max(...alert.reasons.map(([, , contribution]) => contribution));
  const rows = alert.reasons.map(([input, text, contribution, typical]) => [
    el("b", input),
    value(text),
    typical ?? "",
    meter(contribution / strongest),
    short(contribution),
  ]);
  return el(
    "div",
    table([["Input"], ["Value"], ["Typical"], ["", ".optional"], ["Contribution", ".number"]], rows),
    note("A contribution is the log-odds that the score loses when the input is made typical."),
  );
}

function inputs({ transaction }) {
  const list = el("dl.facts", pairs(transaction));
  const filter = Object.assign(el("input"), {
    type: "search",
    placeholder: `Filter ${count(transaction.length)} inputs`,
    ariaLabel: "Filter the inputs",
    hidden: transaction.length < MANY_INPUTS,
  });
  filter.addEventListener("input", () => {
    const wanted = filter.value.trim().toLowerCase();
    const matches = ([name, text]) => `${name}=${text ?? "missing"}`.toLowerCase().includes(wanted);
    list.replaceChildren(...pairs(transaction.filter(matches)));
  });
  return [el("div.bar", el("h3", "The model's inputs"), filter), list];
}

function facts(alert) {
  const { topic, partition, offset } = alert.source;
  return [
    el(
      "dl.facts",
      fact("Score", el("b", score(alert.score)), el("small", ` threshold ${short(alert.threshold)}`)),
      alert.rules_version && fact("Action", alert.action),
      fact("Amount", money(alert.amount)),
      fact("Outcome", outcome(alert.label)),
      fact("Alerted by", alert.alerted_by.join(" and ")),
      pairs(alert.entities),
    ),
    ...alert.rules.flatMap((name, at) => [el("h3", `Rule ${name}`), el("dl.facts", pairs(alert.rule_values[at]))]),
    el("h3", alert.rules.length && alert.score < alert.threshold ? "What raised its score most" : "Why it scored high"),
    reasons(alert),
    el("h3", "Origin"),
    el(
      "dl.facts",
      pairs([
        ["Model", modelName(alert.model)],
        ...(alert.rules_version ? [["Rules version", alert.rules_version]] : []),
        ["Group", alert.group || null],
        ["Run", alert.run],
        ["Its own time", alert.time],
        ["Message", `${topic}, partition ${partition}, offset ${offset}`],
        ["Sent", moment(alert.produced_at)],
        ["Scored", moment(alert.scored_at)],
        ["Alert id", alert.alert_id],
      ]),
    ),
  ];
}

/** Opens the alert, or refreshes it if it is open. `alert` is null if the server did not give it. */
export function showDetail(key, alert) {
  const dialog = byId("detail");
  // The Escape key has just closed it, and the address does not say so yet.
  if (!dialog.open && dialog.dataset.key === key) return;
  const isShown = dialog.open && dialog.dataset.key === key && byId("detail-inputs").hasChildNodes();
  if (isShown && !alert) return;
  dialog.dataset.key = key;
  fill("detail-title", alert ? `Transaction ${alert.id}` : "Alert");
  fill("detail-body", alert ? facts(alert) : empty("This alert is not among the newest, or the server does not answer."));
  // The inputs never change, and their filter must keep what was typed.
  if (!isShown) byId("detail-inputs").replaceChildren(...(alert ? inputs(alert) : []));
  if (dialog.open) return;
  dialog.showModal();
  dialog.scrollTop = 0;
}
