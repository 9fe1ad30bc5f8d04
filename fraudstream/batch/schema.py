"""The raw columns that a model reads, and the inputs that each of them becomes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from fraudstream.batch.times import Clock

TimePart = Literal["hour", "weekday"]

BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y"), 1.0),
    **dict.fromkeys(("false", "f", "no", "n"), 0.0),
}
"""The value of each word, in lower case."""
TEXT_LIMIT = 256
"""The most characters of a category or an id that are shown, so that alerts stay small."""


@dataclass(frozen=True)
class Column:
    name: str
    kind: Literal["number", "boolean", "category", "time"] = "number"
    optional: bool = False
    missing_share: float = 0.0
    """The share of the training rows in which the value was missing."""
    marks_missing: bool = False
    """Whether the column has one more input, which is 1 where the value is missing."""
    fill: float = 0.0
    """The value that replaces a missing number or boolean."""
    categories: tuple[str, ...] = ()
    """The most common is first. Each is an input of 0 or 1; any other value leaves them all 0."""
    parts: tuple[TimePart, ...] = ()
    """The parts of a time that are inputs, in UTC. Monday is 0."""
    is_binary: bool = False
    """A number that was only 0 or 1 in training. It may also be given as true or false."""

    @property
    def value_kind(self) -> Literal["number", "binary", "boolean", "category", "time"]:
        return "binary" if self.is_binary else self.kind

    @property
    def inputs(self) -> tuple[str, ...]:
        if self.kind == "category":
            own = [f"{self.name}={category}" for category in self.categories]
        elif self.kind == "time":
            own = [f"{self.name} ({part})" for part in self.parts]
        else:
            own = [self.name]
        return (*own, *[f"{self.name} (missing)"] * self.marks_missing)


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...] = ()
    clock: Clock | None = None
    """`None` if training had no calendar time."""

    @classmethod
    def of(cls, columns: "Schema | Sequence[str]") -> "Schema":
        """Bare names stand for required numbers."""
        return columns if isinstance(columns, Schema) else cls(tuple(map(Column, columns)))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        return tuple(name for column in self.columns for name in column.inputs)

    @cached_property
    def spans(self) -> tuple[slice, ...]:
        """Where each column's inputs lie among `inputs`."""
        spans, start = [], 0
        for column in self.columns:
            spans.append(slice(start, start := start + len(column.inputs)))
        return tuple(spans)

    @cached_property
    def plain(self) -> bool:
        """Every column is a required number, and so its own input."""
        return all(
            replace(column, is_binary=False) == Column(column.name) for column in self.columns
        )
