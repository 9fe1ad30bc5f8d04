"""Tells whether a reader is stuck, whether it has caught up, and whether its topic is the same."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fraudstream.errors import FraudstreamError
from fraudstream.kafka.interface import (
    SESSION_SECONDS,
    Offsets,
    OffsetsGone,
    StartOffsets,
    TopicRecreated,
)
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.start_offsets import start_offsets

log = logging.getLogger(__name__)

REFRESH_SECONDS = 2


class LagMonitor:
    """Follows a topic's end from a thread of its own, so that the reader never waits for it.

    Both clients answer a poll with nothing, whether the topic is quiet or the cluster is gone.
    """

    def __init__(
        self, cluster: Cluster, topic: str, group: str | None, topic_id: str | None = None
    ) -> None:
        """`topic_id` is that of the topic that the reader's offsets belong to, if it has any."""
        self._cluster = cluster
        self._topic = topic
        self._group = group
        self._seen_id, self.ends = cluster.end(topic)
        self._topic_id = topic_id or self._seen_id
        self.set_target_to_end()
        self._seen_at = self._progress_at = self._asked_at = time.monotonic()
        self._problem: str | None = None
        self._closed = threading.Event()
        threading.Thread(target=self._follow, daemon=True).start()

    def set_target_to_end(self) -> None:
        """Make what the topic holds now, open transactions included, the target of `caught_up`."""
        self._target = self._cluster.offsets(self._topic, "latest", settled=False)

    def require_same_topic(self) -> None:
        """Raise `TopicRecreated` unless all that was read so far came from the expected topic.

        Both clients go on at their old offsets in a new topic of the same name, and say nothing.
        So call this after reading messages and before acting on them. It asks the cluster once.
        """
        self.start_topic_check()()

    def start_topic_check(self) -> Callable[[], None]:
        """Start `require_same_topic`, and return a function that waits for its result."""
        topic_id = self._cluster.request_topic_id(self._topic)

        def finish() -> None:
            if topic_id() != self._topic_id:
                raise TopicRecreated(f"topic {self._topic} was deleted and created again")

        return finish

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Raises `TopicRecreated` in place of `OffsetsGone`, if that is why they are gone."""
        try:
            yield
        except OffsetsGone:
            self.require_same_topic()
            raise

    def move_to_new_topic(self) -> StartOffsets:
        """After `TopicRecreated`: monitor the new topic, and return its start."""
        start = start_offsets(self._cluster, self._topic, None, "earliest")
        self._seen_id, self.ends = self._cluster.end(self._topic)
        self.set_target_to_end()
        self._topic_id = start.identity.topic_id
        self.progressed()
        log.warning(
            "topic %s was deleted and created again: reading the new topic from its start; "
            "messages of the old one that were not yet read are lost",
            self._topic,
        )
        return start

    def close(self) -> None:
        self._closed.set()

    @property
    def healthy(self) -> bool:
        """False once the reader has been stuck for longer than a rebalance takes."""
        return time.monotonic() - self._progress_at < 3 * SESSION_SECONDS

    def progressed(self) -> None:
        self._progress_at = time.monotonic()
        if self._problem is not None:
            self._problem = None
            log.info("reading topic %s again", self._topic)

    def no_progress(self, positions: Offsets | None) -> None:
        """Note a poll that moved nothing. Raises if there has been no progress for too long."""
        if self._seen_id != self._topic_id:
            self.require_same_topic()
        at_the_end = positions is not None and not any(self.lag(positions).values())
        if at_the_end and self._seen_at > self._progress_at:
            self.progressed()
        self._check()

    def failed(self, error: FraudstreamError) -> None:
        """Note a failure that will be tried again. Raises if that has gone on for too long."""
        self._report(error)
        self._check()

    def lag(self, positions: Offsets) -> dict[int, int]:
        ends = self.ends
        return {p: max(0, ends.get(p, 0) - at) for p, at in positions.items()}

    def caught_up(self, positions: Offsets | None) -> bool:
        """Whether the target is reached, by this reader or by the rest of its group."""
        if positions is None:
            return False
        ahead = {p: end for p, end in self._target.items() if positions.get(p, 0) < end}
        if not ahead or ahead.keys() & positions.keys() or self._group is None:
            return not ahead
        if time.monotonic() - self._asked_at < 0.5:
            return False
        self._asked_at = time.monotonic()
        committed = self._cluster.committed(self._topic, self._group)
        return all(committed.get(partition, 0) >= end for partition, end in ahead.items())

    def _check(self) -> None:
        settings = self._cluster.settings
        # Progress on a quiet topic is only seen when the ends are refreshed.
        if time.monotonic() - self._progress_at > settings.give_up_after + 2 * REFRESH_SECONDS:
            raise FraudstreamError(
                f"gave up on topic {self._topic} at {settings.bootstrap} after "
                f"{settings.give_up_after:g} s without progress (--give-up-after): "
                f"{self._problem or 'its messages do not arrive'}"
            )

    def _report(self, error: FraudstreamError) -> None:
        if str(error) != self._problem:
            self._problem = str(error)
            log.warning("%s; trying again", error)

    def _follow(self) -> None:
        while not self._closed.wait(REFRESH_SECONDS):
            try:
                self._seen_id, self.ends = self._cluster.end(self._topic)
                self._seen_at = time.monotonic()
            except Exception as error:
                if not self._closed.is_set():
                    self._report(FraudstreamError(error))
