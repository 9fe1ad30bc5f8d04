"""Prints the result of `evaluate`."""

from fraudstream.reports.descriptions import drift_fields
from fraudstream_console.printing.figures import show_description
from fraudstream_console.printing.tables import table_line
from fraudstream_trainer.evaluation import text_tables
from fraudstream_trainer.evaluation.results import Backtest, Evaluation


def show_backtest(backtest: Backtest) -> None:
    if len(backtest.evaluations) == 1:
        show_description(backtest.evaluations[0].fields())
        _show_decisions(backtest.evaluations[0])
        return
    for number, each in enumerate(backtest.evaluations, 1):
        print(end="\n" * (number > 1))
        show_description(
            {f"set-up {number}": each.name} | each.settings() | drift_fields(each.drift)
        )
        _show_decisions(each)
    _show(text_tables.figures_table(backtest))
    for number, found in enumerate(backtest.differences, 2):
        _show(text_tables.differences_table(number, found, backtest.metric))
    print("", *backtest.verdicts(), sep="\n", flush=True)


def _show_decisions(evaluation: Evaluation) -> None:
    for table in text_tables.rule_tables(evaluation):
        _show(table)
    if evaluation.thresholds:
        _show(text_tables.thresholds_table(evaluation))


def _show(table: text_tables.TextTable) -> None:
    rows = [table.headings, *table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (table_line(row, widths, right=range(1, len(widths))) for row in rows)
    print("", *lines, sep="\n", flush=True)
