// A table that refreshes without moving a row away from the pointer, the finger or the focus.

import { byId, el, empty, fill, refill, table } from "./elements.js";
import { count } from "./figures.js";

/** A touch screen gives no sign of where the finger is going, so there this is always true. */
export const isPointedAt = (element) => element.matches(":hover") || matchMedia("(hover: none)").matches;

export class StableList {
  /** The element `${id}-new` is a button that shows the rows that were held back. */
  constructor(id, columns, cells) {
    Object.assign(this, { target: byId(id), button: byId(`${id}-new`), columns, cells });
    this.rows = new Map();
    this.button.addEventListener("click", () => this.#draw());
  }

  /** Each item has a `key`. Another `query` replaces the rows even while they are in use. */
  show(items, query, textIfEmpty) {
    const isHeld = query === this.query && this.rows.size > 0 && items.length > 0 && this.#isInUse();
    Object.assign(this, { items, query, textIfEmpty });
    if (!isHeld) return this.#draw();
    const shown = items.filter(({ key }) => this.rows.has(key));
    for (const item of shown) this.#row(item);
    const more = shown.length ? "" : " or more";
    this.button.hidden = shown.length === items.length;
    fill(this.button.id, `Show ${count(items.length - shown.length)}${more} new`);
  }

  focus(key) {
    (this.rows.get(key)?.querySelector("a") ?? this.target).focus({ preventScroll: true });
  }

  #isInUse() {
    const hasKeyboardFocus = this.target.querySelector(":focus-visible") !== null;
    const isCovered = document.querySelector("dialog[open]") !== null;
    return isPointedAt(this.target) || hasKeyboardFocus || isCovered;
  }

  #row(item) {
    const row = this.rows.get(item.key) ?? el("tr", this.columns.map(([, kind]) => el(`td${kind ?? ""}`)));
    row.dataset.key = item.key;
    this.cells(item).forEach((cell, index) => refill(row.children[index], cell));
    return row;
  }

  #draw() {
    this.button.hidden = true;
    this.rows = new Map(this.items.map((item) => [item.key, this.#row(item)]));
    if (!this.rows.size) return refill(this.target, empty(this.textIfEmpty));
    if (!this.target.querySelector("tbody")) this.target.replaceChildren(table(this.columns, []));
    const body = this.target.querySelector("tbody");
    for (const row of [...body.children]) if (!this.rows.has(row.dataset.key)) row.remove();
    [...this.rows.values()].forEach((row, index) => {
      if (body.children[index] !== row) body.insertBefore(row, body.children[index] ?? null);
    });
  }
}
