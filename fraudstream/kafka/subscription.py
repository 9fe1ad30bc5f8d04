"""Reading alerts: `fraudstream.subscribe`, and the `alerts` command behind it."""

import logging
import sys
import time
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from typing import Any, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from fraudstream.errors import FraudstreamError
from fraudstream.kafka.clients import open_subscriber
from fraudstream.kafka.interface import (
    MessageBatch,
    Offsets,
    OffsetsGone,
    RetriableError,
    Subscriber,
    TopicRecreated,
)
from fraudstream.kafka.kafka_python.cluster import Cluster, Start
from fraudstream.kafka.lag_monitor import LagMonitor
from fraudstream.kafka.reading import POLL_SECONDS, SHORT_POLL_SECONDS, TopicReader, open_topic
from fraudstream.kafka.settings import KafkaSettings
from fraudstream.kafka.start_offsets import start_offsets
from fraudstream.messages.alert import Alert
from fraudstream.messages.record import Record

log = logging.getLogger(__name__)

POLL_LIMIT = 100
COMMIT_SECONDS = 1.0
COUNT_SECONDS = 2.0


def subscribe(
    bootstrap: str | None = None,
    *,
    group: str | None = None,
    from_beginning: bool = False,
    until_caught_up: bool = False,
    min_score: float = 0.0,
    skip_deleted: bool = False,
    **settings: Any,
) -> Generator[Alert, None, None]:
    """Yield committed alerts as they arrive.

    With a `group`, an alert is committed only once the loop asks for the next one, so a handler
    that raises, breaks or is killed gets that alert again. A new group begins with the earliest
    alert. Without a group, nothing is committed, and alerts published before this call are left
    out unless `from_beginning`.

    `settings` are the Kafka options of the command line, such as `alerts_topic`. Raises
    `FraudstreamError` if Kafka cannot be reached now, or stays away for too long later.
    """
    subscription = Subscription(
        KafkaSettings.resolve(bootstrap=bootstrap, **settings),
        group=group,
        from_beginning=from_beginning,
        skip_deleted=skip_deleted,
    )
    return subscription.alerts(until_caught_up=until_caught_up, min_score=min_score)


class StoredAlert(NamedTuple):
    """An alert and its message, which also holds any fields that this version does not know."""

    alert: Alert
    record: Record

    @property
    def body(self) -> bytes:
        return self.record.value or b""


