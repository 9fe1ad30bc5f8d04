"""Turns polled messages into scores, alerts and faults."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING

import numpy as np

from fraudstream.batch.batch import Batch, Floats
from fraudstream.batch.faults import Fault
from fraudstream.codecs.decoding import DecodedMessages, Decoder, NewSchemas
from fraudstream.codecs.registry_reader import FindSchema, RegistryReader
from fraudstream.features.inputs import Inputs
from fraudstream.kafka.interface import MessageBatch
from fraudstream.messages.alert import Alert
from fraudstream.messages.statistics import ScoredRun
from fraudstream.model.scoring import OnnxModel
from fraudstream.pipeline.alerts import build_alerts
from fraudstream.pipeline.pipeline import NO_SCORE, Pipeline
from fraudstream_consumer.telemetry.coverage import RunDescriber

if TYPE_CHECKING:
    from fraudstream.features.plan import WindowPlan
    from fraudstream.features.store import FeatureStore
    from fraudstream.features.values import WindowValues
    from fraudstream.mapping.mapping import FieldMapping


@dataclass(frozen=True)
class MessageResult:
    """Each message was scored, refused or filtered. `faults` goes by index, in order."""

    inputs: Inputs
    scores: Floats
    alerts: list[Alert]
    faults: dict[int, Fault]
    repeats: int = field(default=0, kw_only=True)
    """How many of the scored transactions had been sent before. They raise no alert."""
    incomplete: int = field(default=0, kw_only=True)
    """How many were scored while their windows were still filling."""
    mismatches: list[int] = field(default_factory=list, kw_only=True)
    """The scored messages that have none of the optional columns that are usually present."""
    alerted: list[int] = field(default_factory=list, kw_only=True)
    """For each alert, the index of its message."""
    filtered: list[int] = field(default_factory=list, kw_only=True)
    """The other events, which the mapping's filter skipped."""
    runs: list[ScoredRun] = field(default_factory=list, kw_only=True)
    transactions: Batch | None = field(default=None, kw_only=True)
    """The scored transactions, with a row for each of `scores`."""

    @property
    def scored(self) -> int:
        return len(self.scores)

    @classmethod
    def empty(cls) -> "MessageResult":
        return cls(np.empty((0, 0), np.float32), np.empty(0), [], {})


class MessagePipeline:
    """Decodes messages, runs the pipeline and builds the alerts. It uses no Kafka and no clock."""

    def __init__(
        self,
        model: OnnxModel,
        new_schemas: NewSchemas = tuple,
        *,
        mapping: "FieldMapping | None" = None,
        find_schema: FindSchema | None = None,
    ) -> None:
        card = self.card = model.card
        self._pipeline = Pipeline(model)
        self._runs = RunDescriber(model)
        self._decoder = Decoder(
            card.fields,
            card.roles,
            history=card.history is not None,
            new_schemas=new_schemas,
            formats=[RegistryReader(find_schema)],
            mapping=mapping,
        )

    @property
    def window_plan(self) -> "WindowPlan | None":
        return self._pipeline.window_plan

    def new_store(self) -> "FeatureStore":
        return self._pipeline.new_store()

    def decode(self, messages: MessageBatch) -> DecodedMessages:
        return self._decoder.decode(messages.values)

    def faults(self, messages: MessageBatch) -> dict[int, Fault]:
        """The messages that this model cannot decode, by index."""
        return self._decoder.decode(messages.values).faults

    def process(self, messages: MessageBatch, now: datetime) -> MessageResult:
        """Decode and score, for a pipeline without a `window_plan`."""
        if not messages.values:
            return MessageResult.empty()
        return self.score(messages, self.decode(messages), now)

    def score(
        self,
        messages: MessageBatch,
        decoded: DecodedMessages,
        now: datetime,
        windows: "WindowValues | None" = None,
    ) -> MessageResult:
        """With a `window_plan`, it needs the `windows` of the decoded transactions."""
        batch, faults, mismatches = decoded
        if not len(batch):
            filtered = [at for at in range(len(messages.values)) if at not in faults]
            faults = dict(sorted(faults.items()))
            return replace(MessageResult.empty(), faults=faults, filtered=filtered)
        result = self._pipeline.run(batch, windows)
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
            repeats=int(result.repeats.sum()),
            incomplete=int(result.incomplete.sum()),
            mismatches=mismatches,
            alerted=alerted,
            filtered=filtered,
            runs=self._runs.describe(result),
            transactions=batch[~np.isnan(result.scores)] if len(unscored) else batch,
        )
