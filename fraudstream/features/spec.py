"""What a model file says about its derived features, and about the history that they need."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from fraudstream.batch.schema import Column

HOUR = 3600.0
DAY = 24 * HOUR
DEFAULT_LABEL_DELAY = 7 * DAY
OUTCOME_WAIT = 30 * DAY
"""An outcome that has only an id finds its transaction for this long."""

Seconds = Annotated[float, Field(gt=0)]


FieldKind = Literal["number", "text", "boolean", "time", "id"]


class _Spec(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="forbid")


class LookupTable(_Spec):
    """A number for each key. The keys are hashes from `lookups.lookup_keys`, in rising order."""

    keys: tuple[Annotated[int, Field(ge=0, lt=2**53)], ...]
    values: tuple[float, ...]
    default: float
    """For any other key."""

    @model_validator(mode="after")
    def _has_a_value_for_each_key(self) -> Self:
        if len(self.keys) != len(self.values) or list(self.keys) != sorted(self.keys):
            raise ValueError("the keys must be in rising order, and each needs one value")
        return self


class DerivedSpec(_Spec):
    """Features that are computed from a transaction's fields and from its history."""

    expressions: dict[str, str]
    """By the feature's name."""
    kinds: dict[str, FieldKind]
    """Of every field that the expressions read."""
    fields: tuple[Column, ...] = ()
    """Those of the fields that are neither inputs nor entities."""
    columns: tuple[Column, ...]
    """How each feature becomes inputs."""
    tables: dict[str, LookupTable] = {}
    """What `lookup` reads, by name."""
    stored: tuple[str, ...] = ()
    """Expressions whose values the feature store keeps, even if no feature of this model needs
    them. A model that is trained later may choose other features."""

    @model_validator(mode="after")
    def _describes_each_feature(self) -> Self:
        if [column.name for column in self.columns] != list(self.expressions):
            raise ValueError("each feature needs one expression and one column")
        if any(column.kind not in ("number", "category") for column in self.columns):
            raise ValueError("a feature is a number or a category")
        return self


class WindowSpec(_Spec):
    """The history that a model's expressions look at. The first entity is the card."""

    format_version: Literal[2] = 2
    entities: tuple[str, ...] = Field(min_length=1)
    longest: Seconds
    """The longest window."""
    label_delay: Seconds = DEFAULT_LABEL_DELAY
    """A transaction without an outcome counts as genuine this long after it."""
    warm_up: Annotated[float, Field(ge=0)]
    """How much history a row needs. It is less than the windows if the training file was short."""
    keep: Annotated[float, Field(ge=0)] = 0.0
    """For how many seconds at least the store keeps transactions, for the models that follow."""
    usual_pauses: dict[str, Annotated[float, Field(ge=0)]] = {}
    """The median seconds since an entity's last transaction, in training. An entity is left out if
    most of its values were new."""


class HistorySpec(_Spec):
    """The fixed set of history features in model format 1. The first entity is the card."""

    format_version: Literal[1] = 1
    entities: tuple[str, ...] = Field(min_length=1)
    amount: str | None = None
    """The amount column. Without one there are no features of amounts."""
    windows: tuple[Seconds, ...] = Field(default=(DAY, 7 * DAY, 30 * DAY), min_length=1)
    label_delay: Seconds = DEFAULT_LABEL_DELAY
    """A label in a file is known this long after its transaction."""

    @model_validator(mode="after")
    def _is_unambiguous(self) -> Self:
        if list(self.windows) != sorted(set(self.windows)):
            raise ValueError("each window must be longer than the one before")
        if len(set(self.entities)) < len(self.entities):
            raise ValueError("an entity is named twice")
        return self

    @property
    def longest(self) -> float:
        return self.windows[-1]

    @property
    def names(self) -> tuple[str, ...]:
        """Of the features, which `windows.released` computes."""

        def by_window(*measures: str) -> list[str]:
            return [f"{measure} {spelt(span)}" for measure in measures for span in self.windows]

        of_card = [*by_window("count"), "days since last"]
        if self.amount is not None:
            of_card += [
                *by_window("amount sum", "amount mean"),
                "usual amount",
                "amount / usual",
                "amount / usual high",
                f"amount / mean {spelt(self.longest)}",
                *by_window("mean / usual", "largest / usual", "unusual amounts"),
                "days since unusual amount",
            ]
        of_each = [
            *by_window("known outcomes", "fraud rate"),
            "days since known fraud",
            "days since known genuine",
            "frauds in a row",
            "days of frauds in a row",
            *([] if self.amount is None else [f"fraud amount mean {spelt(self.longest)}"]),
        ]
        return (
            *(f"{self.entities[0]} {name}" for name in of_card),
            *(f"{entity} {name}" for entity in self.entities for name in of_each),
        )


def spelt(seconds: float) -> str:
    for unit, length in (("d", DAY), ("h", HOUR), ("m", 60)):
        if seconds % length == 0:
            return f"{seconds / length:.0f}{unit}"
    return f"{seconds:.15g}s"
