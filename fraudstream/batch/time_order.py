"""Checks that the rows of a table are in time order."""

import numpy as np

from fraudstream.batch.batch import Batch


class TimeOrder:
    """Follows a table's rows, to find one that is earlier than another before it."""

    def __init__(self, tolerated_seconds: float = 0) -> None:
        self._tolerated = tolerated_seconds
        self._latest = -np.inf

    def first_late(self, rows: Batch) -> int | None:
        """The data row number of the first row that is too early, if there is one."""
        assert rows.times is not None
        clock = np.maximum(np.maximum.accumulate(rows.times), self._latest)
        late, self._latest = clock - rows.times > self._tolerated, clock[-1]
        return int(rows.positions[late.argmax()]) if late.any() else None
