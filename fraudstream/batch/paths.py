"""The path to a nested value, and how an expression spells it."""

import re

ColumnPath = tuple[str | int, ...]
"""The names and array indexes that lead to a value, such as `("items", 0, "price")`."""

RESERVED = {"AND", "OR", "NOT", "CASE", "NULL", "TRUE", "FALSE"}
KEYWORDS = RESERVED | {"IN", "IS", "BETWEEN", "LIKE", "ILIKE", "WHEN", "THEN", "ELSE", "END", "AS"}


def format_path(path: ColumnPath) -> str:
    """The path as an expression spells it, such as `data."Line Items"[0].price`."""
    text = ""
    for part in path:
        if isinstance(part, int):
            text += f"[{part}]"
        else:
            plain = re.fullmatch(r"[A-Za-z_]\w*", part, re.ASCII) and part.upper() not in KEYWORDS
            text += ("." if text else "") + (part if plain else quote(part, '"'))
    return text


def quote(text: str, mark: str = "'") -> str:
    return mark + text.replace(mark, mark * 2) + mark
