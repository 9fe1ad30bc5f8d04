"""Adds the card's latest transactions to each alert. They come from the feature store."""

from dataclasses import replace

import numpy as np

from fraudstream.batch.batch import Batch, Texts
from fraudstream.batch.card_numbers import id_holds_card
from fraudstream.features.latest import latest_transactions
from fraudstream.features.store import AddedRows, FeatureStore
from fraudstream.features.windows.events import Keys
from fraudstream.features.windows.hashing import hashed_ids
from fraudstream.messages.alert import RecentTransaction
from fraudstream.pipeline.display import shown_number
from fraudstream_consumer.processing import MessageResult

LISTED = 11
"""An alert lists its own transaction and the ten before it."""
CACHED_IDS = 1 << 17
LONGEST_CACHED_ID = 40


class RecentTransactions:
    """The store keeps only a hash of each id, so the newest ids are cached here, by that hash."""

    def __init__(self) -> None:
        self._ids = np.zeros(CACHED_IDS, f"U{LONGEST_CACHED_ID}")

    def remember(self, hashes: Keys, ids: Texts) -> None:
        self._ids[hashes % CACHED_IDS] = ids

    def added_to(
        self, result: MessageResult, store: FeatureStore, batch: Batch, added: AddedRows
    ) -> MessageResult:
        """`result` is that of the `batch`, and `added` has a row for each of the batch's."""
        if not (result.alerts and batch.roles.entities):
            return result
        alerted = added[np.searchsorted(batch.positions, result.alerted)]
        hashes, times, amounts = latest_transactions(store, alerted, batch.roles, LISTED)
        ids = self._ids[hashes % CACHED_IDS]
        ids[hashed_ids(ids.ravel().tolist()).reshape(ids.shape) != hashes] = ""
        rows = zip(ids.tolist(), times.tolist(), amounts.tolist(), strict=True)
        alerts = [
            alert.model_copy(update={"recent_transactions": _listed(*row)})
            for alert, row in zip(result.alerts, rows, strict=True)
        ]
        return replace(result, alerts=alerts)


def _listed(ids: list[str], times: list[float], amounts: list[float]) -> list[RecentTransaction]:
    return [
        RecentTransaction(
            id=id if id and not id_holds_card(id) else None, time=time, amount=shown_number(amount)
        )
        for id, time, amount in zip(ids, times, amounts, strict=True)
        if time == time
    ]
