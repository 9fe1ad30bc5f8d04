"""What a scorer keeps from one batch to the next. For a model without history, that is nothing."""

from typing import TYPE_CHECKING

from fraudstream.kafka.interface import STALL_SECONDS, MessageBatch, Offsets, StartOffsets
from fraudstream.messages.record import Outgoing
from fraudstream_consumer.processing import MessagePipeline

if TYPE_CHECKING:
    from fraudstream.features.history.store import FeatureStore


class StateStore:
    ledger: "FeatureStore | None" = None
    stall_seconds = STALL_SECONDS
    """How long `prepare` may take before the group gives this scorer up."""

    def begin_at(self, placement: StartOffsets) -> StartOffsets:
        """Where to read from, in order to score from `placement`."""
        return placement

    def prepare(self, batch: MessageBatch, judge: MessagePipeline) -> MessageBatch:
        """Get all that the batch's scores depend on. Gives the messages that are to be scored."""
        return batch

    def changes(self, positions: Offsets) -> list[Outgoing]:
        """What must be committed with these offsets."""
        return []

    def forget(self) -> None:
        """Reading will begin again at the committed offsets."""

    def close(self) -> None:
        pass
