"""Runs a replay, a scorer and a subscriber side by side."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing

from fraudstream.kafka.settings import KafkaSettings
from fraudstream.kafka.subscription import Subscription
from fraudstream.messages.alert import Alert
from fraudstream.pipeline.rules.rule_set import RuleSet
from fraudstream_console.demo.scenario import Scenario
from fraudstream_consumer.reloading.rules_watcher import RulesWatcher
from fraudstream_consumer.scorer import ScoreOptions, Scorer
from fraudstream_producer.feed import Feed, Selection
from fraudstream_producer.replay import Replay


class DemoRun:
    """The three communicate only through Kafka, and run the same code as their commands."""

    def __init__(
        self, settings: KafkaSettings, scenario: Scenario, rate: float, *, outcomes: bool
    ) -> None:
        self._settings, model = settings, scenario.model
        watcher = RulesWatcher(scenario.rules, None) if scenario.rules else None
        options = ScoreOptions(history=scenario.history)
        self.scorer = Scorer(settings, model, options, rules_watcher=watcher)
        rules = RuleSet(watcher.first, model.card) if watcher else None
        feed = Feed(scenario.source, model.card, Selection(), rules)
        # A history file belongs to the live feed, whose messages name no run.
        run = "" if scenario.history else "demo"
        # A model with history learns from outcomes, so they must be as late as in its training.
        delay = 0 if outcomes and model.card.history is None else None
        self.replay = Replay(settings, feed, run, rate=rate, label_delay=delay)
        self.seconds = 0.0
        """From the first row sent to the last one scored."""

    def alerts(self, stop: threading.Event) -> Iterator[Alert]:
        """Yield alerts until all that was sent is scored. `stop` ends the replay early."""
        subscription = Subscription(self._settings)
        abandon = threading.Event()
        seen = 0
        with ThreadPoolExecutor(2) as threads:
            scoring = threads.submit(self.scorer.run, abandon)
            sending = threads.submit(self._send, scoring, stop)

            def finished() -> bool:
                if sending.done():
                    sending.result()
                if scoring.done():
                    scoring.result()
                return scoring.done() and seen >= self.scorer.status().totals.alerts

            try:
                with closing(subscription.alerts(stopped=finished)) as arriving:
                    for alert in arriving:
                        yield alert
                        seen += 1
            finally:
                stop.set()
                abandon.set()

    def _send(self, scoring: Future[None], stop: threading.Event) -> None:
        while not self.scorer.status().lag:  # Its start-up must not count as latency.
            if scoring.done():
                return
            time.sleep(0.02)
        self.replay.run(stop)
        started = time.monotonic() - self.replay.progress.seconds
        self.scorer.drain()
        scoring.result()
        self.seconds = time.monotonic() - started
