// One case: its facts, its timeline, its transactions and its history.

import { byId, el, fact, fill, refill } from "../elements.js";
import { count, duration, moment, money, score, several } from "../figures.js";
import { stateOf } from "./queue.js";

const NO_OUTCOME = {
  "no-id": "This transaction has no id",
  "masked-id": "The id or the run of this transaction looks like a card number and is masked",
  "long-id": "The id or the run of this transaction is too long for an alert",
};
const DONE = { take: "took the case", release: "released the case", close: "closed the case", note: "wrote" };
/** A smaller number of seconds counts from some start of the feed's own, and not from 1970. */
const FIRST_DATE = 1e8;
const LAST_DATE = 2.5e11;
/** A line that came and went with every verdict would move the rows below it. */
const PUBLISH_SECONDS = 3;

function when(seconds) {
  if (seconds == null) return "";
  return seconds >= FIRST_DATE && seconds < LAST_DATE ? moment(seconds * 1000) : `second ${count(seconds)}`;
}

const labelName = (label) => (label ? "fraud" : "genuine");
const listed = (pairs) => pairs.map(([name, value]) => `${name} = ${value ?? "missing"}`).join(", ");
export const undecided = (shown) => shown.transactions.filter((each) => each.alert && each.label == null);

function timeline(transactions, chosen) {
  const timed = transactions.filter((each) => each.time != null).reverse();
  if (timed.length < 2) return el("small", "No other transaction of this card is known.");
  const [first, last] = [timed[0].time, timed.at(-1).time];
  const largest = Math.max(1, ...timed.map((each) => each.amount ?? 0));
  const marks = timed.map((each) => {
    const mark = el(each.label == null ? (each.alert ? "i.alerted" : "i") : `i.${labelName(each.label)}`);
    mark.classList.toggle("chosen", each.id != null && each.id === chosen);
    mark.title = `${money(each.amount)} at ${when(each.time)}`;
    mark.style.left = `${last > first ? (100 * (each.time - first)) / (last - first) : 50}%`;
    mark.style.height = `${8 + (80 * Math.max(0, each.amount ?? 0)) / largest}%`;
    return mark;
  });
  const scale = el("small.optional", `${duration(last - first)}; the height is the amount`);
  return [el("div.plot", marks), el("div.axis", el("small", when(first)), scale, el("small", when(last)))];
}

function verdictButtons(each, mayChange) {
  if (each.id == null) return el("small", "Its id is not known");
  return [1, 0].map((label) => {
    const button = Object.assign(el("button", label ? "Fraud" : "Genuine"), { type: "button", disabled: !mayChange });
    button.dataset.label = label;
    button.ariaPressed = String(each.label === label);
    return button;
  });
}

function explanation({ alert, no_outcome, unpublished_seconds, too_late }) {
  const rules = alert?.rules.map(([name, action, values]) => el("div", "Rule ", el("b", name), ` (${action}) `, listed(values)));
  return [
    rules ?? [],
    alert?.reasons.length > 0 && el("div", `Reasons: ${listed(alert.reasons)}`),
    alert && el("small", [`Model ${alert.model}`, listed(alert.entities)].filter(Boolean).join(" · ")),
    no_outcome && el("p.notice.warn", `${NO_OUTCOME[no_outcome]}, so its verdict stays in this case and cannot become an outcome.`),
    too_late && el("small", "This verdict came more than 30 days after the transaction, so history features may ignore it."),
    unpublished_seconds > PUBLISH_SECONDS && !no_outcome && el("small", "The outcome is not published yet."),
  ].flat();
}

function transactionRow(each, chosen, mayChange) {
  const { alert } = each;
  const pill = alert && el(alert.action === "block" ? "span.pill.bad" : "span.pill.warn", `${alert.action}, score ${score(alert.score)}`);
  const row = el(
    alert ? "li.alerted" : "li",
    el("div.what", each.id != null && el("b", each.id), pill, el("small", when(each.time))),
    el("span", money(each.amount)),
    el("div.verdict", verdictButtons(each, mayChange)),
    el("div.why", explanation(each)),
  );
  if (each.id != null) row.dataset.id = each.id;
  row.classList.toggle("chosen", each.id != null && each.id === chosen);
  return row;
}

function historyRow({ type, analyst, at, text, label, transactions }) {
  const marked = transactions?.length > 3 ? several(transactions.length, "transaction") : transactions?.join(", ");
  const done = DONE[type] ?? `marked ${marked} as ${labelName(label)}`;
  return el("li", el("b", analyst), ` ${done} `, el("small", moment(at * 1000)), text && el("p", text));
}

/** The rows are rebuilt when they change, so the focus is given back to the same button. */
function keepingFocus(redraw) {
  const focused = document.activeElement.closest("#transactions button");
  const id = focused?.closest("li").dataset.id;
  redraw();
  if (!focused || focused.isConnected) return;
  const row = [...byId("transactions").children].find((each) => each.dataset.id === id);
  row?.querySelector(`[data-label="${focused.dataset.label}"]`).focus({ preventScroll: true });
}

/** `analyst` is null on a read-only page. */
export function showCase(shown, { chosen, analyst, textIfNone }) {
  const isMine = analyst != null && shown?.analyst === analyst;
  const mayChange = analyst != null && (isMine || !shown?.analyst);
  const closes = shown && mayChange && !shown.closed && !shown.undecided;
  refill(byId("next"), !shown ? "Open the first case " : closes ? "Close and next " : "Next ", el("kbd", "N"));
  fill("case-title", shown?.title ?? "Case");
  fill("no-case", textIfNone);
  byId("no-case").hidden = Boolean(shown);
  byId("case").hidden = !shown;
  byId("take").hidden = !shown || shown.closed || analyst == null;
  if (!shown) return;

  refill(byId("take"), isMine ? ["Release ", el("kbd", "R")] : shown.analyst ? "Take over" : ["Take ", el("kbd", "T")]);
  byId("note-form").hidden = analyst == null;
  for (const id of ["all-fraud", "all-genuine"]) byId(id).disabled = !mayChange || !shown.undecided;
  fill(
    "case-facts",
    fact("State", stateOf(shown)),
    fact("Expected loss", money(shown.expected_loss)),
    fact("Alerts", `${count(shown.alerts)}, ${shown.undecided ? `${count(shown.undecided)} without a verdict` : "all decided"}`),
    fact("First alert", moment(shown.opened_at * 1000)),
    shown.token && fact("Token", el("code", shown.token.slice(0, 12))),
    shown.run && fact("Run", shown.run),
  );
  fill("timeline", timeline(shown.transactions, chosen));
  keepingFocus(() => fill("transactions", shown.transactions.map((each) => transactionRow(each, chosen, mayChange))));
  fill("not-shown", shown.not_shown ? `${several(shown.not_shown, "older transaction")} are not shown.` : "");
  fill("history", shown.actions.map(historyRow));
}
