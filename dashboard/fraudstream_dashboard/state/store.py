"""Holds everything that the page shows, built from the messages on the topics."""

import threading
import time
from collections import Counter
from collections.abc import Mapping
from typing import Any, get_args

import numpy as np

from fraudstream.batch.card_numbers import id_holds_card
from fraudstream.batch.faults import Cause
from fraudstream.kafka.interface import MessageBatch
from fraudstream.messages.dead_letter import read_headers
from fraudstream.messages.outcome import read_outcome
from fraudstream.messages.statistics import SCORE_EDGES
from fraudstream.monitoring.drift import FEWEST_ROWS, MOVED
from fraudstream_dashboard.state.alerts import (
    NewestAlerts,
    detail,
    display_text,
    read_alert,
    summary,
    to_stored,
)
from fraudstream_dashboard.state.groups import GroupStatistics, read_statistics
from fraudstream_dashboard.state.latest import Entries, LatestByKey
from fraudstream_dashboard.state.quality import agreement, quality, transaction_key

OUTCOMES_KEPT = 2_000_000
ALERTS_KEPT = 500_000
LETTERS_KEPT = 500_000
MAX_GROUPS = 12
ALERTS_LISTED = 50

ROLES = ("live", "challenger")
CAUSES: tuple[str, ...] = get_args(Cause)


class DashboardStore:
    """Thread-safe. Each `add_` method returns how many messages it could not read."""

    def __init__(self, topic: str) -> None:
        self._topic = topic
        self._lock = threading.Lock()
        self._groups: dict[str, GroupStatistics] = {}
        self._outcomes = LatestByKey(OUTCOMES_KEPT)
        self._alerted = {role: LatestByKey(ALERTS_KEPT) for role in ROLES}
        self._newest = {role: NewestAlerts() for role in ROLES}
        self._letters = LatestByKey(LETTERS_KEPT)
        self._last_letter: dict[str, tuple[int, str]] = {}
        self._joined: tuple[int, dict[str, Any]] = (-1, {})

    def add_statistics(self, batch: MessageBatch) -> int:
        invalid = 0
        for report in map(read_statistics, batch.values):
            if report is None:
                invalid += 1
            elif report.topic == self._topic:
                with self._lock:
                    groups = self._groups
                    if report.group not in groups:
                        groups[report.group] = GroupStatistics()
                    groups[report.group].add(report, time.time())
                    if len(groups) > MAX_GROUPS:
                        del groups[min(groups, key=lambda name: groups[name].latest.at)]
        return invalid

    def add_outcomes(self, batch: MessageBatch) -> int:
        outcomes = [
            (record.timestamp_ms, found)
            for record in batch.records()
            if not isinstance(found := read_outcome(record.value), str)
        ]
        # An alert hides an id that holds a card number, so its fraud would count as missed.
        rows = [
            (transaction_key(each.run, each.id), at, each.label, each.amount)
            for at, each in outcomes
            if not id_holds_card(str(each.id))
        ]
        entries = Entries.of(rows)
        with self._lock:
            self._outcomes.add(entries)
        return len(batch.values) - len(outcomes)

    def add_alerts(self, role: str, batch: MessageBatch) -> int:
        invalid, rows, newest = 0, [], []
        for record in batch.records():
            if (alert := read_alert(record.value)) is None:
                invalid += 1
            elif alert.source.topic == self._topic:
                name = transaction_key(alert.run, alert.transaction_id)
                rows.append((name, record.timestamp_ms, 1, alert.amount))
                newest.append(to_stored(record, alert))
        with self._lock:
            self._alerted[role].add(Entries.of(rows))
            self._newest[role].add(newest)
        return invalid

    def add_dead_letters(self, batch: MessageBatch) -> int:
        """A message that two groups refused counts once."""
        letters = [(record.timestamp_ms, read_headers(record)) for record in batch.records()]
        ours = [(at, each) for at, each in letters if each and each.source_topic == self._topic]
        rows = [(each.source, at, CAUSES.index(each.cause), None) for at, each in ours]
        with self._lock:
            self._letters.add(Entries.of(rows))
            for at, each in ours:
                letter = (at, each.reason)
                self._last_letter[each.cause] = max(
                    self._last_letter.get(each.cause, letter), letter
                )
        return sum(envelope is None for _, envelope in letters)

    def group_names(self) -> list[str]:
        with self._lock:
            return list(self._groups)

    def set_lags(self, lags: Mapping[str, int]) -> None:
        """The lag of a group that is left out is no longer known."""
        with self._lock:
            for name, group in self._groups.items():
                group.lag = lags.get(name)
                if group.lag is not None:
                    group.timeline.record_lag(time.time(), group.lag)

    def overview(self, span: int, step: int) -> dict[str, Any]:
        with self._lock:
            now = time.time()
            groups = [group.view(now, span, step) for group in self._groups.values()]
            return self._join() | {
                "now": now,
                "groups": sorted(groups, key=lambda g: (g["shadow"], g["silent"], g["name"])),
                "dead_letters": self._causes(),
                "score_edges": SCORE_EDGES,
                "drift": {"moved": MOVED, "fewest_rows": FEWEST_ROWS},
                "kept": {"outcomes": OUTCOMES_KEPT, "alerts": ALERTS_KEPT, "letters": LETTERS_KEPT},
            }

    def alerts(self, role: str, text: str) -> dict[str, Any]:
        with self._lock:
            found, searched = self._newest[role].search(text), len(self._newest[role].by_key)
        rows = [summary(entry) for entry in found[:ALERTS_LISTED]]
        return {"searched": searched, "found": len(found), "alerts": self._with_outcomes(rows)}

    def alert(self, role: str, key: str) -> dict[str, Any] | None:
        entry = self._newest[role].by_key.get(key)
        return None if entry is None else self._with_outcomes([detail(entry)])[0]

    def _with_outcomes(self, alerts: list[dict[str, Any]]) -> list[dict[str, Any]]:
        with self._lock:
            for alert in alerts:
                name = transaction_key(alert["run"], alert["id"])
                alert["label"] = self._outcomes.entries().code_of(name)
                alert["alerted_by"] = [r for r in ROLES if self._alerted[r].entries().code_of(name)]
        return alerts

    def _join(self) -> dict[str, Any]:
        additions = sum(each.additions for each in (self._outcomes, *self._alerted.values()))
        if additions != self._joined[0]:
            outcomes = self._outcomes.entries()
            alerts = {role: table.entries() for role, table in self._alerted.items()}
            figures = {
                "quality": {role: quality(outcomes, alerts[role]) for role in ROLES},
                "agreement": agreement(**alerts),
                "alerts_forgotten": any(each.evicted_up_to for each in self._alerted.values()),
            }
            self._joined = (additions, figures)
        return self._joined[1]

    def _causes(self) -> list[dict[str, Any]]:
        counts = np.bincount(self._letters.entries().codes, minlength=len(CAUSES)).tolist()
        return [
            {"cause": cause, "count": count, "reason": display_text(self._last_letter[cause][1])}
            for cause, count in Counter(dict(zip(CAUSES, counts, strict=True))).most_common()
            if count
        ]
