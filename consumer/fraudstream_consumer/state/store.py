"""What a scorer keeps from one batch to the next. For a model without history, that is nothing."""

from datetime import UTC, datetime

from fraudstream.kafka.interface import (
    STALL_SECONDS,
    MessageBatch,
    Offsets,
    StartOffsets,
    TransactionalProcessor,
)
from fraudstream.messages.record import Outgoing
from fraudstream_consumer.dead_letters.retry_headers import RetryFilter
from fraudstream_consumer.processing import MessagePipeline, MessageResult

POLL_SECONDS = 0.2

Scored = tuple[MessageBatch, MessageResult]


class StateStore:
    keeps_history = False
    stall_seconds = STALL_SECONDS
    """How long `poll` and `score` may take before the group drops this scorer."""

    def __init__(self, retry_filter: RetryFilter) -> None:
        self._retry_filter = retry_filter

    def adjust_start(self, start: StartOffsets) -> StartOffsets:
        """Where to read from, in order to score from `start`."""
        return start

    def poll(
        self, processor: TransactionalProcessor, pipeline: MessagePipeline, limit: int
    ) -> MessageBatch:
        """The next messages. Each batch must be given to `score`."""
        return processor.poll(limit, POLL_SECONDS)

    def score(self, batch: MessageBatch, pipeline: MessagePipeline) -> Scored:
        """Score the batch. If it held retries for other groups, score it again without them."""
        result = pipeline.process(batch, datetime.now(UTC))
        if self._retry_filter.is_needed(batch, result):
            batch = self._retry_filter.apply(batch)
            result = pipeline.process(batch, datetime.now(UTC))
        return batch, result

    def refused_outcomes(self, batch: MessageBatch) -> Scored | None:
        """Some outcomes that must become dead letters, with the offsets of the scored `batch`."""
        return None

    def refusal(self, pipeline: MessagePipeline) -> str | None:
        """Why this pipeline cannot go on from the state. It completes a sentence about a model."""
        if pipeline.model_plan is None:
            return None
        return "needs other history than this group keeps: start it under a new --group"

    def changes(self, positions: Offsets) -> list[Outgoing]:
        """What must be committed with these offsets."""
        return []

    def reset(self) -> None:
        """Drop what is not committed, because reading starts again at the committed offsets."""

    def close(self) -> None:
        pass
