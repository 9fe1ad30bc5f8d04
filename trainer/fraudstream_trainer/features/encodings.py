"""Learns the lookup tables that turn categories, hours and amounts into numbers.

The lift of a value is the logarithm of its fraud rate over the overall fraud rate. A row that is
learnt from never gets a lift that its own label went into, because a model would trust it too much.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Batch, Floats, Indexes
from fraudstream.batch.card_numbers import may_hold_card
from fraudstream.batch.paths import quote
from fraudstream.features.lookups import lookup_keys
from fraudstream.features.spec import LookupTable
from fraudstream_trainer.data.schema_inference import MIN_ROWS_PER_CATEGORY
from fraudstream_trainer.features.candidates import ratio
from fraudstream_trainer.features.sources import Sources, category_key, column

PRIOR_ROWS = 10
"""A lift is computed as if its value had this many more rows, with the overall fraud rate."""
BLOCKS, BLOCKS_IN_TIME = 5, 10
MAX_TABLE_SIZE = 10_000
BANDS_PER_LOG = 8
"""Amounts are put in bands. Each band is about 13% wide."""


@dataclass(frozen=True)
class Encoding:
    key: str
    """The expressions of the key's parts."""
    table: LookupTable
    values: Floats
    """For every row of the table. Rows that are not learnt from have those of `table`."""


@dataclass(frozen=True)
class _Key:
    text: str
    hashes: NDArray[np.int64]
    """The distinct ones."""
    codes: Indexes
    """Each row's place in `hashes`."""
    is_storable: NDArray[np.bool_]
    """False for a text that could be a card number or an email address."""


