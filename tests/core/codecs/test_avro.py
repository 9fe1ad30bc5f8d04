import io
import json
from datetime import datetime
from decimal import Decimal
from functools import partial

import fastavro
import numpy as np
import pytest
from fastavro.schema import fingerprint, to_parsing_canonical_form
from hypothesis import given
from hypothesis import strategies as st

from fraudstream.codecs.avro import AvroSchema
from fraudstream.codecs.encoding import AvroEncoder
from fraudstream.errors import UsageError
from tests.batches import Decoding

INPUTS = ("V1", "Amount")


def record(**types):
    fields = [{"name": name, "type": kind} for name, kind in types.items()]
    return {"type": "record", "name": "bank.Payment", "doc": "theirs", "fields": fields}


FIXED = record(Amount="double", Time="double", V1="double", id="string")
LOOSE = record(id="string", V1="float", note=["null", "string"], Amount=["null", "long"])


def written(schema, **fields):
    body = io.BytesIO()
    fastavro.schemaless_writer(body, schema, fields)
    mark = fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO")
    return b"\xc3\x01" + bytes.fromhex(mark) + body.getvalue()


def decoder():
    return Decoding(INPUTS, lambda: [AvroSchema(json.dumps(each)) for each in (FIXED, LOOSE)])


@given(st.text(max_size=80), st.text(max_size=5), st.floats(allow_nan=False))
def test_fastavro_writes_the_same_bytes_and_reads_ours(identity, shop, amount):
    data = {
        "shop": np.array([shop], object),
        "Amount": np.array([amount]),
        "at": np.array([datetime(2026, 5, 1, 9, 30)], "datetime64[us]"),
    }
    encoder = AvroEncoder(tuple(data), "k3f9")
    (ours,) = encoder.encode([identity], data)
    schema = json.loads(encoder.schema(data).text)
    fields = {"Amount": amount, "id": identity, "run": "k3f9", "shop": shop}
    fields["at"] = "2026-05-01T09:30:00"
    assert fastavro.schemaless_reader(io.BytesIO(ours[10:]), schema) == fields
    assert ours == written(schema, **fields)


def test_the_fingerprint_is_little_endian_as_in_the_specification():
    schema = AvroSchema.of(["V1"], ["id"])
    value = empty = 0xC15D213AA4D7A795
    for byte in schema.text.encode():
        value ^= byte
        for _ in range(8):
            value = (value >> 1) ^ (empty if value & 1 else 0)
    assert schema.header == b"\xc3\x01" + value.to_bytes(8, "little")


GOOD = written(FIXED, Amount=20, Time=0, V1=-1.5, id="1")


@pytest.mark.parametrize(
    ("value", "cause", "named"),
    [
        (b"\xc3\x01" + bytes(range(8)) + GOOD[10:], "unknown-schema", "0001020304050607"),
        (GOOD[:-1], "not-avro", "cut short"),
        (GOOD + b"\0", "not-avro", "bytes follow"),
        (written(FIXED, Amount=1, Time=0, V1=np.nan, id=""), "not-a-number", "V1 is missing"),
        (written(FIXED, Amount=1e39, Time=0, V1=0, id=""), "out-of-range", "Amount"),
        (written(LOOSE, id="", V1=1, note=None, Amount=None), "not-a-number", "Amount is missing"),
    ],
)
def test_a_bad_record_is_named_and_costs_its_neighbours_nothing(value, cause, named):
    decoded = decoder().decode([GOOD, value, GOOD])
    assert decoded.inputs.tolist() == [[-1.5, 20]] * 2
    assert (decoded.faults[1].cause, named in decoded.faults[1].detail) == (cause, True)


def test_formats_and_schemas_mix_in_one_batch():
    loose = written(LOOSE, id="1", V1=-1.5, note="x", Amount=20)
    decoded = decoder().decode([GOOD, b'{"V1":-1.5,"Amount":20}', loose])
    assert decoded.inputs.tolist() == [[-1.5, 20]] * 3


def doubling(levels):
    """Each level holds the one below twice, and none takes a byte."""
    schema = record() | {"name": "R0"}
    for level in range(1, levels):
        schema = record(a=schema, b=f"R{level - 1}") | {"name": f"R{level}"}
    return schema


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        (5, "not a valid"),
        ("double", "not a record"),
        (record(many={"type": "array", "items": "null"}), "take no bytes"),
        (record(many={"type": "array", "items": record() | {"name": "Empty"}}), "take no bytes"),
        (doubling(30), "take no bytes"),
        (record(next=["null", "bank.Payment"]), "contains itself"),
        (record(blob={"type": "fixed", "name": "Blob", "size": 1 << 60}), "impossible size"),
    ],
)
def test_a_schema_that_would_let_a_short_message_hang_the_reader_is_refused(schema, reason):
    with pytest.raises(ValueError, match=reason):
        AvroSchema(json.dumps(schema))


def in_decimals(scale):
    amount = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": scale}
    return record(V1="double", Amount=amount)


def test_a_decimal_keeps_its_scale_although_the_fingerprint_leaves_it_out():
    value = written(in_decimals(2), V1=1, Amount=Decimal("20.25"))
    canonical, cents = to_parsing_canonical_form(in_decimals(2)), json.dumps(in_decimals(2))
    for texts in ([cents, canonical], [canonical, cents]):
        decoded = Decoding(INPUTS, partial(map, AvroSchema, texts)).decode([value])
        assert decoded.inputs.tolist() == [[1, 20.25]]


def test_two_scales_under_one_fingerprint_are_not_guessed_between():
    schemas = [AvroSchema(json.dumps(in_decimals(scale))) for scale in (2, 3)]
    value = written(in_decimals(2), V1=1, Amount=Decimal("20.25"))
    faults = Decoding(INPUTS, lambda: schemas).decode([value]).faults
    assert "different logical types" in faults[0].detail


def test_a_column_that_avro_cannot_name_is_refused():
    with pytest.raises(UsageError, match="card type"):
        AvroSchema.of(["V1"], ["card type"])
