"""The outcome: what a transaction turned out to be. Replay publishes them, and so may anyone."""

from datetime import datetime
from typing import Literal

import msgspec

OLD_FEED = 180 * 86_400
"""An outcome that is published this long after its transaction belongs to a feed from the past."""


class Outcome(msgspec.Struct, kw_only=True, gc=False):
    """Times are on the transactions' own clock: seconds, or RFC 3339 text."""

    format_version: Literal[1] = 1
    run: str | None = None
    id: str | int
    time: float | datetime | None = None
    amount: float | None = None
    entities: dict[str, str | int | None] = {}
    label: Literal[0, 1] | bool
    known_at: float | datetime | None = None


encode_outcome = msgspec.json.Encoder().encode
