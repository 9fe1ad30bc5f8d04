"""One case: the alerts on one card, and what analysts have done about them."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from fraudstream.messages.case import (
    Action,
    AlertAdded,
    AlertDetails,
    Close,
    Note,
    Published,
    Release,
    Take,
    Verdict,
)

read_details = msgspec.json.Decoder(AlertDetails).decode


class Transaction(NamedTuple):
    """An alerted transaction, or an earlier one of the same card that `alert` lists."""

    id: str | None
    time: float | None
    amount: float | None
    alert: AlertAdded
    is_alerted: bool

    @property
    def no_outcome(self) -> str | None:
        """Why no outcome can name this transaction."""
        return self.alert.no_outcome if self.is_alerted else None


class Case:
    __slots__ = (
        "actions", "alerts", "analyst", "closed", "expected_loss", "highest_score", "id",
        "is_blocked", "revision", "search_text", "unpublished", "verdicts",
    )  # fmt: skip

    def __init__(self, first_alert: AlertAdded) -> None:
        """The case is empty until that alert is added."""
        self.id, self.search_text = first_alert.alert_id, first_alert.title.casefold()
        self.alerts: dict[str, AlertAdded] = {}
        """By transaction id, in the order of their arrival."""
        self.expected_loss = self.highest_score = 0.0
        self.is_blocked = self.closed = False
        self.analyst: str | None = None
        """Who has taken the case."""
        self.revision = 0
        """Counts the accepted actions. Notes and new alerts overwrite nothing, so they do not."""
        self.actions: list[Action] = []
        self.verdicts: dict[str, Verdict] = {}
        """The latest one for each transaction id."""
        self.unpublished: tuple[str, ...] = ()
        """The transactions whose latest verdict is not yet known to be on the outcomes topic."""

    @property
    def first_alert(self) -> AlertAdded:
        return next(iter(self.alerts.values()))

    @property
    def rank(self) -> tuple[bool, float, float, str]:
        """The most urgent case sorts first. The score decides between cases without amounts."""
        return not self.is_blocked, -self.expected_loss, -self.highest_score, self.id

    @property
    def undecided(self) -> int:
        return len(self.alerts.keys() - self.verdicts.keys())

    def add(self, alert: AlertAdded) -> None:
        """A transaction that two models have alerted on counts once."""
        self.is_blocked |= alert.action == "block"
        if self.alerts.setdefault(alert.transaction_id, alert) is alert:
            self.expected_loss += alert.score * max(alert.amount or 0, 0)
            self.highest_score = max(self.highest_score, alert.score)

    def transactions(self) -> Iterator[Transaction]:
        """The alerted transactions, and then each of the others once."""
        earlier: dict[object, Transaction] = {}
        for id, alert in self.alerts.items():
            yield Transaction(id, alert.time, alert.amount, alert, is_alerted=True)
            for other, time, amount in read_details(alert.details).earlier:
                if other not in self.alerts:
                    found = Transaction(other, time, amount, alert, is_alerted=False)
                    earlier.setdefault(other or (time, amount), found)
        # One alert may list a transaction with its id, and another without it.
        named = {(each.time, each.amount) for each in earlier.values() if each.id}
        named |= {(alert.time, alert.amount) for alert in self.alerts.values()}
        yield from (each for key, each in earlier.items() if key not in named)

    def refusal(self, action: Action) -> str | None:
        """Why the action does not count, in words for the analyst.

        This decides what stored events mean, so a change here needs a new format version.
        """
        if isinstance(action, Note):
            return None
        if action.revision != self.revision:
            last = next((a for a in reversed(self.actions) if not isinstance(a, Note)), action)
            return f"{last.analyst} changed this case a moment ago. Look at it again."
        if self.closed and not isinstance(action, Verdict):
            return "This case is closed. You can still correct its verdicts and add notes."
        if self.analyst not in (None, action.analyst) and not isinstance(action, Take):
            return f"{self.analyst} has taken this case. Take it over if you need to change it."
        if isinstance(action, Close) and self.undecided:
            return "This case has an alert without a verdict, so it stays open."
        if isinstance(action, Verdict) and not self._has_all(action.transactions):
            return "This case has no such transaction."
        return None

    def apply(self, action: Action) -> None:
        """A verdict on an open case also takes the case."""
        self.actions.append(action)
        if isinstance(action, Note):
            return
        self.revision += 1
        self.closed |= isinstance(action, Close)
        self.analyst = None if self.closed or isinstance(action, Release) else action.analyst
        if isinstance(action, Verdict):
            self.verdicts |= dict.fromkeys(action.transactions, action)
            self.unpublished = tuple(dict.fromkeys([*self.unpublished, *action.transactions]))

    def note_published(self, event: Published) -> None:
        """If an old verdict was published after its correction, the correction is due again."""
        ids = [id for id in event.transactions if id in self.verdicts]
        current = {id for id in ids if self.verdicts[id].event_id == event.verdict}
        due = dict.fromkeys([*self.unpublished, *ids])
        self.unpublished = tuple(id for id in due if id not in current)

    def _has_all(self, ids: list[str]) -> bool:
        others = set(ids) - self.alerts.keys()
        return not others or others <= {each.id for each in self.transactions()}
