// The figures and tables of the overview.

import { dot, el, empty, fact, fill, meter, note, table } from "./elements.js";
import { count, duration, modelName, percent, rate, roleOf, score, several, short, total } from "./figures.js";
import { hearing } from "./notices.js";
import { quality } from "./quality.js";

const frauds = (quality) => quality.frauds_caught + quality.frauds_missed;

function tiles(view) {
  const group = view.groups.find((each) => !each.shadow) ?? {};
  const now = hearing(view) ? group : {};
  const live = view.quality.live;
  const tile = (name, value, detail) => fact(name, el("b", value), el("small", detail));
  const judged = (text) => (live.transactions ? text : "no outcome for what it scored");
  const atStake = live.amount_caught == null ? null : live.amount_caught + live.amount_missed;
  const decided = several(live.frauds_caught + live.false_alerts, "alert");
  return [
    tile("Transactions a second", rate(now.rate), `${count(group.transactions ?? 0)} in the last hour`),
    tile("Lag", count(group.lag), group.name ?? "no live scorer yet"),
    tile("Median latency", duration(now.median), `99th percentile ${duration(now.p99)}`),
    tile("Precision", percent(live.precision), judged(`${count(live.frauds_caught)} of ${decided}`)),
    tile("Recall", percent(live.recall), judged(`${count(live.frauds_caught)} of ${several(frauds(live), "fraud")}`)),
    tile("Amount caught", total(live.amount_caught), judged(`of ${live.missed_without_amount ? "at least " : ""}${total(atStake)} in fraud`)),
  ];
}

function drift({ groups, drift: { moved, fewest_rows } }) {
  const group = groups[0]?.drift && groups[0];
  if (!group) return empty(`Drift shows once a model has scored ${count(fewest_rows)} transactions.`);
  const { worst, inputs, moved: movers, score: ofScore } = group.drift;
  const top = Math.max(2 * moved, worst[0][1]);
  return [
    el("p", el(`span.pill.${movers ? "warn" : "good"}`, `${count(movers)} of ${several(inputs, "input")} moved`)),
    table(
      [["", ".wrapping"], [""], ["", ".number"]],
      worst.map(([name, index]) => [name, meter(index / top, index >= moved), score(index)]),
    ),
    note(`Against the reference of ${group.model.name}; ${moved} counts as moved. The score's own index is ${score(ofScore)}.`),
  ];
}

function lettersOf(role, title, { dead_letters, commands }) {
  const rows = dead_letters[role].map((each) => [[each.cause, el("small", each.reason)], count(each.count)]);
  if (!rows.length) return [];
  return [
    el("div.scroll", table([[title], ["Messages", ".number"]], rows)),
    note("To see them: ", el("code", commands[`${role}_dead_letters`])),
  ];
}

function letters(view) {
  const parts = [
    ...lettersOf("live", "Cause and latest reason", view),
    ...lettersOf("challenger", "Refused by a challenger", view),
  ];
  if (parts.length) return parts;
  const { live_dead_letters: live, challenger_dead_letters: challenger } = view.readers;
  const readers = view.groups.some((group) => group.shadow) ? [live, challenger] : [live];
  const isRead = readers.every((reader) => !reader.error && reader.unread === 0);
  return empty(isRead ? "No message has been refused." : "The dead letters have not been read.");
}

function groupRows(view, group) {
  const heard = hearing(view);
  const now = heard ? group : {};
  const status = ({ silent, quiet_for }) => {
    if (!heard) return el("span.pill", "not known");
    return silent ? el("span.pill.bad", `silent for ${duration(quiet_for)}`) : el("span.pill.good", "reporting");
  };
  const name = [dot(group.colour), el("b", roleOf(group)), el("small", group.name)];
  const figures = [
    rate(now.rate),
    count(group.lag),
    duration(now.p99),
    `${count(group.alerts)} of ${count(group.transactions)}`,
    score(group.drift?.overall),
  ];
  return group.scorers.map((scorer, index) => [
    index ? "" : name,
    status(scorer),
    [scorer.name, el("small", several(scorer.partitions.length, "partition"))],
    [modelName(scorer.model), el("small", `threshold ${short(scorer.model.threshold)}`)],
    ...figures.map((cell) => (index ? "" : cell)),
  ]);
}

function groups(view) {
  if (view.groups.every((group) => group.stopped)) return empty("No scorer is running.");
  const numbers = ["Rate", "Lag", "99th pct.", "Alerts, last hour", "Mean drift"];
  return table(
    [["Group"], ["State"], ["Scorer"], ["Model"], ...numbers.map((name) => [name, ".number"])],
    view.groups.flatMap((group) => groupRows(view, group)),
  );
}

function legendEntry(group) {
  const detail = el("small", ` ${modelName(group.model)} · ${group.name}${group.stopped ? " (stopped)" : ""}`);
  return el("span", dot(group.colour), el("b", roleOf(group)), detail);
}

export function showPanels(view) {
  fill("where", `${view.topic} at ${view.kafka.address}`);
  fill("legend", view.groups.map(legendEntry));
  for (const [id, panel] of Object.entries({ tiles, quality, drift, letters, groups })) {
    fill(id, panel(view));
  }
}