class Encoder:
    """`features` has the expressions by name, and `encodings` the tables that they read."""

    def __init__(
        self,
        batch: Batch,
        learnt: Indexes,
        evaluate: Callable[[str], Any],
        label_delay: float,
    ) -> None:
        """`evaluate` computes an expression for all rows of the batch."""
        self.features: dict[str, str] = {}
        self.encodings: dict[str, Encoding] = {}
        self._batch, self._evaluate, self._delay = batch, evaluate, label_delay
        self._labels = batch.has_label & (batch.labels == 1)
        times = batch.times
        self._learnt = learnt if times is None else learnt[times[learnt].argsort(kind="stable")]

    def encode_categories(self, sources: Sources) -> None:
        for name in (*sources.categories, *sources.many_valued):
            key, is_few = self._key(category_key(name)), name in sources.categories
            counts = self._counts(key, self._learnt)
            is_common = key.is_storable & (counts >= MIN_ROWS_PER_CATEGORY)
            if not is_common.any():
                continue
            self._add(f"{name} share", self._encoding(key, counts / len(self._learnt), is_common))
            # A merchant's lift in the first weeks must not tell of its frauds in later weeks.
            in_time_order = not is_few and self._batch.times is not None
            self._add(f"{name} risk", self._lifts(key, MIN_ROWS_PER_CATEGORY, in_time_order))
            if is_few and (amount := self._batch.roles.amount):
                usual = self._lookup(f"{name} usual amount", self._usual_amounts(key, is_common))
                self.features[f"amount / usual for {name}"] = ratio(column(amount), usual)

    def encode_risk(self, categories: Sequence[str], has_hours: bool) -> str | None:
        """An expression for the lift of this amount in its category, plus the lift of the hour.

        Of the categories, it uses the one that gives the frauds the highest lift.
        """
        roles, terms = self._batch.roles, []
        keys = [(category_key(name),) for name in categories]
        if roles.amount:
            band = f"floor({BANDS_PER_LOG} * ln(1 + abs({column(roles.amount)})))"
            choices = [self._key(*key, band) for key in [(), *keys]]
        else:
            choices = [self._key(*key) for key in keys]
        if choices:
            frauds = self._learnt[self._labels[self._learnt]]
            best = max(map(self._lifts, choices), key=lambda each: each.values[frauds].mean())
            terms.append(self._lookup("risk", best))
        if has_hours and roles.time:
            terms.append(
                self._add("hour risk", self._lifts(self._key(f"hour({column(roles.time)})")))
            )
        if not terms:
            return None
        return self.features.setdefault("transaction risk", " + ".join(terms))

    def _lookup(self, name: str, encoding: Encoding) -> str:
        while name in self.encodings:  # A category can have any name, such as "hour".
            name += "'"
        self.encodings[name] = encoding
        return f"lookup({quote(name)}, {encoding.key})"

    def _add(self, name: str, encoding: Encoding) -> str:
        text = self.features[name] = self._lookup(name, encoding)
        return text

    def _key(self, *texts: str) -> _Key:
        parts = list(map(self._evaluate, texts))
        hashes, first, codes = np.unique(
            lookup_keys(*parts), return_index=True, return_inverse=True
        )
        is_storable = np.ones(len(hashes), np.bool_)
        for part in parts:
            if not isinstance(part, np.ndarray):
                is_learnt = np.bincount(codes[self._learnt], minlength=len(hashes)) > 0
                common = np.bincount(codes) >= (1 if len(parts) > 1 else MIN_ROWS_PER_CATEGORY)
                for code in np.flatnonzero(is_learnt & common):
                    text = part[int(first[code])].as_py() or ""
                    is_storable[code] = "@" not in text and not may_hold_card(text)
        return _Key(", ".join(texts), hashes, codes, is_storable)

    def _counts(self, key: _Key, rows: Indexes) -> NDArray[np.intp]:
        return np.bincount(key.codes[rows], minlength=len(key.hashes))

    def _lifts(self, key: _Key, least_rows: int = 1, in_time_order: bool = False) -> Encoding:
        """Each block of learnt rows gets the lifts of the other blocks, or of the earlier ones."""

        def lifts_in(rows: Indexes) -> Floats:
            counts, frauds = self._counts(key, rows), self._counts(key, rows[self._labels[rows]])
            rate = (frauds.sum() + 1) / (len(rows) + 2)
            lifts: Floats = np.log((frauds + PRIOR_ROWS * rate) / (counts + PRIOR_ROWS) / rate)
            return lifts * (key.is_storable & (counts >= least_rows))

        learnt, times = self._learnt, self._batch.times
        lifts = lifts_in(learnt)
        encoding = self._encoding(key, lifts, lifts != 0)
        blocks = np.array_split(learnt, BLOCKS_IN_TIME if in_time_order else BLOCKS)
        for at, block in enumerate(blocks):
            known = np.concatenate(blocks[:at] + blocks[at + 1 :])
            if in_time_order and times is not None:
                known = known[times[known] + self._delay < times[block[0]]]
            encoding.values[block] = lifts_in(known)[key.codes[block]]
        return encoding

    def _usual_amounts(self, key: _Key, is_common: NDArray[np.bool_]) -> Encoding:
        assert self._batch.amounts is not None
        amounts, codes = np.nan_to_num(self._batch.amounts[self._learnt]), key.codes[self._learnt]
        medians = np.zeros(len(key.hashes))
        for code in np.flatnonzero(is_common):
            medians[code] = np.median(amounts[codes == code])
        return self._encoding(key, medians, is_common, default=float(np.median(amounts)))

    def _encoding(
        self, key: _Key, values: Floats, is_stored: NDArray[np.bool_], default: float = 0.0
    ) -> Encoding:
        """If there are too many values to store, the commonest ones are stored."""
        stored = np.flatnonzero(is_stored)
        by_count = np.argsort(-self._counts(key, self._learnt)[stored], kind="stable")
        stored = np.sort(stored[by_count[:MAX_TABLE_SIZE]])
        found = np.full(len(values), default)
        found[stored] = values[stored].round(6)
        table = LookupTable(
            keys=tuple(key.hashes[stored].tolist()),
            values=tuple(found[stored].tolist()),
            default=default,
        )
        return Encoding(key.text, table, found[key.codes])
