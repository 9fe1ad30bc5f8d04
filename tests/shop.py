"""Synthetic payments of a shop, for tests of the features that `train` derives."""

import numpy as np
import pandas as pd

ROWS = 3000
ROLES = {"label": "fraud", "time": "paid_at", "amount": "amount"}
START = pd.Timestamp("2024-01-01")


def shop(random):
    """Only the time, the amount and a label that depends on neither."""
    seconds = np.sort(random.integers(0, 150 * 86400, ROWS))
    return pd.DataFrame(
        {
            "paid_at": START + pd.to_timedelta(seconds, "s"),
            "amount": random.lognormal(3, 0.6, ROWS).round(2),
            "fraud": (random.random(ROWS) < 0.08).astype(int),
        }
    )


def stolen_cards(random):
    """For three days a stolen card buys more games than usual."""
    frame = shop(random)
    frame["card"] = [f"c{card}" for card in random.integers(0, 8, ROWS)]
    frame["merchant"] = [f"m{each}" for each in random.integers(0, 40, ROWS)]
    frame["device"] = [f"d{each}" for each in random.integers(0, 20, ROWS)]
    period = (frame.paid_at - START).dt.days // 3
    frame["fraud"] = (random.random((8, 51)) < 0.12)[frame.card.str[1].astype(int), period] * 1
    is_game = random.random(ROWS) < np.where(frame.fraud, 0.8, 0.1)
    frame["kind"] = np.where(is_game, "games", random.choice(["food", "fuel"], ROWS))
    return frame
