"""Alerts as the lines of a table that grows."""

from typing import TYPE_CHECKING

from fraudstream.batch.card_numbers import mask_id
from fraudstream_console.printing.tables import table_line

if TYPE_CHECKING:
    from fraudstream.messages.alert import Alert, Reason

COLUMN_WIDTHS = {"SCORED": 8, "TRANSACTION": 12, "RUN": 8, "SCORE": 5, "AMOUNT": 9, "RAISED BY": 0}
NUMBER_COLUMNS = (3, 4)
HEADING = table_line(COLUMN_WIDTHS, COLUMN_WIDTHS.values(), NUMBER_COLUMNS)


def _reason(reason: "Reason") -> str:
    is_number = isinstance(reason.value, float)
    return f"{reason.input}={reason.value:.1f}" if is_number else reason.wording


def _raised_by(alert: "Alert") -> str:
    """The model's reasons are left out if only rules raised the alert."""
    rules = [f"{rule.action}:{rule.name}" for rule in alert.rules]
    reasons = alert.reasons if alert.score >= alert.threshold or not rules else []
    return " ".join([*rules, *map(_reason, reasons)])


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
