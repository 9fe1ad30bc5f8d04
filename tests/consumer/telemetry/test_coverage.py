"""What the statistics say about the transactions that were scored."""

from datetime import UTC, datetime

import numpy as np
import pytest

from fraudstream.kafka.interface import MessageBatch
from fraudstream.messages.record import Record
from fraudstream.messages.statistics import ScoredRun, hash_of_id
from fraudstream.model.scoring import OnnxModel
from fraudstream_consumer.processing import MessagePipeline
from fraudstream_consumer.telemetry.statistics import ScorerIdentity, StatisticsCollector
from tests.topics import GENUINE, message


@pytest.fixture
def model():
    return OnnxModel.load(None)


def reports(model, *batches, offset=40):
    pipeline, collector = MessagePipeline(model), StatisticsCollector(model.card)
    for rows in batches:
        values = [message(GENUINE, id=f"p{time}", run=run, Time=time) for run, time in rows]
        records = [Record("t", 1, offset + i, 5000, None, each) for i, each in enumerate(values)]
        offset += len(values)
        batch = MessageBatch(values, records.__getitem__, {0: 7, 1: offset}, 0)
        collector.add(batch, pipeline.process(batch, datetime.now(UTC)), 7.5)
        identity = ScorerIdentity("t", "g", "s", False, "a")
        yield collector.report(identity, 8, {}, None, {}, with_drift=False)


def test_reports_give_the_times_of_each_run_and_offsets_without_gaps(model):
    first, second = reports(model, [("", 9e5), ("r", 8e5), ("", 7e5)], [("r", 6e5)])
    assert first.runs == [ScoredRun("", (7e5, 9e5)), ScoredRun("r", (8e5, 8e5))]
    assert (first.offsets, second.offsets) == ({1: (40, 43)}, {1: (43, 44)})
    assert (first.first_sent_at, first.max_latency) == (5, 2.5)


@pytest.mark.parametrize("split", ["time", "stratified"])
def test_training_rows_are_named_by_time_or_else_by_id(model, split, monkeypatch):
    training = model.card.training.model_copy(update={"split": split, "last_time": 10.0})
    model.card = model.card.model_copy(update={"training": training})
    monkeypatch.setattr(model, "learnt_from", lambda _, times: np.isin(times, [1, 3]))
    (report,) = reports(model, [("r", 1), ("r", 2), ("r", 3), ("r", 11)])
    expected = (10, []) if split == "time" else (None, [hash_of_id("p1"), hash_of_id("p3")])
    assert (report.runs[0].left_out_until, report.runs[0].learnt_ids) == expected
