"""Reads a length of time, such as 7d."""

import re

SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
DURATION_ADVICE = "give a length of time, like 30s, 10m, 2h or 7d"


def duration_seconds(text: str) -> float | None:
    """Gives `None` if the text is not a length of time. A number alone counts seconds.

    >>> duration_seconds("1.5m"), duration_seconds("20"), duration_seconds("soon")
    (90.0, 20.0, None)
    """
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([smhd]?)", text)
    return float(found[1]) * SECONDS_IN[found[2] or "s"] if found else None
