import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fraudstream.batch.faults import MESSAGE_LIMIT
from tests.batches import Decoding

INPUTS = ("V1", "Amount")
GOOD = b'{"id":"1","V1":-1.5,"Amount":20}'

BAD = [
    (None, "tombstone", "tombstone"),
    (b"", "empty", "empty"),
    (b"hello", "not-json", "character 0"),
    (b'{"id":"\xff","V1":1,"Amount":1}', "not-utf8", "byte 7"),
    (GOOD + GOOD, "not-json", "Extra data"),
    (GOOD + b"," + GOOD, "not-json", "Extra data"),
    (b'{"V1":1,"Amount":1,"x":' + b"[" * 50_000 + b"]" * 50_000 + b"}", "too-deep", "nested"),
    (b"[1,2]", "not-an-object", "a list"),
    (b'{"V1":1}', "missing-field", "Amount"),
    (b'{"V1":null,"Amount":1}', "not-a-number", "V1 is missing"),
    (b'{"V1":NaN,"Amount":1}', "not-a-number", "V1 is missing"),
    (b'{"V1":true,"Amount":1}', "not-a-number", "V1 is not a number"),
    (b'{"V1":1,"Amount":"one"}', "not-a-number", "Amount is not a number"),
    (b'{"V1":[1],"Amount":1}', "not-a-number", "V1 is not a number"),
    (b'{"V1":1e39,"Amount":1}', "out-of-range", "V1"),
    (b'{"V1":1,"Amount":-1e999}', "out-of-range", "Amount"),
    (b'{"V1":' + b"9" * 5000 + b',"Amount":1}', "out-of-range", "V1"),
    (GOOD + b" " * MESSAGE_LIMIT, "too-large", "over the limit"),
]


@pytest.mark.parametrize(("value", "cause", "named"), BAD, ids=[str(n) for n in range(len(BAD))])
def test_a_bad_message_is_named_and_costs_its_neighbours_nothing(value, cause, named):
    decoded = Decoding(INPUTS).decode([GOOD, value, GOOD])
    assert decoded.inputs.tolist() == [[-1.5, 20], [-1.5, 20]]
    assert decoded.indexes.tolist() == [0, 2]
    assert decoded.faults[1].cause == cause
    assert named in decoded.faults[1].detail


def test_key_order_and_extra_fields_do_not_matter():
    value = '{ "note": {"V1": 9}, "Amount": 20.0, "shop": "café", "V1": -15e-1 }'.encode()
    assert Decoding(INPUTS).decode([value]).inputs.tolist() == [[-1.5, 20]]


numbers = st.floats(width=32, allow_nan=False, allow_infinity=False) | st.integers(-9, 10**25)
anything = numbers | st.floats() | st.none() | st.booleans() | st.text(max_size=3)
objects = st.fixed_dictionaries({}, optional=dict.fromkeys(("id", *INPUTS), anything))
sound = st.fixed_dictionaries(dict.fromkeys(INPUTS, numbers))
messages = (
    (objects | sound).map(lambda fields: json.dumps(fields).encode())
    | st.binary(max_size=8)
    | st.sampled_from([value for value, _, _ in BAD if len(value or b"") < 100])
)


@given(st.lists(messages, max_size=12))
def test_decoding_a_batch_equals_decoding_each_message_alone(values):
    decoder = Decoding(INPUTS)
    together = decoder.decode(values)
    alone = [decoder.decode([value]) for value in values]
    assert together.faults == {i: one.faults[0] for i, one in enumerate(alone) if one.faults}
    assert together.inputs.tolist() == [row for one in alone for row in one.inputs.tolist()]


@given(sound)
def test_numbers_are_those_of_the_standard_parser(fields):
    (row,) = Decoding(INPUTS).decode([json.dumps(fields).encode()]).inputs
    assert row.tolist() == np.array([float(fields[name]) for name in INPUTS], np.float32).tolist()
