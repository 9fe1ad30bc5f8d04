"""Compares the alerts that arrived with the transactions that were sent."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Audit:
    sent: int
    scored: int
    dead_letters: int | None
    """`None` if their topic was not named."""
    alerts_expected: int
    alerts_seen: int
    lost: int
    duplicated: int
    unexpected: int

    @classmethod
    def of(
        cls,
        sent: int,
        committed: int,
        dead_letters: int | None,
        expected: Iterable[int],
        seen: Iterable[int],
    ) -> "Audit":
        """`expected` and `seen` are the transaction numbers of alerts."""
        wanted, times = set(expected), Counter(seen)
        return cls(
            sent=sent,
            scored=committed - (dead_letters or 0),
            dead_letters=dead_letters,
            alerts_expected=len(wanted),
            alerts_seen=times.total(),
            lost=len(wanted - times.keys()),
            duplicated=times.total() - len(times),
            unexpected=len(times.keys() - wanted),
        )

    def faults(self) -> list[str]:
        counts = {
            "transactions not scored": self.sent - self.scored,
            "transactions scored that this test did not send": self.scored - self.sent,
            "dead letters": self.dead_letters or 0,
            "alerts lost": self.lost,
            "alerts duplicated": self.duplicated,
            "alerts that the model should not raise": self.unexpected,
        }
        return [f"{fault}: {count:,}" for fault, count in counts.items() if count > 0]
