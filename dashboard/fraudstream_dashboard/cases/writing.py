"""The two tasks that write to Kafka: one copies alerts, and one records what analysts do."""

import queue
import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, suppress

from fraudstream.errors import FraudstreamError
from fraudstream.kafka.clients import open_writer
from fraudstream.kafka.interface import MessageBatch, Offsets, Writer
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.reading import POLL_LIMIT, open_topic
from fraudstream.kafka.settings import KafkaSettings
from fraudstream.kafka.topics import cases_topic
from fraudstream.messages.case import Action, Event, Verdict, encode_event
from fraudstream.messages.outcome import encode_outcome
from fraudstream.messages.run import HEADER
from fraudstream_dashboard.cases.alerts import alert_event
from fraudstream_dashboard.cases.outcomes import due_outcomes
from fraudstream_dashboard.cases.store import CaseStore
from fraudstream_dashboard.reading.following import CHECK_SECONDS, RetryingTask, TopicFollower
from fraudstream_dashboard.state.alerts import read_alert

WRITE_SECONDS = 15
"""A write that Kafka has not acknowledged after this long has failed."""
ABANDONED_SECONDS = 10
"""After this long, a dashboard publishes a verdict that another dashboard has left unpublished."""
WAIT_SECONDS = 0.05
NEWER_EVENTS = "a newer version of fraudstream has written to the cases: upgrade this dashboard"


class CaseWriter(RetryingTask):
    """Writes only after the store has read the whole cases topic."""

    def __init__(self, settings: KafkaSettings, store: CaseStore, follower: TopicFollower) -> None:
        self._topic = cases_topic(settings).name
        settings = settings.model_copy(update={"give_up_after": WRITE_SECONDS})
        super().__init__(settings, f"topic {self._topic}")
        self._store, self._follower = store, follower

    def _work(self, cluster: Cluster, stop: threading.Event) -> None:
        while not any(map(cluster.has_topic, (self._topic, self._settings.alerts_topic))):
            self.error = None  # No topic is created until a scorer has created that of the alerts.
            if stop.wait(CHECK_SECONDS):
                return
        cluster.require_topic(cases_topic(self._settings))
        cluster.require_one_partition(self._topic)
        cluster.require_write(self._topic)
        topic_id, ends = cluster.end(self._topic)
        while not self._follower.has_read(topic_id, ends):
            if stop.wait(4 * WAIT_SECONDS) or cluster.topic_id(self._topic) != topic_id:
                return
        next_check = 0.0

        def is_over() -> bool:
            nonlocal next_check
            if self._store.has_newer_events:
                raise FraudstreamError(NEWER_EVENTS)
            if stop.is_set() or time.monotonic() < next_check:
                return stop.is_set()
            next_check = time.monotonic() + CHECK_SECONDS
            return not cluster.has_topic(self._topic) or cluster.topic_id(self._topic) != topic_id

        with closing(open_writer(self._settings, self._topic)) as writer:
            self._write(cluster, writer, is_over)

    @abstractmethod
    def _write(self, cluster: Cluster, writer: Writer, is_over: Callable[[], bool]) -> None: ...


class AlertCopier(CaseWriter):
    """Continues after the last copy. If two dashboards copy one alert, the second is ignored."""

    def _write(self, cluster: Cluster, writer: Writer, is_over: Callable[[], bool]) -> None:
        topic = self._settings.alerts_topic
        while not cluster.has_topic(topic):
            self.error = None
            time.sleep(CHECK_SECONDS / 2)
            if is_over():
                return
        topic_id, ends = cluster.end(topic)
        origin, next_check = f"{topic}:{topic_id}", 0.0
        starts = self._starts(origin, cluster.offsets(topic, "earliest"), ends)
        with open_topic(cluster, topic, starts, client=self._settings.client) as reader:
            for batch in reader.follow(is_over):
                if time.monotonic() > next_check:
                    next_check = time.monotonic() + CHECK_SECONDS
                    if not cluster.has_topic(topic) or cluster.topic_id(topic) != topic_id:
                        return
                _append(writer, self._copies(batch, origin))
                self.error = None
                if len(batch.values) < POLL_LIMIT:  # Fewer and larger batches cost less.
                    time.sleep(WAIT_SECONDS)

    def _starts(self, origin: str, firsts: Offsets, ends: Offsets) -> Offsets:
        starts = dict(firsts)
        for partition, first in firsts.items():
            if (
                first
                <= (copied := self._store.copied.get((origin, partition), 0))
                <= ends[partition]
            ):
                starts[partition] = copied
        return starts

    def _copies(self, batch: MessageBatch, origin: str) -> list[Event]:
        return [
            alert_event(alert, record, origin)
            for record in batch.records()
            if (alert := read_alert(record.value))
            and alert.source.topic == self._settings.topic
            and alert.alert_id not in self._store.alert_ids
        ]


class ActionRecorder(CaseWriter):
    """Writes the analysts' actions, and then the outcomes of the verdicts that counted.

    A `Published` event follows the outcomes. So if a dashboard stops in between, the outcomes are
    published again, and none is lost.
    """

    def __init__(self, settings: KafkaSettings, store: CaseStore, follower: TopicFollower) -> None:
        super().__init__(settings, store, follower)
        self.actions: queue.SimpleQueue[Action] = queue.SimpleQueue()
        self.is_ready = False
        self._due: dict[str, float] = {}
        """For each case, when to publish its unpublished verdicts."""

    def _write(self, cluster: Cluster, writer: Writer, is_over: Callable[[], bool]) -> None:
        settings, topic = self._settings, self._settings.outcomes_topic
        cluster.ensure_topics(topic)
        cluster.require_write(topic)
        with ExitStack() as stack:
            outcome_writers = {
                from_replay: stack.enter_context(closing(open_writer(settings, topic, headers)))
                for from_replay, headers in ((False, []), (True, [(HEADER, b"1")]))
            }
            stack.callback(setattr, self, "is_ready", False)
            while not is_over():
                self.is_ready, self.error = True, None
                with suppress(queue.Empty):
                    self._record(self.actions.get(timeout=2 * WAIT_SECONDS), writer)
                self._publish(writer, outcome_writers)

    def _record(self, action: Action, writer: Writer) -> None:
        if (result := self._store.awaited.get(action.event_id)) is None:
            return  # The analyst has already been told that it failed.

        def publish_at_once(result: Future[str | None]) -> None:
            if isinstance(action, Verdict) and result.result() is None:
                self._due[action.case] = 0

        result.add_done_callback(publish_at_once)
        _append(writer, [action])

    def _publish(self, writer: Writer, outcome_writers: dict[bool, Writer]) -> None:
        now, due = time.monotonic(), []
        with self._store.lock:
            later = now + ABANDONED_SECONDS
            self._due = {id: self._due.get(id, later) for id in self._store.unpublished}
            for id in [id for id, at in self._due.items() if at <= now]:
                self._due[id] = later
                due.append(due_outcomes(self._store.cases[id], time.time()))
        for outcomes, receipts in due:
            for outcome, from_replay in outcomes:
                key = str(outcome.id).encode()
                outcome_writers[from_replay].send([key], [encode_outcome(outcome)])
            for each in outcome_writers.values():
                each.flush()
            _append(writer, receipts)


def _append(writer: Writer, events: Sequence[Event]) -> None:
    if events:
        writer.send([each.event_id.encode() for each in events], list(map(encode_event, events)))
        writer.flush()
