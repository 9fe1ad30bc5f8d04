"""The alert: what subscribers receive. docs/alert.schema.json is generated from it."""

import hashlib
from collections.abc import Mapping
from datetime import datetime
from typing import Literal

import msgspec
from pydantic import BaseModel, ConfigDict, Field

from fraudstream.messages.record import Record

Value = bool | float | str | None

MISSING = "missing"

GROUP_HEADER = "group"
"""The Kafka header that names the group that raised an alert. Version 0.1.0 did not send it."""


def value_text(value: Value) -> str:
    if isinstance(value, float):
        return f"{value:g}"
    return MISSING if value is None else str(value)


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class ModelIdentity(Frozen):
    """The model that gave the score."""

    name: str
    version: str


class Reason(Frozen):
    """A column that raised the score."""

    input: str
    value: Value = Field(description="As in the alert's transaction.")
    typical: Value = Field(
        default=None,
        description="The training median or the commonest category, or 'missing' if the column "
        "is usually empty. Version 0.1.0 did not send it.",
    )
    contribution: float = Field(description="Log-odds lost when the column is made typical.")

    @property
    def wording(self) -> str:
        """`column=value`, for people."""
        return f"{self.input}={value_text(self.value)}"


class FiredRule(Frozen):
    """A rule whose condition was true."""

    name: str
    action: Literal["allow", "block", "review"]
    values: dict[str, Value] = Field(
        description="The fields and windows that it read. Card numbers show their last four digits."
    )


class RecentTransaction(Frozen):
    """A transaction of the alert's first entity, which is usually the card."""

    id: str | None = Field(description="Null if the scorer no longer has it, or may not show it.")
    time: float = Field(description="In seconds on the transactions' clock.")
    amount: float | None


class Origin(Frozen):
    """Where the transaction's message is."""

    topic: str
    partition: int
    offset: int


class Alert(Frozen):
    """A transaction whose score reached the threshold, or on which a rule raised an alert."""

    format_version: Literal[1] = 1
    alert_id: str = Field(description="The same whenever the same transaction is scored.")
    transaction_id: str
    run: str | None = Field(description="The replay that sent the transaction, if any.")
    time: float | str | None = Field(description="The transaction's own time, as it was sent.")
    entities: dict[str, str] = Field(description="Card numbers show their last four digits.")
    score: float = Field(description="The probability of fraud.")
    threshold: float
    amount: float | None
    model: ModelIdentity
    reasons: list[Reason] = Field(description="Strongest first.")
    transaction: dict[str, Value] = Field(
        description="The columns that the model reads: null if missing, a time in ISO form."
    )
    source: Origin
    produced_at: datetime = Field(description="The Kafka timestamp of the transaction.")
    scored_at: datetime
    action: Literal["block", "review"] = Field(
        default="review", description="Reaching the model's threshold counts as review."
    )
    rules: list[FiredRule] = Field(default=[], description="In the order of the rules file.")
    rules_version: str | None = Field(default=None, description="Null if the scorer has no rules.")
    entity_tokens: dict[str, str] = Field(
        default={}, description="For each entity, a keyed hash that is the same in all its alerts."
    )
    recent_transactions: list[RecentTransaction] = Field(
        default=[], description="Oldest first, ending with this one. Empty without history."
    )


def alert_id(record: Record, transaction_id: str | None, content: Mapping[str, object]) -> str:
    """An id that is the same whenever the same transaction raises an alert.

    `content` holds decoded values, so the order of the fields and the wire format do not matter.
    Two messages that have no id may be two payments, however alike, so their offsets count.
    """
    if transaction_id:
        identity = msgspec.json.encode([transaction_id, content], order="sorted")
    else:
        place = f"{record.topic}:{record.partition}:{record.offset}:"
        identity = place.encode() + (record.value or b"")
    return hashlib.blake2b(identity, digest_size=16).hexdigest()
