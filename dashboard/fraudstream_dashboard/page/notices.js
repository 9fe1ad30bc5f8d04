// Says what is wrong, worst first, and sums it up in the header.

import { byId, el, fill } from "./elements.js";
import { count, duration, several } from "./figures.js";

const BACKLOG = 20_000;
const BEHIND_SECONDS = 30;
const FEED_TITLES = new Map([
  ["refused", "Messages refused"],
  ["diverted", "Messages diverted"],
  ["all-filtered", "Every message skipped"],
  ["absent-field", "Field missing"],
  ["unknown-entity", "Not found in the history"],
  ["alert-rate", "Too many alerts"],
  ["rule-share", "A rule matches too much"],
  ["rule-field", "A rule lacks its field"],
]);

/** Whether a scorer's silence is its own, and not that of Kafka or of our reader. */
export function hearing({ kafka, readers: { statistics } }) {
  return kafka.state === "connected" && !statistics.error && (statistics.unread ?? 1e9) < 500;
}

function* notices(view) {
  const { kafka } = view;
  // Without a challenger, the dashboard needs no permission to read its dead letters.
  const { challenger_dead_letters, ...needed } = view.readers;
  const readers = Object.values(view.groups.some((group) => group.shadow) ? view.readers : needed);
  if (kafka.state === "connecting") {
    yield ["info", "Connecting", `Waiting for Kafka at ${kafka.address}.`];
    return;
  }
  if (kafka.state === "unreachable") {
    const cause = kafka.error ?? `Kafka at ${kafka.address} does not answer`;
    yield ["bad", "Kafka is unreachable", `These figures are out of date. The dashboard keeps trying: ${cause}`];
    return;
  }
  for (const error of new Set([kafka, ...readers].map((each) => each.error))) {
    if (error) yield ["bad", "Cannot read everything", error];
  }
  if (hearing(view)) {
    yield* liveNotices(view);
    for (const group of view.groups) if (!group.stopped) yield* groupNotices(group);
  }
  const unread = readers.reduce((sum, reader) => sum + reader.unread, 0);
  if (unread > BACKLOG || !hearing(view)) {
    yield ["info", "Catching up", `The figures are not final: ${count(unread)} messages to read.`];
  }
  for (const { unreadable, topic } of readers) {
    if (unreadable) yield ["info", null, `Skipped ${several(unreadable, "unreadable message")} on ${topic}.`];
  }
}

/** The header is green only if these find nothing: a live group runs, and it has just scored. */
function* liveNotices({ groups, topic, commands, has_messages }) {
  const running = groups.filter((group) => !group.stopped);
  const live = running.filter((group) => !group.shadow);
  const start = ["Start one: ", el("code", commands.score)];
  if (!groups.length) {
    yield [has_messages ? "warn" : "info", "No scorer yet", [`None has reported on topic ${topic}. `, ...start]];
  } else if (!live.length) {
    const text = running.length ? "Only a challenger is running, so no alert reaches your subscribers. " : "The last one was stopped. ";
    yield ["warn", "No live scorer", [text, ...start]];
  } else if (!live.some(({ last_minute }) => last_minute.transactions)) {
    const waiting = Math.max(...live.map((group) => group.lag ?? 0));
    if (waiting) {
      yield ["warn", "Nothing scored", `The live scorers have scored nothing for a minute, and ${several(waiting, "message")} wait.`];
    } else if (live.some((group) => group.has_scored)) {
      yield ["info", "No recent transactions", "The live scorers have scored nothing in the last minute."];
    } else {
      const replay = ["To send some: ", el("code", commands.replay)];
      yield ["info", "No transactions yet", [`No transaction of topic ${topic} has been scored. `, ...replay]];
    }
  }
}

function* groupNotices({ name, silent, shadow, scorers, rules, lag, rate, last_minute, warming_up, ...hour }) {
  const quiet = scorers.filter((scorer) => scorer.silent);
  const reporting = scorers.filter((scorer) => !scorer.silent);
  if (silent) {
    const since = duration(Math.min(...quiet.map((scorer) => scorer.quiet_for)));
    const waiting = lag == null ? "" : ` Its lag is ${count(lag)}.`;
    const text = `Nothing from group ${name} for ${since}.${waiting}`;
    yield shadow ? ["warn", "Challenger silent", text] : ["bad", "Scorers silent", text];
    return;
  }
  for (const scorer of quiet) {
    yield ["warn", "A scorer is silent", `No other scorer of group ${name} has taken over from ${scorer.name}.`];
  }
  if (lag > Math.max(BACKLOG, BEHIND_SECONDS * rate)) {
    yield ["warn", shadow ? "Challenger behind" : "Scorers behind", `Group ${name} has ${count(lag)} messages to score.`];
  }
  for (const refusal of new Set(reporting.map((scorer) => scorer.refused_model))) {
    if (refusal) yield ["warn", "Model refused", `Group ${name} keeps its old model: ${refusal}`];
  }
  if (rules?.refused) yield ["warn", "Rules refused", `Group ${name} keeps its old rules: ${rules.refused}`];
  if (warming_up) {
    const held = warming_up.held_back ? ` It has held back ${several(warming_up.held_back, "alert")} with a low score.` : "";
    const text = `The windows of group ${name} are still filling, so its scores are less reliable.${held} To load the past, use `;
    yield ["info", shadow ? null : "Warming up", [text, el("code", "score --history FILE")]];
  }
  // Several scorers can report the same check, and one notice is enough.
  const problems = new Map(reporting.flatMap((scorer) => Object.entries(scorer.feed_problems)));
  for (const [check, problem] of problems) {
    const title = FEED_TITLES.get(check.split(":")[0]) ?? "Feed does not match";
    const level = shadow || check === "diverted" ? "warn" : "bad";
    yield [level, title, `In group ${name}, ${problem}.`];
  }
  // A scorer needs some messages before it reports a problem, but the header must not wait for that.
  const { refused, transactions } = last_minute.refused + last_minute.transactions ? last_minute : hour;
  if (!problems.size && refused > transactions) {
    const text = `Group ${name} refused ${count(refused)} of its last ${several(refused + transactions, "message")}.`;
    yield ["warn", "Messages refused", `${text} The dead letters below say why.`];
  }
}

function show(found, stale) {
  const rank = ([level]) => ["bad", "warn", "info"].indexOf(level);
  found.sort((one, other) => rank(one) - rank(other));
  const line = ([level, title, text]) => el(`p.notice.${level}`, title && el("b", `${title}. `), text);
  fill("notices", found.map(line));
  const [level, title] = found.find(([, title]) => title) ?? ["good", "Live"];
  byId("state").className = `pill ${level}`;
  fill("state", title);
  document.body.classList.toggle("stale", stale);
}

export const showNotices = (view) => show([...notices(view)], view.kafka.state === "unreachable");

export function showNoAnswer() {
  show([["bad", "Dashboard unreachable", "Its server does not answer. Still trying."]], true);
}
