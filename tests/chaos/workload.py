"""What a lane streams, the two models that take turns on it, and what `predict` makes of it."""

import csv
import subprocess
import sys
from typing import NamedTuple

from fraudstream.model.file import shipped_model
from fraudstream.model.scoring import OnnxModel
from tests.cards import ROLE_FLAGS, payments
from tests.chaos import own_producer
from tests.chaos.lane import FRAUDSTREAM

BAND = 1e-6


def run(*arguments):
    command = [*FRAUDSTREAM, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


class Prediction(NamedTuple):
    score: float
    must_alert: bool
    """It alerts in `predict`, even at a threshold that is higher by `BAND`."""


class Workload:
    def __init__(self, data, models, sender):
        self.data = data
        self.models = models
        self.sender = sender
        """The command that sends the data."""
        self.has_history = OnnxModel.load(models[0]).card.history is not None
        self.threshold = 0.02 if self.has_history else 0.001
        """Low, so that nearly every batch has alerts to lose."""
        self._predictions = {}
        for model in self.models:
            flags = ["--model", model, f"--threshold={self.threshold + BAND}", "--out=-"]
            rows = csv.DictReader(run("predict", data, *flags).splitlines())
            self._predictions[OnnxModel.load(model).card.version] = [
                Prediction(float(row["score"]), row["alert"] == "1") for row in rows
            ]

    @classmethod
    def of_ulb(cls, data, folder):
        run("train", data, "--model=logistic", "--out", folder / "logistic.onnx")
        return cls(
            data,
            [shipped_model(), folder / "logistic.onnx"],
            [*FRAUDSTREAM, "replay", data, "--loop"],
        )

    @classmethod
    def of_cards(cls, rows, days, folder):
        """Synthetic. It must outlast the faults: a second lap would have other scores."""
        data, models = folder / "cards.parquet", [folder / f"cards-{n}.onnx" for n in range(2)]
        payments(rows, days).drop(columns="payment").to_parquet(data)
        for model, kind in zip(models, ("lightgbm", "logistic"), strict=True):
            run("train", data, *ROLE_FLAGS, "--model", kind, "--out", model)
        return cls(data, models, [sys.executable, own_producer.__file__, data])

    def expected(self, sent):
        """For the id of each row that was sent, its prediction by model version."""
        expected, count = {}, len(next(iter(self._predictions.values())))
        for position in range(sent):
            lap, row = divmod(position, count)
            by_model = {version: rows[row] for version, rows in self._predictions.items()}
            expected[f"{row + 1}~{lap + 1}" if lap else f"{row + 1}"] = by_model
        return expected
