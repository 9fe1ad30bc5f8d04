"""Turns verdicts into outcomes."""

from typing import NamedTuple

from fraudstream.features.spec import OUTCOME_WAIT
from fraudstream.messages.case import Published, Verdict
from fraudstream.messages.outcome import Outcome
from fraudstream_dashboard.cases.case import Case, Transaction

LIVE_SECONDS = 1800
"""A feed whose latest transaction is this close to the present runs on the real clock."""
STEP_SECONDS = 0.001


def known_at(case: Case, feed_time: float | None, now: float) -> float | None:
    """When a verdict that is given now becomes known, on the transactions' own clock.

    `feed_time` is the latest time that was scored in the case's run. The result is later than the
    case's transactions, and later than its other verdicts, so that a correction always wins.
    """
    times = [alert.time for alert in case.alerts.values() if alert.time is not None]
    if not times:
        return None
    # One transaction that is dated in the future must not delay every verdict.
    latest = max(times) if feed_time is None else max(*times, min(feed_time, now))
    if abs(now - latest) <= LIVE_SECONDS:
        latest = max(latest, now)
    earlier = [each.known_at for each in case.verdicts.values() if each.known_at is not None]
    return max([latest, *earlier]) + STEP_SECONDS


def is_too_late(transaction: Transaction, verdict: Verdict) -> bool:
    """A scorer waits only so long for an outcome that names no entity."""
    if transaction.time is None or verdict.known_at is None or transaction.no_outcome:
        return False
    return bool(transaction.alert.token) and verdict.known_at - transaction.time > OUTCOME_WAIT


class DueOutcomes(NamedTuple):
    outcomes: list[tuple[Outcome, bool]]
    """Each outcome, and whether its transaction came from a replay."""
    receipts: list[Published]
    """The events to write once Kafka has the outcomes."""


def due_outcomes(case: Case, now: float) -> DueOutcomes:
    """The outcomes name no entities, because the dashboard has no card numbers.

    A scorer finds the entities in its own history, by the transaction's id and time.
    """
    outcomes, by_verdict = [], dict[str, list[str]]()
    transactions = {each.id: each for each in case.transactions()}
    for id in case.unpublished:
        verdict, transaction = case.verdicts[id], transactions[id]
        by_verdict.setdefault(verdict.event_id, []).append(id)
        if transaction.no_outcome is None:
            outcome = Outcome(
                run=transaction.alert.run,
                id=id,
                time=transaction.time,
                amount=transaction.amount,
                label=verdict.label,
                known_at=verdict.known_at,
            )
            outcomes.append((outcome, transaction.alert.from_replay))
    receipts = [
        Published(at=now, case=case.id, verdict=verdict, transactions=ids)
        for verdict, ids in by_verdict.items()
    ]
    return DueOutcomes(outcomes, receipts)
