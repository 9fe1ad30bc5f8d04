"""A value in a file means what it means in a message, whatever the rows around it are."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fraudstream.batch.roles import Roles
from fraudstream.batch.schema import Column, Schema
from fraudstream.batch.times import Clock
from fraudstream.codecs.decoding import Decoder
from fraudstream.codecs.outcomes import decode_outcomes
from fraudstream.errors import FraudstreamError
from fraudstream.mapping.file import load_mapping
from fraudstream.tables import Source, open_table

SCHEMA = Schema((Column("amount"),))
ENVELOPE = {"schema": {"type": "struct"}, "payload": {"amount": 7}}


def mapping_of(tmp_path, text):
    (tmp_path / "feed.toml").write_text(text)
    return load_mapping(tmp_path / "feed.toml")


def amounts(tmp_path, records, mapping=None):
    """The amounts of the records as JSON Lines, which must equal their amounts as messages."""
    lines = list(map(json.dumps, records))
    (tmp_path / "feed.jsonl").write_text("\n".join(lines))
    with open_table(Source(tmp_path / "feed.jsonl", mapping=mapping), inputs=SCHEMA) as table:
        in_file = table.read_all().field("amount").tolist()
    decoded = Decoder(SCHEMA, mapping=mapping).decode([line.encode() for line in lines])
    assert decoded.batch.field("amount").tolist() == in_file
    return in_file


@pytest.mark.parametrize(
    "text", ["", 'root = "payload"', 'fields.amount = "payload.amount"', 'where = "amount > 0"']
)
def test_kafka_connects_envelope_is_read_in_json_lines(tmp_path, text):
    assert amounts(tmp_path, [ENVELOPE], mapping_of(tmp_path, text) if text else None) == [7]


def test_the_usual_spelling_wins_when_a_record_has_two(tmp_path):
    records = [{"amount": 1}, {"amount": 2, "AMOUNT": 200}, {"Amount": 300, "amount": 3}]
    assert amounts(tmp_path, records) == [1, 2, 3]


def test_an_outcome_may_spell_an_entity_as_its_transaction_does():
    outcome = b'{"id": 1, "label": 1, "entities": {"Card Number": 7001}}'
    decoded = decode_outcomes([outcome], Roles(entities=("card_number",)), Clock())
    assert decoded.batch.field("card_number").tolist() == ["7001"]


def test_computed_numbers_do_not_depend_on_the_decimal_mark_or_on_a_bad_row(tmp_path):
    mapping = mapping_of(tmp_path, '[fields]\namount = "cents / 100"\ntime = "ms / 1000"')
    (tmp_path / "in.csv").write_text("cents;ms;km\n1250;500;1,5\nx;900;2,5\n1300;2000;3,5\n")
    with open_table(Source(tmp_path / "in.csv", skip_bad_rows=True, mapping=mapping)) as table:
        batch = table.read_all()
    assert (batch.amounts.tolist(), batch.times.tolist()) == ([12.5, 13], [0.5, 2])


def test_an_id_that_was_rounded_to_float32_is_refused(tmp_path):
    cards = pa.array([7001.0, 4000120000000017.0], pa.float32())
    pq.write_table(pa.table({"card": cards, "amount": [1, 2]}), tmp_path / "in.parquet")
    source = Source(tmp_path / "in.parquet", Roles(entities=("card",)))
    lost = pytest.raises(FraudstreamError, match=r"row 2, column card: .* lost digits as a float32")
    with lost, open_table(source) as table:
        table.read_all()
