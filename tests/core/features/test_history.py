from dataclasses import dataclass, replace

import numpy as np
import pytest
from pydantic import ValidationError

from fraudstream.errors import FraudstreamError
from fraudstream.features.history import changelog as journal
from fraudstream.features.history import timelines
from fraudstream.features.history.batches import Outcomes, Transactions, hashed
from fraudstream.features.history.spec import DAY, HistorySpec
from fraudstream.features.history.spending import RECENT
from fraudstream.features.history.store import RUNS, FeatureStore

SPEC = HistorySpec(
    entities=("card", "shop"), amount="amount", windows=(10, 60, 200), label_delay=30
)
PARTITIONS = range(3)


@dataclass(frozen=True)
class Row:
    id: str
    time: float
    card: str | None = "a"
    shop: str | None = "s"
    amount: float = 1.0
    partition: int = 0
    run: str = "r"
    label: bool = False
    known_at: float = np.inf


@pytest.fixture(autouse=True)
def quick_expiry(monkeypatch):
    monkeypatch.setattr(journal, "CHUNK", 8)
    monkeypatch.setattr(timelines, "LEAST_BETWEEN_SWEEPS", 16)


def column(rows, name):
    return [getattr(row, name) for row in rows]


def arrays(rows, *names):
    return [np.array(column(rows, name)) for name in names]


def score(ledger, rows):
    partitions, times, amounts = arrays(rows, "partition", "time", "amount")
    entities = [column(rows, "card"), column(rows, "shop")]
    return ledger.features(Transactions(partitions, column(rows, "run"), entities, times, amounts))


def learn(ledger, rows):
    texts = column(rows, "run"), column(rows, "id"), [column(rows, "card"), column(rows, "shop")]
    ledger.learn(Outcomes(*texts, *arrays(rows, "time", "label", "known_at", "amount")))


def taught(outcomes=(), spec=SPEC):
    ledger = FeatureStore(spec)
    learn(ledger, outcomes)
    return ledger


def named(matrix, name):
    return matrix[:, SPEC.names.index(name)].tolist()


def feed(seed, size=900, runs=2):
    """With ties, pauses, a busy card, missing ids, refunds and corrections."""
    random = np.random.default_rng(seed)
    times = random.choice([0, 1, 2, 250], size, p=[0.4, 0.4, 0.198, 0.002]).cumsum().astype(float)
    cards = random.integers(20, size=size) * (random.random(size) < 0.4)
    rows = [
        Row(
            id=str(number),
            time=time,
            card=None if card == 19 else f"c{card}",
            shop=[None, "s1", "s2", "c1"][random.integers(4)],
            amount=float(np.round(random.lognormal(3) - 3, 2)),
            partition=int(card % len(PARTITIONS)),
            run=f"r{random.integers(runs)}",
            label=random.random() < 0.3,
            known_at=time + random.choice([1, 30, 30, 90]),
        )
        for number, (time, card) in enumerate(zip(times, cards, strict=True))
    ]
    corrections = [
        replace(row, label=not row.label, known_at=row.known_at + random.choice([0, 5, 80, 500]))
        for row in rows[::9]
    ]
    return rows, sorted(rows + corrections, key=lambda row: row.known_at)


def batches(rows, seed, largest=40):
    cuts = np.random.default_rng(seed).integers(1, largest + 1, len(rows)).cumsum()
    return [rows[a:b] for a, b in zip([0, *cuts], cuts, strict=False) if a < len(rows)]


