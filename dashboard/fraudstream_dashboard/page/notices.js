// Says what is wrong, worst first, and sums it up in the header.

import { byId, el, fill } from "./elements.js";
import { count, duration, several } from "./figures.js";

const BACKLOG = 20_000;
const BEHIND_SECONDS = 30;

/** Whether a scorer's silence is its own, and not that of Kafka or of our reader. */
export function hearing({ kafka, readers: { statistics } }) {
  return kafka.state === "connected" && !statistics.trouble && (statistics.unread ?? 1e9) < 500;
}

function* notices(view) {
  const { kafka } = view;
  const readers = Object.values(view.readers);
  if (kafka.state === "connecting") {
    yield ["info", "Connecting", `Waiting for Kafka at ${kafka.address}.`];
    return;
  }
  if (kafka.state === "away") {
    const cause = kafka.trouble ?? `no answer from ${kafka.address}`;
    yield ["bad", "Kafka is unreachable", `These figures are out of date. Still trying: ${cause}`];
    return;
  }
  for (const trouble of new Set([kafka, ...readers].map((each) => each.trouble))) {
    if (trouble) yield ["bad", "Cannot read everything", trouble];
  }
  if (hearing(view)) yield* scorerNotices(view);
  const unread = readers.reduce((sum, reader) => sum + reader.unread, 0);
  if (unread > BACKLOG || !hearing(view)) {
    yield ["info", "Catching up", `The figures are not final: ${count(unread)} messages to read.`];
  }
  for (const { junk, topic } of readers) {
    if (junk) yield ["info", null, `Skipped ${several(junk, "unreadable message")} on ${topic}.`];
  }
}

function* scorerNotices({ groups, topic }) {
  if (!groups.length) {
    yield ["info", "No scorer yet", `None has reported on topic ${topic}. Start one: fraudstream score`];
  }
  for (const { name, silent, shadow, scorers, lag, rate } of groups) {
    if (silent) {
      const since = duration(Math.min(...scorers.map((scorer) => scorer.quiet_for)));
      const waiting = lag == null ? "" : ` Its lag is ${count(lag)}.`;
      const text = `Nothing from group ${name} for ${since}.${waiting}`;
      yield shadow ? ["warn", "Challenger silent", text] : ["bad", "Scorers silent", text];
    } else if (lag > Math.max(BACKLOG, BEHIND_SECONDS * rate)) {
      const text = `Group ${name} has ${count(lag)} messages to score. Until then its recall may read too low.`;
      yield ["warn", shadow ? "Challenger behind" : "Scorers behind", text];
    }
    const refusals = scorers.filter((each) => !each.silent).map((each) => each.refused_model);
    for (const refusal of new Set(refusals)) {
      if (refusal) yield ["warn", "Model refused", `Group ${name} keeps its old model: ${refusal}`];
    }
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

export const showNotices = (view) => show([...notices(view)], view.kafka.state === "away");

export function showNoAnswer() {
  show([["bad", "Dashboard unreachable", "Its server does not answer. Still trying."]], true);
}
