// The review queue, and the notices above it.

import { byId, el, fill } from "../elements.js";
import { count, money, several } from "../figures.js";
import { StableList } from "../list.js";
import { linkTo, route } from "../route.js";

const COLUMNS = [["Case", ".wrapping"], ["Alerts", ".number"], ["Expected loss", ".number"]];
const LISTS = { open: "Open", mine: "Mine", closed: "Closed" };
const IF_EMPTY = { open: "No case is open.", mine: "You have taken no case.", closed: "No case is closed yet." };

export function stateOf(each) {
  if (each.closed) return `Closed, with ${several(each.frauds, "fraud")}`;
  return each.analyst ? `Taken by ${each.analyst}` : "Not taken";
}

function cells(each) {
  const link = Object.assign(el("a.link", each.title), { href: linkTo({ case: each.key }) });
  if (route().case === each.key) link.ariaCurrent = "true";
  const about = [(each.closed || each.analyst) && stateOf(each), each.run && `Run ${each.run}`].filter(Boolean);
  const title = [link, each.blocked && el("span.pill.bad", "block"), el("small", about.join(" · "))];
  return [title, count(each.alerts), money(each.expected_loss)];
}

export const queueList = new StableList("queue", COLUMNS, cells);

export function showQueue(view, query) {
  const isLoading = view.reader.unread !== 0;
  const ifEmpty = query.search ? "No case matches." : IF_EMPTY[query.list];
  queueList.show(view.cases, JSON.stringify(query), isLoading ? "The cases have not been read yet." : ifEmpty);
  for (const option of byId("list").options) {
    const text = `${LISTS[option.value]} (${count(view.counts[option.value])})`;
    if (option.text !== text) option.text = text;
  }
  const first = view.page * view.page_size;
  const last = first + view.cases.length;
  const order = query.list === "closed" ? "newest first" : "blocked first, then by expected loss";
  fill("found", view.found ? `${count(first + 1)} to ${count(last)} of ${count(view.found)}, ${order}` : "");
  byId("earlier-page").disabled = view.page === 0;
  byId("later-page").disabled = last >= view.found;
}

function* notices(view) {
  if (!view) return yield el("p.notice.bad", "The dashboard does not answer, so this page may be out of date.");
  if (view.read_only) yield el("p.notice.warn", view.read_only);
  if (view.copy_error) yield el("p.notice.warn", `This dashboard cannot add new alerts to the queue: ${view.copy_error}.`);
  if (view.reader.unread > 1000) yield el("p.notice", `${several(view.reader.unread, "event")} of the cases are still to be read.`);
  if (view.reader.unreadable) {
    yield el("p.notice.warn", `Topic ${view.reader.topic} has ${several(view.reader.unreadable, "message")} that cannot be read.`);
  }
}

export function showStatus(view) {
  fill("notices", [...notices(view)]);
  document.body.classList.toggle("stale", !view);
  if (view) fill("where", `topic ${view.topic}`);
  fill("analyst", !view ? "No answer" : view.read_only ? "Read-only" : view.analyst);
}
