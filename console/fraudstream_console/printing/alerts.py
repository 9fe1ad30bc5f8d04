"""Alerts as the lines of a table that grows."""

from typing import TYPE_CHECKING

from fraudstream.batch.card_numbers import mask_id
from fraudstream_console.printing.terminal import printable

if TYPE_CHECKING:
    from fraudstream.messages.alert import Alert, Reason

LINE = "{:<8}  {:<12}  {:<8}  {:>5}  {:>9}  {}"
HEADING = LINE.format("SCORED", "TRANSACTION", "RUN", "SCORE", "AMOUNT", "RAISED BY")


def _reason(reason: "Reason") -> str:
    is_number = isinstance(reason.value, float)
    return f"{reason.input}={reason.value:.1f}" if is_number else reason.wording


def alert_line(alert: "Alert") -> str:
    return printable(
        LINE.format(
            f"{alert.scored_at.astimezone():%H:%M:%S}",
            mask_id(alert.transaction_id),
            mask_id(alert.run or ""),
            f"{alert.score:.3f}",
            "" if alert.amount is None else f"{alert.amount:,.2f}",
            " ".join(map(_reason, alert.reasons)),
        )
    )
