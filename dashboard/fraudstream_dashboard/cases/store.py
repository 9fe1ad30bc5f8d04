"""All cases, built from the events on the cases topic.

Every dashboard applies the same events in the same order. So all of them agree on the cases, and
on which of two competing actions counts: the one that is first in the topic.
"""

import threading
from bisect import bisect_left, insort
from concurrent.futures import Future

from fraudstream.kafka.interface import MessageBatch
from fraudstream.messages.case import (
    Action,
    AlertAdded,
    CaseEvent,
    Published,
    is_newer_event,
    read_event,
)
from fraudstream_dashboard.cases.case import Case, read_details


class CaseStore:
    """Hold `lock` to read the attributes. The methods take it themselves."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.awaited: dict[str, Future[str | None]] = {}
        """By event id. Each gets its action's refusal, or `None` if the action counts."""
        self.forget()

    def forget(self) -> None:
        with self.lock:
            self.cases: dict[str, Case] = {}
            self.queue: list[tuple[bool, float, float, str]] = []
            """The sorted ranks of the open cases."""
            self.closed: list[Case] = []
            self.taken: dict[str, Case] = {}
            self.unpublished: dict[str, Case] = {}
            self.alert_ids: set[str] = set()
            self.copied: dict[tuple[str, int], int] = {}
            """For each partition of an alerts topic, the offset that follows the last copy."""
            self.has_newer_events = False
            self.open: dict[tuple[str | None, str], Case] = {}
            self._action_ids: set[str] = set()

    def add_events(self, batch: MessageBatch) -> int:
        """Returns how many messages are not events."""
        events = list(map(_valid_event, batch.values))
        with self.lock:
            for value, event in zip(batch.values, events, strict=True):
                if event is None:
                    self.has_newer_events |= is_newer_event(value)
                else:
                    self.apply(event)
        return events.count(None)

    def apply(self, event: CaseEvent) -> None:
        with self.lock:
            if isinstance(event, AlertAdded):
                self._add_alert(event)
            elif isinstance(event, Published):
                if case := self.cases.get(event.case):
                    case.note_published(event)
                    self._index(case)
            elif event.event_id not in self._action_ids:
                self._action_ids.add(event.event_id)
                refusal = self._act(event)
                if waiting := self.awaited.pop(event.event_id, None):
                    waiting.set_result(refusal)

    def _add_alert(self, alert: AlertAdded) -> None:
        topic, partition, offset = alert.origin
        self.copied[topic, partition] = max(self.copied.get((topic, partition), 0), offset + 1)
        if alert.alert_id in self.alert_ids:
            return
        self.alert_ids.add(alert.alert_id)
        if case := self.open.get(_subject(alert)):
            self._leave_queue(case)
        else:
            case = self.open[_subject(alert)] = self.cases[alert.alert_id] = Case(alert)
        case.add(alert)
        insort(self.queue, case.rank)

    def _act(self, action: Action) -> str | None:
        if (case := self.cases.get(action.case)) is None:
            return "There is no such case."
        if refusal := case.refusal(action):
            return refusal
        was_closed = case.closed
        case.apply(action)
        if case.closed and not was_closed:
            self._leave_queue(case)
            del self.open[_subject(case.first_alert)]
            self.closed.append(case)
        self._index(case)
        return None

    def _leave_queue(self, case: Case) -> None:
        del self.queue[bisect_left(self.queue, case.rank)]

    def _index(self, case: Case) -> None:
        for index, belongs in ((self.taken, case.analyst), (self.unpublished, case.unpublished)):
            if belongs:
                index[case.id] = case
            else:
                index.pop(case.id, None)


def _subject(alert: AlertAdded) -> tuple[str | None, str]:
    """What the case is about. A replay never joins a case of the live feed or of another replay."""
    return alert.run if alert.from_replay else None, alert.token or alert.alert_id


def _valid_event(value: bytes | None) -> CaseEvent | None:
    if isinstance(event := read_event(value), AlertAdded):
        try:
            read_details(event.details)
        except ValueError:
            return None
        event.details = event.details.copy()  # Otherwise it keeps the whole message in memory.
    return event
