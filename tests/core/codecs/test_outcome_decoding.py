import json

import numpy as np
import pytest

from fraudstream.batch.roles import Roles
from fraudstream.batch.times import Clock
from fraudstream.codecs.outcomes import decode_outcomes

ROLES = Roles(time="paid_at", amount="amount", entities=("card",))
SHORTEST = b'{"id": "p7", "label": 1}'


def test_an_id_and_a_label_are_enough_and_values_mean_what_they_do_in_a_transaction():
    full = {
        "id": 8.0,
        "label": "genuine",
        "time": 1_706_693_400_000,
        "known_at": "2024-02-01T00:00:00Z",
        "amount": "$12.50",
        "entities": {"card": "4000 1234 0000 0017"},
    }
    values = [SHORTEST, json.dumps(full).encode()]
    batch, known_at, faults = decode_outcomes(values, ROLES, Clock(calendar=True))
    assert (batch.ids.tolist(), batch.labels.tolist(), faults) == (["p7", "8"], [1, 0], {})
    assert batch.entities["card"].tolist() == ["", "4000123400000017"]
    expected = [[np.nan, 1_706_693_400], [np.nan, 1_706_745_600], [np.nan, 12.5]]
    np.testing.assert_array_equal([batch.times, known_at, batch.amounts], expected)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (None, "tombstone"),
        (b"junk", "not-json"),
        (b'{"label": 1}', "missing-field"),
        (b'{"id": "p7"}', "missing-field"),
        (b'{"id": "p7", "label": 2}', "not-a-boolean"),
        (b'{"id": [], "label": 1}', "not-an-id"),
        (b'{"id": "p7", "label": 1, "known_at": true}', "not-a-time"),
        (b'{"id": "p7", "label": 1, "entities": 5}', "not-an-object"),
        (b'{"id": "p7", "label": 1, "format_version": 2}', "unknown-schema"),
    ],
)
def test_a_bad_outcome_is_refused_and_its_neighbours_are_not(value, cause):
    batch, known_at, faults = decode_outcomes([SHORTEST, value, SHORTEST], ROLES, Clock(True))
    assert {at: fault.cause for at, fault in faults.items()} == {1: cause}
    assert (batch.positions.tolist(), len(known_at)) == ([0, 2], 2)
