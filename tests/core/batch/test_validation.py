"""A value means the same in a file and in a message, however it is spelled."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fraudstream.batch.roles import Roles
from fraudstream.batch.schema import Column, Schema
from fraudstream.batch.times import Clock
from fraudstream.batch.validation import EXPECTED, Validator
from fraudstream.codecs.decoding import Decoder
from fraudstream.features.inputs import to_inputs
from fraudstream.tables import Source, open_table
from tests.own_table import write_rows

SCHEMA = Schema(
    (
        Column("amount"),
        Column("distance", optional=True, marks_missing=True),
        Column("abroad", "boolean"),
        Column("channel", "category", optional=True, categories=("shop", "web")),
        Column("paid_at", "time", parts=("hour",)),
    ),
    Clock(calendar=True),
)
ROLES = Roles(time="paid_at", amount="amount", id="payment", entities=("card",))
CLEAN = {
    "payment": "p7",
    "card": "4000120000000017",
    "amount": 90,
    "distance": None,
    "abroad": True,
    "channel": "web",
    "paid_at": "2024-04-02 02:00:00",
}


def meaning(batch):
    inputs = to_inputs(SCHEMA, batch).tolist()
    return inputs, batch.ids.tolist(), batch.times.tolist(), batch.field("card").tolist()


def decode(*messages):
    decoder = Decoder(SCHEMA, ROLES, history=True)
    return [decoder.decode([json.dumps(message).encode()]) for message in messages]


def renamed(names):
    return {names.get(name, name): value for name, value in CLEAN.items()}


SPELLINGS = [
    *(CLEAN | {"amount": each} for each in ("90.0", "$90", " 90 € ", 9e1)),
    *(CLEAN | {"distance": each} for each in (float("nan"), "", "N/A")),
    *(CLEAN | {"abroad": each} for each in (1, "1", 1.0, "TRUE", "yes")),
    *(CLEAN | {"paid_at": 1712023200 * ticks} for ticks in (1, 10**3, 10**6, 10**9)),
    *(CLEAN | {"paid_at": each} for each in ("1712023200", "2 Apr 2024 2:00 am", 202404020200)),
    CLEAN | {"paid_at": "2024-04-02T04:00:00+02:00"},
    *(CLEAN | {"card": each} for each in (4000120000000017, 4000120000000017.0)),
    *(CLEAN | {"card": each} for each in ("4000 1200 0000 0017", "4.000120000000017e15")),
    renamed({"channel": "Channel", "paid_at": "Paid At", "payment": "PAYMENT"}),
]


@pytest.mark.parametrize("spelled", SPELLINGS)
def test_another_spelling_means_the_same_in_a_message_and_in_a_file(tmp_path, spelled):
    meanings = [meaning(each.batch) for each in decode(CLEAN, spelled, spelled, CLEAN)]
    path = write_rows(tmp_path / "table.csv", [spelled])
    with open_table(Source(path), inputs=SCHEMA, card_roles=ROLES, events=True) as table:
        meanings.append(meaning(table.read_all()))
    expected = [[90, 0, 1, 1, 0, 1, 2]], ["p7"], [1712023200], ["4000120000000017"]
    assert meanings == [expected] * 5


def test_a_kafka_connect_envelope_is_opened():
    plain, wrapped = decode(CLEAN, {"schema": {"type": "struct"}, "payload": CLEAN})
    assert meaning(wrapped.batch) == meaning(plain.batch)


def test_a_field_named_id_wins_over_the_models_id_column():
    (decoded,) = decode(CLEAN | {"id": 7001.0})
    assert decoded.batch.ids.tolist() == ["7001"]


@pytest.mark.parametrize(
    "card", ["4.01E+15", "4,01E+15", "4010000000000000.0", 4.01e15, 4010000000000000, 4.5e18 + 1024]
)
def test_a_rounded_id_is_refused_in_any_spelling(card):
    (decoded,) = decode(CLEAN | {"card": card})
    assert "card is an id that has lost digits" in decoded.faults[0].detail


def test_milliseconds_that_look_like_an_iso_date_are_still_milliseconds():
    times, _ = Validator(Clock(calendar=True)).convert(["1712021212345.0"], "time")
    assert times.tolist() == [1712021212.345]


CELLS = st.sampled_from(
    [None, True, 0, 1, 1.0, 2.5, 1e39, float("nan"), 1712023200, 1712023200000, 202404020200, []]
) | st.sampled_from(["", " a", "1", "7.0", "1e+05", "no", "2024-04-02", "2024-04-02 02:00Z"])


@given(st.lists(CELLS, max_size=4), st.sampled_from(list(EXPECTED)), st.booleans())
def test_the_shortcuts_agree_with_reading_each_cell(cells, kind, calendar):
    validator = Validator(Clock(calendar))
    values, problems = validator.convert(cells, kind)
    # A dictionary is of no kind, so it rules out every shortcut.
    slow_values, slow_problems = validator.convert([*cells, {}], kind)
    assert slow_problems.pop(len(cells))
    assert problems == slow_problems
    np.testing.assert_array_equal(values, slow_values[:-1])


@pytest.mark.parametrize("word", ["NA", "null", "NULL", "nan", "None", "\\N"])
def test_a_word_for_no_value_is_no_entity(word):
    values, problems = Validator().convert(["d1", word, "Nan"], "entity", optional=True)
    assert (values.tolist(), problems) == (["d1", "", "Nan"], {})
