"""Keeps a retried message for the group that refused it.

A retried message goes back to its source topic, which every group reads. A header names the group
that it is for, and the other groups skip it: they have already dealt with the original.
"""

from itertools import chain
from operator import itemgetter

from fraudstream.kafka.interface import MessageBatch
from fraudstream.messages.dead_letter import DeadLetterHeaders
from fraudstream.messages.record import Headers
from fraudstream_consumer.processing import MessageResult

GROUP = "fraudstream-retry-group"
DEAD_LETTER_TOPIC = "fraudstream-retry-dead-letter-topic"
UNSCORED = ("fraudstream-retry-unscored", b"1")
"""Marks a transaction that got no score. It is in the history, but has not had its alert."""


def retry_header(headers: DeadLetterHeaders, dead_letter_topic: str) -> tuple[str, bytes]:
    """A letter of version 0.1.0 names no group, so it is for all that use its topic."""
    if headers.group is None:
        return DEAD_LETTER_TOPIC, dead_letter_topic.encode()
    return GROUP, headers.group.encode()


class RetryFilter:
    """Takes the messages that were retried for other groups out of a batch."""

    def __init__(self, group: str, dead_letter_topic: str) -> None:
        self._own = {GROUP: group.encode(), DEAD_LETTER_TOPIC: dead_letter_topic.encode()}

    def apply(self, batch: MessageBatch) -> MessageBatch:
        """Reads the headers of every message, which takes time if many of them have some."""
        headers = batch.headers()
        names = map(itemgetter(0), chain.from_iterable(filter(None, headers)))
        if self._own.keys().isdisjoint(names):
            return batch
        return batch.only(
            [at for at, each in enumerate(headers) if not self._for_others(each or ())]
        )

    def is_needed(self, batch: MessageBatch, result: MessageResult) -> bool:
        """Whether a batch that was scored without `apply` has to be filtered and scored again.

        It reads only the messages that would publish something, and the batch's first and last.
        Any other that it misses raises no alert, and only adds to the counts in the statistics.
        """
        ends = (0, len(batch.values) - 1) if batch.values else ()
        indexes = (*ends, *result.alerted, *result.faults)
        return any(self._for_others(batch.record(index).headers) for index in indexes)

    def _for_others(self, headers: Headers) -> bool:
        return any(self._own.get(name, value) != value for name, value in headers)
