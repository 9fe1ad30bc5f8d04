"""Decides, between batches, whether a new model takes over."""

import logging
from collections.abc import Callable

from fraudstream.kafka.interface import MessageBatch
from fraudstream.model.card import ModelCard
from fraudstream.model.scoring import OnnxModel
from fraudstream_consumer.processing import MessagePipeline
from fraudstream_consumer.reloading.file_watcher import Candidate, FileWatcher

log = logging.getLogger(__name__)


class ModelReloader:
    """Accepts a new model only if it can read all the latest messages that the old one can read."""

    def __init__(
        self,
        model: OnnxModel,
        file_watcher: FileWatcher | None,
        make_pipeline: Callable[[OnnxModel], MessagePipeline],
        state_refusal: Callable[[MessagePipeline], str | None],
    ) -> None:
        """`state_refusal` says why a pipeline cannot go on from the scorer's state."""
        self._state_refusal = state_refusal
        self._file_watcher = file_watcher
        self._make_pipeline = make_pipeline
        self._pending: tuple[Candidate, MessagePipeline] | None = None
        self._latest: MessageBatch | None = None
        self.pipeline = make_pipeline(model)

    @property
    def refused(self) -> str | None:
        """Why the model file is not in use, if it was refused."""
        return self._file_watcher.accepted.refused if self._file_watcher else None

    def pipeline_for(self, batch: MessageBatch) -> MessagePipeline:
        if (watcher := self._file_watcher) is not None:
            if batch.values:
                self._latest = batch
            if candidate := watcher.take():
                if candidate.model.card.version == self.pipeline.card.version:
                    self._pending = None
                    watcher.accept(candidate)
                else:
                    self._pending = candidate, self._make_pipeline(candidate.model)
            if self._pending is not None:
                self._decide(*self._pending, watcher)
        return self.pipeline

    def _decide(
        self, candidate: Candidate, pipeline: MessagePipeline, watcher: FileWatcher
    ) -> None:
        old, new = self.pipeline.card, pipeline.card
        problem = self._state_refusal(pipeline)
        if (
            not problem
            and self._latest is None
            and not set(new.fields.inputs) <= set(old.fields.inputs)
        ):
            return  # Wait for messages, which show whether the feed has the new columns.
        problem = problem or self._decoding_problem(pipeline)
        self._pending = None
        if problem:
            watcher.refuse(candidate.stamp, f"{new.name} {new.version} {problem}")
        else:
            watcher.accept(candidate)
            self.pipeline = pipeline
            log.info("changed from %s %s to %s", old.name, old.version, describe_model(new))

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
