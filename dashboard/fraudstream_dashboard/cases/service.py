"""What the web layer asks of the cases: the queue, one case, and an analyst's action."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Annotated, Any, Literal

import msgspec

from fraudstream.batch.card_numbers import mask_cards
from fraudstream.errors import FraudstreamError
from fraudstream.kafka.settings import KafkaSettings
from fraudstream.kafka.topics import cases_topic
from fraudstream.messages.case import NOTE_LIMIT, Action, Close, Note, Release, Take, Verdict
from fraudstream_dashboard.cases.case import Case
from fraudstream_dashboard.cases.outcomes import known_at
from fraudstream_dashboard.cases.store import CaseStore
from fraudstream_dashboard.cases.views import MOST_TRANSACTIONS, case_view, next_case, queue_view
from fraudstream_dashboard.cases.writing import (
    NEWER_EVENTS,
    WRITE_SECONDS,
    ActionRecorder,
    AlertCopier,
)
from fraudstream_dashboard.reading.following import TopicFollower

EVERY_OFFSET = 1 << 62


class ActionRequest(msgspec.Struct, forbid_unknown_fields=True):
    type: Literal["take", "release", "close", "note", "verdict"]
    case: str
    revision: int
    text: Annotated[str, msgspec.Meta(max_length=NOTE_LIMIT)] = ""
    transactions: Annotated[list[str], msgspec.Meta(max_length=MOST_TRANSACTIONS)] = []
    label: Literal[0, 1] | None = None


class ActionRefused(FraudstreamError):
    """The action does not fit the case as it is now."""


class CasesUnavailable(FraudstreamError):
    """Kafka cannot be written to now."""


class CaseService:
    """Thread-safe. `feed_time` gives the latest time that was scored in a run."""

    def __init__(
        self, settings: KafkaSettings, feed_time: Callable[[str | None], float | None]
    ) -> None:
        # As for the dashboard's other readers, kafka-python would have a deleted topic made anew.
        settings = settings.model_copy(update={"client": "librdkafka"})
        store = self._store = CaseStore()
        self._feed_time, self._topic = feed_time, settings.topic
        self._follower = TopicFollower(
            settings, cases_topic(settings).name, store.add_events, store.forget, EVERY_OFFSET
        )
        self._copier = AlertCopier(settings, store, self._follower)
        self._recorder = ActionRecorder(settings, store, self._follower)
        self.tasks = (self._follower, self._copier, self._recorder)

    def status(self) -> dict[str, Any]:
        return {
            "topic": self._topic,
            "reader": self._follower.view(),
            "copy_error": self._copier.error,
            "read_only": self._why_read_only(),
            "note_limit": NOTE_LIMIT,
        }

    def queue(self, which: str, search: str, page: int, analyst: str | None) -> dict[str, Any]:
        with self._store.lock:
            return queue_view(self._store, which, search, page, analyst)

    def case(self, id: str) -> dict[str, Any] | None:
        with self._store.lock:
            return case_view(case) if (case := self._store.cases.get(id)) else None

    def next(self, analyst: str | None, passed: set[str]) -> str | None:
        with self._store.lock:
            return next_case(self._store, analyst, passed)

    def act(self, request: ActionRequest, analyst: str) -> None:
        """Returns once the action has been read back from Kafka, and has counted there."""
        if reason := self._why_read_only():
            raise CasesUnavailable(reason)
        store, result = self._store, Future[str | None]()
        with store.lock:
            if (case := store.cases.get(request.case)) is None:
                raise ActionRefused("There is no such case.")
            action = self._action(request, case, analyst)
            # If the analyst has seen a later revision on another dashboard, only the topic can say.
            if request.revision <= case.revision and (refusal := case.refusal(action)):
                raise ActionRefused(refusal)
            store.awaited[action.event_id] = result
        self._recorder.actions.put(action)
        try:
            refusal = result.result(WRITE_SECONDS)
        except TimeoutError:
            raise CasesUnavailable(
                "Kafka did not confirm this in time. Look at the case before you try again."
            ) from None
        finally:
            store.awaited.pop(action.event_id, None)
        if refusal:
            raise ActionRefused(refusal)

    def _action(self, request: ActionRequest, case: Case, analyst: str) -> Action:
        now = time.time()
        common: dict[str, Any] = {"at": now, "case": case.id, "analyst": analyst}
        common["revision"] = request.revision
        if request.type == "note":
            if not request.text.strip():
                raise ActionRefused("The note is empty.")
            return Note(text=mask_cards(request.text.strip()), **common)
        if request.type == "verdict":
            if request.label is None or not request.transactions:
                raise ActionRefused("A verdict needs a label and at least one transaction.")
            ids = list(dict.fromkeys(request.transactions))
            when = known_at(case, self._feed_time(case.first_alert.run), now)
            return Verdict(transactions=ids, label=request.label, known_at=when, **common)
        kinds: dict[str, type[Action]] = {"take": Take, "release": Release, "close": Close}
        return kinds[request.type](**common)

    def _why_read_only(self) -> str | None:
        error = self._follower.error or self._recorder.error
        if error := NEWER_EVENTS if self._store.has_newer_events else error:
            return f"Cases cannot be changed now: {error}."
        reader = self._follower.view()
        if self._recorder.is_ready or (reader["unread"] == 0 and not reader["exists"]):
            return None
        return "The cases are still being read from Kafka."
