"""Card data stays out of alerts, listings, errors and model files, and harmless numbers stay."""

import json
import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fraudstream.batch.card_numbers import is_card_number, mask_cards
from fraudstream.batch.roles import Roles
from fraudstream.batch.times import Clock
from fraudstream.codecs.outcomes import decode_outcomes
from fraudstream.tables import Source
from fraudstream_console.printing.alerts import alert_line
from fraudstream_console.printing.dead_letters import letter_fields, letter_line
from fraudstream_dashboard.state.store import DashboardStore
from fraudstream_trainer.data.dataset import read_dataset
from tests.consumer.dead_letters.test_dead_letters import listed
from tests.consumer.test_processing import alert_on
from tests.dashboard.browser import outcome, report
from tests.dashboard.test_state import batch, overview
from tests.own_table import own_rows, write_rows
from tests.topics import FRAUD, message

SEPARATORS = ["", " ", "-", ".", ",", "/", "_", ":", " - ", "\t", "\u00a0", "\u2013"]


def with_check_digit(digits):
    return next(digits + last for last in "0123456789" if is_card_number(digits + last))


def spellings(card):
    groups = [card[at : at + 4] for at in range(0, 16, 4)]
    return [
        *(separator.join(groups) for separator in SEPARATORS),
        f"{card[0]}.{card[1:]}e15",
        f"{card[0]},{card[1:]}E+15",
        f"{int(card):,}",
    ]


CARD = with_check_digit("400012000000001")
SAME_LAST_FOUR = next(
    number for digit in range(10) if is_card_number(number := f"55001200000{digit}{CARD[-4:]}")
)


@pytest.mark.parametrize("spelling", spellings("4000120000000017"))
def test_every_spelling_is_masked_even_with_a_wrong_check_digit(spelling):
    assert mask_cards(f"card {spelling} was used") == "card ****0017 was used"


@pytest.mark.parametrize("text", [f"7,{CARD}", f"123.{CARD}", f"4000.1200-0000 {CARD[-4:]}"])
def test_a_card_number_does_not_pass_for_a_decimal(text):
    assert "1200" not in mask_cards(text)


@pytest.mark.parametrize(
    "text",
    [
        *("1704067200123", "1704067200123456", "1704067200123456789", "1704067200.123456"),
        *("1.704067200123e12", "-2.3122265423263", "-2,3122265423263", "1.23456789012345e-05"),
        *("2024-01-01 00:41:07.123456789", "01.02.2024 10:30:00", "192.168.100.200"),
    ],
)
def test_times_and_decimals_are_left_as_they_are(text):
    assert mask_cards(f"'{text}' is not a label") == f"'{text}' is not a label"


@given(st.floats(-1e9, 1e9))
def test_no_ordinary_float_is_masked(number):
    assert mask_cards(repr(number)) == repr(number)


@given(st.integers(0, 10**14 - 1), st.sampled_from(["", "x", "order 7 ", "a-"]))
def test_no_visa_number_gets_through(digits, before):
    card = with_check_digit(f"4{digits:014}")
    for spelling in spellings(card):
        assert mask_cards(before + spelling).endswith(f"****{card[-4:]}")


@pytest.mark.parametrize("own_id", [*spellings(CARD), int(CARD), f"{CARD}-2024", f"7.{CARD}"])
def test_an_alert_shows_no_card_number_in_its_id_or_run(own_id):
    alert = alert_on(message(FRAUD, id=own_id, run=own_id))
    for shown in (alert.transaction_id, alert.run):
        assert f"****{CARD[-4:]}" in shown and "4000" not in shown


def test_transactions_with_a_card_number_as_id_keep_distinct_and_stable_ids():
    values = [
        message(FRAUD, id=CARD),
        message(FRAUD, id=SAME_LAST_FOUR),
        message(FRAUD | {"Time": 2}, id=CARD),
    ]
    ids = [alert_on(value).transaction_id for value in values]
    assert len(set(ids)) == len(values)
    assert ids == [alert_on(value, offset=9).transaction_id for value in values]


