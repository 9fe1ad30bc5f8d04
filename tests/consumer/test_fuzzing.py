"""Whatever a message holds, it ends as a score or as a dead letter."""

import json
from datetime import UTC, datetime

from hypothesis import example, given
from hypothesis import strategies as st

from fraudstream.kafka.interface import MessageBatch
from fraudstream.messages.alert import Alert
from fraudstream.messages.dead_letter import dead_letter, read_headers
from fraudstream.messages.record import Record
from fraudstream.model.scoring import OnnxModel
from fraudstream_consumer.processing import MessagePipeline
from tests.topics import FRAUD, message

PIPELINE = MessagePipeline(OnnxModel.load(threshold=0))
SOUND = message(FRAUD, id="1", run="r")

tokens = st.sampled_from(
    [
        *b'" \\ { } [ ] , : - . e 0 -0 1e38 1e999 NaN null true "" "id" "V1" "Time" "run"'.split(),
        *[b'"\\ud800"', b'"\\u0000"', b'"\\x"', b"\xff", b"\xc3\xa9", b"\0", b"\n", b"9" * 5000],
    ]
)
scraps = st.lists(tokens | st.binary(max_size=2), max_size=3).map(b"".join)
nests = st.integers(1, 12_000).map(lambda depth: b"[" * depth + b"]" * depth)
spliced = st.builds(
    lambda at, cut, scrap: SOUND[:at] + scrap + SOUND[at + cut :],
    *(st.integers(0, len(SOUND)), st.integers(0, 4), scraps),
)
extended = st.builds(
    lambda name, value: SOUND[:-1] + b"," + name + b":" + value + b"}",
    *(tokens.filter(lambda token: token.startswith(b'"')), tokens | scraps | nests),
)


@given(spliced | extended | st.binary(), st.integers(-(2**63), 2**63 - 1))
@example(SOUND, -(2**63))
@example(SOUND[:-1] + b',"\\ud800":1}', 0)
def test_any_message_is_scored_or_becomes_a_readable_letter(value, timestamp):
    records = [Record("t", 0, 0, timestamp, None, each) for each in (SOUND, value, SOUND)]
    batch = MessageBatch([record.value for record in records], records.__getitem__, {}, 0)
    result = PIPELINE.process(batch, datetime.now(UTC))
    assert result.faults.keys() <= {1}
    assert len(result.alerts) + len(result.faults) == 3
    for alert in result.alerts:
        assert Alert.model_validate_json(alert.model_dump_json()) == alert
    if result.faults:
        letter = dead_letter("d", records[1], result.faults[1], 1000)
        assert read_headers(Record("d", 0, 0, 0, *letter[1:4])).cause == result.faults[1].cause
    elif b"[[" not in value:
        fields = json.loads(value, parse_int=float)
        assert result.alerts[1].transaction.items() <= fields.items()
