"""The options that say which columns and rows of a table are used for training."""

from dataclasses import dataclass
from pathlib import Path

from fraudstream.batch.time_range import option_seconds
from fraudstream.errors import UsageError
from fraudstream.features.spec import DEFAULT_LABEL_DELAY
from fraudstream.tables import Table


@dataclass(frozen=True)
class DataOptions:
    keep: tuple[str, ...] = ()
    label_delay: float | None = None
    train_from: str | None = None
    features: Path | None = None

    def delay(self, table: Table) -> float:
        """The label delay in seconds."""
        if self.label_delay is not None and not table.roles.entities:
            raise UsageError("--label-delay is for a card's history: name the card with --entity")
        if self.label_delay == 0:
            raise UsageError(
                "--label-delay must be above 0: no label is known with its transaction"
            )
        return self.label_delay or DEFAULT_LABEL_DELAY

    def first_time(self, table: Table) -> float | None:
        """Convert `train_from` to seconds, as the table's own times are."""
        if self.train_from is None:
            return None
        if table.roles.time is None:
            raise UsageError(f"--train-from needs the time column of {table.name}: give --time")
        return option_seconds("--train-from", self.train_from, table.clock)
