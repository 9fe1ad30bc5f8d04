import base64
import io
import json
import math
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import fastavro
import numpy as np
import pytest
from google.protobuf import descriptor_pb2, text_format
from hypothesis import given
from hypothesis import strategies as st

from fraudstream.batch.faults import Fault
from fraudstream.batch.schema import Schema
from fraudstream.codecs.avro import AvroSchema
from fraudstream.codecs.decoding import Decoder
from fraudstream.codecs.parsed import Wanted
from fraudstream.codecs.registry_reader import RegisteredSchema, RegistryReader

HEADER = b"\0\0\0\0\1"
HUGE = b"\xfe" + b"\xff" * 7 + b"\x3f"


def record(**types):
    fields = [{"name": name, "type": kind} for name, kind in types.items()]
    return {"type": "record", "name": "Payment", "fields": fields}


def logical(base, name, /, **more):
    return {"type": base, "logicalType": name} | more


def written(schema, fields):
    body = io.BytesIO()
    fastavro.schemaless_writer(body, schema, fields)
    return HEADER + body.getvalue()


def reader(kind, text):
    return RegistryReader(lambda schema_id: RegisteredSchema(kind, text, {}))


MONEY = logical("bytes", "decimal", precision=12, scale=2)
TYPES = [
    ("double", st.floats()),
    ("double", st.floats()),
    ("float", st.floats(width=32)),
    ("long", st.integers(-(2**61), 2**61)),
    ("int", st.integers(-200, 200)),
    ("boolean", st.booleans()),
    ("string", st.text(max_size=80)),
    ("bytes", st.binary(max_size=3)),
    ({"type": "enum", "symbols": ["web", "shop"]}, st.sampled_from(["web", "shop"])),
    ({"type": "fixed", "size": 2}, st.binary(min_size=2, max_size=2)),
    (MONEY, st.decimals(-1000, 1000, places=2)),
    (logical("long", "timestamp-millis"), st.integers(0, 2**42)),
    (logical("int", "date"), st.dates()),
]


@st.composite
def flat_batches(draw):
    types, values = {}, {}
    for at, (kind, value) in enumerate(draw(st.lists(st.sampled_from(TYPES), min_size=1))):
        kind = kind | {"name": f"T{at}"} if isinstance(kind, dict) else kind
        types[f"f{at}"] = union = draw(st.sampled_from([kind, ["null", kind], [kind, "null"]]))
        values[f"f{at}"] = value if union is kind else value | st.none()
    rows = draw(st.lists(st.fixed_dictionaries(values), min_size=1, max_size=4))
    sound = [written(record(**types), row) for row in rows]
    at, junk = draw(st.integers(0, len(sound[0]))), draw(st.binary(max_size=2) | st.just(HUGE))
    damaged = sound[0][:at] + junk + sound[0][at + draw(st.integers(0, 2)) :]
    return record(**types), draw(st.permutations([*sound, damaged, None])), sound


@given(flat_batches())
def test_any_flat_record_is_read_at_once_just_as_fastavro_reads_it(example):
    definition, values, sound = example
    schema, names = AvroSchema(json.dumps(definition)), [f["name"] for f in definition["fields"]]
    parsed = schema.read_many(values, HEADER, Wanted({(name,): "id" for name in names}))
    assert not any(values[at] in sound for at in parsed.refused)
    columns = {name: parsed.cells((name,), np.arange(len(values))) for name in names}
    for at in set(range(len(values))) - set(parsed.refused):
        assert values[at].startswith(HEADER)
        expected = schema.read_one(values[at], len(HEADER))
        for name in names:
            cell = columns[name][at]
            if isinstance(cell, float) and math.isnan(cell):
                assert expected[name] is None or math.isnan(expected[name])
            else:
                assert cell == expected[name]


