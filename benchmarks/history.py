"""What a transaction costs a scorer that keeps each card's history, on the handbook's rows."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache

import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.backlog import with_new_topic
from benchmarks.card_backlog import caught_up, offline_alerts, run, send
from benchmarks.contenders import STATEFUL, WITH_OUTCOMES, fraudstream, released
from benchmarks.drain import watched
from benchmarks.pinned import Failed
from benchmarks.rounds import in_turns, once_each

ROLES = [
    *("--label=TX_FRAUD", "--time=TX_DATETIME", "--amount=TX_AMOUNT", "--id=TRANSACTION_ID"),
    *("--drop=TX_FRAUD_SCENARIO,TX_TIME_SECONDS,TX_TIME_DAYS", "--entity=CUSTOMER_ID"),
]
TRAINING_ROWS = 300_000
TRAIN_FROM = "2018-05-08"
"""By then the longest window is full, of outcomes too."""


def history(stand):
    if not stand.handbook.is_file():
        skipped = f"there is no {stand.handbook.name}; name the file with HANDBOOK="
        return once_each(stand, STATEFUL, lambda contender: {"skipped": skipped})

    @cache
    def file(rows):
        """The first rows of every second customer."""
        table = pq.read_table(stand.handbook)
        table = table.filter(pc.equal(pc.bit_wise_and(table["CUSTOMER_ID"], 1), 0))[:rows]
        if len(table) < rows:
            raise Failed(f"needs {rows:,} rows, and half the customers have {len(table):,}")
        path = stand.scratch / f"handbook-{rows}.parquet"
        pq.write_table(table, path)
        return path

    @cache
    def with_model(outcomes):
        out = stand.scratch / f"history-{outcomes}.onnx"
        terminal = "--entity=TERMINAL_ID" if outcomes else "--drop=TERMINAL_ID"
        options = [*ROLES, terminal, "--train-from", TRAIN_FROM, "--out", out]
        # The peer computes the fixed features of version 0.1.0, so that version trains its model.
        run("train", file(TRAINING_ROWS), *options, program=fraudstream if outcomes else released)
        return replace(stand, model_file=out)

    @cache
    def backlog(outcomes, rows):
        settings = with_new_topic(with_new_topic(stand.settings), "outcomes_topic")
        labels = [] if outcomes else ["--label=none"]
        send(with_model(outcomes), settings, file(rows), *labels)
        return settings, offline_alerts(with_model(outcomes), file(rows), *labels)

    def drain(_, contender, rows):
        outcomes = contender is WITH_OUTCOMES
        settings, expected = backlog(outcomes, contender.warm_up_rows + rows)
        with watched(with_model(outcomes), contender, settings) as scorer:
            cost = caught_up(scorer, expected)
            if rows and not expected:
                raise Failed("cannot be checked, as none of these rows alerts")
        return cost

    # Side by side, to save time. What fails here fails again in its contender's turn.
    with suppress(Failed), ThreadPoolExecutor() as pool:
        for outcomes in {each is WITH_OUTCOMES for each in stand.chosen(STATEFUL)}:
            file(TRAINING_ROWS)
            pool.submit(with_model, outcomes)
    return in_turns(stand, STATEFUL, drain)
