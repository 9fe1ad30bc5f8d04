"""Streaming card-fraud detection on Apache Kafka."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from fraudstream.errors import FraudstreamError

if TYPE_CHECKING:
    from fraudstream.kafka.subscription import subscribe
    from fraudstream.messages.alert import Alert

# onnxruntime reports to its maker unless this is set when it is first imported. Every module of
# ours is imported after this one.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__all__ = ["Alert", "FraudstreamError", "subscribe"]

# Loaded on first use, so that a command pays only for the libraries that it needs.
_HOMES = {"Alert": "fraudstream.messages.alert", "subscribe": "fraudstream.kafka.subscription"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fraudstream' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
