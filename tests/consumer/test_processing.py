import json
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fraudstream.batch.roles import ULB_INPUTS, Roles
from fraudstream.kafka.interface import MessageBatch
from fraudstream.messages.record import Record
from fraudstream.model.scoring import OnnxModel
from fraudstream_consumer.processing import MessagePipeline
from fraudstream_consumer.telemetry.feed_checks import MISMATCH_LIMIT, FeedMonitor, WrongFeed
from tests.topics import FRAUD, GENUINE, message

NOW = datetime(2026, 5, 1, tzinfo=UTC)
MODEL = OnnxModel.load()


def batch(values, first_offset=0):
    def record(index):
        return Record("t", 1, first_offset + int(index), 1000, None, values[index])

    return MessageBatch(values, record, {}, 1)


def alert_on(value, model=MODEL, offset=0):
    (alert,) = MessagePipeline(model).process(batch([value], offset), NOW).alerts
    return alert


def test_an_alert_carries_the_inputs_and_nothing_else_of_the_message():
    alert = alert_on(message(FRAUD, id="542", run="k3f9", holder="secret"))
    assert (alert.transaction_id, alert.run, alert.time, alert.amount) == ("542", "k3f9", 1, 20)
    assert alert.transaction == {name: FRAUD[name] for name in ULB_INPUTS}
    assert alert.score >= alert.threshold == MODEL.card.threshold
    assert "secret" not in alert.model_dump_json()


@pytest.mark.parametrize(
    ("fields", "expected"),
    [({}, "t:1:0"), ({"id": None}, "t:1:0"), ({"id": [1]}, "t:1:0"), ({"id": 10**30}, str(10**30))],
)
def test_the_transaction_id_is_the_id_digit_for_digit_or_else_the_place(fields, expected):
    assert alert_on(message(FRAUD | fields)).transaction_id == expected


def test_without_an_id_the_alert_id_follows_place_and_content():
    value = message(FRAUD, run="one")
    assert alert_on(value).alert_id == alert_on(value).alert_id
    assert alert_on(value).alert_id != alert_on(value, offset=1).alert_id
    assert alert_on(value).alert_id != alert_on(message(FRAUD, run="two")).alert_id


def test_a_transaction_that_is_sent_again_has_the_same_alert_id():
    fields = FRAUD | {"id": "542", "run": "one"}
    first = alert_on(message(fields)).alert_id
    assert alert_on(message(fields), offset=7).alert_id == first
    rewritten = dict(reversed(fields.items())) | {"id": 542, "Amount": 20, "attempt": 2}
    assert alert_on(json.dumps(rewritten, indent=1).encode(), offset=8).alert_id == first


@pytest.mark.parametrize("change", [{"id": "543"}, {"run": "two"}, {"Time": 2}, {"V28": 0.01}])
def test_another_id_run_or_content_gives_another_alert_id(change):
    fields = FRAUD | {"id": "542", "run": "one"}
    assert alert_on(message(fields | change)).alert_id != alert_on(message(fields)).alert_id


def test_a_card_number_is_masked():
    model = OnnxModel.load()
    model.card = model.card.model_copy(update={"roles": Roles(entities=("card", "terminal"))})
    alert = alert_on(message(FRAUD, card=4111111111111234, terminal="70412"), model)
    assert alert.entities == {"card": "****1234", "terminal": "70412"}


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=2),
) | st.text(st.characters(), max_size=5)


@given(st.dictionaries(st.sampled_from(["id", "run", "Time"]) | st.text(max_size=3), json_values))
def test_no_other_field_stops_the_pipeline(fields):
    result = MessagePipeline(MODEL).process(batch([message(fields | FRAUD | fields)]), NOW)
    assert len(result.alerts) + len(result.faults) == 1
    for alert in result.alerts:
        assert type(alert).model_validate_json(alert.model_dump_json()) == alert


def test_extreme_values_give_a_probability_or_a_fault():
    values = [message(dict.fromkeys(ULB_INPUTS, sign * 3e38)) for sign in (1, -1)]
    result = MessagePipeline(OnnxModel.load(threshold=0)).process(batch(values), NOW)
    assert len(result.alerts) + len(result.faults) == 2
    assert all(np.isfinite(alert.score) for alert in result.alerts)


def guard_through(*batches):
    monitor, pipeline = FeedMonitor("t"), MessagePipeline(MODEL)
    for values in batches:
        monitor.observe(batch(values), pipeline.process(batch(values), NOW), 0)
    return True


def test_only_an_unbroken_run_of_other_columns_is_a_wrong_feed():
    half = [b'{"other": 1}'] * (MISMATCH_LIMIT // 2)
    assert guard_through([b"junk"] * MISMATCH_LIMIT)
    assert guard_through([*half, message(GENUINE)], half)
    assert guard_through(half, [message(GENUINE), *half])
    with pytest.raises(WrongFeed, match="missing: V1, V2, V3 and 26 more"):
        guard_through(half, [], [b"junk"], half)
