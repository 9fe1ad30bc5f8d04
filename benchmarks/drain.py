"""Runs one scorer under the eyes of a `read_committed` subscriber."""

import json
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection

from confluent_kafka import Consumer, TopicPartition

from benchmarks.backlog import with_new_topic
from benchmarks.pinned import group_of, pinned
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream_console.broker.ports import LOOPBACK, free_port

SILENCE_SECONDS = 90


class Watched:
    """A running scorer, and when each of its alerts was seen."""

    def __init__(self, process, consumer, settings, metrics_port):
        self.process = process
        self.settings = settings
        self.seen = {}
        self._consumer = consumer
        self._metrics_port, self._next_scrape = metrics_port, 0

    def listen(self, seconds):
        if self._metrics_port and self.seen and time.monotonic() > self._next_scrape:
            self._scrape()
        message = self._consumer.poll(seconds)
        while message is not None:
            if message.error():
                raise self.process.failure(f"has alerts that cannot be read: {message.error()}")
            transaction = json.loads(message.value())["transaction_id"]
            if transaction in self.seen:
                raise self.process.failure(f"raised the alert on {transaction} twice")
            self.seen[transaction] = time.monotonic()
            message = self._consumer.poll(0)

    def expect(self, expected):
        """The cost once as many alerts are seen. Raises `Failed` unless they are these."""
        began = time.monotonic()
        while len(self.seen) < len(expected):
            heard = max(began, next(reversed(self.seen.values()), 0))
            if self.process.ended() or time.monotonic() - heard > SILENCE_SECONDS:
                raise self.process.failure(f"gave {len(self.seen)} of {len(expected)} alerts")
            self.listen(0.05)
        cost = self.process.cost()
        if self.seen.keys() != expected:
            raise self.process.failure("raised the wrong alerts")
        return cost

    def commits(self, offsets, partitions=all):
        """The cost once `all` or `any` partitions are committed as far as `offsets`."""
        topic, group = self.settings.topic, group_of(self.settings)
        last, moved = {}, time.monotonic()
        with closing(Cluster(self.settings)) as cluster:
            while not partitions(last.get(each, 0) >= at for each, at in offsets.items()):
                if self.process.ended() or time.monotonic() - moved > SILENCE_SECONDS:
                    raise self.process.failure(f"committed {last} of {offsets}")
                self.listen(0.05)
                if (committed := cluster.committed(topic, group)) != last:
                    last, moved = committed, time.monotonic()
        return self.process.cost()

    def _scrape(self):
        self._next_scrape = time.monotonic() + 1
        try:
            with closing(HTTPConnection(LOOPBACK, self._metrics_port, timeout=10)) as connection:
                connection.request("GET", "/metrics")
                page = connection.getresponse().read()
        except OSError as error:
            raise self.process.failure(f"serves no metrics: {error}") from error
        if b"fraudstream_transactions_total" not in page:
            raise self.process.failure("serves metrics without a count of transactions")


@contextmanager
def watched(stand, contender, settings, commit_ms=None, *, again=False):
    """`again` goes on with the group and the alerts topic of an earlier scorer's `settings`."""
    settings = settings if again else with_new_topic(settings, "alerts_topic")
    port = free_port() if contender.scraped else None
    command = [*contender.command(), *([f"--metrics-port={port}"] if port else [])]
    config = {
        "bootstrap.servers": settings.bootstrap,
        "group.id": "unused",
        "enable.auto.commit": False,
        "enable.metrics.push": False,
        "isolation.level": "read_committed",
    }
    with closing(Consumer(config)) as consumer:
        consumer.assign([TopicPartition(settings.alerts_topic, 0, 0)])
        with pinned(stand, command, settings, commit_ms) as process:
            yield Watched(process, consumer, settings, port)


def drain(stand, contender, rows):
    """The cost from launch until every alert of its start-up rows and `rows` more is seen."""
    backlog = stand.backlog(contender, rows)
    with watched(stand, contender, backlog.settings) as scorer:
        return scorer.expect(backlog.expected)
