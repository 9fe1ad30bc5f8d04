"""Holds everything that the page shows, built from the messages on the topics."""

import threading
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from fraudstream.kafka.interface import MessageBatch
from fraudstream.messages.alert import GROUP_HEADER
from fraudstream.messages.dead_letter import read_headers
from fraudstream.messages.record import Record
from fraudstream.messages.statistics import SCORE_EDGES
from fraudstream.monitoring.drift import FEWEST_ROWS, MOVED
from fraudstream_dashboard.state.alerts import NewestAlerts, detail, read_alert, summary, to_stored
from fraudstream_dashboard.state.coverage import Coverage
from fraudstream_dashboard.state.dead_letters import LETTERS_KEPT, DeadLetterCounts
from fraudstream_dashboard.state.groups import SILENT_SECONDS, GroupStatistics, read_statistics
from fraudstream_dashboard.state.latest import Entries, Entry, LatestByKey, latest, position
from fraudstream_dashboard.state.outcomes import read_outcomes
from fraudstream_dashboard.state.quality import (
    ALERTS_KEPT,
    AlertSource,
    AlertTables,
    ModelResults,
    event_seconds,
    known_transactions,
    transaction_key,
)

OUTCOMES_KEPT = 2_000_000
MAX_GROUPS = 12
ALERTS_LISTED = 50

ROLES = ("live", "challenger")


