"""Warnings about a feed, which may hold for every batch."""

import logging
import time

log = logging.getLogger(__name__)

QUIET_SECONDS = 60


class Notices:
    """Gives each kind at most once a minute."""

    def __init__(self) -> None:
        self._quiet_until: dict[str, float] = {}

    def warn(self, kind: str, *details: object) -> None:
        if (now := time.monotonic()) >= self._quiet_until.get(kind, 0):
            self._quiet_until[kind] = now + QUIET_SECONDS
            log.warning(kind, *details)
