"""The features that `train` derives for the entities, as expressions by name."""

from collections.abc import Iterator

from fraudstream.batch.roles import Roles
from fraudstream.expressions import format_path
from fraudstream.features.plan import LOOK_BACK
from fraudstream.features.spec import DAY, HOUR, spelt

WINDOWS = (300.0, HOUR, DAY, 7 * DAY, 30 * DAY)
LONGEST_SHARE = 1 / 3
"""A window is used only if it is at most this share of the time that the table covers."""

Features = Iterator[tuple[str, str]]


def default_features(roles: Roles, span: float) -> dict[str, str]:
    """`span` is the number of seconds from the table's first row to its last."""
    if not roles.entities:
        return {}
    windows = [each for each in WINDOWS if each <= max(span * LONGEST_SHARE, HOUR)]
    amount = roles.amount and format_path((roles.amount,))
    card = roles.entities[0]
    features: dict[str, str] = {}
    for name in roles.entities:
        entity = format_path((name,))
        found = [*_activity(entity, amount, windows), *_outcomes(entity, amount, windows)]
        if name == card and amount:
            found += _spending(entity, amount, windows)
        features |= {f"{name} {measure}": text for measure, text in found}
    for other in roles.entities[1:]:
        features |= _between(card, other, windows)
    return features


def _activity(entity: str, amount: str | None, windows: list[float]) -> Features:
    for window in map(spelt, windows):
        yield f"count {window}", f"window_count({entity}, '{window}')"
    yield "days since last", _days(f"seconds_since({entity})", LOOK_BACK)
    if amount:
        longest = spelt(windows[-1])
        mean = f"window_avg({amount}, {entity}, '{longest}')"
        yield f"amount / mean {longest}", _ratio(amount, mean)


def _spending(card: str, amount: str, windows: list[float]) -> Features:
    longest = spelt(windows[-1])
    usual = f"coalesce(recent_quartile({amount}, {card}, '{longest}', 2), {amount})"
    high = f"coalesce(recent_quartile({amount}, {card}, '{longest}', 3), {amount})"
    yield "usual amount", usual
    yield "amount / usual", _ratio(amount, usual)
    yield "amount / usual high", _ratio(amount, high)
    for window in map(spelt, windows[1:-1] or windows[1:]):
        mean = f"window_avg({amount}, {card}, '{window}')"
        yield f"amount sum {window}", f"window_sum({amount}, {card}, '{window}')"
        yield f"amount mean {window}", mean
        yield f"amount max {window}", f"window_max({amount}, {card}, '{window}')"
        yield f"mean {window} / usual", _ratio(mean, usual)
    for window in map(spelt, windows[2:]):
        yield f"unusual amounts {window}", f"recent_outliers({amount}, {card}, '{window}')"
    for n in (1, 2, 3):
        yield f"amount {n} before", f"coalesce(previous({amount}, {card}, {n}), {amount})"


def _outcomes(entity: str, amount: str | None, windows: list[float]) -> Features:
    for window in map(spelt, windows[1:][-3:]):
        yield f"fraud rate {window}", f"coalesce(fraud_rate({entity}, '{window}'), 0)"
    longest = windows[-1]
    within = f"{entity}, '{spelt(longest)}'"
    yield "days since known fraud", _days(f"seconds_since_fraud({within})", longest)
    yield "frauds in a row", f"frauds_in_a_row({within})"
    yield "days of frauds in a row", _days(f"seconds_of_frauds_in_a_row({within})", 0)
    if amount:
        yield "fraud amount mean", f"coalesce(fraud_avg({amount}, {within}), 0)"


def _between(card: str, other: str, windows: list[float]) -> dict[str, str]:
    first, second = format_path((card,)), format_path((other,))
    features: dict[str, str] = {}
    for window in map(spelt, windows[1:3]):
        features |= {
            f"{card} distinct {other} {window}": f"window_distinct({second}, {first}, '{window}')",
            f"{other} distinct {card} {window}": f"window_distinct({first}, {second}, '{window}')",
        }
    return features


def _days(seconds: str, otherwise: float) -> str:
    return f"coalesce({seconds}, {otherwise:.0f}) / {DAY:.0f}"


def _ratio(amount: str, usual: str) -> str:
    """Small or negative usual amounts must not give a huge ratio."""
    return f"least(greatest({amount} / greatest(abs({usual}), 0.01), -100), 100)"
