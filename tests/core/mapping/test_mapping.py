"""A mapping gives the same transactions from messages and from files."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fraudstream.batch.roles import Roles
from fraudstream.batch.schema import Column, Schema
from fraudstream.batch.times import Clock
from fraudstream.codecs.avro import AvroSchema, avro_string
from fraudstream.codecs.decoding import Decoder
from fraudstream.errors import FraudstreamError
from fraudstream.mapping.file import load_mapping
from fraudstream.tables import Source, open_table
from fraudstream.tables.frame import Frame

CARD = "4111111111111111"
SCHEMA = Schema(
    (Column("amount"), Column("mcc", "category"), Column("distance", optional=True)),
    Clock(calendar=True),
)
ROLES = Roles(label="fraud", time="paid_at", amount="amount", id="id", entities=("card",))
GATEWAY = """
where = "type = 'charge.succeeded'"
root = "data.object"
[fields]
paid_at = "created"
amount = "data.object.amount / 100"
card = "data.object.source.number"
mcc = "CAST(data.object.items[0].mcc AS text)"
fraud = "data.object.status = 'chargeback'"
"""
OTHER_EVENT = {"type": "customer.updated", "data": {"object": {"id": "c", "email": "a"}}}


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    def load(text):
        path = tmp_path_factory.mktemp("mapping") / "feed.toml"
        path.write_text(text)
        return load_mapping(path)

    return load


def charge(id="p1", **changes):
    fields = {"id": id, "amount": 1250, "source": {"number": CARD}, "items": [{"mcc": 5411}]}
    fields |= {"distance": 3.5, "status": "paid"} | changes
    return {"type": "charge.succeeded", "created": 1712023200, "data": {"object": fields}}


def encoded(events):
    return [json.dumps(event).encode() if event is not None else None for event in events]


def decoder(mapping=None):
    return Decoder(SCHEMA, ROLES, history=True, mapping=mapping)


def listed(batch):
    columns = [batch.field(name).tolist() for name in ("paid_at", "card", *SCHEMA.names)]
    return [str(row) for row in zip(batch.ids, *columns, strict=True)]


def read(source, **options):
    with open_table(source, **options) as table:
        return table, table.read_all()


def json_lines(folder, events):
    (path := folder / "events.jsonl").write_bytes(b"\n".join(encoded(events)))
    return path


@pytest.mark.parametrize("form", ["messages", "jsonl", "parquet", "frame"])
def test_every_source_gives_the_same_transactions(load, tmp_path, form):
    mapping = pickle.loads(pickle.dumps(load(GATEWAY)))
    events = [OTHER_EVENT, charge(), OTHER_EVENT, charge("p2", amount=99, distance=None)]
    if form == "messages":
        batch, faults, _ = decoder(mapping).decode(encoded(events))
        assert not faults
    else:
        path, frame = json_lines(tmp_path, events), None
        if form == "parquet":
            pq.write_table(pa.Table.from_struct_array(pa.array(events)), path)
        elif form == "frame":
            frame = Frame(pd.DataFrame(events))
        source = Source(path, frame=frame, mapping=mapping)
        _, batch = read(source, inputs=SCHEMA, card_roles=ROLES, events=True)
    assert listed(batch) == [
        str(("p1", 1712023200.0, CARD, 12.5, "5411", 3.5)),
        str(("p2", 1712023200.0, CARD, 0.99, "5411", np.nan)),
    ]
    assert batch.positions.tolist() == ([1, 3] if form == "messages" else [2, 4])


values = st.sampled_from(
    [None, 1, 2.5, "7", "x", "", True, [], {}, [{"mcc": 1}], [{"MCC": "a"}, 3], {"number": 7001}]
)
keys = st.sampled_from(["amount", "Amount", "distance", "Distance", "DISTANCE", "items", "source"])
events = st.dictionaries(keys, values, max_size=3).map(lambda changes: charge(**changes))


def test_a_message_gives_the_same_result_alone_as_with_learnt_keys(load):
    mapping = load(GATEWAY)

    @given(st.lists(events | st.sampled_from([OTHER_EVENT, None, {"data": 1}]), max_size=6))
    def check(events):
        messages, practised = encoded(events), decoder(mapping)
        practised.decode(messages)
        batch, faults, _ = practised.decode(messages)
        alone = [decoder(mapping).decode([message]) for message in messages]
        assert listed(batch) == [row for each in alone for row in listed(each.batch)]
        assert faults == {at: each.faults[0] for at, each in enumerate(alone) if each.faults}

    check()


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"amount": CARD + "x"}, "amount cannot be computed: data.object.amount is not a number"),
        ({"amount": {"a": 1}}, "amount cannot be computed: data.object.amount is not a number"),
        ({"distance": "far"}, "distance"),
        ({"distance": [1]}, "distance"),
        ({"items": []}, "mcc"),
    ],
)
def test_a_value_that_cannot_be_read_is_refused_by_name(load, tmp_path, changes, reason):
    mapping, events = load(GATEWAY), [OTHER_EVENT, charge(), charge("p2", **changes)]
    batch, faults, _ = decoder(mapping).decode(encoded(events))
    assert (list(batch.ids), list(faults)) == (["p1"], [2])
    assert reason in faults[2].detail and CARD not in faults[2].detail

    bad = []
    path = json_lines(tmp_path, events)
    source = Source(path, skip_bad_rows=True, on_skip=bad.append, mapping=mapping)
    assert list(read(source, inputs=SCHEMA)[1].ids) == ["p1"]
    assert [(row.line, json.loads(row.text)) for row in bad] == [(3, events[2])]
    assert reason in bad[0].problem


def test_a_filter_that_cannot_be_decided_refuses_the_message(load):
    mapping = load("where = \"kind = 'sale' AND amount > 0\"")
    events = [{"kind": "sale", "amount": "x"}, {"kind": "note", "amount": "x"}, {}, None]
    batch, faults, _ = Decoder(Schema.of(["amount"]), mapping=mapping).decode(encoded(events))
    assert not len(batch)
    assert {at: fault.detail for at, fault in faults.items()} == {
        0: "the mapping's where cannot be decided: amount is not a number"
    }


def test_a_change_feed_is_read_with_or_without_its_envelope(load):
    change = {"before": None, "after": {"Amount": 5}}
    events = [change, {"before": {"amount": 5}, "after": None}, None]
    events += [{"schema": {}, "payload": change}, change | {"schema": 1, "payload": 2}]
    mapping = load('where = "after IS NOT NULL"\nroot = "after"')
    reader = Decoder(Schema.of(["amount"]), mapping=mapping)
    for _ in range(2):
        batch, faults, _ = reader.decode(encoded(events))
        assert (batch.positions.tolist(), faults) == ([0, 3, 4], {})
        assert batch.field("amount").tolist() == [5, 5, 5]


def test_a_mapped_id_comes_before_the_id_of_the_event(load):
    mapping = load('fields.payment = "data.id"')
    reader = Decoder(Schema.of(["amount"]), Roles(id="payment"), mapping=mapping)
    event = {"id": "evt_1", "amount": 1, "data": {"id": "ch_1"}}
    assert list(reader.decode(encoded([event])).batch.ids) == ["ch_1"]


def test_avro_is_mapped_too(load):
    schema = AvroSchema.of(["cents"], ["id"])
    message = schema.header + np.float64(250).tobytes() + avro_string("a")
    mapping = load('fields.amount = "cents / 100"')
    reader = Decoder(Schema.of(["amount"]), new_schemas=lambda: [schema], mapping=mapping)
    assert reader.decode([message]).batch.field("amount").tolist() == [2.5]


FLAT = {"amount": 1, "mcc": "5411", "card": CARD, "paid_at": 1712023200}


@pytest.mark.parametrize(
    ("event", "line"),
    [
        ({"op": "u", "before": FLAT | {"amount": 2}, "after": FLAT}, 'root = "after"'),
        ({"Line Items": [FLAT]}, "root = '\"Line Items\"[0]'"),
        (
            {"amount": 1, "card": "7", "paid_at": 1712023200, "shop": {"MCC": 1}},
            'fields.mcc = "shop.MCC"',
        ),
    ],
)
def test_the_mapping_in_a_dead_letter_reads_the_message(load, event, line):
    [fault] = decoder().decode(encoded([event])).faults.values()
    assert fault.cause == "missing-field" and fault.detail.endswith(f": {line}")
    assert decoder(load(line)).decode(encoded([event])).batch.amounts.tolist() == [1]


@pytest.mark.parametrize("key", [CARD, f"card {CARD}", "a4111_1111", "ann@example.org", "a\x1b"])
def test_a_key_that_could_be_data_is_not_shown(key):
    [fault] = decoder().decode(encoded([{key: FLAT}])).faults.values()
    assert fault.detail == "missing: amount, mcc, card and 1 more"


def test_a_dead_letter_without_a_mapping_imports_no_expression_library():
    program = """
