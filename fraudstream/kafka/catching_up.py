"""Reads partitions up to given ends, for a caller that cannot go on without them."""

import time
from collections.abc import Iterator

from fraudstream.kafka.interface import (
    TRANSACTION_SECONDS,
    Follower,
    MessageBatch,
    Offsets,
    RetriableError,
)

BATCH_LIMIT = 10_000
PATIENCE_SECONDS = 3 * TRANSACTION_SECONDS
"""A dead writer's transaction must expire before what follows it can be read."""


def catch_up(
    follower: Follower, topic: str, positions: Offsets, ends: Offsets
) -> Iterator[MessageBatch]:
    """Reads from `positions`. Raises `RetriableError` if it gets no further."""
    moved_at = time.monotonic()
    while any(positions.get(partition, 0) < end for partition, end in ends.items()):
        batch = follower.poll(BATCH_LIMIT, 0.01)
        if batch.positions is not None and batch.positions != positions:
            positions = batch.positions
            yield batch
            moved_at = time.monotonic()
        elif time.monotonic() - moved_at > PATIENCE_SECONDS:
            raise RetriableError(f"the end of topic {topic} does not arrive")