@pytest.mark.parametrize(
    "own_id",
    [
        *map(with_check_digit, ["170406720012", "2024010112000", "123456789012345678"]),
        "4000120000000017",
        f"{CARD[:2]}-{CARD[2:4]}-{CARD[4:]}",
        f"{CARD[:8]}-{CARD[8:12]}-{CARD[12:]}-a0b1-0123456789ab",
    ],
)
def test_a_long_id_that_is_no_card_number_is_kept_for_joins(own_id):
    assert alert_on(message(FRAUD, id=own_id)).transaction_id == own_id


def test_the_alert_table_masks_an_id_that_an_older_scorer_wrote():
    alert = alert_on(message(FRAUD)).model_copy(update={"transaction_id": CARD, "run": CARD})
    assert CARD not in alert_line(alert)


def test_the_dashboard_does_not_count_a_fraud_as_missed_because_its_id_is_masked():
    store = DashboardStore("transactions")
    store.add_statistics(batch(report()))
    assert store.add_outcomes(batch(outcome(CARD, 1), outcome("7", 1))) == 0
    assert overview(store)["quality"]["live"]["frauds_missed"] == 1


def test_no_spelling_of_a_card_number_becomes_a_category(tmp_path):
    devices = ["phone", "tablet"] * 20 + spellings("4000120000000017")
    rows = [row | {"device": devices[at % len(devices)]} for at, row in enumerate(own_rows())]
    source = Source(write_rows(tmp_path / "own.csv", rows), Roles("fraud", "when", "amount"))
    (device,) = (each for each in read_dataset(source).features.columns if each.name == "device")
    assert set(device.categories) == {"phone", "tablet"}


def test_a_listed_letter_shows_its_field_names_and_types_but_no_unknown_value():
    fields = {"id": "p7", "Amount": 12.5, "V1": "1.5", "cvv": 737, "holder": "Ada Example"}
    fields |= {"pan": "4000.1200.0000.0017", "V2": 4000120000000017, "more": {"pin": "9183"}}
    shown = letter_fields(listed(b"p7", json.dumps(fields).encode()))
    assert shown["key"] == "p7"
    assert json.loads(shown["value"]) == {
        **{"id": "p7", "Amount": 12.5, "V1": "<text>", "cvv": "<number>", "holder": "<text>"},
        **{"pan": "****0017", "V2": "****0017", "more": "<object>"},
    }


@pytest.mark.parametrize(
    "content",
    [
        '{"cvv": 737, "holder": "Ada',
        "Ada,737,4.000120000000017e15",
        '[{"holder": "Ada", "cvv": "737"}]',
        '{"Ada@example.com": 737, "4000.1200.0000.0017": 4.000120000000017e15}',
        f'{{"id": "{CARD}", "run": {CARD}}}',
    ],
)
def test_no_other_shape_of_letter_shows_card_data(content):
    letter = listed(content.encode(), content.encode())
    shown = letter_line(letter) + json.dumps(letter_fields(letter))
    assert not any(secret in shown for secret in ("Ada", "737", "1200"))


@pytest.mark.parametrize("field", ["label", "format_version"])
def test_the_reason_for_a_bad_outcome_has_no_card_number(field):
    sent = json.dumps({"id": "7", "label": 1, field: int(CARD)}).encode()
    reason = decode_outcomes([sent], Roles(), Clock()).faults[0].detail
    assert field in reason and CARD not in reason


WATCH_THE_IMPORT = """
import importlib, os, sys

class Watcher:
    def find_spec(self, name, path=None, target=None):
        if name == "onnxruntime":
            print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
            os._exit(0)

sys.meta_path.insert(0, Watcher())
importlib.import_module(sys.argv[1])
"""


@pytest.mark.parametrize(
    "module",
    [
        "fraudstream.model.scoring",
        "fraudstream_consumer.scorer",
        "fraudstream_trainer.export.model_file",
    ],
)
def test_telemetry_is_off_before_onnxruntime_is_imported(module):
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    command = [sys.executable, "-c", WATCH_THE_IMPORT, module]
    assert subprocess.check_output(command, env=environment, text=True) == "1\n"
