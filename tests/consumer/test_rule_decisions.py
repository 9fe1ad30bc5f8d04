"""The scorer's decisions with rules: what its alerts say, and that the commands for files agree."""

import json
import tempfile
from pathlib import Path

import jsonschema
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fraudstream.pipeline.rules.file import load_rules
from fraudstream_consumer.processing import MessagePipeline
from fraudstream_consumer.telemetry.feed_checks import FeedMonitor
from tests.consumer.test_processing import MODEL, NOW, alert_on, batch
from tests.rule_feed import CARDS, feed, messages, onnx, rule, trained, write_rules
from tests.topics import FRAUD, GENUINE, message

RELEASED_SCHEMA = Path(__file__).parents[1] / "compatibility/release-0.1.0/alert.schema.json"
CONDITIONS = [
    "amount > 20 AND category != 'food'",
    "score > 0.05",
    "in_list(merchant, 'shops') OR in_list(card, 'cards')",
    "NOT in_list(odd, 'shops')",
    "odd > 2",
    "odd IS NULL",
    "hour(paid_at) = 1 AND device LIKE 'D1%'",
    "window_count(card, '5m') >= 2",
    "window_sum(amount, (card, category), '20m') > 30",
    "window_distinct(card, device, '1h') >= 2",
    "previous(merchant, card) != merchant AND seconds_since(card) < 300",
    "coalesce(previous(lat, device), 0) < 45",
]
RULES = st.tuples(
    st.sampled_from(CONDITIONS), st.sampled_from(["allow", "block", "review"]), st.booleans()
)


def stream(pipeline, values, sizes):
    """Score the messages in batches, as a scorer with one partition does."""
    store, alerts = pipeline.window_plan and pipeline.new_store(), []
    for part in np.array_split(np.arange(len(values)), sizes):
        polled = batch([values[at] for at in part], part[0])
        decoded = pipeline.decode(polled)
        windows = store and store.read(store.add(decoded.batch))
        result = pipeline.score(polled, decoded, NOW, windows)
        assert not result.faults
        alerts += result.alerts
    return alerts


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(RULES, min_size=1, max_size=5), st.integers(0, 99), st.integers(1, 9))
def test_the_stream_predict_and_evaluate_agree(chosen, seed, batches):
    frame = feed(80, seed)
    frame["odd"] = np.random.default_rng(seed).choice(["1", "3.5", "", "x", "M-0666"], len(frame))
    with tempfile.TemporaryDirectory() as folder:
        parts = (rule(f"r{at}", *each) for at, each in enumerate(chosen))
        rules = write_rules(Path(folder), *parts, shops=["M-0666", "M-0670"], cards=CARDS[:1])
        frame.to_csv(path := Path(folder, "feed.csv"), index=False)
        predicted = trained().predict(path, rules=rules).query("alert == 1")
        figures = trained().evaluate(frame, rules=rules).figures
        alerts = stream(MessagePipeline(onnx(), rules=load_rules(rules)), messages(frame), batches)
    streamed = [(a.transaction_id, a.action, ",".join(r.name for r in a.rules)) for a in alerts]
    assert streamed == list(zip(predicted.id, predicted.action, predicted.rules, strict=True))
    caught = frame.fraud[predicted.index].sum()
    assert (figures["alerts"], figures["frauds_caught"]) == (len(alerts), caught)


def test_an_alert_keeps_its_id_hides_card_numbers_and_fits_the_released_schema(tmp_path):
    rules = write_rules(
        tmp_path,
        rule("text", f"note LIKE '%{CARDS[0]}%' AND pan > 0"),
        rule("window", f"window_sum(card = {CARDS[0]}, card, '1s') = 1", "review"),
        rule("trial", "Amount > 0", dry_run=True),
    )
    value = message(FRAUD, id="b", Time=9, card=CARDS[0], note=f"on {CARDS[0]}", pan=int(CARDS[0]))
    pipeline = MessagePipeline(MODEL, rules=load_rules(rules))
    (alert,) = stream(pipeline, [message(GENUINE, id="a", card="1"), value], 1)
    assert alert.alert_id == alert_on(value).alert_id
    assert [(each.name, each.values) for each in alert.rules] == [
        ("text", {"note": "on ****1111", "pan": 4.11111e15}),
        ("window", {"window_sum(card = ****1111, card, '1s')": 1}),
    ]
    assert CARDS[0] not in alert.model_dump_json()
    jsonschema.validate(alert.model_dump(mode="json"), json.loads(RELEASED_SCHEMA.read_text()))


def problems_after(rules, *batches):
    monitor, pipeline = FeedMonitor("t"), MessagePipeline(MODEL, rules=load_rules(rules))
    for values in batches:
        monitor.observe(batch(values), pipeline.process(batch(values), NOW), 0.0)
    return monitor.problems


def test_a_rule_that_matches_much_of_the_feed_raises_the_alarm(tmp_path):
    usual, large = [message(GENUINE)] * 100, [message(GENUINE, Amount=500)] * 50
    rules = write_rules(
        tmp_path,
        rule("large", "Amount > 100", "allow"),
        rule("trial", "Amount > 0", dry_run=True),
        rule("expected", "Amount > 0", "allow") + "max_share = 1\n",
    )
    assert not problems_after(rules, usual, large[:25])
    assert ": large (33%);" in problems_after(rules, usual, large)["rule-share"]


def test_a_field_that_no_message_has_raises_the_alarm_unless_it_is_optional(tmp_path):
    without, coupon = [message(GENUINE)] * 30, rule("coupon", "coupon = 'FREE'")
    rules = write_rules(tmp_path, coupon)
    assert "the field coupon" in problems_after(rules, without)["rule-field"]
    assert not problems_after(rules, without, [message(GENUINE, coupon="X")], without)
    rules = write_rules(tmp_path, 'optional_fields = ["coupon"]\n', coupon)
    assert not problems_after(rules, without)
