"""Decides how many messages the scorer takes in one poll."""

from fraudstream.model.card import ModelCard

FIRST_LIMIT = 1000
LOWEST_LIMIT = 100
HIGHEST_LIMIT = 20_000
TARGET_SECONDS = 0.5
"""The CPU time that scoring one batch should not exceed."""
EXPLAINED_VALUES = 1 << 27
"""How many input values the model can score within seconds when it explains a batch's alerts."""


class BatchLimit:
    """Starts low, doubles under load, and falls when a batch takes too long to score.

    A batch that is too large to commit in time is therefore not tried again and again.
    """

    def __init__(self) -> None:
        self.current = FIRST_LIMIT
        self._card: ModelCard | None = None
        self._highest = HIGHEST_LIMIT

    def for_model(self, card: ModelCard) -> int:
        """The limit is lower for a model with many inputs, because every row may be an alert."""
        if card is not self._card:
            explainable = 1 + EXPLAINED_VALUES // (len(card.input_widths) * len(card.inputs))
            self._card, self._highest = card, min(explainable, HIGHEST_LIMIT)
        return min(self.current, self._highest)

    def adapt(self, count: int, seconds: float) -> None:
        """Follow the CPU time that was spent on `count` messages.

        >>> limit = BatchLimit()
        >>> [limit.adapt(*batch) or limit.current for batch in [(1000, 0.01), (3, 0), (2000, 4)]]
        [2000, 2000, 250]
        """
        if seconds > TARGET_SECONDS:
            self.current = max(LOWEST_LIMIT, int(count * TARGET_SECONDS / seconds))
        else:
            self.current = max(self.current, 2 * count)
