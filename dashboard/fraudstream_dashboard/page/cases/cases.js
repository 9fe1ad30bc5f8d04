// Asks the server once a second, and turns clicks and keys into actions.

import { byId, fill } from "../elements.js";
import { isPointedAt } from "../list.js";
import { navigate, onRoute, route } from "../route.js";
import { showCase, undecided } from "./case.js";
import { queueList, showQueue, showStatus } from "./queue.js";

const PASSED_KEPT = 100;

const state = { queue: null, whole: null, shown: null, chosen: null, isMissing: false, passed: [], drafts: new Map() };
const latestRequest = {};
let lastStep = Promise.resolve();

const analyst = () => (state.queue && !state.queue.read_only ? state.queue.analyst : null);

/** Throws the server's own words if it refuses. */
async function request(path, options = {}) {
  const response = await fetch(`api/${path}`, { signal: AbortSignal.timeout(30_000), ...options }).catch(() => {
    throw new Error("The dashboard did not answer. Look at the case before you try again.");
  });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response.json();
}

/** An answer that was overtaken is dropped. */
async function ask(path, parameters, show) {
  const own = (latestRequest[path] = Symbol());
  const [answer, error] = await request(`${path}?${new URLSearchParams(parameters)}`).then((found) => [found], (why) => [null, why]);
  if (latestRequest[path] === own) show(answer, error);
}

function draw() {
  const ifOpen = state.isMissing ? "There is no such case." : "";
  const textIfNone = route().case ? ifOpen : "Choose a case from the queue.";
  showCase(state.shown, { chosen: state.chosen, analyst: analyst(), textIfNone });
}

/** New transactions are held back while they would move another row under the pointer. */
function withoutNewRows(whole) {
  const keyOf = ({ id, time, amount }) => id ?? `${time} ${amount}`;
  const known = new Set(state.shown.transactions.map(keyOf));
  return { ...whole, transactions: whole.transactions.filter((each) => known.has(keyOf(each))) };
}

function setCase(whole, mayHold = true) {
  if (whole.key !== route().case) return;
  const shown = mayHold && state.shown && isPointedAt(byId("transactions")) ? withoutNewRows(whole) : whole;
  byId("transactions-new").hidden = shown.transactions.length === whole.transactions.length;
  state.whole = whole;
  if (!state.shown) byId("note").value = state.drafts.get(shown.key) ?? "";
  state.shown = shown;
  state.chosen ??= (undecided(shown)[0] ?? shown.transactions[0]).id;
  draw();
}

function refresh() {
  const { case: key, page = "0" } = route();
  const query = { list: byId("list").value, search: byId("search").value.trim(), page };
  return Promise.all([
    ask("cases", query, (view) => {
      state.queue = view;
      showStatus(view);
      if (view) showQueue(view, query);
      if (view) byId("note").maxLength = view.note_limit;
      draw();
    }),
    key && ask("case", { case: key }, (shown, error) => {
      state.isMissing = error?.status === 404;
      if (state.isMissing) state.shown = null;
      return shown ? setCase(shown) : draw();
    }),
  ]);
}

function say(text) {
  fill("message", text);
  byId("message").hidden = !text;
}

/** Steps run one after the other, so that quick typing loses no key. A failure drops those that wait. */
function step(work) {
  const current = (lastStep = lastStep.then(async () => {
    say("");
    await work();
  }));
  current.catch((error) => {
    if (lastStep === current) lastStep = Promise.resolve();
    say(error.message);
    refresh();
  });
}

/** A step that was asked for on one case never acts on another. */
function caseStep(work) {
  const key = state.shown?.key;
  if (key) step(() => state.shown?.key === key && work());
}

async function act(type, more = {}) {
  const body = JSON.stringify({ type, case: state.shown.key, revision: state.shown.revision, ...more });
  const shown = await request("case-action", { method: "POST", headers: { "Content-Type": "application/json" }, body });
  latestRequest.case = null;
  setCase(shown);
}

function choose(id) {
  state.chosen = id;
  draw();
  document.querySelector("#transactions .chosen")?.scrollIntoView({ block: "nearest" });
}

function move(by) {
  const ids = state.shown.transactions.map(({ id }) => id).filter((id) => id != null);
  choose(ids[ids.indexOf(state.chosen) + by] ?? state.chosen);
}

async function markChosen(label) {
  await act("verdict", { label, transactions: [state.chosen] });
  if (state.shown) choose(undecided(state.shown)[0]?.id ?? state.chosen);
}

