"""Lists the latest transactions of a card, from what the feature store keeps for its windows."""

from typing import NamedTuple

import numpy as np

from fraudstream.batch.roles import Roles
from fraudstream.expressions import Expression
from fraudstream.expressions.tree import TreeNode
from fraudstream.features.computed_slots import slot_of
from fraudstream.features.plan import THOUSANDTHS
from fraudstream.features.store import AddedRows, FeatureStore
from fraudstream.features.windows.events import Floats, Keys


class Latest(NamedTuple):
    """As `[row, transaction]`, oldest first. The time is NaN where there are fewer."""

    ids: Keys
    times: Floats
    amounts: Floats


def latest_transactions(store: FeatureStore, added: AddedRows, roles: Roles, count: int) -> Latest:
    """For each row, the last `count` transactions of its first entity, ending with its own."""
    shape = len(added.rows), count
    latest = Latest(np.zeros(shape, np.uint64), np.full(shape, np.nan), np.full(shape, np.nan))
    card = slot_of(Expression(TreeNode("COLUMN", (), "id", (roles.entities[0],))))
    if card not in added.events.keys:
        return latest
    amount = slot_of(Expression(TreeNode("COLUMN", (), "number", (roles.amount or "",))))
    for run in np.unique(added.runs).tolist():
        rows = np.flatnonzero((added.runs == run) & (added.events.keys[card] != 0))
        exists, events = store.runs[run].latest(card, added.rows[rows], count)
        row, column = np.nonzero(exists)
        cells = rows[row], column
        latest.ids[cells], latest.times[cells] = events.ids, events.times
        released = events.values.get(f"{THOUSANDTHS}{roles.amount}", np.nan) / 1000
        latest.amounts[cells] = events.values.get(amount, released)
    return latest
