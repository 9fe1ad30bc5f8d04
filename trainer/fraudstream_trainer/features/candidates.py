"""The features that `train` tries, as expressions by name. They follow from the columns' kinds."""

from collections.abc import Iterator, Sequence
from itertools import combinations, permutations

from fraudstream.batch.roles import Roles
from fraudstream.features.spec import DAY, HOUR, spelt
from fraudstream_trainer.features.sources import Place, Sources, category_key, column

WINDOWS = (300.0, HOUR, 6 * HOUR, DAY, 2 * DAY, 7 * DAY, 14 * DAY, 30 * DAY)
LONGEST_SHARE = 1 / 3
"""A window is used only if it is at most this share of the time that the table covers."""

Features = Iterator[tuple[str, str]]


def windows_for(span: float) -> list[float]:
    """`span` is the number of seconds from the table's first row to its last."""
    return [each for each in WINDOWS if each <= max(span * LONGEST_SHARE, HOUR)]


def core_features(roles: Roles, windows: Sequence[float]) -> dict[str, str]:
    """Every model with history has these. No other candidate needs more history than they do."""
    if not roles.entities:
        return {}
    name, card, longest = roles.entities[0], column(roles.entities[0]), spelt(windows[-1])
    return {
        f"{name} count 5m": f"window_count({card}, '5m')",
        f"{name} days since last": _days(f"seconds_since({card})"),
        f"{name} fraud rate {longest}": f"fraud_rate({card}, '{longest}')",
        **dict(_distinct(other, name, "1h") for other in roles.entities[1:]),
    }


def stored_values(roles: Roles, sources: Sources) -> list[str]:
    """All that the windows of any candidate read, besides the time."""
    names = [*roles.entities, *filter(None, [roles.amount])]
    names += [name for place in sources.followed_places for name in place]
    return [*map(column, names), *map(category_key, sources.followed_categories)]


def stateless_features(sources: Sources) -> Features:
    for (first, start), (second, end) in combinations(sources.times.items(), 2):
        yield f"seconds from {first} to {second}", f"{end} - {start}"
    for here, there in combinations(sources.places, 2):
        numbers = ", ".join(map(column, here + there))
        yield f"km from {_named(here)} to {_named(there)}", f"distance_km({numbers})"


def history_features(
    roles: Roles, sources: Sources, windows: Sequence[float], risk: str | None
) -> Features:
    """`risk` is an expression for how much one transaction, taken alone, looks like a fraud."""
    if not roles.entities:
        return
    card, amount = roles.entities[0], roles.amount and column(roles.amount)
    for name in roles.entities:
        entity = column(name)
        usual = [each for each in windows if each in (HOUR, DAY, 7 * DAY, windows[-1])]
        found = [*_activity(entity, amount, windows if name == card else usual)]
        found += _outcomes(entity, amount, windows)
        if name == card:
            found += _spending(entity, amount, windows) if amount else ()
            found += _latest(entity, amount, risk, windows)
            found += _travel(entity, sources.followed_places)
        yield from ((f"{name} {measure}", text) for measure, text in found)
    others = {name: column(name) for name in roles.entities[1:]}
    others |= {name: category_key(name) for name in sources.followed_categories}
    for name, key in others.items():
        found = [*_habits(f"({column(card)}, {key})", amount, spelt(windows[-1]))]
        yield from ((f"{card} and {name} {measure}", text) for measure, text in found)
    for entity, counted in permutations(roles.entities, 2):
        for window in windows if card in (entity, counted) else ():
            if window in (HOUR, DAY, 7 * DAY):
                yield _distinct(entity, counted, spelt(window))


def ratio(amount: str, usual: str) -> str:
    """A usual amount of zero must not give a huge ratio."""
    return f"{amount} / (abs({usual}) + 0.01)"


