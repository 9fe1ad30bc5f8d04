// The figures and tables of the overview.

import { dot, el, empty, fact, fill, meter, note, table } from "./elements.js";
import { count, duration, money, percent, rate, score, several, short, total } from "./figures.js";
import { hearing } from "./notices.js";

export const COLOURS = {
  live: ["#1f66b0", "#2a9d8f", "#6b7c93"],
  challenger: ["#d9822b", "#8e5bb5", "#b5546f"],
};

export const hasChallenger = ({ groups, agreement }) =>
  groups.some((group) => group.shadow) || agreement.both + agreement.challenger > 0;

const role = (group) => (group.shadow ? "Challenger" : "Live");
const modelName = ({ name, version }) => `${name} ${version}`;
const frauds = (quality) => quality.frauds_caught + quality.frauds_missed;

function tiles(view) {
  const group = view.groups.find((each) => !each.shadow) ?? {};
  const now = hearing(view) ? group : {};
  const live = view.quality.live;
  const tile = (name, value, detail) => fact(name, el("b", value), el("small", detail));
  const judged = (text) => (live.transactions ? text : "no outcome known yet");
  const atStake = live.amount_caught == null ? null : live.amount_caught + live.amount_missed;
  const decided = several(live.frauds_caught + live.false_alerts, "alert");
  return [
    tile("Transactions a second", rate(now.rate), `${count(group.transactions ?? 0)} in the last hour`),
    tile("Lag", count(group.lag), group.name ?? "no live scorer yet"),
    tile("Median latency", duration(now.median), `99th percentile ${duration(now.p99)}`),
    tile("Precision", percent(live.precision), judged(`${count(live.frauds_caught)} of ${decided}`)),
    tile("Recall", percent(live.recall), judged(`${count(live.frauds_caught)} of ${several(frauds(live), "fraud")}`)),
    tile("Amount caught", total(live.amount_caught), judged(`of ${total(atStake)} in fraud`)),
  ];
}

const QUALITY = [
  ["Precision", "precision", percent],
  ["Recall", "recall", percent],
  ["Amount caught", "amount_caught", money],
  ["Frauds caught", "frauds_caught", count],
  ["Frauds missed", "frauds_missed", count],
  ["False alerts", "false_alerts", count],
  ["Awaiting outcome", "undecided_alerts", count],
];

function quality(view) {
  const { quality, agreement, kept, readers, groups } = view;
  const roles = hasChallenger(view) ? ["live", "challenger"] : ["live"];
  const known = quality.live.transactions;
  const heading = (name) => [dot(COLOURS[name][0]), role({ shadow: name !== "live" })];
  const figures = table(
    [[""], ...roles.map((name) => [heading(name), ".number"])],
    QUALITY.map(([title, key, format]) => [title, ...roles.map((name) => format(quality[name][key]))]),
  );
  const shared = ["Live", "Challenger"].some((name) => groups.filter((g) => role(g) === name).length > 1);
  const forgotten = view.alerts_forgotten || roles.some((name) => readers[name].incomplete);
  return [
    known
      ? figures
      : empty(`No outcome is known yet. Publish chargebacks to ${readers.outcomes.topic}, or replay with --label-delay.`),
    roles.length > 1 &&
      note(
        `Both alerted on ${count(agreement.both)}, only the live model on ${count(agreement.live)}, `,
        `only the challenger on ${count(agreement.challenger)}.`,
      ),
    known > 0 &&
      note(
        `From ${several(known, "outcome")}; the newest ${count(kept.outcomes)} are kept, and `,
        `${count(kept.alerts)} alerts. A fraud not yet scored counts as missed. Rows that a `,
        "model learnt from are not left out.",
      ),
    known > 0 && shared && note("Groups that share an alerts topic are judged as one."),
    known > 0 && forgotten && el("p.note.notice.warn", "The oldest alerts are gone, so recall may read too low."),
  ];
}

function drift({ groups, drift: { moved, fewest_rows } }) {
  const group = groups.find((each) => each.drift);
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

function letters({ dead_letters, kept }) {
  if (!dead_letters.length) return empty("No message has been refused.");
  const rows = dead_letters.map((each) => [[each.cause, el("small", each.reason)], count(each.count)]);
  return [
    el("div.scroll", table([["Cause and latest reason"], ["Messages", ".number"]], rows)),
    note(`Of the newest ${count(kept.letters)}. To see them: fraudstream dead-letters list`),
  ];
}

function groupRows(view, group) {
  const heard = hearing(view);
  const now = heard ? group : {};
  const status = ({ silent, quiet_for }) => {
    if (!heard) return el("span.pill", "not known");
    return silent ? el("span.pill.bad", `silent for ${duration(quiet_for)}`) : el("span.pill.good", "reporting");
  };
  const name = [dot(group.colour), el("b", role(group)), el("small", group.name)];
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
  if (!view.groups.length) return empty("No scorer has reported yet.");
  const numbers = ["Rate", "Lag", "99th pct.", "Alerts, last hour", "Mean drift"];
  return table(
    [["Group"], ["State"], ["Scorer"], ["Model"], ...numbers.map((name) => [name, ".number"])],
    view.groups.flatMap((group) => groupRows(view, group)),
  );
}

function legendEntry(group) {
  const detail = el("small", ` ${modelName(group.model)} · ${group.name}`);
  return el("span", dot(group.colour), el("b", role(group)), detail);
}

export function showPanels(view) {
  fill("where", `${view.topic} at ${view.kafka.address}`);
  fill("legend", view.groups.map(legendEntry));
  for (const [id, panel] of Object.entries({ tiles, quality, drift, letters, groups })) {
    fill(id, panel(view));
  }
}
