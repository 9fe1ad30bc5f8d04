"""The specs have moved to `fraudstream.features.spec`."""

from fraudstream.features.spec import DAY, HOUR, HistorySpec, spelt

__all__ = ["DAY", "HOUR", "HistorySpec", "spelt"]
