"""A seeded synthetic feed with cards, merchants and devices, and with three kinds of fraud.

It holds no real row. It shows what history, rules and reasons do, and says nothing of a model's
quality on real payments.
"""

from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fraudstream.batch.arrays import from_numpy, from_texts
from fraudstream.errors import UsageError
from fraudstream.tables.writing import table_writer
from fraudstream_producer.synthetic import ROWS_AT_ONCE

START = np.datetime64("2025-01-01T00:00:00", "s")
MINUTE, HOUR, DAY = 60, 3600, 86_400
DAYS = 120
FRAUD_RATE = 0.01
MAX_ROWS = 5_000_000
ROWS_PER_CARD = 200

# Each category's median amount.
CATEGORIES = {
    "groceries": 32, "restaurants": 21, "fuel": 45, "transport": 6,
    "clothing": 55, "electronics": 130, "travel": 190, "digital": 7,
}  # fmt: skip
# London, Paris, Berlin, Madrid, Rome, Warsaw, Stockholm and Lisbon.
CITIES = np.array([
    (51.51, -0.13), (48.86, 2.35), (52.52, 13.40), (40.42, -3.70),
    (41.90, 12.50), (52.23, 21.01), (59.33, 18.07), (38.72, -9.14),
])  # fmt: skip
# The example rules block these two merchants. Only thieves pay there.
BLOCKED_MERCHANTS = ("M-0666", "M-0667")

PAYMENT = np.dtype([
    ("second", "i8"), ("card", "i4"), ("merchant", "i4"), ("device", "i4"),
    ("city", "i1"), ("amount", "f8"),
])  # fmt: skip
Payments = NDArray[np.void]
Numbers = NDArray[np.int64]


