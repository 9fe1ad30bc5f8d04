"""Recognises card numbers, so that they can be kept out of all that people and models see.

There are two rules. `mask_cards` is for text that people only read, so it hides whatever looks
like a card number. `mask_id` is for ids, which programs join on, so it hides only a number that a
card network could have issued.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import islice

LEAST_AS_A_NUMBER = 1e11
"""The least number of twelve digits."""
ID_SHARE = 0.1
"""A column is one of ids if more than this share of its values have twelve digits or more."""
MASK = "****"
SHORTEST, LONGEST = 11, 19
"""A card number has at least twelve digits, but a leading zero is lost in a column of numbers."""
FLOAT_DIGITS = 17

SEPARATOR = r"(?:[^\w*]|_){1,3}"
DIGITS = re.compile(r"\d+")
DIGIT_GROUPS = re.compile(rf"\d+(?:{SEPARATOR}\d+)*")
LONG_RUN = re.compile(r"(?:\d[ -]?){8,}(?=(?:\d[ -]?){3}\d)")
EVEN_GROUPS = re.compile(rf"(?<!\d)\d{{1,6}}({SEPARATOR})\d{{3,6}}(?:\1\d{{3,6}})+(?!\d)")
ELEVEN_DIGITS = re.compile(r"(?<!\d)\d{11}(?!\d)")
SCIENTIFIC = re.compile(r"(?<!\d)\d[.,]\d{10,30}[eE]\+?0?1[1-8](?!\d)")

EPOCH_TIME = re.compile(r"(?:1[3-9]|20)\d{11}(?:\d{3}){0,2}")
"""The years 2011 to 2036 in milli-, micro- or nanoseconds. No card number begins like these."""
TIME_OR_DECIMAL = re.compile(
    rf"""(?<!\d)(?:
        {EPOCH_TIME.pattern}
        | \d{{1,4}}[-./]\d\d?[-./]\d{{1,4}}[ T]\d\d?:\d\d(?::\d\d(?:[.,]\d{{1,9}})?)?
        | (?=[\d.,]{{13}})(?P<whole>\d{{1,10}})(?P<point>[.,])(?P<fraction>\d+)(?![.,]\d)
    )(?!\d)""",
    re.VERBOSE,
)
UUID_OR_HASH = re.compile(
    r"(?=.*[a-f])(?:[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|(?:[\da-f]{8}){3,})", re.IGNORECASE
)
ISSUED = re.compile(
    r"""(?:2[2-7]|[3-689]\d)\d{14}          # Sixteen digits: nearly every network.
    | 4\d{12} | 4\d{18}                     # Visa's other lengths.
    | 3[47]\d{13} | (?:1800|2131)\d{11}     # American Express, and older JCB cards.
    | 3[05689]\d{12,17}                     # Diners Club and JCB.
    | (?:5[06-8]|6\d)\d{10,17} | 604\d{8}   # Maestro, Discover and UnionPay.
    """,
    re.VERBOSE,
)


def mask_cards(text: str) -> str:
    """Hide all but the last four digits of any long number that is no time and no decimal.

    >>> mask_cards("4111 1111 1111 1234"), mask_cards("4111.1111.1111.1234")
    ('****1234', '****1234')
    >>> mask_cards("terminal 70412 at 1704067200000: -2.3122265423263")
    'terminal 70412 at 1704067200000: -2.3122265423263'
    >>> mask_cards("60412345674"), mask_cards("60412345675")
    ('****5674', '60412345675')
    """
    text = SCIENTIFIC.sub(_mask_scientific, text)
    parts, end = [], 0
    for harmless in filter(_is_harmless, TIME_OR_DECIMAL.finditer(text)):
        parts += [_mask_long_numbers(text[end : harmless.start()]), harmless[0]]
        end = harmless.end()
    return "".join([*parts, _mask_long_numbers(text[end:])])


def mask_id(text: str) -> str:
    """Hide only the numbers that have a card network's prefix and length, and pass Luhn's check.

    >>> mask_id("order-4111111111111111"), mask_id("4111111111111112"), mask_id("1704067200000")
    ('order-****1111', '4111111111111112', '1704067200000')
    """
    if len(text) < SHORTEST or UUID_OR_HASH.fullmatch(text):
        return text
    return DIGIT_GROUPS.sub(_mask_issued, SCIENTIFIC.sub(_mask_scientific, text))


def id_holds_card(text: str) -> bool:
    return mask_id(text) != text


def id_to_hash(text: str) -> str:
    """What stands for an id in a hash that others see.

    A hash of a card number is no secret, because all numbers with the same last four digits are
    quickly tried. So only one byte of such a hash is kept. It tells most of those numbers apart,
    and still leaves hundreds of them possible for someone who knows the issuer.
    """
    if not id_holds_card(text):
        return text
    return mask_id(text) + hashlib.blake2b(text.encode(), digest_size=1).hexdigest()


def id_to_show(text: str, alert_id: str) -> str:
    """A masked id would repeat, so it gets the start of its alert's id as well."""
    return f"{mask_id(text)}-{alert_id[:16]}" if id_holds_card(text) else text


