"""Joins alerts with outcomes by run and id, for each model of each group."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from fraudstream.batch.times import parse_date, ticks_of
from fraudstream.messages.statistics import hash_of_id, shown_run
from fraudstream.monitoring.quality import confusion_counts
from fraudstream_dashboard.state.coverage import Coverage, Mask
from fraudstream_dashboard.state.latest import Entries, LatestByKey, latest

ALERTS_KEPT = 500_000
"""For each model. With twice as many on a topic, the model that alerted longest ago is dropped."""
MAX_ALERT_TABLES = 24
NO_OUTCOME = -1


def transaction_key(run: str | None, id: str | int) -> tuple[str, int]:
    return shown_run(run), hash_of_id(str(id))


def event_seconds(time: float | str | None) -> float | None:
    """A transaction's time as it was sent, in seconds.

    >>> event_seconds(1_700_000_000_000), event_seconds("1970-01-02T00:00:00Z"), event_seconds(7)
    (1700000000.0, 86400.0, 7.0)
    """
    if isinstance(time, str):
        microseconds = parse_date(time, None)
        return None if microseconds is None else microseconds / 1e6
    return None if time is None else time / (ticks_of(time) or 1)


class AlertSource(NamedTuple):
    group: str | None
    """The alerts of version 0.1.0 do not name it."""
    version: str


class AlertTables:
    """The alerts of one topic, by the group and the model that raised them."""

    def __init__(self) -> None:
        self._tables: dict[AlertSource, LatestByKey] = {}

    def add(self, source: AlertSource, alerts: Entries) -> None:
        tables = self._tables
        tables[source] = tables.pop(source, LatestByKey(ALERTS_KEPT))
        tables[source].add(alerts)
        while len(tables) > MAX_ALERT_TABLES or self._size() > 2 * ALERTS_KEPT:
            del tables[next(iter(tables))]

    def of(self, group: str, version: str) -> Entries:
        found = [table.entries() for table in self._matching(group, version)]
        return found[0] if len(found) == 1 else latest(found)

    def everything(self) -> list[Entries]:
        return [table.entries() for table in self._tables.values()]

    def has_evicted(self, group: str, version: str) -> bool:
        return any(table.evicted_up_to for table in self._matching(group, version))

    def _matching(self, group: str, version: str) -> list[LatestByKey]:
        sources = (AlertSource(None, version), AlertSource(group, version))
        return [self._tables[source] for source in sources if source in self._tables]

    def _size(self) -> int:
        return sum(min(table.additions, ALERTS_KEPT) for table in self._tables.values())


def known_transactions(outcomes: Entries, alerts: Sequence[Entries]) -> Entries:
    """Every transaction that has an outcome or an alert. Its code is its label, or `NO_OUTCOME`.

    An alert supplies the position, and the amount and the time if the outcome lacks them.
    """
    alerted = latest(list(alerts))
    places, known = outcomes.find(alerted.keys)
    waiting, decided = alerted.pick(~known), alerted.pick(known)
    waiting.codes[:] = NO_OUTCOME
    pairs: list[tuple[Any, Any]] = list(zip(outcomes, waiting, strict=True))
    rows = Entries._make(np.insert(held, places[~known], more) for held, more in pairs)
    places, _ = rows.find(decided.keys)
    rows.positions[places], rows.timestamps[places] = decided.positions, decided.timestamps
    for own, from_alert in ((rows.amounts, decided.amounts), (rows.times, decided.times)):
        own[places] = np.where(np.isnan(own[places]), from_alert, own[places])
    return rows


@dataclass(frozen=True)
class ModelResults:
    """What one model of one group did with each of the `rows`."""

    rows: Entries
    alerted: Mask
    scored: Mask
    left_out: Mask
    presumed_genuine: Mask
    """Transactions that have no outcome although the label delay has passed."""

    @classmethod
    def of(
        cls,
        rows: Entries,
        alerts: Entries,
        coverage: Coverage,
        others: Iterable[Coverage],
        now: float,
    ) -> "ModelResults":
        """`others` are the coverages of the group's other models."""
        alerted = np.zeros(len(rows.keys), np.bool_)
        alerted[rows.find(alerts.keys)[0]] = True
        waiting = np.flatnonzero(rows.codes == NO_OUTCOME)
        presumed = np.zeros_like(alerted)
        presumed[waiting] = coverage.is_past_label_delay(rows.pick(waiting), now)
        # Silence says nothing in a run for which nobody publishes outcomes.
        presumed[presumed] = np.isin(rows.runs[presumed], rows.runs[rows.codes != NO_OUTCOME])
        return cls(rows, alerted, *coverage.judge(rows, alerted, others), presumed)

    @property
    def counted(self) -> Mask:
        return self.scored & ~self.left_out

    def figures(self, shared_with: "ModelResults | None" = None) -> dict[str, float | None]:
        """The figures on the model's own rows, or on those that both models have scored."""
        rows, counted, presumed = self.rows, self.counted, self.presumed_genuine & self.alerted
        if shared_with is not None:
            counted &= shared_with.counted
            presumed |= shared_with.presumed_genuine & self.alerted
        frauds = rows.codes == 1
        decided = counted & ((rows.codes != NO_OUTCOME) | presumed)
        amounts = rows.amounts[decided]
        counts = confusion_counts(
            frauds[decided], self.alerted[decided], None if np.isnan(amounts).all() else amounts
        )
        missed = counted & frauds & ~self.alerted
        return asdict(counts) | {
            "precision": counts.precision,
            "recall": counts.recall,
            "undecided_alerts": int((counted & self.alerted & ~decided).sum()),
            "presumed_genuine": int((counted & presumed).sum()),
            "frauds_not_scored": int((frauds & ~self.scored).sum()),
            "frauds_left_out": int((frauds & self.scored & self.left_out).sum()),
            "missed_without_amount": int((missed & np.isnan(rows.amounts)).sum()),
            "missed_without_time": int(
                (missed & np.isnan(rows.times) & (rows.positions < 0)).sum()
            ),
        }

    def compared_with(self, live: "ModelResults") -> dict[str, Any]:
        """Both models' figures and alerts, on the rows that both have scored."""
        shared = self.counted & live.counted
        ours, theirs = self.alerted[shared], live.alerted[shared]
        return {
            "live": live.figures(self),
            "other": self.figures(live),
            "agreement": {
                "both": int((ours & theirs).sum()),
                "live": int((theirs & ~ours).sum()),
                "other": int((ours & ~theirs).sum()),
            },
        }