import sys
from fraudstream.batch.schema import Schema
from fraudstream.codecs.decoding import Decoder
assert "root" in Decoder(Schema.of(["a"])).decode([b'{"b": {"a": 1}}']).faults[0].detail
assert not {"pyarrow", "sqlglot"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


EXPORT = """Date;Time;Cents;Number;Code;Status;Far;Near
13/04/2024;18:47;1250;7001;0742;paid;1,5;
02/04/2024;02:05;31000;7002;5411;chargeback;;2,5
"""
EXPORT_MAPPING = """[fields]
paid_at = "Date || ' ' || Time"
amount = "Cents / 100"
card = "Number"
code = "CAST(Code AS text)"
fraud = "Status = 'chargeback'"
km = "coalesce(Far, Near)"
"""
EXPORT_ROLES = Roles(label="fraud", time="paid_at", entities=("card",))


def test_an_export_is_read_for_training_without_the_columns_that_fields_replace(load, tmp_path):
    (path := tmp_path / "export.csv").write_text(EXPORT)
    table, batch = read(Source(path, EXPORT_ROLES, mapping=load(EXPORT_MAPPING)))
    assert table.columns == ("paid_at", "amount", "card", "code", "km", "Far", "Near")
    assert batch.times.tolist() == [1713034020, 1712023500]
    assert (batch.amounts.tolist(), batch.labels.tolist()) == ([12.5, 310], [0, 1])
    assert list(batch.field("code")) == ["0742", "5411"]
    assert batch.field("km").tolist() == [1.5, 2.5]


def test_a_file_needs_only_the_columns_of_the_fields_that_are_read(load, tmp_path):
    (path := tmp_path / "new.csv").write_text("Cents,Statsu\n1250,paid\n")
    source = Source(path, mapping=load(EXPORT_MAPPING))
    assert read(source, inputs=["amount"])[1].amounts.tolist() == [12.5]
    with pytest.raises(FraudstreamError, match=r"field fraud.*'Status'. Did you mean 'Statsu'"):
        read(source, inputs=["amount"], keep=["fraud"])


def test_the_kinds_of_columns_come_from_the_rows_that_pass(load, tmp_path):
    (path := tmp_path / "mixed.csv").write_text("type,size\n" + "note,big\n" * 300 + "sale,4\n")
    counts = []
    source = Source(path, mapping=load("where = \"type = 'sale'\""), on_filtered=counts.append)
    table, batch = read(source)
    assert (batch.field("size").tolist(), list(batch.ids)) == ([4], ["301"])
    assert (counts[-1], table.skipped) == (300, 0)
    with pytest.raises(FraudstreamError, match="none of its 301 rows passes"):
        read(Source(path, mapping=load("where = \"type = 'Sale'\"")))


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ('wher = "a"', "line 1: .*Did you mean 'where'"),
        ('root = "a + 1"', "line 1: root must be the path"),
        ('[fields]\na = "x"\nwhere = "b = 1"', "line 3: .*above"),
        ('[fields]\npaid_at = "x"\n"Paid At" = "y"', "line 3: .*twice"),
        ('[fields]\n\na = "seconds_since(card)"', "line 3: .*cannot be used here"),
    ],
)
def test_a_wrong_mapping_is_refused_with_its_line(load, text, error):
    with pytest.raises(FraudstreamError, match=error):
        load(text)


def test_a_missing_mapping_file_is_named():
    with pytest.raises(FraudstreamError, match=r"Cannot read no-such\.toml"):
        load_mapping(Path("no-such.toml"))
