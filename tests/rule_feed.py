"""A small synthetic feed with fields that only rules read, and models for it."""

from functools import cache

import numpy as np
import pandas as pd

import fraudstream
from fraudstream.model.scoring import OnnxModel

CARDS = ["4111111111111111", "5555555555554444", "378282246310005", "4012888888881881"]
START = pd.Timestamp("2024-06-01")


def feed(rows=400, seed=0, start=START, seconds=3 * 3600):
    random = np.random.default_rng(seed)
    fraud = random.random(rows) < 0.15
    times = np.sort(random.integers(seconds, size=rows))
    return pd.DataFrame(
        {
            "payment": [f"p{number}" for number in range(rows)],
            "paid_at": start + pd.to_timedelta(times, "s"),
            "card": random.choice(CARDS, rows),
            "merchant": [f"M-{number:04}" for number in random.integers(660, 680, size=rows)],
            "device": [f"D{number}" for number in random.integers(30, size=rows)],
            "category": np.where(fraud, "web", random.choice(["food", "fuel", "web"], rows)),
            "amount": random.lognormal(2 + 2 * fraud).round(2),
            "lat": random.choice([48.85, 48.9, 40.7], rows, p=[0.5, 0.47, 0.03]),
            "lon": 2.35,
            "fraud": fraud.astype(int),
        }
    )


@cache
def trained(history=False):
    """It reads only the amount and the category, and with `history` the card."""
    frame = feed(1500, 1, pd.Timestamp("2023-01-01"), 200 * 86_400)
    unused = ["merchant", "device", "lat", "lon", *([] if history else ["card"])]
    return fraudstream.train(
        frame.drop(columns=unused),
        label="fraud",
        time="paid_at",
        amount="amount",
        id="payment",
        entities=["card"] * history,
        model="logistic",
    )


def rule(name, when, action="block", dry_run=False):
    dry = "dry_run = true\n" * dry_run
    return f'[[rule]]\nname = "{name}"\nwhen = "{when}"\naction = "{action}"\n{dry}'


def write_rules(folder, *parts, **lists):
    """Each keyword is a list with its values."""
    for name, values in lists.items():
        (folder / f"{name}.txt").write_text("".join(f"{value}\n" for value in values))
    table = "".join(f'{name} = "{name}.txt"\n' for name in lists)
    (folder / "rules.toml").write_text("".join(parts) + (f"[lists]\n{table}" if lists else ""))
    return folder / "rules.toml"


def onnx(history=False, threshold=None):
    return OnnxModel(trained(history)._content, "model", threshold)


def messages(frame):
    lines = frame.drop(columns="fraud").to_json(orient="records", lines=True, date_format="iso")
    return lines.encode().splitlines()
