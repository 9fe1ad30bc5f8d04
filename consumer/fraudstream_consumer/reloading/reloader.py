"""Decides, between batches, whether a new model takes over."""

import logging
from collections.abc import Callable

from fraudstream.kafka.interface import MessageBatch
from fraudstream.model.card import ModelCard
from fraudstream.model.scoring import OnnxModel
from fraudstream_consumer.processing import MessagePipeline
from fraudstream_consumer.reloading.file_watcher import FileWatcher, Offer

log = logging.getLogger(__name__)

OTHER_HISTORY = "needs other history than this group keeps: start it under a new --group"


class ModelReloader:
    """A new model must read every one of the latest messages that the old one reads."""

    def __init__(
        self,
        model: OnnxModel,
        replacements: FileWatcher | None,
        make_judge: Callable[[OnnxModel], MessagePipeline],
    ) -> None:
        self._replacements = replacements
        self._make_judge = make_judge
        self._heir: tuple[Offer, MessagePipeline] | None = None
        self._latest: MessageBatch | None = None
        self.judge = make_judge(model)

    @property
    def refused(self) -> str | None:
        return self._replacements.accepted.refused if self._replacements else None

    def judge_for(self, batch: MessageBatch) -> MessagePipeline:
        if self._replacements is not None:
            if batch.values:
                self._latest = batch
            if offer := self._replacements.take():
                if offer.model.card.version == self.judge.card.version:
                    self._heir = None
                    self._replacements.accept(offer)
                else:
                    self._heir = offer, self._make_judge(offer.model)
            if self._heir is not None:
                self._consider(*self._heir, self._replacements)
        return self.judge

    def _consider(self, offer: Offer, heir: MessagePipeline, replacements: FileWatcher) -> None:
        old, new = self.judge.card, heir.card
        fits = new.history_needed == old.history_needed
        if fits and self._latest is None and not set(new.inputs) <= set(old.inputs):
            return  # Only messages can tell whether the feed has its columns.
        objection = self._objection(heir) if fits else OTHER_HISTORY
        self._heir = None
        if objection:
            replacements.refuse(offer.stamp, f"{new.name} {new.version} {objection}")
        else:
            replacements.accept(offer)
            self.judge = heir
            log.info("changed from %s %s to %s", old.name, old.version, described(new))

    def _objection(self, heir: MessagePipeline) -> str | None:
        if (batch := self._latest) is not None:
            unreadable_anyway = self.judge.unreadable(batch)
            for index, fault in heir.unreadable(batch).items():
                if index not in unreadable_anyway:
                    return f"cannot score {batch.record(index).place} ({fault.detail})"
        return None


def described(card: ModelCard) -> str:
    cost = card.review_cost
    rule = f"threshold {card.threshold:.4g}" if cost is None else f"review cost {cost:g}"
    return f"{card.name} {card.version} ({rule})"
