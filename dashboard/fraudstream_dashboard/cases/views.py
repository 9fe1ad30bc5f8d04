"""The queue and one case, as the page shows them. The caller holds the store's lock."""

import time
from typing import Any

import msgspec

from fraudstream.batch.card_numbers import mask_cards
from fraudstream.messages.case import Action, Note, Verdict
from fraudstream_dashboard.cases.case import Case, Transaction, read_details
from fraudstream_dashboard.cases.outcomes import is_too_late
from fraudstream_dashboard.cases.store import CaseStore
from fraudstream_dashboard.state.alerts import value_text

LISTS = ("open", "mine", "closed")
PAGE_SIZE = 50
MOST_TRANSACTIONS = 500
MOST_ACTIONS = 200


def queue_view(
    store: CaseStore, which: str, search: str, page: int, analyst: str | None
) -> dict[str, Any]:
    mine = sorted((c for c in store.taken.values() if c.analyst == analyst), key=lambda c: c.rank)
    counts = {"open": len(store.queue), "mine": len(mine), "closed": len(store.closed)}
    ranks, others = store.queue, {"mine": mine, "closed": store.closed[::-1]}.get(which, [])
    if search := search.strip():
        title = mask_cards(search).casefold()
        searched = store.open.values() if which == "open" else others
        others = [c for c in searched if title in c.search_text or search in c.alerts]
        ranks = sorted(case.rank for case in others)
    found = len(ranks if which == "open" else others)
    page = min(page, max(found - 1, 0) // PAGE_SIZE)
    rows = slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE)
    listed = [store.cases[rank[-1]] for rank in ranks[rows]] if which == "open" else others[rows]
    return {
        "counts": counts,
        "found": found,
        "page": page,
        "page_size": PAGE_SIZE,
        "cases": list(map(_summary, listed)),
    }


def next_case(store: CaseStore, analyst: str | None, passed: set[str]) -> str | None:
    """The most urgent case that nobody else has taken, and that the analyst has not passed over."""
    ids = (rank[-1] for rank in store.queue if rank[-1] not in passed)
    return next((id for id in ids if store.cases[id].analyst in (None, analyst)), None)


def case_view(case: Case) -> dict[str, Any]:
    """Of a very large case, the alerts without a verdict are shown first."""

    def urgency(each: Transaction) -> tuple[bool, float]:
        return each.is_alerted and each.id not in case.verdicts, each.time or 0

    everything = sorted(case.transactions(), key=urgency, reverse=True)
    shown = sorted(everything[:MOST_TRANSACTIONS], key=lambda each: each.time or 0, reverse=True)
    return _summary(case) | {
        "revision": case.revision,
        "transactions": [_transaction(case, each) for each in shown],
        "not_shown": len(everything) - len(shown),
        "actions": list(map(_action, reversed(case.actions[-MOST_ACTIONS:]))),
    }


def _summary(case: Case) -> dict[str, Any]:
    first = case.first_alert
    return {
        "key": case.id,
        "title": first.title,
        "token": first.token,
        "run": first.run if first.from_replay or not first.token else None,
        "opened_at": first.at,
        "alerts": len(case.alerts),
        "undecided": case.undecided,
        "frauds": sum(verdict.label for verdict in case.verdicts.values()),
        "expected_loss": case.expected_loss or (None if first.amount is None else 0),
        "blocked": case.is_blocked,
        "analyst": case.analyst,
        "closed": case.closed,
    }


def _transaction(case: Case, transaction: Transaction) -> dict[str, Any]:
    verdict = case.verdicts.get(transaction.id or "")
    is_unpublished = transaction.id in case.unpublished
    view: dict[str, Any] = {
        "id": transaction.id,
        "time": transaction.time,
        "amount": transaction.amount,
        "label": verdict and verdict.label,
        "unpublished_seconds": time.time() - verdict.at if verdict and is_unpublished else None,
        "no_outcome": transaction.no_outcome,
        "too_late": bool(verdict and is_too_late(transaction, verdict)),
        "alert": None,
    }
    if transaction.is_alerted:
        alert, details = transaction.alert, read_details(transaction.alert.details)
        view["alert"] = {
            "score": alert.score,
            "action": alert.action,
            "model": details.model,
            "entities": list(details.entities.items()),
            "reasons": [(name, value_text(value)) for name, value in details.reasons],
            "rules": [
                (name, action, [(field, value_text(value)) for field, value in values.items()])
                for name, action, values in details.rules
            ],
        }
    return view


def _action(action: Action) -> dict[str, Any]:
    view: dict[str, Any] = {
        "type": msgspec.to_builtins(action)["type"],
        "analyst": action.analyst,
        "at": action.at,
    }
    if isinstance(action, Note):
        view["text"] = mask_cards(action.text)
    if isinstance(action, Verdict):
        view |= {"label": action.label, "transactions": action.transactions}
    return view
