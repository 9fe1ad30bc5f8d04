// Builds the page's elements. A string always becomes a text node.

export const byId = (id) => document.getElementById(id);

/** `el("td.number", "7")` */
export function el(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children.flat().filter((child) => child != null && child !== false));
  return element;
}

/** Leaves alone what has not changed, so that a selection or the focus survives a refresh. */
export function refill(target, ...children) {
  const fresh = el("div", ...children).childNodes;
  const same = (node, index) => node.isEqualNode(target.childNodes[index]);
  if (fresh.length !== target.childNodes.length || ![...fresh].every(same)) {
    target.replaceChildren(...fresh);
  }
}

export const fill = (id, ...children) => refill(byId(id), ...children);

/** A column is its heading and its cells' classes, as in `["Score", ".number"]`. */
export function table(columns, rows) {
  const headings = columns.map(([heading]) => heading);
  const cell = (tag, content, index) => {
    const element = el(tag + (columns[index][1] ?? ""), content);
    // On a phone, a wide table shows each heading beside its value.
    if (typeof headings[index] === "string") element.dataset.label = headings[index];
    return element;
  };
  const cells = (tag, row) => el("tr", row.map((content, index) => cell(tag, content, index)));
  return el(
    "table",
    headings.some(Boolean) && el("thead", cells("th", headings)),
    el("tbody", rows.map((row) => cells("td", row))),
  );
}

export const empty = (text) => el("p.empty", text);
export const note = (...text) => el("p.note", ...text);
export const fact = (name, ...value) => el("div", el("dt", name), el("dd", ...value));

export function dot(colour) {
  const element = el("span.dot");
  element.style.background = colour;
  return element;
}

export function meter(share, over = false) {
  const bar = el("i");
  bar.style.width = `${Math.max(0, Math.min(1, share)) * 100}%`;
  return el(over ? "span.meter.over" : "span.meter", bar);
}
