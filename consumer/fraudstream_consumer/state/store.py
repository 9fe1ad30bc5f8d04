"""What a scorer keeps from one batch to the next. For a model without history, that is nothing."""

from typing import TYPE_CHECKING

from fraudstream.kafka.interface import STALL_SECONDS, MessageBatch, Offsets, StartOffsets
from fraudstream.messages.record import Outgoing
from fraudstream_consumer.processing import MessagePipeline

if TYPE_CHECKING:
    from fraudstream.features.history.store import FeatureStore


class StateStore:
    feature_store: "FeatureStore | None" = None
    stall_seconds = STALL_SECONDS
    """How long `prepare` may take before the group drops this scorer."""

    def adjust_start(self, start: StartOffsets) -> StartOffsets:
        """Where to read from, in order to score from `start`."""
        return start

    def prepare(self, batch: MessageBatch, pipeline: MessagePipeline) -> MessageBatch:
        """Load what the batch's scores depend on, and return the messages to score."""
        return batch

    def changes(self, positions: Offsets) -> list[Outgoing]:
        """What must be committed with these offsets."""
        return []

    def reset(self) -> None:
        """Drop what is not committed, because reading starts again at the committed offsets."""

    def close(self) -> None:
        pass
