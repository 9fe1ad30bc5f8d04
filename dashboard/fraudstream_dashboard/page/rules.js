// What each rule has matched. The section is hidden while no group has rules.

import { byId, el, empty, fill, note, table } from "./elements.js";
import { count, percent } from "./figures.js";

const COLUMNS = [
  ["Rule", ".wrapping"],
  ["Action"],
  ["Matches", ".number"],
  ["Overridden", ".number.optional"],
  ["Precision", ".number"],
];

function cells(rule) {
  const warming = rule.is_warming_up && el("small", ` warming up: ${count(rule.warming_up)} not judged`);
  return [
    [rule.name, warming],
    [rule.action, rule.dry_run && el("small", " dry run")],
    count(rule.matches),
    count(rule.overridden),
    [percent(rule.precision), rule.decided > 0 && el("small", ` ${count(rule.frauds)} of ${count(rule.decided)}`)],
  ];
}

export function showRules({ groups }) {
  const ruled = groups.filter((group) => group.rules);
  byId("rules-section").hidden = !ruled.length;
  fill(
    "rules",
    ruled.flatMap(({ name, rules: { version, rules } }) => [
      el("h3", `Group ${name} `, el("small", `version ${version}`)),
      rules.length ? table(COLUMNS, rules.map(cells)) : empty("The rules file has no rules."),
    ]),
    note(
      "Overridden matches raised no alert because of an allow rule. Precision is the share of frauds ",
      "in a sample of the latest matches whose outcome is known, so for an allow rule it should be low.",
    ),
  );
}
