"""What a transaction with card and merchant history costs today, and what it cost in 0.1.0."""

import json
import os
from dataclasses import replace
from datetime import timedelta
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from confluent_kafka import Producer

from benchmarks.backlog import with_new_topic
from benchmarks.card_backlog import caught_up, offline_alerts, run, send
from benchmarks.contenders import (
    AGAINST_RELEASE,
    RELEASED,
    WITH_CHARGEBACKS,
    fraudstream,
    released,
)
from benchmarks.drain import watched
from benchmarks.pinned import Failed
from benchmarks.rounds import in_turns

LABEL, TIME, ID = "is_fraud", "trans_date_trans_time", "trans_num"
ROLES = [
    *(f"--label={LABEL}", f"--time={TIME}", "--amount=amt", f"--id={ID}"),
    *("--entity=cc_num", "--entity=merchant"),
]
TRAINING_ROWS = 120_000
TRAIN_FROM = "2024-02-07"
"""By then the longest window is full, of outcomes too."""
LAP = timedelta(days=366)
"""The file covers the year 2024."""


def against_release(stand):
    @cache
    def file(rows):
        path = stand.scratch / f"sparkov-{rows}.parquet"
        pq.write_table(looped(pq.read_table(stand.data), rows), path)
        return path

    @cache
    def with_model(program):
        out = stand.scratch / f"sparkov-{program.__name__}.onnx"
        options = [*ROLES, "--train-from", TRAIN_FROM, "--out", out]
        run("train", file(TRAINING_ROWS), *options, program=program)
        return replace(stand, model_file=out)

    @cache
    def backlog(program, rows):
        """Each version sends its own live feed, with a full outcome for every transaction."""
        settings = with_new_topic(with_new_topic(stand.settings), "outcomes_topic")
        send(with_model(program), settings, file(rows), "--run=", program=program)
        return settings, offline_alerts(with_model(program), file(rows), program=program)

    @cache
    def with_chargebacks(rows):
        settings, expected = backlog(fraudstream, rows)
        settings = with_new_topic(settings, "outcomes_topic")
        send_chargebacks(settings, pq.read_table(file(rows)))
        return settings, expected

    def drain(_, contender, rows):
        program, sent = released if contender is RELEASED else fraudstream, contender.warm_up_rows
        if contender is WITH_CHARGEBACKS:
            settings, expected = with_chargebacks(sent + rows)
        else:
            settings, expected = backlog(program, sent + rows)
        if rows and not expected:
            raise Failed("cannot be checked, as none of these rows alerts")
        with watched(with_model(program), contender, settings) as scorer:
            return caught_up(scorer, expected)

    return in_turns(stand, AGAINST_RELEASE, drain)


def looped(table, rows):
    """The table's rows for several years, with new ids. The last year is the table's own."""
    laps = [table]
    for lap in range(1, -(-rows // len(table))):
        changed = {
            ID: pc.binary_join_element_wise(f"{lap}~", table[ID].cast(pa.string()), ""),
            TIME: pc.subtract(table[TIME], pa.scalar(lap * LAP)),
        }
        columns = {name: changed.get(name, table[name]) for name in table.column_names}
        laps.insert(0, pa.table(columns).cast(table.schema))
    return pa.concat_tables(laps)[:rows]


def send_chargebacks(settings, table):
    producer = Producer({"bootstrap.servers": settings.bootstrap})
    for key in table[ID].filter(pc.equal(table[LABEL], 1)).to_pylist():
        producer.produce(settings.outcomes_topic, json.dumps({"id": key, "label": 1}), key)
        producer.poll(0)
    if producer.flush(30):
        raise Failed("could not be prepared: the broker did not take the chargebacks")
    os.sync()
