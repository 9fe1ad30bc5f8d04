"""Errors that say where an expression is wrong, and never repeat a card number."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from fraudstream.errors import FraudstreamError


class ExpressionError(FraudstreamError):
    """An expression is refused. `position` is the offset in its text, counted from 0."""

    def __init__(self, problem: str, position: int = 0) -> None:
        self.problem, self.position = hide_digits(problem), position
        super().__init__(self.problem, position)

    def __str__(self) -> str:
        return f"At character {self.position + 1} of the expression: {self.problem}"


def hide_digits(text: str) -> str:
    return re.sub(r"\d(?:[ ._-]?\d){7,}", "****", text)


def unknown_name(what: str, name: str, names: Iterable[str]) -> str:
    """A message that names the nearest valid name, or a few valid names if none is near."""
    valid = {each.casefold(): each for each in names}
    shown = hide_digits(name)[:80]
    problem = f"There is no {what} named {shown!r}."
    if nearest := get_close_matches(shown.casefold(), valid, n=1):
        return f"{problem} Did you mean {valid[nearest[0]]!r}?"
    listed = ", ".join(map(repr, sorted(valid.values())[:40]))
    return f"{problem} Valid names include {listed}." if valid else problem
