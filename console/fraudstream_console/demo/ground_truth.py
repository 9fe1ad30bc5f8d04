"""The labels that the demo does not send, and uses afterwards to evaluate the alerts."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import UNKNOWN_LABEL, Texts
from fraudstream.batch.card_numbers import id_holds_card
from fraudstream.features.inputs import to_inputs
from fraudstream.model.scoring import OnnxModel
from fraudstream.monitoring.quality import ConfusionCounts, confusion_counts
from fraudstream.tables import Source
from fraudstream_producer.feed import Feed, Selection


@dataclass(frozen=True)
class GroundTruth:
    """One entry for each row, in the order of sending. `labels` is `None` if there are none."""

    ids: Texts
    learnt: NDArray[np.bool_]
    labels: NDArray[np.int8] | None
    amounts: NDArray[np.float64] | None

    @classmethod
    def read(cls, source: Source, model: OnnxModel) -> "GroundTruth":
        card = model.card
        with closing(iter(Feed(source, card, Selection()))) as batches:
            parts = [
                (
                    rows.ids,
                    model.learnt_from(to_inputs(card.features, rows), rows.times),
                    rows.labels,
                    None if rows.amounts is None else rows.amounts.copy(),
                )
                for rows in (batch.rows for batch in batches)
            ]
        ids, learnt, labels, amounts = zip(*parts, strict=True)
        return cls(
            np.concatenate(ids),
            np.concatenate(learnt),
            None if labels[0] is None else np.concatenate(labels),
            None if amounts[0] is None else np.concatenate(amounts),
        )

    def evaluate(self, alerted_ids: set[str], sent: int) -> ConfusionCounts | None:
        """Counts those of the first `sent` rows that have a label and are new to the model.

        A row whose id holds a card number is left out too, because its alert hides that id.
        """
        if self.labels is None:
            return None
        ids = self.ids[:sent]
        usable = ~self.learnt[:sent] & (self.labels[:sent] != UNKNOWN_LABEL)
        new = np.flatnonzero(usable & ~np.fromiter(map(id_holds_card, ids), np.bool_))
        alerted = np.array([each in alerted_ids for each in ids], np.bool_)
        amounts = None if self.amounts is None else self.amounts[new]
        return confusion_counts(self.labels[new], alerted[new], amounts)
