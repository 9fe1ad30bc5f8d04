// The address holds what the page shows, so that a view can be linked to, reloaded and gone back to.

/** For example `{ role: "challenger", search: "542", alert: "…" }`. */
export const route = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** The address of the present view with some parts changed. An empty part is left out. */
export function linkTo(changes) {
  const parts = Object.entries({ ...route(), ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(parts)}`;
}

/** With `replace`, the change is no step of the browser's Back button. */
export function navigate(changes, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", linkTo(changes));
  dispatchEvent(new Event("routechange"));
}

export function onRoute(listener) {
  for (const event of ["routechange", "hashchange"]) addEventListener(event, listener);
}