/** Only the alerts that are on the screen now get the verdict. */
function markAll(label) {
  const seen = new Set(state.shown ? undecided(state.shown).map(({ id }) => id) : []);
  caseStep(() => {
    const transactions = undecided(state.shown).map(({ id }) => id).filter((id) => seen.has(id));
    return transactions.length && act("verdict", { label, transactions });
  });
}

async function saveNote() {
  const [note, text, key] = [byId("note"), byId("note").value, state.shown.key];
  if (!text.trim()) return;
  await act("note", { text });
  state.drafts.delete(key);
  if (note.value === text) note.value = "";
}

/** Closes the case if every alert has a verdict, and otherwise gives it back to the queue. */
async function next() {
  if (state.shown && analyst()) await saveNote();
  const { shown } = state;
  if (shown && !shown.closed) {
    const isMine = analyst() != null && shown.analyst === analyst();
    if (analyst() && (isMine || !shown.analyst) && !shown.undecided) await act("close");
    else if (isMine) await act("release");
    state.passed = [...state.passed, shown.key].slice(-PASSED_KEPT);
  }
  const found = await request(`next-case?${new URLSearchParams(state.passed.map((key) => ["passed", key]))}`);
  if (!found.case) state.passed = [];
  navigate({ case: found.case ?? "" });
  if (!found.case) say("No other case is waiting.");
}

function followRoute() {
  const { case: key, list = "open", search = "" } = route();
  byId("list").value = list;
  if (byId("list").selectedIndex === -1) byId("list").value = "open";
  if (byId("search").value !== search) byId("search").value = search;
  document.body.classList.toggle("has-case", Boolean(key));
  byId("back").hidden = !key;
  if (key === state.key) return;
  const before = state.key;
  Object.assign(state, { key, shown: null, chosen: null, isMissing: false });
  say("");
  draw();
  if (!key) return queueList.focus(before);
  scrollTo(0, 0);
  byId("case-title").focus({ preventScroll: true });
}

const isMine = () => state.shown.analyst === analyst();
const KEYS = {
  j: () => caseStep(() => move(1)),
  k: () => caseStep(() => move(-1)),
  f: () => caseStep(() => markChosen(1)),
  g: () => caseStep(() => markChosen(0)),
  F: () => markAll(1),
  G: () => markAll(0),
  t: () => caseStep(() => state.shown.analyst || act("take")),
  r: () => caseStep(() => isMine() && act("release")),
  c: () => byId("note").focus(),
  n: () => step(next),
  escape: () => navigate({ case: "" }),
};
const CLICKS = {
  back: KEYS.escape,
  take: () => caseStep(() => act(isMine() ? "release" : "take")),
  next: KEYS.n,
  "all-fraud": KEYS.F,
  "all-genuine": KEYS.G,
  "transactions-new": () => setCase(state.whole, false),
  "add-note": () => caseStep(saveNote),
  "earlier-page": () => navigate({ page: state.queue.page - 1 }),
  "later-page": () => navigate({ page: state.queue.page + 1 }),
};

for (const [id, listener] of Object.entries(CLICKS)) byId(id).addEventListener("click", listener);
for (const id of ["list", "search"]) {
  byId(id).addEventListener("input", ({ target }) => navigate({ [id]: target.value, page: "" }, { replace: true }));
}
byId("queue").addEventListener("click", ({ target }) => {
  const key = target.closest("tr")?.dataset.key;
  if (key && !target.closest("a")) navigate({ case: key });
});
byId("transactions").addEventListener("click", ({ target }) => {
  const [id, label] = [target.closest("li")?.dataset.id, target.closest("button")?.dataset.label];
  if (id == null) return;
  if (label) caseStep(() => act("verdict", { label: Number(label), transactions: [id] }));
  if (label || getSelection().isCollapsed) choose(id);
});
byId("note").addEventListener("input", ({ target }) => state.drafts.set(state.key, target.value));
byId("note").addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
  const saves = key === "Enter" && (ctrlKey || metaKey);
  if (saves) caseStep(saveNote);
  if (saves || key === "Escape") byId("case-title").focus({ preventScroll: true });
});
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, textarea, select")) return;
  // Caps Lock must not turn a verdict on one transaction into a verdict on all.
  const key = event.shiftKey ? event.key.toUpperCase() : event.key.toLowerCase();
  if (!Object.hasOwn(KEYS, key) || (event.repeat && !"jk".includes(key))) return;
  event.preventDefault();
  KEYS[key]();
});

async function keepFresh() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(keepFresh, 1000);
  }
}

onRoute(() => {
  followRoute();
  refresh();
});
followRoute();
draw();
keepFresh();