class Subscription:
    """Reads alerts from offsets that are fixed when it is created."""

    def __init__(
        self,
        settings: KafkaSettings,
        *,
        group: str | None = None,
        from_beginning: bool = False,
        skip_deleted: bool = False,
    ) -> None:
        self._settings = settings
        self._topic = topic = settings.alerts_topic
        self._group = group
        self._handled: dict[int, int] = {}
        self._committed: Offsets = {}
        self._held: dict[str, StoredAlert] = {}
        self._reading: tuple[Subscriber, MessageBatch] | None = None
        self._batch_is_current = True
        self._failure: FraudstreamError | None = None
        with closing(Cluster(settings)) as cluster:
            cluster.ensure_topics(topic)
            self._earliest = cluster.offsets(topic, "earliest")
            start: Start = "earliest" if from_beginning or group is not None else "latest"
            self._start = start_offsets(cluster, topic, group, start, skip_deleted=skip_deleted)

    def count_earlier(self) -> tuple[int, bool]:
        """Return how many alerts lie before the start, and whether there was time to count all."""
        ends, count = self._start.fresh, 0
        if ends == self._earliest:
            return 0, True
        deadline = time.monotonic() + COUNT_SECONDS
        with closing(Cluster(self._settings)) as cluster, open_topic(cluster, self._topic) as topic:
            for batch in topic.read_to(ends):
                if time.monotonic() > deadline:
                    return count, False
                count += sum(r.offset < ends.get(r.partition, 0) for r in batch.records())
        return count, True

    def alerts(
        self,
        *,
        until_caught_up: bool = False,
        min_score: float = 0.0,
        stopped: Callable[[], bool] = lambda: False,
    ) -> Generator[Alert, None, None]:
        arriving = self.stored_alerts(
            until_caught_up=until_caught_up, min_score=min_score, stopped=stopped
        )
        with closing(arriving):
            yield from (stored.alert for stored in arriving if stored is not None)

    @property
    def held(self) -> list[StoredAlert]:
        return list(self._held.values())

    def hold(self, stored: StoredAlert) -> None:
        """Commit neither this alert nor a later one of its partition, until it is released."""
        self._held[stored.record.place] = stored

    def release(self, stored: StoredAlert) -> None:
        self._held.pop(stored.record.place, None)

    def stay_in_group(self) -> bool:
        """Call this while one alert takes long, or the group drops this member after five minutes.

        If it returns false, stop working on the alert and ask for the next one. The alert does not
        count as handled, and the next owner of its partition reads it again.
        """
        if self._reading is not None and self._batch_is_current:
            reader, batch = self._reading
            try:
                self._commit(reader)
                reader.pause(batch.positions or ())
                polled = reader.poll(1, SHORT_POLL_SECONDS)
                self._batch_is_current = (
                    polled.positions is not None and polled.generation == batch.generation
                )
            except FraudstreamError as error:
                self._batch_is_current, self._failure = False, error
        return self._batch_is_current

    def stored_alerts(
        self, *, until_caught_up: bool, min_score: float, stopped: Callable[[], bool]
    ) -> Generator[StoredAlert | None, None, None]:
        """Also yields `None` whenever there is nothing more to read for now."""
        with ExitStack() as stack:
            cluster = stack.enter_context(closing(Cluster(self._settings)))
            topic_id = self._start.identity.topic_id
            lag_monitor = stack.enter_context(
                closing(LagMonitor(cluster, self._topic, self._group, topic_id))
            )
            recreated = False
            while not stopped():
                try:
                    if recreated:
                        self._start, self._committed = lag_monitor.move_to_new_topic(), {}
                        recreated = False
                    records = self._records(lag_monitor, until_caught_up, stopped)
                    with lag_monitor.reading(), closing(records):
                        for record in records:
                            if record is None:
                                yield None
                            elif (alert := read_alert(record)) and alert.score >= min_score:
                                yield StoredAlert(alert, record)
                    return
                except TopicRecreated:
                    recreated = True
                except OffsetsGone as error:
                    remedy = "give --skip-deleted" if self._group else "subscribe again"
                    raise FraudstreamError(
                        f"alerts on topic {self._topic} were deleted before they were read "
                        f"({error}): {remedy} to go on without them"
                    ) from error
                except RetriableError as error:
                    lag_monitor.failed(error)
                    time.sleep(POLL_SECONDS)

    def _records(
        self, lag_monitor: LagMonitor, until_caught_up: bool, stopped: Callable[[], bool]
    ) -> Generator[Record | None, None, None]:
        reader = open_subscriber(self._settings, self._topic, self._group, self._start)
        try:
            for batch in TopicReader(reader, lag_monitor).follow(stopped, POLL_LIMIT):
                if batch.values:
                    lag_monitor.require_same_topic()
                yield from self._deliver(reader, batch, lag_monitor, stopped)
                if not self._batch_is_current or batch.positions is None or stopped():
                    continue
                finished = until_caught_up and lag_monitor.caught_up(batch.positions)
                if finished or not batch.values:
                    yield None
                    self._handled |= batch.positions  # Held alerts may have been released.
                    self._commit(reader)
                if finished:
                    lag_monitor.require_same_topic()
                    return
        finally:
            if not sys.is_finalizing():  # By then the client's thread no longer runs.
                with suppress(RetriableError):
                    self._commit(reader)
                reader.close()

    def _deliver(
        self,
        reader: Subscriber,
        batch: MessageBatch,
        lag_monitor: LagMonitor,
        stopped: Callable[[], bool],
    ) -> Generator[Record, None, None]:
        self._reading, self._batch_is_current = (reader, batch), True
        due = time.monotonic() + COMMIT_SECONDS
        for record in batch.records():
            if stopped() or not self._batch_is_current:
                break
            yield record
            if self._batch_is_current:
                self._handled[record.partition] = record.offset + 1
            if time.monotonic() > due:
                self.stay_in_group()
                lag_monitor.progressed()
                due = time.monotonic() + COMMIT_SECONDS
        else:
            if self._batch_is_current:
                self._handled |= batch.positions or {}
        failure, self._failure = self._failure, None
        if failure is not None:
            raise failure
        reader.pause(())  # This resumes what `stay_in_group` has paused.
        self._commit(reader)

    def _commit(self, reader: Subscriber) -> None:
        handled, self._handled = self._handled, {}
        for _, record in self._held.values():
            if handled.get(record.partition, 0) > record.offset:
                handled[record.partition] = record.offset
        if self._group is None:
            self._start = replace(self._start, fresh={**self._start.fresh, **handled})
        elif handled and handled != self._committed:
            reader.commit_offsets(handled)
            self._committed = handled


class NewerAlert(BaseModel, strict=True):
    """The two fields that every later format of the alert keeps."""

    format_version: int = Field(gt=1)
    alert_id: str


def read_alert(record: Record) -> Alert | None:
    """Returns `None` and warns if the message is not an alert, so that it blocks nobody."""
    with suppress(ValidationError):
        return Alert.model_validate_json(record.value or b"")
    try:
        newer = NewerAlert.model_validate_json(record.value or b"")
    except ValidationError:
        log.warning("skipping the message at %s: it is not an alert", record.place)
        return None
    raise FraudstreamError(
        f"the alert at {record.place} has the newer format {newer.format_version}: upgrade "
        "fraudstream; if no newer scorer wrote it, move the group's offset in that partition to "
        f"{record.offset + 1} with kafka-consumer-groups.sh --reset-offsets"
    )
