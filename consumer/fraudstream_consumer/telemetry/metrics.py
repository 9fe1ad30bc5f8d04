"""Serves a scorer's `/metrics` and `/healthz`."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from itertools import accumulate
from typing import Any

from prometheus_client import CollectorRegistry, Metric, MetricsHandler
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from fraudstream.errors import FraudstreamError
from fraudstream.messages.statistics import LATENCY_EDGES
from fraudstream_consumer.telemetry.feed_checks import REFUSED
from fraudstream_consumer.telemetry.status import Status

COUNTERS = {
    "transactions": "Transactions scored and committed.",
    "alerts": "Alerts published.",
    "dead_letters": "Messages refused and sent to the dead-letter topic.",
    "repeats": "Transactions that had been sent before, and raised no alert.",
    "incomplete": "Transactions scored while their windows were still filling.",
    "held_back": "Alerts held back by the higher threshold while the windows were filling.",
    "filtered": "Other events, which the mapping's filter skipped.",
}
RULE_COUNTERS = {
    "matches": "Transactions that the rule matched.",
    "overridden": "Matches whose alert an allow rule stopped.",
    "warming_up": "Transactions that the rule could not judge, because a window was not yet full.",
}


class ScorerMetrics(Collector):
    """Reads the status only when it is scraped, so it costs the scoring loop nothing."""

    def __init__(self, status: Callable[[], Status]) -> None:
        self._status = status

    def collect(self) -> Iterable[Metric]:
        status = self._status()
        totals = status.totals
        for name, meaning in COUNTERS.items():
            yield CounterMetricFamily(f"fraudstream_{name}", meaning, getattr(totals, name))
        counts = accumulate(totals.latencies[index] for index in range(len(LATENCY_EDGES) + 1))
        yield HistogramMetricFamily(
            "fraudstream_latency_seconds",
            "From a message's Kafka timestamp to the decision on it.",
            list(zip([*map(str, LATENCY_EDGES), "+Inf"], counts, strict=True)),
            totals.latency_sum,
        )
        lags = {(str(partition),): lag for partition, lag in status.lag.items()}
        yield gauge("lag", "Messages not yet scored.", ["partition"], lags)
        yield gauge("healthy", "1 while it makes progress.", [], {(): status.healthy})
        models = {(model.name, model.version): 1 for model in status.models}
        yield gauge("model_info", "The model in use.", ["name", "version"], models)
        refused = {(): status.refused_model}
        yield gauge("model_refused", "1 while the model file is not the one in use.", [], refused)
        yield feed_problem_gauge(status.feed_problems)
        yield from rule_metrics(status)
        drift_samples = (status.drift_samples.get(model.version) for model in status.models)
        if drift := next(filter(None, (each.drift() for each in drift_samples if each)), None):
            inputs = {(name,): index for name, index in drift.inputs.items()}
            yield gauge("drift", "The inputs' mean stability index.", [], {(): drift.overall})
            yield gauge("input_drift", "An input's stability index.", ["input"], inputs)
            yield gauge("score_drift", "The scores' stability index.", [], {(): drift.score})


def rule_metrics(status: Status) -> Iterator[Metric]:
    """Only the rules that are in use have counters."""
    rules = {(r.name, r.action, r.dry_run) for each in status.rules for r in each.rules}
    labels = ["rule", "action", "dry_run"]
    for measure, meaning in RULE_COUNTERS.items():
        family = CounterMetricFamily(f"fraudstream_rule_{measure}", meaning, labels=labels)
        for name, action, dry_run in sorted(rules):
            count = status.totals.rule_counts[measure, name, action, dry_run]
            family.add_metric([name, action, str(dry_run).lower()], count)
        yield family
    meaning = "Transactions without a readable value in a field that only rules read."
    family = CounterMetricFamily("fraudstream_rule_missing_values", meaning, labels=["field"])
    for name, count in status.totals.missing_rule_fields.items():
        family.add_metric([name], count)
    yield family
    versions = {(each.version,): 1 for each in status.rules}
    yield gauge("rules_info", "The rules in use.", ["version"], versions)
    refused = {(): any(each.refused for each in status.rules)}
    yield gauge("rules_refused", "1 while the rules file is not the one in use.", [], refused)


def gauge(name: str, meaning: str, labels: list[str], values: Mapping[Any, float]) -> Metric:
    family = GaugeMetricFamily(f"fraudstream_{name}", meaning, labels=labels)
    for label_values, value in values.items():
        family.add_metric(label_values, value)
    return family


def feed_problem_gauge(problems: Iterable[str]) -> Metric:
    """The check of one field has that field's name in a label of its own."""
    family = GaugeMetricFamily("fraudstream_feed_problem", "1 for each feed check that fails now.")
    for name, value in ({REFUSED: 0} | dict.fromkeys(problems, 1)).items():
        labels = dict(zip(("check", "field"), name.split(":", 1), strict=False))
        family.add_sample(family.name, labels, value)
    return family


@contextmanager
def serve_metrics(status: Callable[[], Status], host: str, port: int) -> Iterator[None]:
    metrics = CollectorRegistry()
    metrics.register(ScorerMetrics(status))

    class Handler(MetricsHandler):
        registry = metrics

        def do_GET(self) -> None:
            if self.path.partition("?")[0] != "/healthz":
                return super().do_GET()
            healthy = status().healthy
            self.send_response(200 if healthy else 503)
            self.end_headers()
            self.wfile.write(b"ok\n" if healthy else b"no progress\n")
            return None

    try:
        server = ThreadingHTTPServer((host, port), Handler)
    except OSError as error:
        raise FraudstreamError(
            f"cannot serve metrics on {host}:{port}: {error.strerror}; try another --metrics-port"
        ) from error
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
