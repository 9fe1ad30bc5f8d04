"""What a batch of messages comes to: alerts and dead letters. It touches no Kafka and no clock."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fraudstream.alert import Alert
from fraudstream.history.batches import Transactions
from fraudstream.kafka.interface import Batch
from fraudstream.model import Model
from fraudstream.reasons import evidence, explain
from fraudstream.wire.decoding import Decoded, Decoder, NewSchemas
from fraudstream.wire.faults import Fault
from fraudstream_consumer.alerting import build_alert

if TYPE_CHECKING:
    from fraudstream.history.ledger import Ledger

BATCH_LIMIT = 20_000
EXPLAINED_VALUES = 1 << 27
"""A batch is so small that a wide model explains it in seconds, even if every row alerts."""

NO_SCORE = Fault("no-score", "the values are so extreme that the model gives no finite score")


@dataclass(frozen=True)
class Judgement:
    """`faults` go by index in the batch, in order. Every other message was scored."""

    inputs: NDArray[np.float32]
    scores: NDArray[np.float64]
    alerts: list[Alert]
    faults: dict[int, Fault]
    strangers: list[int] = field(default_factory=list, kw_only=True)
    """Messages that were scored, but name none of the optional columns that are usually there."""
    alerted: list[int] = field(default_factory=list, kw_only=True)
    """For each alert, the index of its message in the batch."""

    @property
    def scored(self) -> int:
        return len(self.scores)


class Judge:
    def __init__(
        self, model: Model, new_schemas: NewSchemas = tuple, ledger: "Ledger | None" = None
    ) -> None:
        """A model with history needs the `ledger`, and adds to it what it judges."""
        self._model = model
        self._ledger = ledger
        card = self.card = model.card
        self._decoder = Decoder(card.features, new_schemas, card.roles if card.history else None)
        amount = card.roles.amount
        self._amount = card.inputs.index(amount) if amount in card.inputs else None
        self.batch_limit = min(
            BATCH_LIMIT, 1 + EXPLAINED_VALUES // (len(card.input_widths) * len(card.inputs))
        )

    def remember(self, batch: Batch) -> None:
        """Add to the history, and score nothing."""
        self._history(batch, self._decoder.decode(batch.values))

    def unreadable(self, batch: Batch) -> dict[int, Fault]:
        return self._decoder.decode(batch.values).faults

    def judge(self, batch: Batch, now: datetime) -> Judgement:
        if not batch.values:
            return Judgement(np.empty((0, 0), np.float32), np.empty(0), [], {})
        model = self._model
        decoded = self._decoder.decode(batch.values)
        inputs, indexes = decoded.inputs, decoded.indexes
        if model.card.history is not None:
            inputs = np.hstack([inputs, self._history(batch, decoded)])
        amounts = None if self._amount is None else inputs[:, self._amount].astype(np.float64)
        verdicts = model.assess(inputs, amounts)
        sound = np.isfinite(verdicts.scores)
        faults = decoded.faults | dict.fromkeys(indexes[~sound].tolist(), NO_SCORE)
        rows = np.flatnonzero(verdicts.alerts & sound)
        records = map(batch.record, indexes[rows])
        values = evidence(model.card, decoded.columns.take(rows), inputs[rows]) if len(rows) else []
        alerts = [
            build_alert(
                model.card,
                record,
                self._decoder.as_json(record.value or b""),
                transaction=transaction,
                score=verdicts.scores[row],
                threshold=verdicts.thresholds[row],
                reasons=reasons,
                now=now,
            )
            for row, record, transaction, reasons in zip(
                rows, records, values, explain(model, inputs[rows], values), strict=True
            )
        ]
        kept = slice(None) if sound.all() else sound
        return Judgement(
            inputs[kept],
            verdicts.scores[kept],
            alerts,
            dict(sorted(faults.items())),
            strangers=decoded.strangers,
            alerted=indexes[rows].tolist(),
        )

    def _history(self, batch: Batch, decoded: Decoded) -> NDArray[np.float32]:
        events = decoded.columns.events
        assert self._ledger is not None and events is not None
        partitions = np.fromiter(batch.partitions(), np.intp, len(batch.values))
        return self._ledger.features(Transactions.of(events, partitions[decoded.indexes]))
