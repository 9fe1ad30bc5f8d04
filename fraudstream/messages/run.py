"""How a scorer tells the run of a replay from a feed's own field that is named `run`."""

import re

from fraudstream.messages.record import Headers

HEADER = "fraudstream-replay"

RELEASED_NAME = re.compile(r"[0-9a-f]{8}")
RELEASED_LAYOUT = re.compile(rb'\{"id":"[^"]*","run":"|\{"format_version":1,"run":"|\xc3\x01')
"""How `replay` of version 0.1.0 began a JSON transaction, an outcome and an Avro transaction."""


def replay_headers(run: str) -> list[tuple[str, bytes]]:
    """The headers of a replay's transactions and outcomes."""
    return [(HEADER, b"1")] if run else []


def is_from_replay(run: str, value: bytes | None, headers: Headers | None) -> bool:
    """Version 0.1.0 wrote no header. Its replays are known by their layout and their random name.

    >>> value = b'{"id":"7","run":"0a1b2c3d"}'
    >>> is_from_replay("0a1b2c3d", value, []), is_from_replay("night", b'{"run": "night"}', [])
    (True, False)
    """
    if headers and any(name == HEADER for name, _ in headers):
        return True
    return bool(RELEASED_NAME.fullmatch(run) and RELEASED_LAYOUT.match(value or b""))
