"""Says which fields a message lacks, and shows the mapping that would find them elsewhere in it."""

import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from fraudstream.batch.faults import Fault
from fraudstream.batch.names import fold
from fraudstream.batch.paths import ColumnPath, format_path

SHOWN_NAMES = 3
SEARCHED_OBJECTS = 64
DEEPEST = 8
PLAIN_KEY = re.compile(r"(?!(?:\D*\d){4})[A-Za-z_$@][\w -]{0,39}", re.ASCII)
"""Any other key could be data, such as a card number or an address, and is never shown."""


def missing_fields(names: Sequence[str], record: object, *, lacks_all: bool) -> Fault:
    """`lacks_all` says that the message has none of the needed fields in the expected place.

    >>> missing_fields(["amount", "card"], {"after": {"amount": 1, "card": 2}}, lacks_all=True)[1]
    'missing: amount, card; to read them, give --mapping a file with: root = "after"'
    """
    more = f" and {len(names) - SHOWN_NAMES} more" if len(names) > SHOWN_NAMES else ""
    detail = f"missing: {', '.join(names[:SHOWN_NAMES])}{more}"
    if found := _found_elsewhere(names, record):
        parent, *others = {path[:-1] for path in found.values()}
        if lacks_all and parent and not others:
            lines = f"root = {_toml(format_path(parent))}"
        else:
            shown = islice(found.items(), SHOWN_NAMES)
            pairs = (f"fields.{_toml_key(n)} = {_toml(format_path(path))}" for n, path in shown)
            lines = " and ".join(pairs)
        them = "them" if len(found) > 1 else next(iter(found))
        detail += f"; to read {them}, give --mapping a file with: {lines}"
    return Fault("missing-field", detail)


def _found_elsewhere(names: Sequence[str], record: object) -> dict[str, ColumnPath]:
    by_folded = {fold(name): name for name in names}
    places = [
        (*path, key)
        for path, fields in islice(_objects(record), SEARCHED_OBJECTS)
        for key, value in fields.items()
        if fold(key) in by_folded and PLAIN_KEY.fullmatch(key)
        if not isinstance(value, dict | list | None)
    ]
    # The object with most of the fields wins. In a change event, that must be the new state.
    counts = Counter(place[:-1] for place in places)
    found: dict[str, ColumnPath] = {}
    for place in sorted(places, key=lambda place: ("before" in place, -counts[place[:-1]])):
        found.setdefault(by_folded[fold(str(place[-1]))], place)
    return {name: found[name] for name in names if name in found}


def _objects(record: object) -> Iterator[tuple[ColumnPath, dict[str, Any]]]:
    """The objects in a message with their paths, the outer ones first."""
    waiting: deque[tuple[ColumnPath, object]] = deque([((), record)])
    while waiting:
        path, value = waiting.popleft()
        if isinstance(value, list) and value and len(path) < DEEPEST:
            waiting.append(((*path, 0), value[0]))
        elif isinstance(value, dict) and len(path) < DEEPEST:
            yield path, value
            nested = (key for key in value if isinstance(value[key], dict | list))
            waiting += (((*path, key), value[key]) for key in nested if PLAIN_KEY.fullmatch(key))


def _toml(text: str) -> str:
    return f"'{text}'" if '"' in text else f'"{text}"'


def _toml_key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _toml(name)
