"""Says where rules could not judge the rows of a table."""

from collections import Counter
from collections.abc import Iterator, Mapping

from fraudstream.pipeline.rules.results import RuleResults, with_any


class RuleWarnings:
    def __init__(self) -> None:
        self._warming_up: Counter[str] = Counter()

    def add(self, results: RuleResults) -> None:
        for at in with_any(results.warming_up):
            self._warming_up[results.rules[at].name] += int(results.warming_up[at].sum())

    def sentences(self, table: str, unreadable: Mapping[str, int]) -> Iterator[str]:
        """`unreadable` counts the bad values of the columns that only rules read."""
        for column, count in unreadable.items():
            if count:
                yield (
                    f"The column {column} of {table} cannot be read as the rules need it in "
                    f"{count:,} of its rows. The rules took these values as missing."
                )
        if self._warming_up:
            counts = ", ".join(f"{name} ({count:,})" for name, count in self._warming_up.items())
            yield (
                "These rules were still warming up for some rows, and did not fire on them: "
                f"{counts}. Give the earlier transactions with --history (history= in Python)."
            )
