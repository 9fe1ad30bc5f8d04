"""Reads JSON transactions: quickly if they look like the ones before, and otherwise one by one."""

import json
import re
import struct
from collections.abc import Collection, Sequence
from contextlib import suppress
from operator import attrgetter, itemgetter
from typing import Any, cast

import msgspec
import numpy as np
from msgspec import structs

from fraudstream.batch.batch import Indexes
from fraudstream.batch.envelope import ENVELOPE_KEYS
from fraudstream.batch.faults import MESSAGE_LIMIT, Fault
from fraudstream.batch.paths import ColumnPath
from fraudstream.codecs.parsed import ABSENT, Parsed, Wanted

MOST_UNUSED_KEYS = 1024
UNUSABLE_KEY = re.compile(r'["\\\x00-\x1f]')
"""msgspec cannot name a field with these characters."""
JSON_TYPES: dict[str, Any] = dict.fromkeys(("number", "time"), float | str | None)
TYPE_NAMES = {type(None): "null", bool: "a boolean", list: "a list", dict: "an object"}

# A number with a fraction stays as it was written, because it may be an id.
_parse_any = msgspec.json.Decoder(float_hook=str).decode


class FlatJsonReader:
    """Parses into a struct with the keys that the feed has used so far.

    It refuses a message with any other key, because that key could be another spelling of a field
    that the model reads. That message is then read alone, and teaches this reader its keys.
    """

    def __init__(self, wanted: Wanted) -> None:
        """All wanted paths are single names, and two or more of them are not among the numbers."""
        self._wanted = wanted
        self._width = width = len(wanted.numbers)
        types = {str(path[0]): JSON_TYPES.get(kind, Any) for path, kind in wanted.kinds.items()}
        self._others = [name for name in types if name not in wanted.numbers]
        self._types = dict.fromkeys(wanted.numbers, float) | {n: types[n] for n in self._others}
        self._get_others = attrgetter(*(f"f{at}" for at in range(width, len(self._types))))
        self._keys = {name: name for name in self._types}
        self._unused: dict[str, None] = {}
        self._learnt: tuple[str, ...] = ()
        self._is_built = False

    def learn(self, record: dict[str, Any]) -> None:
        """Expect this transaction's spellings from now on, and skip the keys that are not used."""
        if (seen := tuple(record)) == self._learnt:
            return
        keys = self._wanted.top_keys(seen)
        if not keys or not keys.keys() >= set(self._wanted.numbers):
            return
        self._learnt = seen
        used = {key for name in keys for key in self._wanted.spellings((name,), seen)}
        new = [key for key in learnable(seen, self._unused) if key not in used]
        new = new[: MOST_UNUSED_KEYS - len(self._unused)]
        renamed = {name: key for name, key in keys.items() if key != self._keys[name]}
        if (new or renamed) and not any(map(UNUSABLE_KEY.search, renamed.values())):
            self._keys |= renamed
            self._unused |= dict.fromkeys(new)
            self._is_built = False

    def read(self, values: Sequence[bytes | None]) -> Parsed:
        if not self._is_built:  # Building is slow, so it is done at most once for each batch.
            self._build()
        parse, pack, get_others = self._parse, self._pack, self._get_others
        astuple = structs.astuple
        packed: list[bytes] = []
        others, refused = [], []
        # Each row's numbers are freed before the next is parsed, so Python reuses their memory.
        for message in screened(values):
            try:
                row = parse(message)
            except (msgspec.DecodeError, RecursionError):
                refused.append(len(packed))
                row = self._stand_in
            packed.append(pack(*astuple(row)))
            others.append(get_others(row))

        def cells(path: ColumnPath, rows: Indexes) -> list[Any]:
            is_all = len(rows) == len(others) and (rows[1:] > rows[:-1]).all()
            chosen = others if is_all else map(others.__getitem__, rows.tolist())
            return list(map(itemgetter(self._others.index(str(path[0]))), chosen))

        numbers = np.frombuffer(bytearray().join(packed)).reshape(len(values), self._stride)
        return Parsed(cells, refused, numbers[:, : self._width])

    def _build(self) -> None:
        fields: list[Any] = [
            (f"f{at}", kind) if at < self._width else (f"f{at}", kind, ABSENT)
            for at, kind in enumerate(self._types.values())
        ]
        fields += [(f"unused{at}", msgspec.Raw, None) for at in range(len(self._unused))]
        names = [field[0] for field in fields]
        transaction = msgspec.defstruct(
            "Transaction",
            fields,
            rename=dict(zip(names, [*self._keys.values(), *self._unused], strict=True)),
            forbid_unknown_fields=True,
            kw_only=True,
            gc=False,
        )
        self._parse = msgspec.json.Decoder(transaction, float_hook=str).decode
        self._stand_in = transaction(**dict.fromkeys(names, 0.0))
        # Packing the other fields as booleans is quicker than cutting them off each row.
        rest = len(fields) - self._width
        layout = struct.Struct(f"{self._width}d{rest}?0d")
        self._pack, self._stride = layout.pack, layout.size // 8
        self._is_built = True


def learnable(keys: Collection[str], known: Collection[str]) -> list[str]:
    """The new keys that a struct can name. It must go on refusing Kafka Connect's envelope."""
    barred = ENVELOPE_KEYS if all(key in keys or key in known for key in ENVELOPE_KEYS) else ()
    return [key for key in keys if not (key in known or key in barred or UNUSABLE_KEY.search(key))]


def read_object(value: bytes) -> dict[str, Any] | Fault:
    """One message's fields, or why it is no JSON object."""
    try:
        try:
            fields = _parse_any(value)
        except msgspec.DecodeError:
            # Python's own parser takes the NaN that Python producers write, and explains errors.
            fields = json.loads(value.decode(), parse_int=str, parse_float=str)
            msgspec.json.encode(fields)  # This refuses half of a surrogate pair.
    except UnicodeDecodeError:
        return Fault("not-utf8", f"byte {_first_bad_byte(value)} is not UTF-8")
    except UnicodeEncodeError:
        return Fault("not-json", "a string has an escape that is no Unicode character")
    except json.JSONDecodeError as error:
        return Fault("not-json", f"not one JSON object: {error.msg} at character {error.pos}")
    except RecursionError:
        return Fault("too-deep", "the JSON is nested too deeply")
    if not isinstance(fields, dict):
        return Fault(
            "not-an-object", f"{TYPE_NAMES.get(type(fields), 'a value')} is no JSON object"
        )
    return fields


def screened(values: Sequence[bytes | None]) -> Sequence[bytes]:
    """Empty the messages that are too large or not UTF-8, because the parser could accept them."""
    messages = cast(Sequence[bytes], values)
    with suppress(TypeError):  # One of them is a tombstone.
        if max(map(len, messages), default=0) <= MESSAGE_LIMIT and all(
            map(bytes.isascii, messages)
        ):
            return messages
    return [
        value if value and len(value) <= MESSAGE_LIMIT and _first_bad_byte(value) is None else b""
        for value in values
    ]


def _first_bad_byte(value: bytes) -> int | None:
    try:
        value.decode()
    except UnicodeDecodeError as error:
        return error.start
    return None
