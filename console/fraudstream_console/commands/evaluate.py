"""`fraudstream evaluate`"""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fraudstream_console.options.common import json_option, threshold_option
from fraudstream_console.options.tables import history_option, table_options
from fraudstream_console.options.time_range import time_range_options
from fraudstream_console.printing.terminal import progress, say, show_json
from fraudstream_console.running import show_log

if TYPE_CHECKING:
    from fraudstream.batch.time_range import TimeRange
    from fraudstream.tables import Source

NO_RULES = Path("none")
NOT_BETTER = 3
"""The exit status if a later set-up does not beat the first. A failure has 1 or 2."""


@click.command(epilog="Example: fraudstream evaluate creditcard.csv")
@table_options
@click.option(
    "--model",
    "model_files",
    type=click.Path(path_type=Path),
    metavar="FILE",
    multiple=True,
    envvar="FRAUDSTREAM_EVALUATE_MODEL",
    show_envvar=True,
    help="The model to measure, instead of the shipped one. Repeat it to compare models.",
)
@click.option(
    "--rules",
    "rules_files",
    type=click.Path(path_type=Path),
    metavar="FILE",
    multiple=True,
    help="Rules that decide together with the model, or 'none'. Repeat it to compare rules.",
)
@time_range_options("Measure from this time on. The earlier rows only fill the windows.")
@history_option
@threshold_option
@click.option(
    "--metric",
    metavar="NAME",
    default="f2",
    help="The figure that decides which set-up is better: f2, f1, precision, recall, "
    "average_precision or amount_caught.",
)
@click.option(
    "--report",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Also write an HTML page with plots.",
)
@json_option
def evaluate(
    source: "Source",
    history: "Source | None",
    model_files: tuple[Path, ...],
    rules_files: tuple[Path, ...],
    period: "TimeRange",
    threshold: float | None,
    metric: str,
    report: Path | None,
    as_json: bool,
) -> None:
    """Measure models and rules on labelled transactions, and how far these have drifted.

    Rows of DATA that a model learnt from are left out, and so are rows whose windows are not yet
    full. With several models or rules files, all are judged on the same rows. The exit status is
    then 0 if the later ones are better than the first, and 3 if they are not.
    """
    from fraudstream.files import whole_file
    from fraudstream.model.scoring import OnnxModel
    from fraudstream.pipeline.rules.file import load_rules
    from fraudstream_console.printing.backtest import show_backtest
    from fraudstream_trainer.evaluation.evaluate import run_backtest
    from fraudstream_trainer.evaluation.setups import pair_up

    show_log()
    paths = model_files or (None,)
    loaded = {path: OnnxModel.load(path, threshold) for path in dict.fromkeys(paths)}
    setups = pair_up(
        [(str(path or "the shipped model"), loaded[path]) for path in paths],
        [None if path == NO_RULES else load_rules(path) for path in rules_files],
    )
    # The report is opened first, so that a wrong path costs no scoring.
    with whole_file(report) if report else nullcontext() as page, progress("Scoring") as update:
        backtest = run_backtest(
            setups, source, history=history, period=period, metric=metric, progress=update
        )
        if page:
            page.write(backtest.report().encode())
    if as_json:
        show_json(backtest.to_dict())
    else:
        show_backtest(backtest)
    if report:
        say(f"Wrote {report}.")
    if len(setups) > 1 and not backtest.is_better:
        sys.exit(NOT_BETTER)
