"""Trains a model from a Python program."""

from datetime import date, timedelta
from pathlib import Path
from typing import Literal, Unpack

from fraudstream_trainer.api.keywords import (
    Columns,
    Data,
    FilePath,
    TableKeywords,
    delay_seconds,
    errors_with_keywords,
    names,
    open_source,
)
from fraudstream_trainer.api.model import Model
from fraudstream_trainer.data.options import DataOptions
from fraudstream_trainer.evaluation.thresholds import policy_from_options
from fraudstream_trainer.models import DEFAULT_MODEL, require_known
from fraudstream_trainer.preparation import TrainingOptions, prepare_split


@errors_with_keywords()
def train(
    data: Data,
    *,
    model: str = DEFAULT_MODEL,
    seed: int = 0,
    test_fraction: float = 0.2,
    split: Literal["time", "stratified"] | None = None,
    keep: Columns = (),
    features: FilePath | None = None,
    label_delay: str | float | timedelta | None = None,
    train_from: str | float | date | None = None,
    policy: Literal["f2", "f1", "precision", "budget", "cards", "cost"] | None = None,
    min_precision: float | None = None,
    alert_budget: float | None = None,
    cards_per_day: float | None = None,
    review_cost: float | None = None,
    **table: Unpack[TableKeywords],
) -> Model:
    """Train a model on labelled transactions, as `fraudstream train` does.

    The logger `fraudstream` tells which columns are used, and why others are left out.

    Args:
        data: A DataFrame, or the path of a file or a folder.
        label: The column that marks frauds.
        time: The column that says when each transaction happened.
        amount: The column of amounts.
        id: The column that identifies each transaction.
        entities: Columns such as the card or the terminal, to compute history features for.
        drop: Columns to leave out.
        keep: Columns to use although they look like ids, personal data, the time or the label.
        features: A TOML file of your own features, which are added to the automatic ones.
        model: The kind of model, such as "lightgbm" or "logistic".
        seed: The same seed and the same data give the same model.
        test_fraction: The share of the rows that is held out for the test, or 0 for none.
        split: Test on the latest rows, or on a random draw. The default is by time, if possible.
        label_delay: How long it takes until a label is known, such as "7d". It needs `entities`.
        train_from: Use the rows before this time only as history.
        policy: How to choose the threshold. The default is the best F2 score.
        min_precision: Catch the most frauds with at least this precision.
        alert_budget: Raise at most this many alerts for each 10,000 transactions.
        cards_per_day: Alert on at most this many cards on an average day.
        review_cost: Alert when the probability times the amount exceeds this cost.
        mapping: The path of a TOML file that turns your events or rows into transactions.
        dates: How to read a date such as 01/02/24: "day-first", "month-first" or "year-first".
        encoding: The encoding of a text file, if it is not recognised.
        sheet: The sheet to read, if the file is a workbook that has several.
        skip_bad_rows: Skip rows that cannot be read, and log how many there were.

    Raises:
        FraudstreamError: The data cannot be read, or no model can be trained on it.
    """
    require_known(model, "--model")
    first_time = None if train_from is None else str(train_from)
    features_file = None if features is None else Path(features).expanduser()
    options = TrainingOptions(
        seed,
        test_fraction,
        split,
        policy_from_options(policy, min_precision, alert_budget, review_cost, cards_per_day),
        DataOptions(names(keep), delay_seconds(label_delay), first_time, features_file),
    )
    try:
        from fraudstream_trainer.training import train_model
    except ModuleNotFoundError as error:
        error.add_note("Training needs the 'train' extra. In a clone, run: pip install '.[train]'")
        raise
    with open_source(data, table, options.data.keep) as source:
        blocks = prepare_split(source, options)
    return Model(train_model(blocks, model, seed, options.policy).content, model)