class DashboardStore:
    """Thread-safe. Each `add_` method returns how many messages it could not read.

    Each `forget_` method drops what came from a topic that no longer exists.
    """

    def __init__(self, topic: str) -> None:
        self._topic = topic
        self._lock = threading.Lock()
        self._groups: dict[str, GroupStatistics] = {}
        self._outcomes = LatestByKey(OUTCOMES_KEPT)
        self._alerted = {role: AlertTables() for role in ROLES}
        self._newest = {role: NewestAlerts() for role in ROLES}
        self._letters = {role: DeadLetterCounts() for role in ROLES}
        self._changes = 0
        self._quality: tuple[object, dict[str, Any]] = (None, {})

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
                    self._changes += report.transactions > 0
                    if len(groups) > MAX_GROUPS:
                        del groups[min(groups, key=lambda name: groups[name].latest.at)]
        return invalid

    def add_outcomes(self, batch: MessageBatch) -> int:
        entries, invalid = read_outcomes(batch)
        with self._lock:
            self._outcomes.add(entries)
            self._changes += len(entries.keys)
        return invalid

    def add_alerts(self, role: str, batch: MessageBatch) -> int:
        invalid, newest = 0, []
        rows: dict[AlertSource, list[Entry]] = defaultdict(list)
        for record in batch.records():
            if (alert := read_alert(record.value)) is None:
                invalid += 1
            elif alert.source.topic == self._topic:
                key, group = transaction_key(alert.run, alert.transaction_id), _group_of(record)
                where = position(alert.source.partition, alert.source.offset)
                when = event_seconds(alert.time)
                entry = Entry(key, record.timestamp_ms, 1, alert.amount, key[0], when, where)
                rows[AlertSource(group, alert.model.version)].append(entry)
                newest.append(to_stored(record, alert, group))
        with self._lock:
            for source, entries in rows.items():
                self._alerted[role].add(source, Entries.of(entries))
            self._newest[role].add(newest)
            self._changes += len(newest)
        return invalid

    def add_dead_letters(self, role: str, batch: MessageBatch) -> int:
        letters = [(record.timestamp_ms, read_headers(record)) for record in batch.records()]
        ours = [(at, each) for at, each in letters if each and each.source_topic == self._topic]
        with self._lock:
            self._letters[role].add(ours)
        return sum(headers is None for _, headers in letters)

    def forget_statistics(self) -> None:
        with self._lock:
            self._groups = {}
            self._changes += 1

    def forget_outcomes(self) -> None:
        with self._lock:
            self._outcomes = LatestByKey(OUTCOMES_KEPT)
            self._changes += 1

    def forget_alerts(self, role: str) -> None:
        with self._lock:
            self._alerted[role], self._newest[role] = AlertTables(), NewestAlerts()
            self._changes += 1

    def forget_dead_letters(self, role: str) -> None:
        with self._lock:
            self._letters[role] = DeadLetterCounts()

    def group_names(self) -> list[str]:
        with self._lock:
            return [group.latest.group for group in self._shown_groups(time.time())]

    def feed_time(self, run: str | None) -> float | None:
        """The latest time of a transaction that any model has scored in this run."""
        with self._lock:
            models = [each for group in self._groups.values() for each in group.models.values()]
            return max((each.latest_time(run or "") for each in models), default=None)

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
            groups = self._shown_groups(now)
            # Time alone can change the quality, because alerts pass their label delay.
            models = [(group.latest.group, group.latest.model) for group in groups]
            if (basis := (self._changes, models, now // 60)) != self._quality[0]:
                self._quality = (basis, self._measure_quality(groups, now))
            return {
                "now": now,
                "groups": [
                    group.view(now, span, step) | {"rules": self._rules_of(group, now)}
                    for group in groups
                ],
                "quality": self._quality[1],
                "dead_letters": {role: self._letters[role].view() for role in ROLES},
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
        if (entry := self._newest[role].by_key.get(key)) is None:
            return None
        (alert,) = self._with_outcomes([detail(entry)])
        name = transaction_key(alert["run"], alert["id"])
        with self._lock:
            alert["alerted_by"] = [
                role
                for role, tables in self._alerted.items()
                if any(table.code_of(name) for table in tables.everything())
            ]
        return alert

    def _rules_of(self, group: GroupStatistics, now: float) -> dict[str, Any] | None:
        coverage = group.models.get(group.latest.model.version, Coverage())
        return group.rules.view(self._outcomes.entries(), coverage, now)

    def _with_outcomes(self, alerts: list[dict[str, Any]]) -> list[dict[str, Any]]:
        with self._lock:
            outcomes = self._outcomes.entries()
            for alert in alerts:
                alert["label"] = outcomes.code_of(transaction_key(alert["run"], alert["id"]))
        return alerts

    def _shown_groups(self, now: float) -> list[GroupStatistics]:
        """The groups that were not stopped on purpose. The main live group is first.

        If no live group remains, the last one stays, so that a finished run can be looked at.
        """
        shown = [group for group in self._groups.values() if not group.stopped]
        live = [group for group in self._groups.values() if not group.latest.shadow]
        if live and all(group.stopped for group in live):
            shown.append(max(live, key=lambda group: group.latest.at))

        def order(group: GroupStatistics) -> tuple[bool, bool, str]:
            return group.latest.shadow, now - group.latest.at > SILENT_SECONDS, group.latest.group

        return sorted(shown, key=order)

    def _measure_quality(self, groups: list[GroupStatistics], now: float) -> dict[str, Any]:
        """The model of the main live group, and the model of each other group beside it."""
        alerts = [table for tables in self._alerted.values() for table in tables.everything()]
        outcomes = self._outcomes.entries()
        rows = known_transactions(outcomes, alerts)
        live, others, evicted = None, [], False
        for group in groups:
            report, version = group.latest, group.latest.model.version
            tables = self._alerted["challenger" if report.shadow else "live"]
            evicted |= tables.has_evicted(report.group, version)
            earlier = [each for name, each in group.models.items() if name != version]
            coverage = group.models.get(version, Coverage())
            results = ModelResults.of(
                rows, tables.of(report.group, version), coverage, earlier, now
            )
            if live is None and not report.shadow:
                live = results
            else:
                shared = live and results.compared_with(live)
                others.append({"group": report.group, "own": results.figures(), "shared": shared})
        if live is None:  # No live scorer has reported, so only its alerts are known.
            unattributed = latest(self._alerted["live"].everything())
            coverage = Coverage(is_described=not len(unattributed.keys))
            live = ModelResults.of(rows, unattributed, coverage, [], now)
        return {
            "live": live.figures(),
            "others": others,
            "outcomes": len(outcomes.keys),
            "alerts_evicted": evicted,
        }


def _group_of(alert: Record) -> str | None:
    name = dict(alert.headers).get(GROUP_HEADER)
    return name.decode(errors="replace") if name else None
