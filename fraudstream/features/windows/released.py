"""The inputs of models whose history has format 1, from window functions and some arithmetic."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fraudstream.features.spec import DAY
from fraudstream.features.windows.definitions import Definition
from fraudstream.features.windows.events import Floats

PARTS = 1000
LARGEST_AMOUNT = 1e12
LARGEST_RATIO = 100.0


def thousandths(amounts: Floats) -> Floats:
    """The amounts as these models read them. A missing amount counts as 0."""
    known = np.where(np.isnan(amounts), 0, amounts).clip(-LARGEST_AMOUNT, LARGEST_AMOUNT)
    return np.asarray(np.rint(known * PARTS))


class ReleasedFeatures:
    """The first entity is the card. `amount` names a value slot that holds `thousandths`."""

    def __init__(self, entities: Sequence[str], amount: str | None, windows: Sequence[float]):
        card, self._longest = entities[0], windows[-1]
        self._entities, self._has_amount = entities, amount is not None
        self._columns: dict[tuple[str, str], slice] = {}
        self.definitions: list[Definition] = []

        def define(function: str, entity: str, value: str = "", *, each: bool = False) -> None:
            first = len(self.definitions)
            for window in windows if each else windows[-1:]:
                for n in (2, 3) if function == "recent_quartile" else (1,):
                    baseline = self._longest if function == "recent_outliers" else 0.0
                    self.definitions.append(
                        Definition(function, entity, value, window, n, baseline)
                    )
            self._columns[function, entity] = slice(first, len(self.definitions))

        define("window_count", card, each=True)
        define("seconds_since", card)
        if amount is not None:
            for function in ("window_sum", "recent_max", "recent_outliers"):
                define(function, card, amount, each=True)
            define("recent_quartile", card, amount)
            define("seconds_since_outlier", card, amount)
        for entity in entities:
            define("known_outcomes", entity, each=True)
            define("fraud_rate", entity, each=True)
            define("seconds_since_fraud", entity)
            define("seconds_since_genuine", entity)
            define("frauds_in_a_row", entity)
            define("seconds_of_frauds_in_a_row", entity)
            if amount is not None:
                define("fraud_avg", entity, amount)

    def matrix(self, features: Floats, amounts: Floats | None = None) -> NDArray[np.float32]:
        """From what the store read for `definitions`, and the rows' own `thousandths`."""

        def read(function: str, otherwise: Floats | float, entity: str = "") -> Floats:
            found = features.T[self._columns[function, entity or self._entities[0]]]
            return np.where(np.isnan(found), otherwise, found)

        counts = read("window_count", 1)
        blocks = [counts, read("seconds_since", self._longest) / DAY]
        if self._has_amount:
            assert amounts is not None
            sums = read("window_sum", amounts)
            means, own = sums / counts, amounts.astype(np.float32)
            usual, high = read("recent_quartile", amounts).astype(np.float32)
            blocks += [sums / PARTS, means / PARTS, usual / PARTS]
            blocks += [_ratio(own, usual), _ratio(own, high), _ratio(own, means[-1])]
            blocks += [_ratio(means, usual), _ratio(read("recent_max", 0).astype("f4"), usual)]
            blocks += [
                read("recent_outliers", 0),
                read("seconds_since_outlier", self._longest) / DAY,
            ]
        for entity in self._entities:
            blocks += [read("known_outcomes", 0, entity), read("fraud_rate", 0, entity)]
            blocks.append(read("seconds_since_fraud", self._longest, entity) / DAY)
            blocks.append(read("seconds_since_genuine", self._longest, entity) / DAY)
            blocks.append(read("frauds_in_a_row", 0, entity))
            blocks.append(read("seconds_of_frauds_in_a_row", 0, entity) / DAY)
            if self._has_amount:
                blocks.append(read("fraud_avg", 0, entity) / PARTS)
        return np.vstack(blocks, dtype=np.float32).T.copy()


def _ratio(amounts: NDArray[np.floating], usual: NDArray[np.floating]) -> Floats:
    ratios = np.where(amounts == usual, 1, amounts / np.maximum(np.abs(usual), 1))
    return ratios.clip(-LARGEST_RATIO, LARGEST_RATIO)
