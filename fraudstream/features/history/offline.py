"""The history features of a table's rows, as a stream in time order would give them."""

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Batch
from fraudstream.features.history.batches import Outcomes, Transactions
from fraudstream.features.history.spec import HistorySpec
from fraudstream.features.history.store import ROWS_AT_ONCE, FeatureStore


def next_features(ledger: FeatureStore, rows: Batch) -> NDArray[np.float32]:
    """Of rows in time order. Each label counts from the spec's delay after its row."""
    batch = Transactions.of(rows, np.zeros(len(rows), np.intp))
    if rows.has_label.any():
        known = rows[rows.has_label]
        past = Transactions.of(known, np.zeros(len(known), np.intp))
        known_at = past.times + ledger.spec.label_delay
        ids, labels = known.ids.tolist(), np.asarray(known.labels == 1)
        ledger.learn(
            Outcomes(past.runs, ids, past.entities, past.times, labels, known_at, past.amounts)
        )
    features = ledger.features(batch)
    ledger.forget_outcomes([0])
    return features


def all_features(spec: HistorySpec, rows: Batch) -> NDArray[np.float32]:
    """Of a whole table in any order. Rows of one time count in the table's order."""
    assert rows.times is not None
    order = np.argsort(rows.times, kind="stable")
    ordered = rows.with_roles_only()[order]
    ledger, features = (
        FeatureStore(spec, stored=False),
        np.empty((len(rows), len(spec.names)), "f4"),
    )
    for start in range(0, len(rows), ROWS_AT_ONCE):
        part = slice(start, start + ROWS_AT_ONCE)
        features[order[part]] = next_features(ledger, ordered[part])
    return features