@pytest.mark.parametrize(
    ("kind", "sent", "read"),
    [
        (MONEY, Decimal("-12.30"), Decimal("-12.30")),
        (logical("fixed", "decimal", name="F", size=4, precision=6), Decimal(7), Decimal(7)),
        (logical("int", "date"), date(2024, 1, 31), "2024-01-31"),
        (logical("int", "time-millis"), time(9, 30), "09:30:00.000"),
        (logical("long", "timestamp-millis"), 1_500, "1970-01-01T00:00:01.500Z"),
        (
            logical("long", "timestamp-micros"),
            datetime(2024, 1, 31, 9, 30, tzinfo=UTC),
            "2024-01-31T09:30:00.000000Z",
        ),
        (logical("long", "local-timestamp-nanos"), 1, "1970-01-01T00:00:00.000000001"),
        (logical("long", "timestamp-millis"), 2**63 - 1, "292278994-08-17T07:12:55.807Z"),
        (logical("fixed", "uuid", name="U", size=16), UUID(int=1).bytes, str(UUID(int=1))),
        (logical("long", "their-own"), 5, 5),
    ],
)
def test_logical_types_are_read_inside_nested_records_and_unions(kind, sent, read):
    schema = record(inner=record(value=["null", kind]) | {"name": "Inner"})
    value = written(schema, {"inner": {"value": sent}})
    assert reader("AVRO", json.dumps(schema)).read_one(value) == {"inner": {"value": read}}


def test_numbers_of_every_type_reach_the_model_in_its_own_order():
    schema = record(c=MONEY, id="string", B=["null", "long"], a=["float", "null"], d="double")
    row = {"c": Decimal("0.25"), "id": "p1", "B": -300, "a": 1.5, "d": 4}
    values = [written(schema, row), written(schema, row | {"B": None})]
    for names, expected in ((("a", "b", "c"), [1.5, -300, 0.25]), (("d", "a"), [4, 1.5])):
        decoder = Decoder(Schema.of(names), formats=[reader("AVRO", json.dumps(schema))])
        batch, faults, _ = decoder.decode(values)
        assert [batch.field(name)[0] for name in names] == expected
        assert (batch.ids[0], list(faults)) == ("p1", [1] if "b" in names else [])


@pytest.mark.parametrize(
    "kind",
    [
        "string",
        "bytes",
        {"type": "array", "items": ["null", "int"]},
        {"type": "map", "values": "null"},
    ],
)
def test_a_length_beyond_the_message_is_refused(kind):
    formats = [reader("AVRO", json.dumps(record(a=kind)))]
    faults = Decoder(Schema.of(["a"]), formats=formats).decode([HEADER + HUGE + b"\0" * 9]).faults
    assert faults[0].cause == "not-avro"


def test_an_endless_decimal_is_no_number():
    value = written(record(a="bytes"), {"a": b"\x11" * 250_000})
    formats = [reader("AVRO", json.dumps(record(a=MONEY)))]
    assert Decoder(Schema.of(["a"]), formats=formats).decode([value]).faults[0][0] == "not-a-number"


def protobuf_reader():
    text = """syntax: "proto2" message_type {
        name: "Payment"
        field { name: "amount" number: 1 type: TYPE_INT32 label: LABEL_OPTIONAL default_value: "7" }
        field { name: "note" number: 2 type: TYPE_STRING label: LABEL_OPTIONAL }
        field { name: "parts" number: 3 type_name: ".Payment" label: LABEL_REPEATED }
    }"""
    file = text_format.Parse(text, descriptor_pb2.FileDescriptorProto())
    return reader("PROTOBUF", base64.b64encode(file.SerializeToString()).decode())


def test_a_protobuf_field_that_is_not_set_has_its_declared_default_or_is_missing():
    assert protobuf_reader().read_one(HEADER + b"\0") == {"amount": 7, "note": None, "parts": []}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "not-protobuf"),
        (HUGE, "not-protobuf"),
        (b"\x02\x08", "not-protobuf"),
        (b"\x02\x01", "not-protobuf"),
        (b"\0\x12\xff\xff\xff\x7f", "not-protobuf"),
        (b"\0" + b"\x1a\0" * 100_000, "too-large"),
    ],
    ids=["empty", "many-indexes", "no-such-type", "negative-index", "long-text", "many-values"],
)
def test_damaged_protobuf_is_refused(body, cause):
    assert protobuf_reader().read_one(HEADER + body).cause == cause


@given(st.binary(max_size=30))
def test_no_bytes_make_a_reader_raise(body):
    nested = record(a={"type": "array", "items": MONEY}, b={"type": "map", "values": "string"})
    for each in (protobuf_reader(), reader("AVRO", json.dumps(nested)), reader("JSON", "{}")):
        assert isinstance(each.read_one(HEADER + body), dict | Fault)
