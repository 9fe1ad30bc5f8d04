"""`released.npz` holds a synthetic feed, and what release 0.1.0 computed and stored for it.

That release was given every outcome, some of them early and some corrected. The state is that
after the first `STORED` rows.
"""

from pathlib import Path

import numpy as np
import pytest

from fraudstream.errors import FraudstreamError
from fraudstream.features.spec import DAY
from fraudstream.features.windows import changelog
from fraudstream.features.windows.events import Events, Outcomes
from fraudstream.features.windows.hashing import hashed, hashed_ids
from fraudstream.features.windows.released import ReleasedFeatures, thousandths
from fraudstream.features.windows.store import WindowStore

STORED = 400
SAVED = dict(np.load(Path(__file__).with_name("released.npz")))
FEATURES = ReleasedFeatures(["card", "shop"], "amount", [DAY, 7 * DAY, 30 * DAY])
RECORDS = [(SAVED[f"key{n}"].tobytes(), SAVED[f"value{n}"].tobytes()) for n in range(2)]


@pytest.fixture
def events():
    ids = hashed_ids([str(row) for row in range(len(SAVED["times"]))])
    keys = {name: hashed(SAVED[name].tolist()) for name in ("card", "shop")}
    return Events(SAVED["times"], ids, keys, {"amount": thousandths(SAVED["amounts"])})


def inputs(store, events):
    return FEATURES.matrix(store.read(store.add(events).rows), events.values["amount"])


def test_outcomes_by_id_give_the_released_inputs_without_the_ordinary_genuine_ones(events):
    store, of = WindowStore(FEATURES.definitions), events[SAVED["outcome_rows"]]
    labels, known_at = SAVED["labels"], SAVED["known_at"]
    needed = labels | (known_at != of.times + 7 * DAY)
    store.add_outcomes(Outcomes(of.ids[needed], labels[needed], known_at[needed]))
    np.testing.assert_array_equal(inputs(store, events), SAVED["features"])


def test_migrated_state_and_full_outcomes_give_the_released_inputs(events):
    store, of = WindowStore(FEATURES.definitions), events[SAVED["outcome_rows"]]
    store.add_outcomes(
        Outcomes(of.ids, SAVED["labels"], SAVED["known_at"], of.times, of.keys, of.values)
    )
    (old,) = changelog.decode_released(RECORDS, "card", "amount").values()
    store.add(changelog.decode(changelog.encode(old)))
    assert len(store) == STORED
    np.testing.assert_array_equal(inputs(store, events[STORED:]), SAVED["features"][STORED:])


def test_texts_hash_as_they_did():
    assert hashed(SAVED["texts"].tolist()).tolist() == SAVED["hashes"].tolist()


def test_a_block_keeps_its_slots_and_its_key(events):
    copy = changelog.decode(changelog.encode(events))
    assert (list(copy.keys), list(copy.values)) == (["card", "shop"], ["amount"])
    assert changelog.encode(copy) == changelog.encode(events)
    assert changelog.read_key(changelog.key(2**64 - 1, 3, 5)) == (2**64 - 1, 3, 5)


def test_damaged_and_unknown_records_are_refused(events):
    block = changelog.encode(events)
    for value in (b"", block[:3], block[:12], block[:-8], b"\3" + block[1:]):
        with pytest.raises(FraudstreamError, match="cannot be read"):
            changelog.decode(value)
    for records in (RECORDS[:1], [(b"\3" + RECORDS[0][0][1:], b"x")]):
        with pytest.raises(FraudstreamError, match="cannot be read"):
            changelog.decode_released(records, "card", None)
