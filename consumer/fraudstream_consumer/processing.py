"""Turns polled messages into scores, alerts and faults."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fraudstream.batch.batch import Batch, Floats
from fraudstream.batch.faults import Fault
from fraudstream.codecs.decoding import Decoder, NewSchemas
from fraudstream.features.history.batches import Transactions
from fraudstream.features.inputs import Inputs
from fraudstream.kafka.interface import MessageBatch
from fraudstream.messages.alert import Alert
from fraudstream.messages.statistics import ScoredRun
from fraudstream.model.scoring import OnnxModel
from fraudstream.pipeline.alerts import build_alerts
from fraudstream.pipeline.pipeline import NO_SCORE, Pipeline
from fraudstream_consumer.telemetry.coverage import RunDescriber

if TYPE_CHECKING:
    from fraudstream.features.history.store import FeatureStore
    from fraudstream.mapping.mapping import FieldMapping


@dataclass(frozen=True)
class MessageResult:
    """Each message was scored, refused or filtered. `faults` goes by index, in order."""

    inputs: Inputs
    scores: Floats
    alerts: list[Alert]
    faults: dict[int, Fault]
    mismatches: list[int] = field(default_factory=list, kw_only=True)
    """The scored messages that have none of the optional columns that are usually present."""
    alerted: list[int] = field(default_factory=list, kw_only=True)
    """For each alert, the index of its message."""
    filtered: list[int] = field(default_factory=list, kw_only=True)
    """The other events, which the mapping's filter skipped."""
    runs: list[ScoredRun] = field(default_factory=list, kw_only=True)

    @property
    def scored(self) -> int:
        return len(self.scores)


class MessagePipeline:
    """Decodes messages, runs the pipeline and builds the alerts. It uses no Kafka and no clock."""

    def __init__(
        self,
        model: OnnxModel,
        new_schemas: NewSchemas = tuple,
        store: "FeatureStore | None" = None,
        *,
        mapping: "FieldMapping | None" = None,
    ) -> None:
        """A model with history needs the `store`, and adds the transactions to it."""
        card = self.card = model.card
        self._pipeline = Pipeline(model)
        self._runs = RunDescriber(model)
        self._store = store
        self._decoder = Decoder(
            card.features,
            card.roles,
            history=card.history is not None,
            new_schemas=new_schemas,
            mapping=mapping,
        )

    def add_to_history(self, messages: MessageBatch) -> None:
        """Add the transactions to the history, and score nothing."""
        self._history(messages, self._decoder.decode(messages.values).batch)

    def faults(self, messages: MessageBatch) -> dict[int, Fault]:
        """The messages that this model cannot decode, by index."""
        return self._decoder.decode(messages.values).faults

    def process(self, messages: MessageBatch, now: datetime) -> MessageResult:
        if not messages.values:
            return MessageResult(np.empty((0, 0), np.float32), np.empty(0), [], {})
        batch, faults, mismatches = self._decoder.decode(messages.values)
        history = partial(self._history, messages) if self.card.history else None
        result = self._pipeline.run(batch, history)
        alerts = build_alerts(self._pipeline, result, messages.record, now)
        inputs, scores = result.inputs, result.scores
        if len(unscored := result.unscored):
            faults |= dict.fromkeys(batch.positions[unscored].tolist(), NO_SCORE)
            inputs, scores = np.delete(inputs, unscored, axis=0), np.delete(scores, unscored)
        faults = dict(sorted(faults.items()))
        alerted = batch.positions[result.alerts].tolist()
        filtered = []
        if len(scores) + len(faults) < (count := len(messages.values)):
            filtered = np.delete(np.arange(count), [*batch.positions.tolist(), *faults]).tolist()
        return MessageResult(
            inputs,
            scores,
            alerts,
            faults,
            mismatches=mismatches,
            alerted=alerted,
            filtered=filtered,
            runs=self._runs.describe(result),
        )

    def _history(self, messages: MessageBatch, batch: Batch) -> Inputs:
        assert self._store is not None
        partitions = np.fromiter(messages.partitions(), np.intp, len(messages.values))
        return self._store.features(Transactions.of(batch, partitions[batch.positions]))