def _activity(entity: str, amount: str | None, windows: Sequence[float]) -> Features:
    yield "days since last", _days(f"seconds_since({entity})")
    for window in map(spelt, windows):
        yield f"count {window}", f"window_count({entity}, '{window}')"
        if amount:
            yield f"amount mean {window}", f"window_avg({amount}, {entity}, '{window}')"
    if amount:
        longest = spelt(windows[-1])
        mean = f"window_avg({amount}, {entity}, '{longest}')"
        yield f"amount / mean {longest}", ratio(amount, mean)


def _outcomes(entity: str, amount: str | None, windows: Sequence[float]) -> Features:
    for window in (each for each in windows if each == DAY or each >= min(7 * DAY, windows[-1])):
        yield f"known frauds {spelt(window)}", f"known_frauds({entity}, '{spelt(window)}')"
        yield f"fraud rate {spelt(window)}", f"fraud_rate({entity}, '{spelt(window)}')"
    within = f"{entity}, '{spelt(windows[-1])}'"
    yield "days since known fraud", _days(f"seconds_since_fraud({within})")
    yield "days since known genuine", _days(f"seconds_since_genuine({within})")
    yield "frauds in a row", f"frauds_in_a_row({within})"
    yield "days of frauds in a row", _days(f"seconds_of_frauds_in_a_row({within})")
    if amount:
        yield "amount / fraud amount", ratio(amount, f"fraud_avg({amount}, {within})")


def _spending(card: str, amount: str, windows: Sequence[float]) -> Features:
    whole = f"{amount}, {card}, '{spelt(windows[-1])}'"
    usual = f"recent_quartile({whole}, 2)"
    yield "usual amount", usual
    yield "amount / usual", ratio(amount, usual)
    yield "amount / usual high", ratio(amount, f"recent_quartile({whole}, 3)")
    yield "days since unusual amount", _days(f"seconds_since_outlier({whole})")
    for window in map(spelt, windows[1:]):
        within = f"{amount}, {card}, '{window}'"
        yield f"amount sum {window}", f"window_sum({within})"
        yield f"amount max {window}", f"window_max({within})"
        yield f"unusual amounts {window}", f"recent_outliers({within})"
        yield f"mean {window} / usual", ratio(f"window_avg({within})", usual)
        yield f"largest {window} / usual", ratio(f"recent_max({within})", usual)


def _latest(card: str, amount: str | None, risk: str | None, windows: Sequence[float]) -> Features:
    for n in (1, 2, 3):
        if amount:
            yield f"amount {n} before", f"previous({amount}, {card}, {n})"
        if risk:
            yield f"risk {n} before", f"previous({risk}, {card}, {n})"
        if n > 1:
            yield f"days since {n} before", _days(f"seconds_since({card}, {n})")
    if risk:
        yield "risk of the last 2", f"previous({risk}, {card}) + previous({risk}, {card}, 2)"
        for window in (spelt(each) for each in windows[1:] if each <= 7 * DAY):
            for name, function in (("mean", "avg"), ("sum", "sum"), ("max", "max")):
                yield f"risk {name} {window}", f"window_{function}({risk}, {card}, '{window}')"


def _travel(card: str, places: Sequence[Place]) -> Features:
    for place in places:
        now = [*map(column, place)]
        moved = f"distance_km({', '.join(now + [f'previous({each}, {card})' for each in now])})"
        yield f"km from last {_named(place)}", moved
        yield f"km/h from last {_named(place)}", f"{moved} * 3600 / (seconds_since({card}) + 1)"


def _habits(pair: str, amount: str | None, window: str) -> Features:
    """A count of 1 means that the card has not met this merchant or category in the window."""
    yield f"count {window}", f"window_count({pair}, '{window}')"
    yield "days since last", _days(f"seconds_since({pair})")
    if amount:
        yield f"amount / mean {window}", ratio(amount, f"window_avg({amount}, {pair}, '{window}')")


def _distinct(entity: str, counted: str, window: str) -> tuple[str, str]:
    text = f"window_distinct({column(counted)}, {column(entity)}, '{window}')"
    return f"{entity} distinct {counted} {window}", text


def _days(seconds: str) -> str:
    return f"{seconds} / {DAY:.0f}"


def _named(place: Place) -> str:
    return "/".join(place)
