"""The labels that the demo holds back from the scorer, to mark its alerts with afterwards."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fraudstream.card_numbers import id_holds_card
from fraudstream.model import Model
from fraudstream.model_inputs import open_for
from fraudstream.quality import Tally, tally
from fraudstream.tables import Source


@dataclass(frozen=True)
class AnswerKey:
    """A few bytes a row, in file order. `labels` is `None` for a file without any."""

    ids: pa.ChunkedArray
    learnt: NDArray[np.bool_]
    labels: NDArray[np.int8] | None
    amounts: NDArray[np.float64] | None

    @classmethod
    def read(cls, source: Source, model: Model) -> "AnswerKey":
        card = model.card
        with open_for(card, source) as table:
            parts = [
                (
                    rows.ids,
                    model.learnt_from(rows.matrix(card.features), rows.times),
                    rows.labels,
                    None if rows.amounts is None else rows.amounts.copy(),
                )
                for rows in table
            ]
        ids, learnt, labels, amounts = zip(*parts, strict=True)
        return cls(
            pa.chunked_array(ids),
            np.concatenate(learnt),
            None if labels[0] is None else np.concatenate(labels),
            None if amounts[0] is None else np.concatenate(amounts),
        )

    def mark(self, alerted_ids: set[str], sent: int) -> Tally | None:
        """Over those of the first `sent` rows that the model did not learn from.

        A row whose id holds a card number is left out too, because its alert hides that id.
        """
        if self.labels is None:
            return None
        ids = self.ids[:sent].to_pylist()
        new = np.flatnonzero(~self.learnt[:sent] & ~np.fromiter(map(id_holds_card, ids), np.bool_))
        alerted = np.array([each in alerted_ids for each in ids], np.bool_)
        amounts = None if self.amounts is None else self.amounts[new]
        return tally(self.labels[new], alerted[new], amounts)
