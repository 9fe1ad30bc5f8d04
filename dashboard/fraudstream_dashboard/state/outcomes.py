"""Reads outcomes in the way that a scorer does."""

from fraudstream.batch.card_numbers import id_holds_card
from fraudstream.batch.roles import Roles
from fraudstream.batch.times import Clock
from fraudstream.codecs.outcomes import decode_outcomes
from fraudstream.kafka.interface import MessageBatch
from fraudstream_dashboard.state.latest import Entries, Entry
from fraudstream_dashboard.state.quality import event_seconds, transaction_key

ROLES = Roles(time="time", amount="amount")


def read_outcomes(messages: MessageBatch) -> tuple[Entries, int]:
    """The outcomes, and the number of messages that were not valid."""
    if not messages.values:
        return Entries.of([]), 0
    batch, _, faults = decode_outcomes(messages.values, ROLES, Clock())
    assert batch.labels is not None
    amounts, times = batch.field("amount"), batch.field("time")
    columns = (batch.positions, batch.runs, batch.ids, batch.labels, amounts, times)
    rows = []
    for at, run, id, label, amount, time in zip(*(each.tolist() for each in columns), strict=True):
        # An alert hides an id that holds a card number, so its fraud would count as missed.
        if not id_holds_card(id):
            key, timestamp = transaction_key(run, id), messages.record(at).timestamp_ms
            rows.append(Entry(key, timestamp, label, amount, key[0], event_seconds(time)))
    return Entries.of(rows), len(faults)
