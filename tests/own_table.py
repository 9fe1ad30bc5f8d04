"""A small synthetic table as a user might have it, with a column of every kind."""

import csv
from datetime import datetime, timedelta

import numpy as np

from fraudstream.batch.card_numbers import is_card_number

CARDS = [
    card
    for start in (60412345600, 4539148803436400, 4992346398065154100)
    for card in map(str, range(start, start + 100))
    if is_card_number(card)
]
FLAGS = ["--label", "fraud", "--time", "when", "--amount", "amount", "--id", "reference"]


def own_rows(count=1200, seed=0):
    random = np.random.default_rng(seed)

    def pick(*values):
        return values[random.integers(len(values))]

    def row(number):
        fraud = random.random() < 0.1
        return {
            "reference": f"00{2**63 + number}",
            "when": f"{datetime(2024, 1, 1) + timedelta(minutes=37 * number):%Y-%m-%d %H:%M:%S}",
            "pan": pick(*CARDS),
            "holder name": f"Holder {random.integers(9)}",
            "note": f"order {random.bytes(4).hex()}",
            "channel": pick("web", "web", "shop") if fraud else pick("web", "shop", "shop", "007"),
            "device": pick("phone", "tablet", "", "<b>TV</b>", CARDS[10]),
            "abroad": pick("yes", "no") if fraud else pick("yes", "no", "no", "no", ""),
            "distance": pick("", f"{random.exponential(5 + 20 * fraud):.1f}"),
            "amount": f"{random.lognormal(3 + 1.5 * fraud):.2f}",
            "fraud": str(int(fraud)),
        }

    return list(map(row, range(count)))


def write_rows(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    return path
