"""The tables of a backtest as text. The terminal and the HTML page show the same ones."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fraudstream.reports.descriptions import WORDING, figure_fields
from fraudstream_trainer.evaluation.paired import Difference
from fraudstream_trainer.evaluation.results import Backtest, Evaluation

Columns = Mapping[str, tuple[str, str]]
"""The heading and the format of each figure."""

MATCHES: Columns = {"matches": ("matches", ","), "frauds": ("frauds", ",")}
ALERTING_RULES: Columns = {
    **MATCHES,
    "precision": WORDING["precision"],
    "frauds_only_it_caught": ("only it caught", ","),
    "amount_only_it_caught": ("their amount", ",.2f"),
    "genuine_stopped": ("genuine stopped", ","),
    "genuine_cards_stopped": ("their cards", ","),
}
ALLOW_RULES: Columns = {
    **MATCHES,
    "frauds_let_through": ("frauds let through", ","),
    "amount_let_through": ("their amount", ",.2f"),
    "false_alerts_prevented": ("false alerts prevented", ","),
}
THRESHOLDS: Columns = {
    "alerts": WORDING["alerts"],
    "alerts_a_day": ("alerts a day", ",.1f"),
    "cards_a_day": ("cards a day", ",.1f"),
    **{name: WORDING[name] for name in ("precision", "recall", "amount_caught")},
}


class TextTable(NamedTuple):
    headings: list[str]
    rows: list[list[str]]
    marked: int | None = None
    """The index of the row that matters most."""


def figures_table(backtest: Backtest) -> TextTable:
    figures = figure_fields(*(each.figures for each in backtest.evaluations))
    headings = [f"set-up {at + 1}" for at in range(len(backtest.evaluations))]
    return TextTable(["figure", *headings], [[title, *cells] for title, cells in figures.items()])


def differences_table(number: int, found: dict[str, Difference], metric: str) -> TextTable:
    rows = []
    for name, each in found.items():
        (title, style), (low, high) = WORDING[name], each.interval
        interval = f"{low:+{style}} to {high:+{style}}"
        rows.append([title, f"{each.difference:+{style}}", interval, each.verdict])
    headings = [f"set-up {number} minus set-up 1", "difference", "95% interval", "verdict"]
    return TextTable(headings, rows, list(found).index(metric))


def rule_tables(evaluation: Evaluation) -> list[TextTable]:
    """One for the rules that raise alerts and one for those that allow, if there are any."""
    tables = []
    for allows, columns in ((False, ALERTING_RULES), (True, ALLOW_RULES)):
        if rules := [rule for rule in evaluation.rules if (rule.action == "allow") == allows]:
            if any(rule.warming_up for rule in rules):
                columns = {**columns, "warming_up": ("warming up", ",")}
            titles = [f"{r.name} ({r.action}{', dry run' * r.dry_run})" for r in rules]
            tables.append(_table("rule", titles, rules, columns))
    return tables


def thresholds_table(evaluation: Evaluation) -> TextTable:
    lines = evaluation.thresholds
    titles = [
        ("by amount" if line.threshold is None else f"{line.threshold:.4g}")
        + " (in use)" * line.is_current
        for line in lines
    ]
    current = [line.is_current for line in lines].index(True)
    return _table("threshold", titles, lines, THRESHOLDS)._replace(marked=current)


def _table(heading: str, titles: list[str], lines: Sequence[object], columns: Columns) -> TextTable:
    def cell(line: object, name: str) -> str:
        value = getattr(line, name)
        return "-" if value is None else format(value, columns[name][1])

    pairs = zip(titles, lines, strict=True)
    rows = [[title, *(cell(line, name) for name in columns)] for title, line in pairs]
    return TextTable([heading, *(title for title, _ in columns.values())], rows)
