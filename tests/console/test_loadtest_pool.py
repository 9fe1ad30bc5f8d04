"""Which models a load test can send rows for."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from fraudstream.errors import UsageError
from fraudstream.features.spec import HistorySpec
from fraudstream.kafka.interface import MessageBatch
from fraudstream.messages.record import Record
from fraudstream.model.scoring import OnnxModel
from fraudstream.pipeline.rules.file import load_rules
from fraudstream.tables import Source
from fraudstream_console.loadtest.pool import read_pool
from fraudstream_consumer.processing import MessagePipeline
from tests.in_process import invoke
from tests.rule_feed import feed, onnx, rule, write_rules

START = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """A file with a category, dates and gaps, and a model of it."""
    folder, random = tmp_path_factory.mktemp("mixed"), np.random.default_rng(0)
    lines = ["when,kind,age,amount,fraud"]
    for hour in range(1500):
        kind, age = random.choice(["shop", "transfer", ""]), random.choice(["30", "55.5", ""])
        fraud = int(kind == "transfer" and not age)
        lines.append(f"{START + timedelta(hours=hour)},{kind},{age},{hour % 90},{fraud}")
    data, model = folder / "mixed.csv", folder / "mixed.onnx"
    data.write_text("\n".join(lines))
    roles = ("--label=fraud", "--time=when", "--amount=amount")
    invoke("train", data, *roles, "--model=logistic", "--out", model)
    return Source(data), OnnxModel.load(model)


@pytest.mark.parametrize("wire_format", ["json", "avro"])
def test_rows_with_categories_dates_and_gaps_alert_exactly_where_planned(mixed, wire_format):
    source, model = mixed
    assert {column.kind for column in model.card.features.columns} >= {"category", "time"}
    pool = read_pool(source, model, wire_format, "run")
    _, values = pool.messages(range(100), [3, 40])
    records = [Record("t", 0, offset, 0, None, value) for offset, value in enumerate(values)]
    pipeline = MessagePipeline(model, lambda: [pool.schema])
    result = pipeline.process(MessageBatch(values, records.__getitem__, {}, 0), START)
    assert not result.faults
    assert [int(alert.transaction_id) for alert in result.alerts] == [3, 40]
    assert result.alerts[0].transaction["age"] is None


def test_a_model_with_card_history_is_refused():
    model = OnnxModel.load()
    model.card = model.card.model_copy(update={"history": HistorySpec(entities=("card",))})
    with pytest.raises(UsageError, match="uses card history"):
        read_pool(None, model, "json", "run")


def test_the_pool_follows_the_rules_and_sends_the_fields_that_they_read(tmp_path):
    feed().to_csv(path := tmp_path / "feed.csv", index=False)
    shop, others = (
        rule("shop", "merchant = 'M-0666'"),
        rule("rest", "merchant != 'M-0666'", "allow"),
    )
    rules = load_rules(write_rules(tmp_path, shop, others))
    pool = read_pool(Source(path), onnx(), "json", "run", rules)
    assert {b"M-0666" in b"".join(parts) for parts in pool.alerting} == {True}
    assert {b"M-0666" in b"".join(parts) for parts in pool.quiet} == {False}
    rules = load_rules(write_rules(tmp_path, rule("often", "window_count(card, '1m') > 3")))
    with pytest.raises(UsageError, match="use windows"):
        read_pool(Source(path), onnx(), "json", "run", rules)