def naive_spending(row, before):
    own = [r for r in before if row.card and (r.run, r.card) == (row.run, row.card)]
    spans = [[r for r in own if r.time > row.time - window] for window in SPEC.windows]
    sums = [sum(column(span, "amount")) + row.amount for span in spans]
    means = [total / (len(span) + 1) for total, span in zip(sums, spans, strict=True)]
    recent = [span[-RECENT:] for span in spans]
    ranked = sorted(column(recent[-1], "amount")) or [row.amount]
    quarter = (len(ranked) - 1) // 4
    low, usual, high = ranked[quarter], ranked[(len(ranked) - 1) // 2], ranked[-1 - quarter]
    unusual = [[r for r in span if r.amount > high + 1.5 * (high - low) + 1e-9] for span in recent]

    def ratio(value, to):
        return 1 if value == to else np.clip(value / max(abs(to), 0.001), -100, 100)

    return [
        *(len(span) + 1 for span in spans),
        days_since(row, column(spans[-1], "time")),
        *(*sums, *means, usual),
        *(ratio(row.amount, to) for to in (usual, high, means[-1])),
        *(ratio(mean, usual) for mean in means),
        *(ratio(max(column(span, "amount"), default=0), usual) for span in recent),
        *map(len, unusual),
        days_since(row, column(unusual[-1], "time")),
    ]


def naive_verdicts(row, entity, outcomes):
    id = getattr(row, entity)
    known = [
        o
        for o in outcomes
        if id and o.known_at <= row.time and (o.run, getattr(o, entity)) == (row.run, id)
    ]
    frauds_at = {(o.id, o.known_at): at for at, o in enumerate(known) if o.label}
    known = [o for at, o in enumerate(known) if at <= frauds_at.get((o.id, o.known_at), at)]
    standing = {o.id: o for o in known}.values()
    spans = [[o.label for o in standing if o.known_at > row.time - w] for w in SPEC.windows]
    news = [o for o in known if o.known_at > row.time - SPEC.longest]
    frauds, genuine = ([o.known_at for o in news if o.label == label] for label in (True, False))
    in_row = [time for time in frauds if time > max(genuine, default=-np.inf)]
    return [
        *map(len, spans),
        *(np.mean(span or [0]) for span in spans),
        *(days_since(row, frauds), days_since(row, genuine)),
        *(len(in_row), (row.time - min(in_row, default=row.time)) / DAY),
        np.mean([o.amount for o in news if o.label] or [0]),
    ]


def days_since(row, times):
    return (row.time - max(times, default=row.time - SPEC.longest)) / DAY


@pytest.mark.parametrize("seed", range(3))
def test_features_equal_a_row_by_row_reference(seed):
    rows, outcomes = feed(seed)
    expected = [
        naive_spending(row, rows[:at])
        + naive_verdicts(row, "card", outcomes)
        + naive_verdicts(row, "shop", outcomes)
        for at, row in enumerate(rows)
    ]
    found = score(taught(outcomes), rows)
    assert max(named(found, "card count 200s")) > RECENT
    for name, ours, theirs in zip(SPEC.names, found.T, np.array(expected).T, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-9, err_msg=name)


@pytest.mark.parametrize(("seed", "largest"), [(0, 1), (1, 7), (2, 60), (3, 300)])
def test_batches_lagging_partitions_and_the_timing_of_outcomes_change_no_bit(seed, largest):
    rows, outcomes = feed(seed, 1500, runs=1)
    expected = dict(zip(rows, score(taught(outcomes), rows), strict=True))
    lagging = sorted(rows, key=lambda row: row.time + 400 * row.partition)
    ledger, heard = FeatureStore(SPEC), 0
    known_at = column(outcomes, "known_at")
    for batch in batches(lagging, seed, largest):
        due = np.searchsorted(known_at, max(column(batch, "time")), "right")
        fresh = outcomes[max(heard - 5, 0) : due]  # some of them for the second time
        learn(ledger, sorted(fresh, key=lambda outcome: outcome.id))
        heard = max(heard, due)
        assert score(ledger, batch).tobytes() == np.array([expected[r] for r in batch]).tobytes()
        ledger.forget_outcomes(PARTITIONS)
    assert ledger.has_forgotten_outcomes


def test_a_label_changes_nothing_until_it_is_known():
    rows, _ = feed(0)
    moment = rows[500].time
    flipped = [replace(row, label=row.label ^ (row.known_at > moment)) for row in rows]
    same = (score(taught(rows), rows) == score(taught(flipped), rows)).all(axis=1)
    assert same[np.array(column(rows, "time")) <= moment].all()
    assert not same.all()


def test_no_transaction_sees_its_own_label():
    row = Row("1", 5.0, label=True, known_at=5.0)
    assert named(score(taught([row]), [row, Row("2", 5.001)]), "shop fraud rate 10s") == [0, 1]


def test_a_repeat_counts_once_and_a_chargeback_replaces_from_its_own_time():
    genuine = Row("1", 0.0, known_at=30.0)
    chargeback = replace(genuine, label=True, known_at=50.0)
    ledger = taught([genuine, replace(genuine, known_at=35.0), chargeback, genuine, chargeback])
    found = score(ledger, [Row("x", time) for time in (29.0, 40.0, 50.0, 100.0, 110.0)])
    assert named(found, "shop known outcomes 1m") == [0, 1, 1, 1, 0]
    assert named(found, "shop fraud rate 1m") == [0, 0, 1, 1, 0]


def disordered(rows, seed):
    random = np.random.default_rng(seed)
    shifts = random.choice([0, -15, -300, 260, 1e12], len(rows), p=[0.88, 0.05, 0.03, 0.03, 0.01])
    return [replace(row, time=row.time + by) for row, by in zip(rows, shifts, strict=True)]


def restored(log, outcomes, compacted):
    ledger = taught(outcomes)
    for partition in PARTITIONS:
        records = [(key, value) for where, key, value in log if where == partition]
        live = [record for record in dict(records).items() if record[1]]
        ledger.restore(partition, live if compacted else records)
    return ledger


@pytest.mark.parametrize(("seed", "runs"), [(0, 1), (1, 2), (2, RUNS + 2)])
def test_restoring_at_any_cut_gives_the_same_features_and_changes(seed, runs):
    rows, outcomes = feed(seed, 1200 if runs < RUNS else 400, runs)
    steady, resumed, log = taught(outcomes), taught(outcomes), []
    for number, batch in enumerate(batches(disordered(rows, seed), seed)):
        if number % 5 < 2:
            resumed = restored(log, outcomes, compacted=number % 2)
        assert score(resumed, batch).tobytes() == score(steady, batch).tobytes()
        changes = steady.changes()
        assert resumed.changes() == changes
        steady.forget_outcomes(PARTITIONS)
        log += changes
    assert any(change.value is None for change in log)


def test_runs_are_displaced_alike_whatever_the_batches():
    rows, _ = feed(0, 300, runs=RUNS + 3)
    whole, single = FeatureStore(SPEC), FeatureStore(SPEC)
    assert score(whole, rows).tobytes() == b"".join(score(single, [r]).tobytes() for r in rows)
    changes = whole.changes()
    assert changes == single.changes()
    live = {journal.read_key(key)[0] for where, key, value in changes if value and where == 0}
    assert len(live) == RUNS


def test_a_dropped_partition_starts_afresh_and_leaves_the_others_alone():
    ledger, rows = FeatureStore(SPEC), [Row("1", 0.0), Row("2", 0.0, card="b", partition=1)]
    score(ledger, rows)
    ledger.drop(0)
    assert [change.partition for change in ledger.changes()] == [1]
    assert named(score(ledger, rows), "card count 10s") == [1, 2]


@pytest.mark.parametrize("at", [0, 400])
def test_a_wild_time_changes_nothing_for_other_rows(at):
    rows, outcomes = feed(1)
    expected = score(taught(outcomes), rows)
    ledger = taught(outcomes)
    wild = [*rows[:at], replace(rows[at], time=1e300, amount=1e300), *rows[at:]]
    found = np.concatenate([score(ledger, batch) for batch in batches(wild, 0)])
    assert np.isfinite(found).all()
    assert np.delete(found, at, axis=0).tobytes() == expected.tobytes()


def test_a_late_row_sees_only_its_past_and_counts_for_later_rows():
    ledger = FeatureStore(SPEC)
    rows = [Row("", time, amount=2.0**at) for at, time in enumerate([0.0, 8.0, 4.0, 9.0])]
    sums = [named(score(ledger, [row]), "card amount sum 10s")[0] for row in rows]
    assert sums == [1, 1 + 2, 1 + 4, 1 + 2 + 4 + 8]


def test_a_row_behind_all_history_is_as_a_new_card_and_is_counted():
    ledger = FeatureStore(SPEC)
    score(ledger, [Row("", float(time)) for time in range(400)])
    assert (score(ledger, [Row("", 50.0)]) == score(FeatureStore(SPEC), [Row("", 50.0)])).all()
    assert ledger.rows_behind_history == 1


def test_state_stops_growing_though_cards_keep_coming():
    ledger, topic, sizes = FeatureStore(SPEC), {}, []
    for start in range(0, 12_000, 100):
        times = range(start, start + 100)
        rows = [Row(str(t), float(t), f"c{t}", label=t % 2, known_at=t + 30.0) for t in times]
        learn(ledger, rows)
        score(ledger, rows)
        ledger.forget_outcomes([0])
        topic |= {key: value for _, key, value in ledger.changes()}
        sizes.append((ledger.nbytes, sum(map(bool, topic.values()))))
    assert (np.max(sizes[60:], axis=0) <= 1.1 * np.max(sizes[:20], axis=0)).all()


def test_a_hot_card_is_counted_exactly(monkeypatch):
    monkeypatch.undo()
    ledger, size = FeatureStore(SPEC), 100_000
    ids = ["hot"] * size
    found = ledger.features(
        Transactions(np.zeros(size, int), ids, [ids, ids], np.zeros(size), np.full(size, 0.1))
    )
    assert named(found, "card count 10s") == list(range(1, size + 1))
    assert named(found, "card amount sum 10s")[-1] == 10_000
    assert max(len(change.value) for change in ledger.changes()) < 60_000


def test_without_an_amount_the_other_features_are_the_same():
    rows, outcomes = feed(0)
    spec = SPEC.model_copy(update={"amount": None})
    shared = [SPEC.names.index(name) for name in spec.names]
    assert (score(taught(outcomes, spec), rows) == score(taught(outcomes), rows)[:, shared]).all()


def test_records_of_another_format_are_refused():
    with pytest.raises(FraudstreamError, match="not of format 1"):
        FeatureStore(SPEC).restore(0, [(b"\x02" + bytes(16), b"x")])


def test_hashes_are_fixed_and_tell_similar_ids_apart():
    ids = ["12", "21", "012", "12\0", "é", *map(str, range(100, 50_000))]
    assert len(set(hashed(ids).tolist())) == len(ids)
    assert (hashed(ids[1:]) == hashed(ids)[1:]).all()
    assert hashed(["4111", None, ""]).tolist() == [499772617095711696, 0, 0]
    assert hashed([None]).tolist() == hashed([""]).tolist() == [0]


def test_a_spec_survives_the_card_and_refuses_unordered_windows():
    assert HistorySpec.model_validate_json(SPEC.model_dump_json()) == SPEC
    assert "CUSTOMER_ID count 7d" in HistorySpec(entities=("CUSTOMER_ID",)).names
    with pytest.raises(ValidationError, match="longer than"):
        HistorySpec(entities=("card",), windows=(60, 10))


def test_the_same_id_on_another_card_is_another_transaction():
    ledger = taught([Row("1", 0, label=True, known_at=1), Row("1", 0, "b", label=True, known_at=2)])
    assert named(score(ledger, [Row("2", 3, "b")]), "card fraud rate 10s") == [1]


def test_a_live_feed_keeps_its_history_through_a_burst_from_the_future():
    ledger = taught()
    ledger.now = 5
    score(ledger, [Row("1", 1, run=""), *(Row("x", 1e6, "b", run="") for _ in range(100))])
    assert named(score(ledger, [Row("2", 5, run="")]), "card count 10s") == [2]


def test_a_backlog_of_outcomes_is_freed_as_it_is_scored():
    rows = [Row(str(at), at, known_at=at + 30) for at in range(5000)]
    ledger = taught(rows)
    ledger.forget_outcomes([0])
    held = ledger.nbytes
    for batch in batches(rows, 0, 400):
        score(ledger, batch)
        ledger.forget_outcomes([0])
    assert ledger.nbytes < held / 4
