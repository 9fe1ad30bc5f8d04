"""Expressions read their values through the validation that files and messages use."""

import numpy as np
import pytest

from fraudstream.batch.batch import Batch, objects
from fraudstream.batch.roles import Roles
from fraudstream.batch.times import Clock
from fraudstream.batch.validation import Validator
from fraudstream.expressions import BatchRows, CellRows, Evaluator, converter, parse

VALIDATOR = Validator(Clock(calendar=True))


def evaluate(text, rows):
    [values] = Evaluator([parse(text, converter(VALIDATOR))]).evaluate(rows)
    return values.to_pylist()


@pytest.mark.parametrize(
    ("text", "cells", "expected"),
    [
        ("x / 100", [1250, "1250", "$1250", None], [12.5, 12.5, 12.5, None]),
        ("x = 4111111111111111", ["4111 1111 1111 1111", 4111111111111111, 7], [True, True, False]),
        ("x >= '2024-01-31'", [1706693400000, "2024-01-30 10:00", ""], [True, False, None]),
        ("NOT x", ["Yes", 0, True, "n/a"], [False, True, False, None]),
        ("CAST(x AS text)", [5411, 5411.0, " 0742 ", ""], ["5411", "5411", "0742", None]),
        ("(x + 1) || ''", [1, 1.5], ["2", "2.5"]),
    ],
)
def test_a_cell_means_what_it_means_in_a_message(text, cells, expected):
    rows = CellRows(len(cells), lambda _: cells, VALIDATOR)
    assert evaluate(text, rows) == expected
    assert not rows.bad_values


def test_a_cell_that_cannot_be_read_is_null_and_is_recorded():
    rows = CellRows(2, lambda _: [1, "one"], VALIDATOR)
    assert evaluate("a.b + 1", rows) == [2, None]
    assert {at: bad.path for at, bad in rows.bad_values.items()} == {1: ("a", "b")}


def test_a_batch_offers_its_fields_its_ids_and_other_columns():
    fields = {"at": np.array([3600.0, 7200]), "card": objects(["7001", ""])}
    batch = Batch(np.arange(2), Roles(time="at"), fields, objects(["a", "b"]), objects(["", ""]))
    rows = BatchRows(batch, VALIDATOR, {"score": np.array([0.2, 0.9])})
    assert evaluate("hour(at)", rows) == [1, 2]
    assert evaluate("card = '7001'", rows) == [True, None]
    assert evaluate("score > 0.5 AND id = 'b' AND note IS NULL", rows) == [False, True]