class Simulation:
    """Card holders who pay near their home with their own two devices, and thieves.

    Cards, merchants and devices are numbers here. Each city has the same number of merchants.
    """

    def __init__(self, rows: int, seed: int) -> None:
        self.random = random = np.random.default_rng(seed)
        self.cards = max(20, rows // ROWS_PER_CARD)
        self.per_city = max(2 * len(CATEGORIES), self.cards // 16)
        self.merchants = self.per_city * len(CITIES)
        self.devices = 2 * self.cards
        self.home = random.integers(len(CITIES), size=self.cards)
        self.spending = random.lognormal(0, 0.4, self.cards)
        ordinary = np.arange(self.merchants) % self.per_city % len(CATEGORIES)
        self.category = np.r_[ordinary, [_category("electronics")] * len(BLOCKED_MERCHANTS)]
        self.price = np.array(list(CATEGORIES.values()))[self.category]

    def genuine(self, count: int) -> Payments:
        """Payments in the daytime, mostly at a few merchants. Each card also makes one trip."""
        random = self.random
        activity = random.gamma(4, size=self.cards)
        card = random.choice(self.cards, count, p=activity / activity.sum())
        day = random.integers(DAYS, size=count)
        days_away = day - random.integers(DAYS, size=self.cards)[card]
        away = (days_away >= 0) & (days_away < 4)
        city = np.where(away, (self.home[card] + 1 + card % 7) % len(CITIES), self.home[card])
        merchant = city * self.per_city + (card + random.geometric(0.2, count)) % self.per_city
        device = 2 * card + (random.random(count) < 0.15)
        borrowed = random.random(count) < 0.01
        device[borrowed] = self._new_devices(int(borrowed.sum()))
        amount = self.price[merchant] * self.spending[card] * random.lognormal(0, 0.6, count)
        second = day * DAY + random.normal(14 * HOUR, 4 * HOUR, count) % DAY
        return _payments(second, card, merchant, device, city, amount)

    def card_testing(self) -> Payments:
        """One device tries a few cards, each with several tiny payments a few seconds apart."""
        random = self.random
        cards = random.choice(self.cards, random.integers(2, 6), replace=False)
        card = cards.repeat(random.integers(3, 8, len(cards)))
        second = self._start(HOUR) + random.integers(4, 20, len(card)).cumsum()
        city = random.integers(len(CITIES))
        merchant = city * self.per_city + _category("digital")
        amount = random.uniform(0.5, 1.99, len(card))
        return _payments(second, card, merchant, self._new_devices(1), city, amount)

    def stolen_card(self) -> Payments:
        """A thief makes a few large payments within hours, usually in another city."""
        random = self.random
        card, count = random.integers(self.cards), int(random.integers(3, 9))
        second = self._start(DAY) + random.integers(5 * MINUTE, HOUR, count).cumsum()
        city = random.integers(len(CITIES))
        wanted = random.choice([*map(_category, ("clothing", "electronics", "travel"))], count)
        merchant = np.where(
            random.random(count) < 0.08,
            self.merchants + random.integers(len(BLOCKED_MERCHANTS), size=count),
            city * self.per_city + wanted,
        )
        amount = self.price[merchant] * random.lognormal(0.9, 0.6, count)
        return _payments(second, card, merchant, self._new_devices(1), city, amount)

    def compromised_merchant(self) -> Payments:
        """For three weeks, a merchant makes false charges on the cards of people in its city."""
        random = self.random
        count, city = int(random.integers(15, 35)), random.choice(self.home)
        merchant = city * self.per_city + random.integers(self.per_city)
        card = random.choice(np.flatnonzero(self.home == city), count)
        second = self._start(21 * DAY) + random.integers(21 * DAY, size=count)
        amount = self.price[merchant] * random.lognormal(1.6, 0.3, count)
        return _payments(second, card, merchant, 2 * card, city, amount)

    def frauds(self, count: int) -> Payments:
        """Incidents of the three kinds in turn. The last one is cut short to give `count` rows."""
        stolen = [self.stolen_card] * 3
        incidents = cycle([self.card_testing, *stolen, self.compromised_merchant, *stolen])
        parts, made = [np.empty(0, PAYMENT)], 0
        while made < count:
            parts.append(next(incidents)())
            made += len(parts[-1])
        return np.concatenate(parts)[:count]

    def _start(self, duration: int) -> int:
        return int(self.random.integers(DAYS * DAY - duration))

    def _new_devices(self, count: int) -> Numbers:
        self.devices += count
        return np.arange(self.devices - count, self.devices)


def synthetic_card_rows(rows: int, seed: int = 0, fraud_rate: float = FRAUD_RATE) -> pa.Table:
    """The payments of `DAYS` days, in time order. More rows mean more cards and merchants."""
    if rows > MAX_ROWS:
        raise UsageError(f"--rows is {rows:,}: the feed with cards has at most {MAX_ROWS:,} rows")
    simulation = Simulation(rows, seed)
    random, genuine = simulation.random, rows - round(rows * fraud_rate)
    payments = np.concatenate([simulation.genuine(genuine), simulation.frauds(rows - genuine)])
    order = np.argsort(payments["second"], kind="stable")
    payments = payments[order]
    merchants = [f"M-{1000 + number}" for number in range(simulation.merchants)]
    # The devices are shuffled, so that a name does not tell whether a thief owns the device.
    devices = [f"D-{number:05}" for number in random.permutation(simulation.devices)]
    lat, lon = (CITIES[payments["city"]] + random.normal(0, 0.05, (rows, 2))).round(3).T
    seconds = START.astype(np.int64) + payments["second"]
    columns = {
        "payment": from_texts(f"P-{number:07}" for number in range(1, rows + 1)),
        "paid_at": from_numpy(seconds).cast(pa.timestamp("s")),
        "card": _named([f"C-{number:04}" for number in range(simulation.cards)], payments["card"]),
        "merchant": _named([*merchants, *BLOCKED_MERCHANTS], payments["merchant"]),
        "device": _named(devices, payments["device"]),
        "category": _named(list(CATEGORIES), simulation.category[payments["merchant"]]),
        "amount": from_numpy(payments["amount"].round(2)),
        "lat": from_numpy(lat),
        "lon": from_numpy(lon),
        "fraud": from_numpy((order >= genuine).astype(np.int64)),
    }
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def write_synthetic_cards(
    path: Path, rows: int, seed: int = 0, fraud_rate: float = FRAUD_RATE
) -> None:
    """CSV, gzipped CSV or Parquet, by the suffix of `path`."""
    table = synthetic_card_rows(rows, seed, fraud_rate)
    with table_writer(path) as write:
        for start in range(0, rows, ROWS_AT_ONCE):
            write(table.slice(start, ROWS_AT_ONCE))


def _payments(second: NDArray[Any], *others: Any) -> Payments:
    """The arguments are the fields of `PAYMENT`. A single value applies to every payment."""
    payments = np.empty(len(second), PAYMENT)
    for name, values in zip(PAYMENT.names or (), (second, *others), strict=True):
        payments[name] = values
    return payments


def _category(name: str) -> int:
    return list(CATEGORIES).index(name)


def _named(names: list[str], numbers: NDArray[Any]) -> pa.Array:
    return from_texts(names).take(from_numpy(numbers))
