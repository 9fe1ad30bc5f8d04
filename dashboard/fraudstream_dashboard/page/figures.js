// How numbers and times are written. What is not known is a dash.

const known = (format) => (value) => (value == null ? "–" : format(value));
const digits = (options) => known(new Intl.NumberFormat("en-US", options).format);

export const count = digits({ maximumFractionDigits: 0 });
export const money = digits({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
export const percent = digits({ style: "percent", minimumFractionDigits: 1 });
export const short = digits({ maximumSignificantDigits: 3 });
export const score = digits({ minimumFractionDigits: 3 });
const millions = digits({ notation: "compact", maximumSignificantDigits: 4 });
export const total = (value) => (value >= 1e6 ? millions(value) : money(value));
export const rate = known((value) => (value < 10 ? short(value) : count(value)));
export const modelName = ({ name, version }) => `${name} ${version}`;
export const roleOf = (group) => (group.shadow ? "Challenger" : "Live");
export const several = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** The browser's time zone at that moment, such as UTC+2. */
export function zone(when) {
  const parts = new Intl.DateTimeFormat("en-US", { timeZoneName: "shortOffset" }).formatToParts(new Date(when));
  return parts.find(({ type }) => type === "timeZoneName").value.replace("GMT", "UTC").replace(/\+0$/, "");
}

export const moment = (when) => `${new Date(when).toLocaleString("sv-SE")} ${zone(when)}`;

export const duration = known((seconds) => {
  if (seconds < 1) return `${count(seconds * 1000)} ms`;
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  if (seconds < 120) return `${count(seconds)} s`;
  if (seconds >= 3 * 86_400) return `${count(seconds / 86_400)} days`;
  return seconds < 7200 ? `${count(seconds / 60)} min` : `${count(seconds / 3600)} h`;
});
