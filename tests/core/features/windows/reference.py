"""Every window function, written as plainly as possible and with no thought of speed."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from fraudstream.features.windows.events import Events, Outcomes

NULL = math.nan


class Payment(NamedTuple):
    time: float
    id: int
    card: int = 1
    shop: int = 1
    amount: float = 1.0


class Outcome(NamedTuple):
    id: int
    known_at: float
    fraud: bool


def column(rows, name, kind):
    return np.array([getattr(row, name) for row in rows], kind)


def as_events(payments):
    keys = {name: column(payments, name, "u8") for name in ("card", "shop")}
    values = {"amount": column(payments, "amount", "f8")}
    return Events(column(payments, "time", "f8"), column(payments, "id", "u8"), keys, values)


def as_outcomes(outcomes, payments=None):
    """With the payments, the outcomes are full ones."""
    parts = [column(outcomes, *each) for each in (("id", "u8"), ("fraud", "?"), ("known_at", "f8"))]
    if payments is None:
        return Outcomes(*parts)
    by_id = {payment.id: payment for payment in payments}
    described = as_events([by_id[outcome.id] for outcome in outcomes])
    return Outcomes(*parts, described.times, described.keys, described.values)


def mean(values):
    return float(sum(map(Fraction, values)) / len(values)) if values else NULL


def known(values):
    return [value for value in values if not math.isnan(value)]


def label_changes(payment, outcomes, delay, wait):
    """Each change of the label, as (when it became known, whether it is a fraud)."""
    stated = {}
    for outcome in outcomes:
        at = max(outcome.known_at, math.nextafter(payment.time, math.inf))
        if outcome.id == payment.id and at <= payment.time + wait:
            stated[at] = stated.get(at, False) or outcome.fraud
    if not any(at <= payment.time + delay for at in stated):
        stated[payment.time + delay] = False
    changes = []
    for at, fraud in sorted(stated.items()):
        if not changes or changes[-1][1] != fraud:
            changes.append((at, fraud))
    return changes


def of_outcomes(d, now, peers, outcomes, delay, wait):
    start, standing, frauds, genuine = now - d.window, [], [], []
    for payment in peers:
        changes = [c for c in label_changes(payment, outcomes, delay, wait) if start < c[0] <= now]
        standing += [fraud for _, fraud in changes[-1:]]
        frauds += [(at, payment.amount) for at, fraud in changes if fraud]
        genuine += [at for at, fraud in changes if not fraud]
    in_a_row = [at for at, _ in frauds if at > max(genuine, default=-math.inf)]
    return {
        "known_outcomes": len(standing),
        "known_frauds": sum(standing),
        "fraud_rate": mean(standing),
        "fraud_avg": mean(known(amount for _, amount in frauds)),
        "seconds_since_fraud": now - max((at for at, _ in frauds), default=NULL),
        "seconds_since_genuine": now - max(genuine, default=NULL),
        "frauds_in_a_row": len(in_a_row),
        "seconds_of_frauds_in_a_row": now - min(in_a_row, default=NULL),
    }[d.function]


def quartiles(payments):
    values = sorted(known(payment.amount for payment in payments[-64:]))
    last = len(values) - 1
    return [values[i] for i in (last // 4, last // 2, last - last // 4)] if values else [NULL] * 3


def expected(d, own, payments, outcomes=(), delay=math.inf, wait=math.inf):
    key = [getattr(own, slot) for slot in d.key_slots]
    if 0 in key:
        return NULL
    peers = [p for p in payments if [getattr(p, slot) for slot in d.key_slots] == key]
    peers = sorted(p for p in peers if p[:2] <= own[:2])
    window = [p for p in peers if p.time > own.time - d.window]
    earlier = window[:-1]
    values = [getattr(p, d.value) for p in window] if d.value else []
    present = known(values) if d.value == "amount" else [value for value in values if value]
    match d.function:
        case "window_count":
            return len(window)
        case "window_sum":
            return math.fsum(present) if present else NULL
        case "window_avg":
            return mean(present)
        case "window_max":
            return max(present, default=NULL)
        case "window_distinct":
            return len(set(present))
        case "previous" if len(earlier) < d.n:
            return NULL
        case "previous":
            value = values[-1 - d.n]
            return value if d.value == "amount" else value >> 11 if value else NULL
        case "seconds_since":
            return own.time - earlier[-1].time if earlier else NULL
        case "recent_quartile":
            return quartiles(earlier)[d.n - 1]
        case "recent_max":
            return max(known(p.amount for p in earlier[-64:]), default=NULL)
        case "recent_outliers" | "seconds_since_outlier":
            low, _, high = quartiles([p for p in peers[:-1] if p.time > own.time - d.reach])
            times = [p.time for p in earlier[-64:] if p.amount > high + 1.5 * (high - low)]
            is_count = d.function == "recent_outliers"
            return len(times) if is_count else own.time - max(times, default=NULL)
    return of_outcomes(d, own.time, peers, outcomes, delay, wait)
