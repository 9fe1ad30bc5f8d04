"""Alerts as the lines of a table that grows."""

from typing import TYPE_CHECKING

from fraudstream.batch.card_numbers import mask_id
from fraudstream_console.printing.tables import table_line

if TYPE_CHECKING:
    from fraudstream.messages.alert import Alert, Reason, Value

COLUMN_WIDTHS = {"SCORED": 8, "TRANSACTION": 12, "RUN": 8, "SCORE": 5, "AMOUNT": 9, "RAISED BY": 0}
NUMBER_COLUMNS = (3, 4)
HEADING = table_line(COLUMN_WIDTHS, COLUMN_WIDTHS.values(), NUMBER_COLUMNS)


def _reason(reason: "Reason") -> str:
    value, typical = reason.value, reason.typical
    is_count = all(isinstance(each, float) and each.is_integer() for each in (value, typical))
    if is_count:
        return f"{reason.input}={value:.0f} (typical {typical:.0f})"
    text = f"{reason.input}={_short(value)}" if isinstance(value, float) else reason.wording
    return text if typical is None else f"{text} (typical {_short(typical)})"


def _short(value: "Value") -> str:
    """One decimal, or two significant digits for a small number.

    >>> [_short(each) for each in (-9.04, 0.00123, 0.0, "shop")]
    ['-9.0', '0.0012', '0', 'shop']
    """
    if not isinstance(value, float):
        return str(value)
    return f"{value:.1f}" if abs(value) >= 1 else f"{value:.2g}"


def _raised_by(alert: "Alert") -> str:
    """The model's reasons are left out if only rules raised the alert."""
    rules = [f"{rule.action}:{rule.name}" for rule in alert.rules]
    reasons = alert.reasons if alert.score >= alert.threshold or not rules else []
    return ", ".join([*rules, *map(_reason, reasons)])


def alert_line(alert: "Alert") -> str:
    cells = [
        f"{alert.scored_at.astimezone():%H:%M:%S}",
        mask_id(alert.transaction_id),
        mask_id(alert.run or ""),
        f"{alert.score:.3f}",
        "" if alert.amount is None else f"{alert.amount:,.2f}",
        _raised_by(alert),
    ]
    return table_line(cells, COLUMN_WIDTHS.values(), NUMBER_COLUMNS)
