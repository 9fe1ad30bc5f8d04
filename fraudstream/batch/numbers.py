"""Reads a number from text, in the ways that people and spreadsheets write one."""

import re
import unicodedata

NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([, '\u2019\u00a0\u202f])\d{3}(\1\d{3})*(\.\d+)?", re.ASCII)
THOUSANDS_OR_FRACTION = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
SWAP_MARKS = str.maketrans(",.", ".,")


def parse_number(text: str, decimal: str = ".") -> float | None:
    """The number that the text spells beyond doubt, given the decimal mark.

    >>> parse_number("1.234,5", ","), parse_number("-$12.50"), parse_number("12,50 €", ",")
    (1234.5, -12.5, 12.5)
    >>> parse_number("1,234"), parse_number("nan")
    (None, None)
    """
    if decimal == "." and NUMBER.fullmatch(text):
        return float(text)
    text = without_currency(text.strip().replace("\u2212", "-"))
    if decimal == ",":
        text = text.translate(SWAP_MARKS)
    if (grouped := GROUPED.fullmatch(text)) and not THOUSANDS_OR_FRACTION.fullmatch(text):
        text = text.replace(grouped[1], "")
    return float(text) if NUMBER.fullmatch(text) else None


def without_currency(text: str) -> str:
    """Remove one currency sign from before or after a number."""
    sign = text[:1] if text.startswith(("-", "+")) else ""
    rest = text[len(sign) :]
    if rest and unicodedata.category(rest[0]) == "Sc":
        return sign + rest[1:].lstrip()
    if rest and unicodedata.category(rest[-1]) == "Sc":
        return text[:-1].rstrip()
    return text
