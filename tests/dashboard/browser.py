"""Messages as the dashboard finds them, and its answers."""

import json
import time
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlencode

from fraudstream.messages.statistics import (
    LATENCY_EDGES,
    SCORE_EDGES,
    ModelInUse,
    Statistics,
    encode_statistics,
)


def get(port, path, **headers):
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.headers, response.read()


def ask(port, what, **parameters):
    status, _, body = get(port, f"/api/{what}?{urlencode(parameters)}")
    assert status == 200, body
    return json.loads(body)


def outcome(id, label, run="r", amount=10.0, **more):
    return json.dumps({"id": id, "run": run, "label": label, "amount": amount} | more).encode()


def alert(id, topic="transactions", run="r", version="v1", offset=0, **more):
    fields = {
        "format_version": 1,
        "alert_id": f"alert-{run}-{id}",
        "transaction_id": id,
        "run": run,
        "time": 1.0,
        "entities": {},
        "score": 0.9,
        "threshold": 0.5,
        "amount": 10.0,
        "model": {"name": "made-up", "version": version},
        "reasons": [{"input": "V14", "value": -9.5, "contribution": 3.25}],
        "transaction": {"V14": -9.5},
        "source": {"topic": topic, "partition": 0, "offset": offset},
        "produced_at": "2026-01-01T00:00:00Z",
        "scored_at": "2026-01-01T00:00:01Z",
    }
    return json.dumps(fields | more).encode()


def report(topic="transactions", ago=0, transactions=100, version="v1", **more):
    fields = {
        "format_version": 1,
        "at": time.time() - ago,
        "topic": topic,
        "group": "scorers",
        "scorer": "one",
        "shadow": False,
        "model": ModelInUse("made-up", version, 0.5),
        "refused_model": None,
        "transactions": transactions,
        "alerts": 0,
        "dead_letters": {},
        "lag": {0: 0},
        "scores": [transactions] + [0] * len(SCORE_EDGES),
        "latencies": [transactions] + [0] * len(LATENCY_EDGES),
        "sighting": None,
    }
    return encode_statistics(Statistics(**fields | more))
