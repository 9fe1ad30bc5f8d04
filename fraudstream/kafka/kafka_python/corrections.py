"""kafka-python's clients with some corrections. Only this module uses that client's internals."""

from concurrent.futures import Future, wait
from typing import Any

from kafka import KafkaConsumer, KafkaProducer, errors

from fraudstream.deadline import in_background
from fraudstream.kafka.session_timeout import longer_session_timeout
from fraudstream.kafka.sizes import POLL_BYTES, POLL_STEP

Records = dict[Any, list[Any]]
"""Messages by partition."""


class JoinNeeded(Exception):
    """Ends the client's own poll at the point where it would join the group."""


def never_create_topics(metadata: Any) -> None:
    """The clients accept `allow_auto_create_topics=False`, but do not pass it on to their metadata
    requests. Those would bring a deleted topic back, with the broker's default settings.
    """
    metadata.config["allow_auto_create_topics"] = False


class Producer(KafkaProducer):  # type: ignore[misc]
    def __init__(self, **config: Any) -> None:
        super().__init__(**config)
        never_create_topics(self._metadata)


class Consumer(KafkaConsumer):  # type: ignore[misc]
    """Joins its group in the background, and limits the bytes that one poll returns.

    The client's own join only works if it ends during a poll. If it ends between two polls, the
    client drops the assignment. It then joins again, which makes the whole group rebalance again,
    or it never joins again. On a busy machine this can repeat without end.
    """

    def __init__(self, **config: Any) -> None:
        super().__init__(**config)
        never_create_topics(self._cluster)
        self._joining: Future[None] | None = None
        self._client_join = self._coordinator.ensure_active_group
        self._coordinator.ensure_active_group = self._signal_join
        self._client_take = self._fetcher.fetched_records
        self._fetcher.fetched_records = self._take

    @property
    def is_joining(self) -> bool:
        """While this is true, the assigned partitions can change at any moment."""
        return self._joining is not None

    def poll(self, timeout_ms: int, max_records: int) -> Records:
        """Returns no messages while a join is in progress, or when it has just ended."""
        if self._joining is None:
            try:
                fetched: Records = super().poll(timeout_ms, max_records)
                return fetched
            except JoinNeeded:
                self._joining = in_background(self._join)
        if wait([self._joining], timeout_ms / 1000).done:
            ended, self._joining = self._joining, None
            ended.result()
        return {}

    def _signal_join(self, timeout_ms: int | None = None) -> None:
        raise JoinNeeded

    def _join(self) -> None:
        """Waits for as long as the group needs. Closing the consumer ends the wait."""
        config = self._coordinator.config
        # Without this, a join that was caused by new partitions is not repeated if it fails.
        self._coordinator.request_rejoin()
        while True:
            try:
                self._client_join(timeout_ms=None)
                return
            except errors.InvalidSessionTimeoutError:
                refused = config["session_timeout_ms"] // 1000
                config["session_timeout_ms"] = longer_session_timeout(refused) * 1000

    def _take(self, max_records: int, update_offsets: bool) -> tuple[Records, bool]:
        """Take fetched messages in steps. The client decompresses only those that are taken."""
        taken: Records = {}
        size = 0
        while True:
            wanted = min(POLL_STEP, max_records)
            step, more_fetched = self._client_take(wanted, update_offsets)
            for partition, messages in step.items():
                taken.setdefault(partition, []).extend(messages)
                size += sum([message.serialized_value_size for message in messages])
            count = sum(map(len, step.values()))
            max_records -= count
            if count < wanted or not max_records or size >= POLL_BYTES:
                return taken, more_fetched
