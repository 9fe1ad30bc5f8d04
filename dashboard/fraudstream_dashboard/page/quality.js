// Precision and recall: the live model's own, or each other model's beside it.

import { dot, el, empty, note, table } from "./elements.js";
import { count, modelName, money, percent, roleOf, several } from "./figures.js";

const FIGURES = [
  ["Precision", "precision", percent],
  ["Recall", "recall", percent],
  ["Amount caught", "amount_caught", money],
  ["Frauds caught", "frauds_caught", count],
  ["Frauds missed", "frauds_missed", count],
  ["False alerts", "false_alerts", count],
  ["Awaiting outcome", "undecided_alerts", count],
];

/** Each column is a group and its figures. */
function figuresTable(...columns) {
  const heading = (group) => (group ? [dot(group.colour), roleOf(group), el("small", modelName(group.model))] : "Live");
  return table(
    [[""], ...columns.map(([group]) => [heading(group), ".number.wrapping"])],
    FIGURES.map(([title, key, format]) => [title, ...columns.map(([, figures]) => format(figures[key]))]),
  );
}

function comparison(live, group, { own, shared }) {
  if (!shared) return [el("h3", `Group ${group.name}`), figuresTable([group, own])];
  const { both, live: onlyLive, other: onlyOther } = shared.agreement;
  return [
    el("h3", `Group ${group.name}`, el("small", " on the transactions that both have scored")),
    figuresTable([live, shared.live], [group, shared.other]),
    note(
      `Both alerted on ${count(both)}, only the live model on ${count(onlyLive)}, and only this group on ${count(onlyOther)}.`,
      own.transactions > shared.other.transactions &&
        ` On all that it has scored, its precision is ${percent(own.precision)} and its recall ${percent(own.recall)}.`,
    ),
  ];
}

function* remarks({ quality, readers }, figures) {
  const { frauds_left_out, frauds_not_scored, presumed_genuine, missed_without_time } = figures;
  yield `From ${several(quality.outcomes, "outcome")}.`;
  if (frauds_not_scored) yield `Left out: ${several(frauds_not_scored, "fraud")} that this model has not scored.`;
  if (frauds_left_out) {
    yield `Left out: ${several(frauds_left_out, "fraud")} from the model's training data, or from before its history was full.`;
  }
  if (presumed_genuine) yield `Counted as false: ${several(presumed_genuine, "alert")} with no outcome after the label delay.`;
  if (missed_without_time) {
    yield `Counted as missed: ${several(missed_without_time, "fraud")} with no time in the outcome, which may be older than the model.`;
  }
  if (quality.alerts_evicted || readers.live_alerts.incomplete || readers.challenger_alerts.incomplete) {
    yield "The oldest alerts are gone, so recall may be too low.";
  }
}

export function quality(view) {
  const { groups, quality, readers } = view;
  const live = groups.find((group) => !group.shadow);
  const named = (name) => groups.find((group) => group.name === name);
  const comparisons = quality.others.flatMap((other) => comparison(live, named(other.group), other));
  if (!quality.outcomes) {
    const advice = `Publish chargebacks to ${readers.outcomes.topic}, or replay with --label-delay.`;
    return [empty(`No outcome is known yet. ${advice}`), ...comparisons];
  }
  const main = live || !comparisons.length ? quality.live : quality.others[0].own;
  return [
    ...(comparisons.length ? comparisons : [figuresTable([live, quality.live])]),
    note([...remarks(view, main)].join(" ")),
  ];
}
