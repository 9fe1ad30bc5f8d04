"""Streaming card-fraud detection on Apache Kafka.

`train` and `load` give a `Model`, which scores pandas DataFrames and files. `backtest` compares
models and rules. `subscribe` reads the alerts of a running scorer.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

from fraudstream.errors import FraudstreamError

if TYPE_CHECKING:
    from fraudstream.kafka.subscription import subscribe
    from fraudstream.messages.alert import Alert
    from fraudstream_trainer.api.backtest import backtest
    from fraudstream_trainer.api.model import Model, load
    from fraudstream_trainer.api.train import train
    from fraudstream_trainer.evaluation.results import Backtest, Evaluation

# onnxruntime reports to its maker unless this is set when it is first imported. Every module of
# ours is imported after this one.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__all__ = [
    "Alert",
    "Backtest",
    "Evaluation",
    "FraudstreamError",
    "Model",
    "backtest",
    "load",
    "subscribe",
    "train",
]

# Loaded on first use, so that a command pays only for the libraries that it needs.
_MODULES = {
    "Alert": "fraudstream.messages.alert",
    "subscribe": "fraudstream.kafka.subscription",
    "Backtest": "fraudstream_trainer.evaluation.results",
    "Evaluation": "fraudstream_trainer.evaluation.results",
    "backtest": "fraudstream_trainer.api.backtest",
    "Model": "fraudstream_trainer.api.model",
    "load": "fraudstream_trainer.api.model",
    "train": "fraudstream_trainer.api.train",
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'fraudstream' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)
