"""The baselines: LightGBM on features that a data scientist would build by hand, in pandas."""

import lightgbm
import numpy as np
import pandas as pd
from numpy.typing import NDArray

SETTINGS = {
    "objective": "binary",
    "num_iterations": 400,
    "learning_rate": 0.03,
    "num_leaves": 15,
    "min_data_in_leaf": 30,
    "lambda_l2": 10.0,
    "max_delta_step": 2.0,
    "feature_fraction": 0.5,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}
LARGE_TREES = {"num_iterations": 500, "num_leaves": 31, "learning_rate": 0.05}


def scores(
    training: pd.DataFrame, labels: pd.Series, test: pd.DataFrame, settings: dict[str, float]
) -> NDArray[np.float64]:
    rows = lightgbm.Dataset(training.to_numpy("f4"), labels.to_numpy())
    booster = lightgbm.train(SETTINGS | settings, rows)
    return np.asarray(booster.predict(test.to_numpy("f4"), num_threads=1))


def sparkov(frame: pd.DataFrame) -> pd.DataFrame:
    times = frame.trans_date_trans_time.dt
    category = frame.category.astype("category").cat.codes
    return frame[["amt", "city_pop"]].assign(hour=times.hour, day=times.weekday, category=category)


def sparkov_with_history(frame: pd.DataFrame) -> pd.DataFrame:
    """Adds the card's windows, its last three payments, and its usual amount in the category."""
    time, features = "trans_date_trans_time", sparkov(frame)
    for window in ("1h", "6h", "1D", "2D", "7D", "30D"):
        found = _rolling(frame, ["cc_num"], time, "amt", window, ["count", "sum", "mean", "max"])
        features = features.join(found.add_suffix(f" {window}"))
    in_order = features.assign(time=frame[time]).sort_values("time", kind="stable")
    for n in (1, 2, 3):
        before = in_order.groupby(frame.cc_num)[["amt", "category", "hour", "time"]].shift(n)
        before["time"] = (frame[time] - before.time).dt.total_seconds()
        features = features.join(before.add_suffix(f" {n} before"))
    usual = _rolling(frame, ["cc_num", "category"], time, "amt", "30D", ["mean"])["mean"]
    return features.assign(against_usual=frame.amt / usual)


def handbook(frame: pd.DataFrame) -> pd.DataFrame:
    """The book's features, and the amount against the customer's mean. Labels take a week."""
    time, amounts = "TX_DATETIME", frame.TX_AMOUNT
    features = frame[["TX_AMOUNT"]].assign(hour=frame[time].dt.hour, day=frame[time].dt.weekday)

    def of_terminal(days: int) -> pd.DataFrame:
        return _rolling(frame, ["TERMINAL_ID"], time, "TX_FRAUD", f"{days}D", ["count", "sum"])

    unknown = of_terminal(7)
    for days in (1, 7, 30):
        own = _rolling(frame, ["CUSTOMER_ID"], time, "TX_AMOUNT", f"{days}D", ["count", "mean"])
        known = of_terminal(7 + days) - unknown
        found = own.assign(
            against_mean=amounts / own["mean"],
            outcomes=known["count"],
            fraud_rate=known["sum"] / known["count"],
        )
        features = features.join(found.add_suffix(f" {days}"))
    return features


def _rolling(
    frame: pd.DataFrame, keys: list[str], time: str, value: str, window: str, measures: list[str]
) -> pd.DataFrame:
    ordered = frame[[*keys, time, value]].sort_values([*keys, time], kind="stable")
    rolling = ordered.set_index(time).groupby(keys)[value].rolling(window)
    found = {name: getattr(rolling, name)().to_numpy("f4") for name in measures}
    return pd.DataFrame(found, index=ordered.index).sort_index()
