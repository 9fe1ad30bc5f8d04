"""Decides, between batches, whether a new model or new rules take over."""

import logging
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from fraudstream.errors import FraudstreamError
from fraudstream.kafka.interface import MessageBatch
from fraudstream.messages.rules import RulesInUse
from fraudstream.model.card import ModelCard
from fraudstream.model.scoring import OnnxModel
from fraudstream_consumer.processing import MessagePipeline
from fraudstream_consumer.reloading.file_watcher import CandidateFile, FileWatcher

if TYPE_CHECKING:
    from fraudstream.pipeline.rules.file import RulesFile

log = logging.getLogger(__name__)

RECENT_MESSAGES = 1000
"""A field that new rules read must have a value in one of this many latest messages."""
FEWEST_RECENT_MESSAGES = 20
"""With fewer messages, the rules are accepted, and a feed check looks for the field instead."""


class Reloader:
    """Accepts a new file only if it can read all the latest messages that the old one can read."""

    def __init__(
        self,
        pipeline: MessagePipeline,
        model_watcher: FileWatcher[OnnxModel] | None,
        rules_watcher: "FileWatcher[RulesFile] | None",
        make_pipeline: "Callable[[OnnxModel, RulesFile | None], MessagePipeline]",
        state_refusal: Callable[[MessagePipeline], str | None],
    ) -> None:
        """`state_refusal` says why a model cannot go on from the scorer's state."""
        self.pipeline = pipeline
        self._model_watcher, self._rules_watcher = model_watcher, rules_watcher
        self._make_pipeline, self._state_refusal = make_pipeline, state_refusal
        self._pending: CandidateFile[OnnxModel] | None = None
        self._latest: MessageBatch | None = None
        self._recent: deque[bytes | None] = deque(maxlen=RECENT_MESSAGES)

    @property
    def refused(self) -> str | None:
        """Why the model file is not in use, if it was refused."""
        return self._model_watcher.accepted.refused if self._model_watcher else None

    @property
    def rules_in_use(self) -> RulesInUse | None:
        in_use, watcher = self.pipeline.rules_in_use, self._rules_watcher
        return in_use and replace(in_use, refused=watcher.accepted.refused if watcher else None)

    def pipeline_for(self, batch: MessageBatch) -> MessagePipeline:
        if batch.values:
            self._latest = batch
        if self._model_watcher is not None:
            self._pending = self._model_watcher.take() or self._pending
            if self._pending is not None:
                self._consider_model(self._pending, self._model_watcher)
        if self._rules_watcher is not None:
            self._recent.extend(batch.values[-RECENT_MESSAGES:])
            if candidate := self._rules_watcher.take():
                self._consider_rules(candidate, self._rules_watcher)
        return self.pipeline

    def _consider_model(
        self, candidate: CandidateFile[OnnxModel], watcher: FileWatcher[OnnxModel]
    ) -> None:
        old, new, rules = self.pipeline.card, candidate.loaded.card, self.pipeline.rules
        if new.version == old.version:
            self._pending = None
            watcher.accept(candidate)
            return
        try:
            pipeline = self._make_pipeline(candidate.loaded, rules.file if rules else None)
        except FraudstreamError as error:
            self._pending = None
            watcher.refuse(candidate.stamp, f"with {new.name} {new.version}: {error}")
            return
        problem = self._state_refusal(pipeline)
        has_new_columns = not set(new.fields.inputs) <= set(old.fields.inputs)
        if not problem and self._latest is None and has_new_columns:
            return  # Wait for messages, which show whether the feed has the new columns.
        self._pending = None
        if problem := problem or self._decoding_problem(pipeline):
            watcher.refuse(candidate.stamp, f"{new.name} {new.version} {problem}")
            return
        watcher.accept(candidate)
        self.pipeline = pipeline
        log.info("changed from %s %s to %s", old.name, old.version, describe_model(new))

    def _consider_rules(
        self, candidate: "CandidateFile[RulesFile]", watcher: "FileWatcher[RulesFile]"
    ) -> None:
        old, new = self.pipeline.rules, candidate.loaded
        assert old is not None
        if new.version == old.version:
            watcher.accept(candidate)
            return
        try:
            pipeline = self._make_pipeline(self.pipeline.model, new)
            # A field that the old rules lack too must not hold up an urgent change.
            pipeline.require_rule_fields(
                list(self._recent), FEWEST_RECENT_MESSAGES, old.expected_fields
            )
        except FraudstreamError as error:
            watcher.refuse(candidate.stamp, str(error))
            return
        if problem := self._decoding_problem(pipeline):
            watcher.refuse(candidate.stamp, f"with its windows, the scorer {problem}")
            return
        watcher.accept(candidate)
        self.pipeline = pipeline
        log.info("changed from rules version %s to %s", old.version, describe_rules(new))

    def _decoding_problem(self, pipeline: MessagePipeline) -> str | None:
        if (batch := self._latest) is not None:
            old_faults = self.pipeline.faults(batch)
            for index, fault in pipeline.faults(batch).items():
                if index not in old_faults:
                    return f"cannot score {batch.record(index).place} ({fault.detail})"
        return None


def describe_model(card: ModelCard) -> str:
    cost = card.review_cost
    rule = f"threshold {card.threshold:.4g}" if cost is None else f"review cost {cost:g}"
    return f"{card.name} {card.version} ({rule})"


def describe_rules(rules: "RulesFile") -> str:
    values = sum(map(len, rules.lists.values()))
    return (
        f"version {rules.version} (rules: {len(rules.toml.content.rule)}, list values: {values:,})"
    )
