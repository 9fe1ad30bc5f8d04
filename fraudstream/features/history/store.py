"""The state behind the history features, for training, prediction and the stream alike."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import count, pairwise

import numpy as np
from numpy.typing import NDArray

from fraudstream.features.history.batches import (
    LIVE_RUN,
    FullOutcomes,
    Integers,
    Keys,
    Transactions,
    hashed,
    in_parts,
    require_finite,
    within,
)
from fraudstream.features.history.changelog import EVENT, Change, Changelog, Events, read_key
from fraudstream.features.history.outcomes import OutcomeStore
from fraudstream.features.history.spec import HistorySpec
from fraudstream.features.history.spending import spending
from fraudstream.features.history.timelines import Timelines

RUNS = 8
"""On each partition. One more evicts the replay that has been silent for longest.

The live feed counts as one of them, but it is never evicted.
"""
ROWS_AT_ONCE = 8192


class Ledger:
    """Remembers transactions by partition, run and card, and outcomes by run and entity.

    For input in time order on each partition and run, the features do not depend on the batches,
    on how partitions interleave, or on how early outcomes come. Otherwise:

    - A row sees its card's rows of earlier times that came before it or in its own batch, and the
      outcomes known at its own time. It never sees a later time, so a time far in the future
      changes nothing for other rows. It is kept, though, until the clock has passed it.
    - A late row takes its place in time, and counts for the rows that come after it.
    - History expires a longest plus a shortest window behind the clock of its partition and run,
      which trails by about a thousand rows. So a row up to a shortest window late sees all its
      history, and a later one what is left. Behind all of it, a row is as a new card's first.
    - A row without an entity's id has no history for that entity.
    - A card whose rows are spread over partitions has a separate history on each.

    Not thread-safe. A batch takes constant time on average; one in many tidies the whole state.
    """

    def __init__(self, spec: HistorySpec, *, stored: bool = True) -> None:
        """Unless it is `stored`, the ledger keeps no `changes`."""
        self.spec = spec
        self.rows_behind_history = 0
        """How many rows came so late that their own time had expired."""
        self.now = np.inf
        """If it is known: rows without a run that lie beyond it move no clock past it."""
        self._stored, self._width = stored, len(spec.names)
        self._cards = Timelines(with_amounts=spec.amount is not None)
        self._verdicts = OutcomeStore(spec)
        self._new_scopes = count()
        self._journals: defaultdict[int, dict[int, Changelog]] = defaultdict(dict)
        self._changes: defaultdict[int, dict[bytes, bytes | None]] = defaultdict(dict)

    @property
    def nbytes(self) -> int:
        """Of the arrays that hold cards and outcomes."""
        return self._cards.nbytes + self._verdicts.nbytes

    def learn(self, outcomes: FullOutcomes) -> None:
        """Outcomes may come in any order, but those of one transaction in that of `known_at`."""
        require_finite(outcomes.times, outcomes.known_at)
        if len(outcomes.times):
            self._verdicts.learn(outcomes)

    def features(self, batch: Transactions) -> NDArray[np.float32]:
        """Remember the batch, and give its finite features in the order of `spec.names`."""
        require_finite(batch.times)
        matrix = np.empty((len(batch.times), self._width), np.float32)
        if not len(matrix):
            return matrix
        runs, entities = hashed(batch.runs), np.array([hashed(ids) for ids in batch.entities])
        events = np.zeros(len(matrix), EVENT)
        events["card"], events["time"] = entities[0], batch.times
        if self.spec.amount is not None:
            events["amount"] = in_parts(batch.amounts)
        parts = [slice(0, len(matrix))]
        while parts:
            part = parts.pop()
            length = part.stop - part.start
            groups = _groups(batch.partitions[part], runs[part]) if length <= ROWS_AT_ONCE else {}
            if length > 1 and (not groups or self._displaces_a_run(groups)):
                middle = part.start + length // 2
                parts += [slice(middle, part.stop), slice(part.start, middle)]
            else:
                matrix[part] = self._take_in(groups, runs[part], entities[:, part], events[part]).T
        return matrix

    def changes(self) -> list[Change]:
        """What to write to the state topic since the last call: at most one record for a key."""
        changes, self._changes = self._changes, defaultdict(dict)
        return [
            Change(partition, key, records[key])
            for partition, records in sorted(changes.items())
            for key in sorted(records)
        ]

    def restore(self, partition: int, records: Iterable[tuple[bytes, bytes | None]]) -> None:
        """Replace a partition's cards by what its keys and values say, compacted or not.

        Raises `FraudstreamError` on records of another format. See `has_forgotten_outcomes`.
        """
        self.drop(partition)
        runs: defaultdict[int, dict[int, bytes]] = defaultdict(dict)
        for key, value in records:
            run, number = read_key(key)
            if value:
                runs[run][number] = value
            else:
                runs[run].pop(number, None)
        for run, chunks in runs.items():
            if chunks:
                journal = Changelog(self.spec, run, next(self._new_scopes))
                events = journal.restore(chunks)
                self._journals[partition][run] = journal
                self._add(events, np.full(len(events), journal.scope))

    def drop(self, partition: int) -> None:
        """Forget a partition's cards and its unwritten changes. Its stored records stay good."""
        self._journals.pop(partition, None)
        self._changes.pop(partition, None)

    def forget_outcomes(self, partitions: Iterable[int]) -> None:
        """Free the outcomes that all these partitions, and the foremost one, have left behind.

        Nothing else frees outcomes. Name every owned partition, or else an idle one that is left
        out must not resume further back than the rest. Cheap enough to call after each batch.
        """
        floors: dict[int, float] = {}
        for journals in self._journals.values():
            for run, journal in journals.items():
                floors[run] = max(floors.get(run, -np.inf), journal.floor)
        for partition in partitions:
            journals = self._journals[partition]
            for run, floor in floors.items():
                floors[run] = min(floor, journals[run].floor) if run in journals else -np.inf
        self._verdicts.forget(floors)

    @property
    def has_forgotten_outcomes(self) -> bool:
        """If so, a partition that is gained may need them: `clear_outcomes`, and learn anew."""
        return self._verdicts.has_forgotten

    def clear_outcomes(self) -> None:
        self._verdicts = OutcomeStore(self.spec)

    def _displaces_a_run(self, groups: Iterable[tuple[int, int]]) -> bool:
        runs: dict[int, set[int]] = {}
        for partition, run in groups:
            runs.setdefault(partition, set(self._journals[partition])).add(run)
        return any(len(each) > RUNS for each in runs.values())

    def _take_in(
        self, groups: dict[tuple[int, int], Integers], runs: Keys, entities: Keys, events: Events
    ) -> NDArray[np.float32]:
        self._sweep_if_due()
        scopes, floors = np.empty(len(events), np.int64), np.empty(len(events))
        # Runs are ranked by their last row, in a way that does not depend on the batch.
        for (partition, run), rows in sorted(groups.items(), key=lambda group: group[1][-1]):
            journal = self._journal(partition, run)
            scopes[rows], floors[rows] = journal.scope, journal.floor
            latest = max(each.last_used for each in self._journals[partition].values())
            self._note(
                partition,
                journal.append(events[rows], latest + len(rows), np.inf if run else self.now),
            )
        times = events["time"].copy()
        self.rows_behind_history += int((times <= floors).sum())
        start, places = self._add(events, scopes)
        card_floors = np.where(entities[0] == 0, np.inf, floors)
        columns = spending(self.spec, self._cards, start, places, card_floors)
        columns += self._verdicts.features(runs, entities, times, floors)
        return np.array(columns, np.float32)

    def _journal(self, partition: int, run: int) -> Changelog:
        journals = self._journals[partition]
        if run not in journals:
            if len(journals) >= RUNS:
                replays = (each for each in journals if each != LIVE_RUN)
                silent = min(replays, key=lambda each: journals[each].last_used)
                self._note(partition, journals.pop(silent).tombstones())
            journals[run] = Changelog(self.spec, run, next(self._new_scopes))
        return journals[run]

    def _note(self, partition: int, records: dict[bytes, bytes | None]) -> None:
        if self._stored:
            self._changes[partition].update(records)

    def _add(self, events: Events, scopes: Integers) -> tuple[Integers, Integers]:
        amounts = None if self.spec.amount is None else events["amount"]
        return self._cards.add(within(scopes, events["card"]), scopes, events["time"], amounts)

    def _sweep_if_due(self) -> None:
        if self._cards.needs_sweeping:
            held = (journal for runs in self._journals.values() for journal in runs.values())
            self._cards.sweep({journal.scope: journal.floor for journal in held})


def _groups(partitions: NDArray[np.integer], runs: Keys) -> dict[tuple[int, int], Integers]:
    """The rows of each partition and run."""
    order = np.lexsort((runs, partitions))
    partitions, runs = partitions[order], runs[order]
    cuts = ((partitions[1:] != partitions[:-1]) | (runs[1:] != runs[:-1])).nonzero()[0] + 1
    edges = [0, *cuts.tolist(), len(order)]
    return {(int(partitions[a]), int(runs[a])): order[a:b] for a, b in pairwise(edges)}


FeatureStore = Ledger
