"""Parses nested JSON once a message, into structs that hold only the paths that are used."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import msgspec

from fraudstream.batch.batch import Indexes
from fraudstream.batch.names import fold
from fraudstream.batch.paths import ColumnPath
from fraudstream.codecs.json import JSON_TYPES, learnable, screened
from fraudstream.codecs.parsed import ABSENT, Parsed, Wanted

MOST_KEYS = 256
"""The most keys that are learnt for one object. A message with others is read more slowly."""


class _Shape:
    """What is used of one JSON value, and the keys that the feed has had there."""

    def __init__(self) -> None:
        self.kinds: set[str] = set()
        self.children: dict[str, _Shape] = {}
        """By the folded name."""
        self.item: _Shape | None = None
        self.attributes: dict[str, str] = {}
        """The struct's attribute for each known key."""

    def below(self, step: str | int) -> "_Shape":
        if isinstance(step, int):
            self.item = self.item or _Shape()
            return self.item
        if fold(step) not in self.children:
            self.children[fold(step)] = _Shape()
        return self.children[fold(step)]

    def learn(self, value: Any) -> bool:
        """Take in the keys of a parsed value, and say whether any was new."""
        if self.item and isinstance(value, list):
            return sum(map(self.item.learn, value)) > 0
        if not (self.children and isinstance(value, dict)):
            return False
        new = learnable(value, self.attributes)[: MOST_KEYS - len(self.attributes)]
        for key in new:
            self.attributes[key] = f"f{len(self.attributes)}"
        used = ((self.children.get(fold(key)), inner) for key, inner in value.items())
        return len(new) + sum(child.learn(inner) for child, inner in used if child) > 0

    def struct(self) -> Any:
        children = (self.children.get(fold(key)) for key in self.attributes)
        types = (child.annotation() if child else msgspec.Raw for child in children)
        return msgspec.defstruct(
            "Object",
            list(zip(self.attributes.values(), types, repeat(ABSENT))),
            rename={attribute: key for key, attribute in self.attributes.items()},
            forbid_unknown_fields=True,
            gc=False,
        )

    def annotation(self) -> Any:
        if not (self.children or self.item):
            return JSON_TYPES["number"] if self.kinds <= JSON_TYPES.keys() else Any
        union: Any = str | None  # A gateway often sends an id in place of an object.
        if self.children:
            union |= self.struct()
        if self.item:
            union |= list[self.item.annotation()]  # type: ignore[misc]
        return union


class NestedJsonReader:
    """Like the flat reader, it refuses a message with a key that it has not learnt."""

    def __init__(self, wanted: Wanted) -> None:
        self._wanted = wanted
        self._top = _Shape()
        for path, kind in wanted.kinds.items():
            self._shape_at(path).kinds.add(kind)
        self._decoder: msgspec.json.Decoder[Any] | None = None

    def learn(self, record: dict[str, Any]) -> None:
        if self._top.learn(record):
            self._decoder = None

    def read(self, values: Sequence[bytes | None]) -> Parsed:
        if self._decoder is None:
            self._decoder = msgspec.json.Decoder(self._top.struct(), float_hook=str)
        parse = self._decoder.decode
        structs: list[Any] = []
        refused = []
        for message in screened(values):
            try:
                structs.append(parse(message))
            except (msgspec.DecodeError, RecursionError):
                refused.append(len(structs))
                structs.append(None)
        known: dict[ColumnPath, list[Any]] = {}
        known_rows: Indexes | None = None

        def cells(path: ColumnPath, rows: Indexes) -> list[Any]:
            nonlocal known, known_rows
            if rows is not known_rows:  # Paths share the objects on their way, for the same rows.
                known, known_rows = {(): list(map(structs.__getitem__, rows.tolist()))}, rows
            for depth in range(1, len(path) + 1):
                if path[:depth] not in known:
                    known[path[:depth]] = self._step(known[path[: depth - 1]], path[:depth])
            return known[path]

        return Parsed(cells, refused)

    def _step(self, parents: list[Any], path: ColumnPath) -> list[Any]:
        """The values at the path, from those at the path without its last step."""
        if isinstance(at := path[-1], int):
            return [p[at] if type(p) is list and at < len(p) else ABSENT for p in parents]
        attributes = self._shape_at(path[:-1]).attributes
        found: list[Any] = []
        for key in self._wanted.spellings(path, tuple(attributes)):
            more = list(map(getattr, parents, repeat(attributes[key]), repeat(ABSENT)))
            pairs = zip(found, more, strict=False)
            found = [second if first is ABSENT else first for first, second in pairs] or more
        return found or [ABSENT] * len(parents)

    def _shape_at(self, path: ColumnPath) -> _Shape:
        shape = self._top
        for step in path:
            shape = shape.below(step)
        return shape
