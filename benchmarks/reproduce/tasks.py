"""The data sets on which the default model is measured, each cut into folds by its protocol."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.reproduce import hand_built

DAY = pd.Timedelta(days=1)
WEEK = 7 * DAY
HISTORY = 90 * DAY
"""A fold of the Handbook gets this much of the past, so that `train` uses its longest windows."""
WINDOWS_NEED = 38 * DAY

SPARKOV_TIME = "trans_date_trans_time"
SPARKOV_ROLES = {"label": "is_fraud", "time": SPARKOV_TIME, "amount": "amt", "id": "trans_num"}
HANDBOOK_ROLES = {
    "label": "TX_FRAUD",
    "time": "TX_DATETIME",
    "amount": "TX_AMOUNT",
    "id": "TRANSACTION_ID",
    "entities": ["CUSTOMER_ID", "TERMINAL_ID"],
    "drop": ["TX_FRAUD_SCENARIO"],
}
HANDBOOK_WEEKS = ("2018-07-25", "2018-08-01", "2018-08-08", "2018-08-15")
"""The first days of the training weeks."""
ULB_CUTS = (79_745, 109_365, 138_985, 168_605, 198_225, 227_845)
"""Five folds inside the first 80% of the rows. Each learns from all rows before it."""


@dataclass(frozen=True)
class Fold:
    """All frames keep the index of the whole file."""

    past: pd.DataFrame
    """What `train` gets. Rows before `train_from` only fill the windows."""
    later: pd.DataFrame
    """What `predict` gets, with `history` before it."""
    measured: pd.Index
    """The rows of `later` that count."""
    train_from: pd.Timestamp | None = None
    history: pd.DataFrame | None = None


@dataclass(frozen=True)
class Task:
    title: str
    target: float
    roles: dict[str, Any]
    folds: list[Fold]
    features: pd.DataFrame
    """Of the hand-built model, for the whole file."""
    hand_built_settings: dict[str, float] = field(default_factory=dict)


def sparkov(path: Path) -> Iterator[Task]:
    """Learn until the end of September, and test from 8 October on."""
    frame = pd.read_parquet(path)
    times = frame[SPARKOV_TIME]
    past, later = frame[times < "2024-10-01"], frame[times >= "2024-10-08"]
    start, history = pd.Timestamp("2024-02-07"), frame[times < "2024-10-08"]
    yield Task(
        "Sparkov, with card and merchant",
        0.99,
        SPARKOV_ROLES | {"entities": ["cc_num", "merchant"]},
        [Fold(past, later, later.index, start, history)],
        hand_built.sparkov_with_history(frame),
        hand_built.LARGE_TREES,
    )
    yield Task(
        "Sparkov, no entity",
        0.85,
        SPARKOV_ROLES,
        [Fold(past, later, later.index)],
        hand_built.sparkov(frame),
        hand_built.LARGE_TREES,
    )


def handbook(path: Path, weeks: tuple[str, ...] = HANDBOOK_WEEKS) -> Iterator[Task]:
    """The book's protocol: learn from a week, wait a week, and test on the next."""
    frame = pd.read_parquet(path)
    times = frame.TX_DATETIME

    def fold(start: pd.Timestamp) -> Fold:
        def rows(first: pd.Timestamp, end: pd.Timestamp) -> pd.DataFrame:
            return frame[(times >= first) & (times < end)]

        test = start + 2 * WEEK
        later, seen = rows(test, test + WEEK), rows(start, test + WEEK)
        # A test day leaves out the cards that are already known to be compromised.
        first_fraud = seen[seen.TX_FRAUD == 1].groupby("CUSTOMER_ID").TX_DATETIME.min()
        known_from = (first_fraud.dt.floor("D") + WEEK + DAY).reindex(later.CUSTOMER_ID)
        is_known = later.TX_DATETIME.to_numpy() >= known_from.to_numpy()
        past, history = rows(start - HISTORY, start + WEEK), rows(test - WINDOWS_NEED, test)
        return Fold(past, later, later.index[~is_known], start, history)

    folds = [fold(pd.Timestamp(week)) for week in weeks]
    yield Task("Handbook, four folds", 0.75, HANDBOOK_ROLES, folds, hand_built.handbook(frame))


def ulb(path: Path) -> Iterator[Task]:
    frame = pd.read_csv(path)
    folds = [
        Fold(frame[:start], frame[start:end], pd.Index(np.arange(start, end)))
        for start, end in pairwise(ULB_CUTS)
    ]
    roles = {"label": "Class", "time": "Time", "amount": "Amount"}
    yield Task("ULB, rolling folds", 0.796, roles, folds, frame.drop(columns=["Class", "Time"]))
