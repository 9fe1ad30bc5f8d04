"""Joins transactions with their outcomes on disk, so that memory does not grow with the topic."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

TABLES = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
PRAGMA temp_store = FILE;
PRAGMA cache_size = -32768;
CREATE TABLE transactions (run TEXT, id TEXT, time REAL, card TEXT, content BLOB, cells BLOB);
CREATE TABLE outcomes (
    run TEXT, id TEXT, time REAL, card TEXT, label INT, known_at REAL, published REAL
);
CREATE TABLE runs (run TEXT PRIMARY KEY, clock REAL);
"""

# An outcome belongs to the transaction with its id and time, or else to the first with its id.
# Without known_at, it is dated as the scorer's OutcomeFeed dates it.
LABELS = """
CREATE TABLE labels AS
WITH matched AS (
    SELECT o.*, (
        SELECT coalesce(min(CASE WHEN t.time = o.time THEN t.time END), min(t.time))
        FROM transactions t
        WHERE t.run = o.run AND t.id = o.id AND (o.card IN ('', t.card) OR t.card = '')
    ) AS paid_at
    FROM outcomes o
), dated AS (
    SELECT *, CASE
        WHEN known_at IS NOT NULL THEN known_at
        WHEN :calendar AND (card != '' OR published <= paid_at + :old_feed) THEN published
    END AS known
    FROM matched WHERE paid_at IS NOT NULL
)
SELECT run, id, paid_at, card, label, coalesce(known, paid_at + :delay) AS known_at,
    CASE WHEN known IS NULL THEN published ELSE 0 END AS arrival
FROM dated WHERE known IS NULL OR known <= :now
"""

# Where the feed has no time, the Kafka timestamp stands in for it, and the copies differ in that.
EARLIEST_TIMES = """
UPDATE transactions SET time = (
    SELECT min(time) FROM transactions t
    WHERE t.id = transactions.id AND t.content = transactions.content
)
"""

ROWS = """
SELECT t.time, t.id, t.content, t.cells, t.time + :delay <= runs.clock, (
    SELECT label FROM labels l
    WHERE l.run = t.run AND l.id = t.id AND l.paid_at = t.time
        AND (l.card IN ('', t.card) OR t.card = '')
    ORDER BY known_at DESC, arrival DESC, label DESC LIMIT 1
)
FROM transactions t JOIN runs USING (run)
WHERE t.cells IS NOT NULL
ORDER BY t.time, length(t.id), t.id, t.content, t.rowid
"""


class SpilledTransaction(NamedTuple):
    run: str
    id: str
    time: float
    card: str
    content: bytes
    """Equal for the copies of one transaction."""
    cells: bytes | None
    """`None` outside the period. The row is then only there to claim its own outcomes."""


class SpilledOutcome(NamedTuple):
    """A time that the message does not give is NaN or `None`."""

    run: str
    id: str
    time: float | None
    card: str
    label: int
    known_at: float | None
    published: float


class LabelSettings(NamedTuple):
    delay: float
    now: float
    """An outcome that is dated later than this is not known yet."""
    calendar: bool
    old_feed: float


class LabelledRow(NamedTuple):
    id: str
    cells: bytes
    label: int | None
    copies: int


class Spill:
    """A temporary SQLite database. Its file has no name, so no card number outlives the process."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.executescript(TABLES)

    def close(self) -> None:
        self._database.close()

    def add_transactions(self, rows: Iterable[SpilledTransaction]) -> None:
        self._database.executemany("INSERT INTO transactions VALUES (?, ?, ?, ?, ?, ?)", rows)

    def add_outcomes(self, rows: Iterable[SpilledOutcome]) -> None:
        self._database.executemany("INSERT INTO outcomes VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def rows(
        self, clocks: Mapping[str, float], settings: LabelSettings, *, has_time: bool = True
    ) -> Iterator[LabelledRow]:
        """Each transaction of these runs once, in time order. Call it only once.

        The label is that of the outcome with the latest `known_at`, and a fraud wins a tie. With no
        outcome, it is 0 once the label delay has passed on the run's clock, and `None` before.
        """
        database, values = self._database, settings._asdict()
        database.executemany("INSERT INTO runs VALUES (?, ?)", clocks.items())
        database.execute("CREATE INDEX by_id ON transactions (id, run, time, card)")
        if not has_time:
            database.execute(EARLIEST_TIMES)
        database.execute(LABELS, values)
        database.execute("CREATE INDEX labels_by_id ON labels (run, id, paid_at)")
        for _, group in groupby(database.execute(ROWS, values), lambda row: row[:3]):
            _, ids, _, cells, are_due, labels = zip(*group, strict=True)
            known = (label for label in labels if label is not None)
            label = max(known, default=0 if any(are_due) else None)
            yield LabelledRow(ids[0], cells[0], label, len(ids))
