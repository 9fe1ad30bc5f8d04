"""Decodes messages as a scorer does, and keeps every other field that they have as well."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraudstream.batch.arrays import from_texts
from fraudstream.batch.batch import Batch
from fraudstream.batch.names import fold
from fraudstream.batch.roles import NO_COLUMN, Roles
from fraudstream.batch.schema import Schema
from fraudstream.batch.times import Clock, clock_of_numbers
from fraudstream.codecs.decoding import DecodedMessages, Decoder
from fraudstream.errors import FraudstreamError
from fraudstream.model.card import ModelCard
from fraudstream.tables.selection import USUAL_NAMES

MAX_COLUMNS = 2000
PLAIN_NUMBER = r"^(|-?(0|[1-9]\d{0,11})(\.\d+)?(e-\d+)?)$"
"""Digits with a leading zero, or as many as a card number has, stay text."""


class Columns:
    """The columns of an export. More are added as messages with new fields arrive."""

    def __init__(
        self, card: ModelCard | None, given: Roles, new_decoder: Callable[..., Decoder]
    ) -> None:
        """Without a model, a role that is not `given` goes to the field with its usual name."""
        self._card, self._given, self._new_decoder = card, given, new_decoder
        self._schema = card.fields if card else Schema()
        self._is_settled = card is not None
        self._others: list[str] = []
        self._is_numeric: dict[str, bool] = {}
        """For each of the other fields that has had a value, whether all were numbers."""
        self._set_roles(card.roles if card else Roles())

    @property
    def clock(self) -> Clock:
        return self._schema.clock or Clock()

    def decode(self, values: Sequence[bytes | None]) -> DecodedMessages:
        decoded = self._decoder.decode(values)
        if not len(decoded.batch):
            return decoded
        offered = self._decoder.offered_fields([values[at] for at in decoded.batch.positions])
        if not self._is_settled:
            self._settle(offered, values)
        elif not self._add(offered):
            return decoded
        return self._decoder.decode(values)

    def cells(self, batch: Batch) -> list[list[Any]]:
        """The values of each column, for `table`. Earlier batches can have fewer columns."""
        columns = {name: batch.field(name) for name in (*self._known, *self._others)}
        for name in self._others:
            if any(columns[name].tolist()) and self._is_numeric.get(name, True):
                are_numbers = pc.match_substring_regex(from_texts(columns[name]), PLAIN_NUMBER)
                self._is_numeric[name] = pc.all(are_numbers).as_py()
        if self._keeps_time_as_sent and self.roles.time and batch.sent_times is not None:
            columns[self.roles.time] = np.array(
                [str(t).removesuffix(".0") for t in batch.sent_times]
            )
        return [column.tolist() for column in columns.values()]

    def table(self, ids: list[str], rows: list[list[Any]], labels: list[int | None]) -> pa.Table:
        """A field that never had a plain value, such as a nested object, is left out."""
        names = [*self._known, *self._others]
        padded = (row + [""] * (len(names) - len(row)) for row in rows)
        columns = {
            name: self._array(name, cells)
            for name, cells in zip(names, zip(*padded, strict=True), strict=True)
            if (name in self._known or name in self._is_numeric) and name != self.roles.id
        }
        id_column = {self.roles.id or "id": from_texts(ids)}
        return pa.table(id_column | columns | {self.label: pa.array(labels, pa.int8())})

    @property
    def _keeps_time_as_sent(self) -> bool:
        """A model learns how the feed spells its dates from the file that it is trained on."""
        return self.clock.date_order is not None or self.clock.compact

    def _array(self, name: str, cells: Sequence[Any]) -> pa.Array:
        if isinstance(cells[0], str):
            texts = pa.array([cell or None for cell in cells], pa.string())
            return texts.cast(pa.float64()) if self._is_numeric.get(name) else texts
        numbers = np.array(cells, np.float64)
        missing = np.isnan(numbers)
        if name in self._times and self.clock.calendar:
            microseconds = np.rint(np.nan_to_num(numbers) * 1e6).astype(np.int64)
            return pa.array(microseconds, pa.timestamp("us"), mask=missing)
        return pa.array(numbers, mask=missing)

    def _settle(self, offered: list[str], values: Sequence[bytes | None]) -> None:
        """Without a model, the first transactions show the roles and the unit of the time."""
        by_folded = {fold(name): name for name in offered}
        usual = {role: by_folded.get(fold(USUAL_NAMES[role])) for role in ("time", "amount")}
        self._set_roles(Roles(time=usual["time"], amount=usual["amount"]))
        times = self._decoder.decode(values).batch.times
        if times is not None and len(times):
            self._schema = Schema(clock=clock_of_numbers(float(np.median(times))))
        self._is_settled = True
        self._add(offered)
        self._build_decoder()

    def _set_roles(self, default: Roles) -> None:
        given = self._given
        named = {role: getattr(given, role) or getattr(default, role) for role in USUAL_NAMES}
        named = {role: None if name == NO_COLUMN else name for role, name in named.items()}
        roles = self.roles = Roles(**named, entities=given.entities or default.entities)
        self.label = roles.label or USUAL_NAMES["label"]
        names = (roles.time, *roles.entities, roles.amount, *self._schema.names)
        self._known = list(dict.fromkeys(filter(None, names)))
        self._times = {roles.time, *(c.name for c in self._schema.columns if c.kind == "time")}
        self._build_decoder()

    def _add(self, offered: list[str]) -> bool:
        taken = [*self._known, *self._others, *self._given.drop, self.label, "id", "run"]
        folded = {*map(fold, taken), fold(self.roles.id or "id")}
        new = {fold(name): name for name in offered if name and fold(name) not in folded}
        self._others += new.values()
        if len(self._others) > MAX_COLUMNS:
            raise FraudstreamError(
                f"the messages have more than {MAX_COLUMNS:,} different fields: "
                "give a --mapping whose root is the object that holds the transaction"
            )
        if new:
            self._build_decoder()
        return bool(new)

    def _build_decoder(self) -> None:
        self._decoder = self._new_decoder(
            self._schema,
            replace(self.roles, label=None),
            history=bool(self._card and self._card.history),
            extra=dict.fromkeys(self._others, "category"),
            needs_time=True,
        )
