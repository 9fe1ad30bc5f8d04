"""Joins alerts with outcomes, by run and id."""

from dataclasses import asdict

import numpy as np

from fraudstream.batch.card_numbers import mask_id
from fraudstream.batch.schema import TEXT_LIMIT
from fraudstream.monitoring.quality import confusion_counts
from fraudstream_dashboard.state.latest import Entries


def transaction_key(run: str | None, id: str | int) -> tuple[str | None, str]:
    """The run and the id, in the form in which an alert carries them."""
    return run and mask_id(run[:TEXT_LIMIT]), str(id)[:TEXT_LIMIT]


def quality(outcomes: Entries, alerts: Entries) -> dict[str, float | None]:
    """Counts the transactions whose outcome is known. A missing amount comes from the alert."""
    places, known = outcomes.find(alerts.keys)
    places = places[known]
    alerted = np.zeros(len(outcomes.keys), np.bool_)
    alerted[places] = True
    amounts = outcomes.amounts.copy()
    amounts[places] = np.where(np.isnan(amounts[places]), alerts.amounts[known], amounts[places])
    counted = confusion_counts(
        outcomes.codes, alerted, None if np.isnan(amounts).all() else amounts
    )
    return asdict(counted) | {
        "precision": counted.precision,
        "recall": counted.recall,
        "undecided_alerts": len(alerts.keys) - len(places),
    }


def agreement(live: Entries, challenger: Entries) -> dict[str, int]:
    """On how many transactions both models alerted, and on how many only one."""
    both = int(live.find(challenger.keys)[1].sum())
    return {"both": both, "live": len(live.keys) - both, "challenger": len(challenger.keys) - both}
