"""What the committer commits and when. The end-to-end tests check the same on a real broker."""

from datetime import UTC, datetime
from unittest.mock import Mock

import pytest

from fraudstream.kafka.interface import MessageBatch, RetriableError, TopicRecreated
from fraudstream.kafka.settings import KafkaSettings
from fraudstream.messages.record import Outgoing, Record
from fraudstream.messages.statistics import HEARTBEAT_SECONDS, decode_statistics
from fraudstream.model.scoring import OnnxModel
from fraudstream_consumer.committing import COMMIT_SECONDS, Committer
from fraudstream_consumer.dead_letters.retry_headers import RetryFilter
from fraudstream_consumer.processing import MessagePipeline
from fraudstream_consumer.publishing import Publisher
from fraudstream_consumer.state.store import StateStore
from fraudstream_consumer.telemetry.statistics import ScorerIdentity
from fraudstream_consumer.telemetry.status import Progress
from tests.topics import FRAUD, GENUINE, message

SETTINGS = KafkaSettings()
PIPELINE = MessagePipeline(OnnxModel.load())
QUIET, ALERTING, JUNK = message(GENUINE), message(FRAUD), b"junk"


class Scoring:
    """A committer with its own clock, and a processor that records each transaction."""

    def __init__(self):
        self.now = 1000
        self.transactions = []
        self.failure = None
        self.monitor = Mock(lag=lambda positions: dict.fromkeys(positions, 0))
        self.state, self.progress = StateStore(RetryFilter("g", "d")), Progress()
        publisher = Publisher(
            Mock(settings=SETTINGS, size_limit=lambda topic: None), "group", Mock()
        )
        identity = ScorerIdentity("topic", "group", "scorer", False, SETTINGS.alerts_topic)
        self.committer = Committer(
            self, publisher, self.monitor, self.state, identity, self.progress, lambda: self.now
        )

    def commit(self, messages, offsets, confirm):
        confirm()
        if self.failure:
            raise self.failure
        self.transactions.append((messages, offsets))

    def poll(self, values, positions, generation=1, card=PIPELINE.card, last=False):
        batch = MessageBatch(
            values, lambda i: Record("t", 0, int(i), 0, None, values[i]), positions, generation
        )
        self.committer.add(batch, card, PIPELINE.process(batch, datetime.now(UTC)))
        self.committer.commit_if_due(None, {}, last=last)

    def offsets(self):
        return [offsets for _, offsets in self.transactions]

    def topics(self):
        return [each.topic for messages, _ in self.transactions for each in messages]

    def reports(self):
        messages = (each for messages, _ in self.transactions for each in messages)
        return [
            decode_statistics(m.value) for m in messages if m.topic == SETTINGS.statistics_topic
        ]


@pytest.fixture
def scoring():
    """It has just made its first commit, so no heartbeat is due."""
    scoring = Scoring()
    scoring.poll([], {0: 0})
    assert scoring.offsets() == [{0: 0}]
    scoring.transactions.clear()
    scoring.monitor.reset_mock()
    return scoring


@pytest.mark.parametrize(
    ("value", "topic"), [(ALERTING, SETTINGS.alerts_topic), (JUNK, SETTINGS.dead_letter_topic)]
)
def test_a_result_is_committed_at_once_with_statistics_state_and_offsets(scoring, value, topic):
    scoring.state.changes = lambda positions: [Outgoing("state", b"key", b"value")]
    scoring.poll([QUIET, value], {0: 2})
    assert scoring.offsets() == [{0: 2}]
    assert scoring.topics() == [topic, SETTINGS.statistics_topic, "state"]


def test_batches_without_results_wait_and_share_one_commit(scoring):
    scoring.poll([QUIET], {0: 1})
    scoring.poll([QUIET] * 2, {0: 3})
    assert not scoring.transactions
    assert scoring.progress.status.totals.transactions == 0
    scoring.now += COMMIT_SECONDS
    scoring.poll([], {0: 3})
    assert scoring.offsets() == [{0: 3}]
    assert [report.transactions for report in scoring.reports()] == [3]
    assert scoring.progress.status.totals.transactions == 3


def test_an_alert_is_published_by_one_commit_only(scoring):
    scoring.poll([ALERTING], {0: 1})
    scoring.poll([QUIET], {0: 2}, last=True)
    assert scoring.offsets() == [{0: 1}, {0: 2}]
    assert scoring.topics().count(SETTINGS.alerts_topic) == 1
    assert [report.alerts for report in scoring.reports()] == [1, 0]


def test_an_idle_scorer_commits_only_heartbeats_which_are_not_progress(scoring):
    scoring.now += HEARTBEAT_SECONDS - 1
    scoring.poll([], {0: 0})
    assert not scoring.transactions
    scoring.now += 1
    scoring.poll([], {0: 0})
    assert scoring.topics() == [SETTINGS.statistics_topic]
    scoring.monitor.progressed.assert_not_called()
    assert scoring.monitor.no_progress.call_count == 2


@pytest.mark.parametrize("positions", [None, {}])
def test_a_scorer_without_partitions_commits_nothing(scoring, positions):
    scoring.poll([QUIET], {0: 1})
    scoring.poll([], positions, last=True)
    assert not scoring.transactions


def test_messages_that_are_read_again_after_a_rebalance_count_once(scoring):
    scoring.poll([QUIET] * 2, {0: 2})
    scoring.poll([QUIET] * 3, {0: 3}, generation=2, last=True)
    assert scoring.offsets() == [{0: 3}]
    assert scoring.progress.status.totals.transactions == 3


def test_each_model_gets_its_own_report_with_its_drift_sample(scoring):
    new = PIPELINE.card.model_copy(update={"name": "new"})
    scoring.poll([QUIET] * 2, {0: 2})
    scoring.poll([ALERTING], {0: 3}, card=new)
    scoring.poll([ALERTING], {0: 4}, card=new)
    found = [(r.model.name, r.transactions, r.sighting is not None) for r in scoring.reports()]
    assert found == [(PIPELINE.card.name, 2, True), ("new", 1, True), ("new", 1, False)]


def test_a_failed_commit_counts_nothing(scoring):
    scoring.failure = RetriableError("the broker is away")
    with pytest.raises(RetriableError):
        scoring.poll([ALERTING], {0: 1})
    assert (scoring.progress.status.totals.alerts, scoring.progress.positions) == (0, {0: 0})
    scoring.monitor.progressed.assert_not_called()


def test_nothing_is_committed_for_a_topic_that_was_created_again(scoring):
    scoring.monitor.start_topic_check.return_value.side_effect = TopicRecreated("again")
    with pytest.raises(TopicRecreated):
        scoring.poll([ALERTING], {0: 1})
    assert not scoring.transactions