def may_hold_card(text: str) -> bool:
    return mask_cards(text) != text


def are_card_numbers(texts: Iterable[str]) -> bool:
    """Whether a column is one of card numbers, by its first cells."""
    checks = list(map(is_card_number, islice(texts, 200)))
    return sum(checks) > 0.9 * len(checks)


def is_card_number(text: str) -> bool:
    """Eleven to nineteen digits that pass Luhn's check, as a tenth of other long ids do too.

    >>> is_card_number("4111 1111 1111 1111"), is_card_number("4111111111111112")
    (True, False)
    """
    digits = re.sub(SEPARATOR, "", text)
    if not (digits.isdecimal() and SHORTEST <= len(digits) <= LONGEST):
        return False
    doubled = (int(digit) << place % 2 for place, digit in enumerate(reversed(digits)))
    return sum(sum(divmod(value, 10)) for value in doubled) % 10 == 0


def _is_issued(digits: str) -> bool:
    return is_card_number(digits) and ISSUED.fullmatch(str(int(digits))) is not None


def _is_harmless(found: re.Match[str]) -> bool:
    """What looks like a decimal may be a small number, a separator and a card number."""
    if found["fraction"] is None:
        return True
    significant = (found["whole"] + found["fraction"]).lstrip("0")
    is_float = found["point"] == "." and len(significant) <= FLOAT_DIGITS
    return is_float or (len(found["fraction"]) <= LONGEST and not _is_issued(found["fraction"]))


def _mask_scientific(number: re.Match[str]) -> str:
    digits = str(int(Decimal(number[0].replace(",", "."))))
    return number[0] if EPOCH_TIME.fullmatch(digits) else MASK + digits[-4:]


def _mask_long_numbers(text: str) -> str:
    text = EVEN_GROUPS.sub(_mask_if_long, LONG_RUN.sub(MASK, text))
    return ELEVEN_DIGITS.sub(_mask_if_card, DIGIT_GROUPS.sub(_mask_issued, text))


def _mask_if_long(groups: re.Match[str]) -> str:
    """Twelve digits in groups are left alone, because an IP address can have as many."""
    digits = "".join(DIGITS.findall(groups[0]))
    return MASK + digits[-4:] if len(digits) > 12 else groups[0]


def _mask_if_card(digits: re.Match[str]) -> str:
    return MASK + digits[0][-4:] if is_card_number(digits[0]) else digits[0]


def _mask_issued(groups: re.Match[str]) -> str:
    text, parts, end = groups[0], [], 0
    for start, stop, digits in _candidates(text):
        if start >= end and _is_issued(digits):
            parts += [text[end:start], MASK, digits[-4:]]
            end = stop
    return "".join([*parts, text[end:]])


def _candidates(text: str) -> Iterator[tuple[int, int, str]]:
    """The start, end and digits of each part of some digit groups that could be a card number.

    These are each group alone, neighbours that are grouped as on a card, and the whole text if
    its groups are of a usual size. A date with a counter, for example, is none of these.
    """
    groups = list(DIGITS.finditer(text))
    if len(groups[0][0]) <= 8 and all(3 <= len(group[0]) <= 8 for group in groups[1:]):
        yield 0, len(text), "".join(group[0] for group in groups)
    for at, first in enumerate(groups):
        yield first.start(), first.end(), first[0]
        for count in (5, 4, 3) if len(first[0]) == 4 else ():
            neighbours = groups[at : at + count]
            if all(3 <= len(group[0]) <= 6 for group in neighbours):
                yield first.start(), neighbours[-1].end(), "".join(g[0] for g in neighbours)
