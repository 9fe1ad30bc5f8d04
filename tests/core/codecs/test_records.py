"""Messages with categories, gaps, dates and entities."""

import json
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fraudstream.batch.roles import Roles
from fraudstream.batch.schema import Column, Schema
from fraudstream.batch.times import Clock
from fraudstream.codecs.encoding import ENCODERS
from fraudstream.features.inputs import to_inputs
from fraudstream.pipeline.display import shown
from fraudstream.tables import Source, open_table
from tests.batches import Decoding
from tests.own_table import write_rows

SCHEMA = Schema(
    (
        Column("amount"),
        Column("km", optional=True, marks_missing=True, fill=5),
        Column("abroad", "boolean", optional=True),
        Column("channel", "category", categories=("web", "007", "True")),
        Column("device", "category", optional=True, marks_missing=True, categories=("TV",)),
        Column("when", "time", parts=("hour", "weekday")),
    ),
    Clock(calendar=True),
)
ROLES = Roles(time="when", amount="amount", entities=("card", "shop"))
SOUND = {"amount": 2, "channel": "web", "when": "2024-01-31T09:30:00", "card": "01"}


def decode(*messages):
    values = [each if type(each) is bytes else json.dumps(each).encode() for each in messages]
    return Decoding(SCHEMA, roles=ROLES).decode(values)


def set_inputs(fields):
    (row,) = decode(SOUND | fields).inputs.tolist()
    return {name: value for name, value in zip(SCHEMA.inputs, row, strict=True) if value}


def test_gaps_are_filled_and_marked_and_a_time_gives_its_hour_and_weekday():
    assert set_inputs({"km": None}) == {
        "amount": 2,
        "km": 5,
        "km (missing)": 1,
        "channel=web": 1,
        "device (missing)": 1,
        "when (hour)": 9,
        "when (weekday)": 2,
    }


@pytest.mark.parametrize(
    ("sent", "found"),
    [(" WEB ", ["web"]), (7, ["007"]), (7.0, ["007"]), (True, ["True"]), (1, []), ("fax", [])],
)
def test_a_category_is_found_by_its_value_and_an_unseen_one_sets_no_input(sent, found):
    inputs = set_inputs({"channel": sent})
    assert [name[8:] for name in inputs if name.startswith("channel=")] == found


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"km": "five"}, "not-a-number"),
        ({"km": 1e39}, "out-of-range"),
        ({"abroad": "maybe"}, "not-a-boolean"),
        ({"channel": " "}, "not-text"),
        ({"channel": ["web"]}, "not-text"),
        ({"when": "01/02/2024"}, "not-a-time"),
        ({"when": 17066934}, "not-a-time"),
        ({"card": None}, "not-an-id"),
        ({"card": True}, "not-an-id"),
    ],
)
def test_a_value_of_the_wrong_kind_is_named_and_never_scored(fields, cause):
    decoded = decode(SOUND, SOUND | fields, SOUND)
    assert decoded.indexes.tolist() == [0, 2]
    assert decoded.faults[1].cause == cause
    assert decoded.faults[1].detail.startswith(*fields)


@pytest.mark.parametrize("spelling", ['"007"', "123456789012345678901234567", "-5", "1.50"])
def test_an_entity_stays_as_it_was_sent_digit_for_digit(spelling):
    message = json.dumps(SOUND).replace('"01"', spelling).encode()
    assert decode(message).batch.entities["card"].tolist() == [spelling.strip('"')]


def test_no_card_number_is_shown_whatever_column_it_strayed_into():
    card = 4539148803436467
    (row,) = shown(SCHEMA, decode(SOUND | {"km": card, "channel": card}).batch)
    assert (row["km"], row["channel"]) == (4.53915e15, "****6467")


moments = st.datetimes(datetime(1990, 1, 1), datetime(2100, 1, 1))
dates = (moments | moments.map(lambda at: at.replace(tzinfo=UTC))).map(str)
numbers = st.floats(-1e30, 1e30)
words = st.sampled_from(["web", " TV", "007", "7", "True", "NA", 'a "b", c', "é"])
anything = numbers | words | dates | st.sampled_from([None, True, "", [], 7, 1706693400, "no"])
changed = st.dictionaries(st.sampled_from([*SCHEMA.names, "card", "shop", "run"]), anything)
timed = st.fixed_dictionaries({"when": dates})


def by_row(decoded):
    events = decoded.batch
    columns = decoded.inputs, events.times, events.amounts, events.runs, *events.entities.values()
    return list(zip(*(column.tolist() for column in columns), strict=True))


@given(st.lists((timed | changed).map(SOUND.__or__) | changed | st.binary(max_size=3), max_size=6))
def test_a_batch_gives_what_each_of_its_messages_gives_alone(messages):
    together, alone = decode(*messages), list(map(decode, messages))
    assert together.faults == {at: one.faults[0] for at, one in enumerate(alone) if one.faults}
    assert by_row(together) == [row for one in alone for row in by_row(one)]
    for message, one in zip(messages, alone, strict=True):
        assert type(message) is bytes or not one.faults or one.faults[0].cause != "not-json"


cells = st.fixed_dictionaries(
    {
        "amount": numbers,
        "km": numbers | st.sampled_from(["", "NA", "n/a"]),
        "abroad": st.sampled_from(["yes", "F", "TRUE", "", "null"]),
        "channel": words,
        "device": words | st.just(""),
        "when": dates | moments.map(lambda at: f"{at:%d %b %Y %I:%M %p}"),
        "card": st.integers(0, 10**20).filter(lambda n: n % 10**9).map("{:05}".format),
        "shop": words | st.just(""),
    }
)


@pytest.mark.parametrize("wire_format", ENCODERS)
@settings(max_examples=40)
@given(st.lists(cells, min_size=1, max_size=4))
def test_a_row_and_its_message_give_the_same_inputs_and_events(tmp_path_factory, wire_format, rows):
    path = write_rows(tmp_path_factory.getbasetemp() / "records.csv", rows)
    with open_table(Source(path), inputs=SCHEMA, card_roles=ROLES, events=True) as table:
        read = table.read_all()
    encoder = ENCODERS[wire_format](table.columns, "run", table.optional)
    data = table.as_written(read, table.columns)
    messages = encoder.encode(read.ids.tolist(), data)
    decoded = Decoding(SCHEMA, lambda: [encoder.schema(data)], ROLES).decode(messages)
    assert np.array_equal(decoded.inputs, to_inputs(SCHEMA, read))
    assert shown(SCHEMA, decoded.batch) == shown(SCHEMA, read)
    events = decoded.batch
    assert events.times.tolist() == read.times.tolist()
    assert events.entities["card"].tolist() == [row["card"] for row in rows]
    assert events.entities["shop"].tolist() == [
        row["shop"].strip().replace("NA", "") for row in rows
    ]
