"""Turns polled messages into scores, alerts and faults."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING

import numpy as np

from fraudstream.batch.batch import Batch, Floats, is_missing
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
from fraudstream_consumer.telemetry.rule_counts import BatchRuleCounts, RuleCounter

if TYPE_CHECKING:
    from fraudstream.features.plan import WindowPlan
    from fraudstream.features.store import FeatureStore
    from fraudstream.features.values import WindowValues
    from fraudstream.mapping.mapping import FieldMapping
    from fraudstream.pipeline.rules.file import RulesFile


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
    held_back: int = field(default=0, kw_only=True)
    """How many of those did not alert, only because their threshold was higher than usual."""
    mismatches: list[int] = field(default_factory=list, kw_only=True)
    """The scored messages that have none of the optional columns that are usually present."""
    alerted: list[int] = field(default_factory=list, kw_only=True)
    """For each alert, the index of its message."""
    filtered: list[int] = field(default_factory=list, kw_only=True)
    """The other events, which the mapping's filter skipped."""
    runs: list[ScoredRun] = field(default_factory=list, kw_only=True)
    transactions: Batch | None = field(default=None, kw_only=True)
    """The scored transactions, with a row for each of `scores`."""
    windows: "WindowValues | None" = field(default=None, kw_only=True)
    """The windows of those transactions."""
    rules: BatchRuleCounts | None = field(default=None, kw_only=True)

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
        rules: "RulesFile | None" = None,
    ) -> None:
        """Raises `FraudstreamError` if a rule is wrong."""
        card = self.card = model.card
        self._pipeline = Pipeline(model, rules)
        self.model, self.model_plan, self.rules = (
            model,
            self._pipeline.model_plan,
            self._pipeline.rules,
        )
        self._rule_counter = RuleCounter(self.rules) if self.rules else None
        self.rules_in_use = self._rule_counter.in_use if self._rule_counter else None
        self._runs = RunDescriber(model)
        self._decoder = Decoder(
            card.fields,
            card.roles,
            history=card.history is not None,
            extra=self._pipeline.rule_fields,
            needs_time=self.window_plan is not None,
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

    def require_rule_fields(
        self, values: Sequence[bytes | None], fewest: int, excused: Collection[str]
    ) -> None:
        """Raise `FraudstreamError` if none of the messages has a field that a rule expects.

        Fewer than `fewest` transactions prove nothing.
        """
        if self.rules is None or len(values) < fewest:
            return
        if len(batch := self._decoder.decode(values).batch) >= fewest:
            found = [name for name in self.rules.fields if not is_missing(batch.field(name)).all()]
            source = f"the last {len(batch):,} transactions with a value that it can read"
            self.rules.require_fields([*found, *excused], source, self._decoder.field_names(values))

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
        counter, decided = self._rule_counter, result.decisions.rules
        if len(unscored):
            kept = ~np.isnan(result.scores)
            scored, windows = batch[kept], windows and windows[kept]
        else:
            scored = batch
        return MessageResult(
            inputs,
            scores,
            alerts,
            faults,
            repeats=int(result.repeats.sum()),
            incomplete=int(result.incomplete.sum()),
            held_back=int(result.decisions.held_back.sum()),
            mismatches=mismatches,
            alerted=alerted,
            filtered=filtered,
            rules=counter.count(batch, decided) if counter and decided else None,
            runs=self._runs.describe(result),
            transactions=scored,
            windows=windows,
        )
