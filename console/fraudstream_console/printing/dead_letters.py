"""Dead letters as people and scripts see them.

A refused message can hold anything, such as a security code or a name. So the listing shows the
structure of a message, and only the values that are known to be safe.
"""

import codecs
import json
import re
from typing import Any

import msgspec

from fraudstream.batch.card_numbers import id_holds_card, mask_cards, mask_id, may_hold_card
from fraudstream.batch.roles import ULB_INPUTS
from fraudstream.batch.schema import TEXT_LIMIT
from fraudstream_console.printing.tables import table_line
from fraudstream_consumer.dead_letters.reader import Letter

COLUMN_WIDTHS = {"SOURCE": 32, "RETRIED": 7, "CAUSE": 13, "REASON": 44, "MESSAGE": 0}
HEADING = table_line(COLUMN_WIDTHS, COLUMN_WIDTHS.values())
PREVIEW = 60

ID_FIELDS = ("id", "run")
NUMBER_FIELDS = ("format_version", "Time", *ULB_INPUTS)
"""These and the ids are the only fields whose meaning we know, so only their values are shown."""
KINDS = {'"': "text", "{": "object", "[": "list", "t": "boolean", "f": "boolean"}
"""The type of a JSON value, by its first character."""
FIELD_NAME = re.compile(r"[^\W\d][\w .()/-]{0,63}")
MASKED_CARD = re.compile(r"(\*{4}\d{4})(?:\.0+)?")
NO_PUNCTUATION = re.compile(r"[^\s!-/:-@\[-`{-~]")


def letter_fields(letter: Letter) -> dict[str, Any]:
    record, headers = letter.record, letter.headers
    return {
        "partition": record.partition,
        "offset": record.offset,
        "cause": headers.cause,
        "reason": mask_cards(headers.reason),
        "source": {
            "topic": headers.source_topic,
            "partition": headers.source_partition,
            "offset": headers.source_offset,
        },
        "group": headers.group,
        "retried": letter.retried,
        "key": _shown_key(record.key, record.value),
        "value": _shown_value(record.value),
        "bytes": headers.truncated_from or len(record.value or b""),
        "truncated": headers.truncated_from is not None,
    }


def letter_line(letter: Letter) -> str:
    fields = letter_fields(letter)
    text = fields["value"]
    if text is None:
        text = f"({fields['bytes']:,} bytes, not text)"
    cells = [
        "{topic}:{partition}:{offset}".format_map(fields["source"]),
        "yes" if letter.retried else "no",
        fields["cause"],
        fields["reason"],
        text[:PREVIEW] + "..." * (len(text) > PREVIEW),
    ]
    return table_line(cells, COLUMN_WIDTHS.values())


def _shown_key(content: bytes | None, value: bytes | None) -> str | None:
    """A key is often a card or a customer. It is shown only if it is the transaction's id."""
    text = _text(content)
    if text is None:
        return None
    if text == _spelling((_fields(value) or {}).get("id")):
        return mask_id(text)
    return _last_four(text) or _outline(text)


def _shown_value(content: bytes | None) -> str | None:
    """A JSON object keeps its field names. Of any other text, only the punctuation is left."""
    fields = _fields(content)
    if fields is None:
        text = _text(content)
        return text and (_last_four(text) or _outline(text))
    shown = (
        f"{_quoted(_shown_name(name))}: {_shown_field(name, field)}"
        for name, field in fields.items()
    )
    return "{" + ", ".join(shown) + "}"


def _shown_name(name: str) -> str:
    return mask_cards(name) if FIELD_NAME.fullmatch(name) else _outline(name)


def _shown_field(name: str, field: msgspec.Raw) -> str:
    """As JSON: the value if it is known to be safe, and otherwise the name of its type."""
    spelling, text = bytes(field).decode(), _spelling(field)
    kind = KINDS.get(spelling[0], "number")
    if spelling in ("null", '""'):
        return spelling
    if text is not None and name in ID_FIELDS:
        return _quoted(mask_id(text)) if id_holds_card(text) else spelling
    if kind == "number" and name in NUMBER_FIELDS and not may_hold_card(spelling):
        return spelling
    return _quoted(_last_four(text or "") or f"<{kind}>")


def _last_four(text: str) -> str | None:
    """The masked form of a text that is a card number and nothing else."""
    found = MASKED_CARD.fullmatch(mask_cards(text)) if len(text) <= TEXT_LIMIT else None
    return found[1] if found else None


def _outline(text: str) -> str:
    return NO_PUNCTUATION.sub("*", text)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _spelling(field: msgspec.Raw | None) -> str | None:
    """A string, or a number digit for digit."""
    spelling = b"" if field is None else bytes(field)
    if spelling[:1].isdigit() or spelling[:1] == b"-":
        return spelling.decode()
    try:
        return msgspec.json.decode(spelling, type=str)
    except msgspec.DecodeError:
        return None


def _fields(content: bytes | None) -> dict[str, msgspec.Raw] | None:
    try:
        return msgspec.json.decode((content or b"").decode(), type=dict[str, msgspec.Raw])
    except (ValueError, RecursionError):
        return None


def _text(content: bytes | None) -> str | None:
    """`None` for bytes that are not text."""
    if content is None or b"\0" in content:
        return None
    try:  # A letter that was cut short may end inside a character.
        return codecs.getincrementaldecoder("utf-8")().decode(content)
    except UnicodeDecodeError:
        return None
