"""The scoring loop."""

import logging
import threading
import time
import uuid
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from fraudstream.kafka.clients import open_processor
from fraudstream.kafka.interface import RetriableError, TopicRecreated, TransactionalProcessor
from fraudstream.kafka.kafka_python.cluster import Cluster, Start
from fraudstream.kafka.lag_monitor import LagMonitor
from fraudstream.kafka.schemas import PublishedSchemas
from fraudstream.kafka.settings import KafkaSettings
from fraudstream.kafka.start_offsets import start_offsets
from fraudstream.kafka.topics import transactions_topic
from fraudstream.messages.statistics import ModelInUse
from fraudstream.model.scoring import OnnxModel
from fraudstream_consumer.batching import BatchSize
from fraudstream_consumer.committing import Committer
from fraudstream_consumer.dead_letters.retry_headers import RetryFilter
from fraudstream_consumer.processing import MessagePipeline
from fraudstream_consumer.publishing import Publisher
from fraudstream_consumer.reloading.file_watcher import AcceptedModel, FileWatcher
from fraudstream_consumer.reloading.reloader import ModelReloader, described
from fraudstream_consumer.state.store import StateStore
from fraudstream_consumer.telemetry.feed_checks import FeedMonitor
from fraudstream_consumer.telemetry.statistics import ScorerIdentity
from fraudstream_consumer.telemetry.status import Progress, Status

log = logging.getLogger(__name__)

POLL_SECONDS = 0.2


@dataclass(frozen=True)
class ScoreOptions:
    group: str = "fraudstream-scorer"
    start: Start = "earliest"
    until_caught_up: bool = False
    skip_deleted: bool = False
    divert_mismatched: bool = False
    shadow: bool = False


class Scorer:
    """Scores a topic exactly once."""

    def __init__(
        self,
        settings: KafkaSettings,
        model: OnnxModel,
        options: ScoreOptions,
        replacements: FileWatcher | None = None,
    ) -> None:
        if options.shadow:
            settings = settings.for_shadow()
            options = replace(options, group=f"{options.group}-shadow")
        self._settings = settings
        self._options = options
        self._model = model
        self._replacements = replacements
        self._running: tuple[LagMonitor, ModelReloader] | None = None
        self._draining = options.until_caught_up
        self._progress = Progress()
        self._monitor = FeedMonitor(settings.topic)

    def status(self) -> Status:
        """May be called from any thread."""
        if self._running is None:
            return Status()
        watch, succession = self._running
        card = succession.judge.card
        return replace(
            self._progress.status,
            lag=watch.lag(self._progress.positions),
            healthy=watch.healthy,
            models=frozenset([ModelInUse(card.name, card.version, card.threshold)]),
            refused_model=succession.refused is not None,
            feed_problems=self._monitor.problems,
        )

    def accepted_model(self) -> AcceptedModel | None:
        """`None` if it follows no model file. May be called from any thread."""
        return self._replacements.accepted if self._replacements else None

    def drain(self) -> None:
        """Have a running scorer return once it has scored what the topic holds now."""
        assert self._running is not None
        self._running[0].aim_at_the_end()
        self._draining = True

    def run(self, stop: threading.Event) -> None:
        """Score until `stop` is set, then finish the batch and leave the group.

        After an outage or a lost partition it begins again from the committed offsets. Raises
        `FraudstreamError` when that cannot help.
        """
        settings, options = self._settings, self._options
        topic, group = settings.topic, options.group
        who = ScorerIdentity(topic, group, uuid.uuid4().hex, options.shadow, settings.alerts_topic)
        # Scorers that shared an id would fence each other.
        transactional_id = f"{group}-{who.scorer}"
        with ExitStack() as stack:
            if self._replacements is not None:
                stack.callback(self._replacements.close)
            cluster = stack.enter_context(closing(Cluster(settings)))
            cluster.require_topic(transactions_topic(settings, self._model.card.history))
            cluster.ensure_topics(
                settings.alerts_topic, settings.dead_letter_topic, settings.statistics_topic
            )
            watch = stack.enter_context(closing(LagMonitor(cluster, topic, group)))
            memory = stack.enter_context(closing(self._memory(cluster, watch, stop)))
            start = memory.begin_at(
                start_offsets(
                    cluster, topic, group, options.start, skip_deleted=options.skip_deleted
                )
            )
            succession = ModelReloader(
                self._model,
                self._replacements,
                lambda model: MessagePipeline(model, PublishedSchemas(cluster).new, memory.ledger),
            )
            self._running = watch, succession
            log.info(
                "scoring topic %s with %s; alerts go to topic %s",
                *(topic, described(self._model.card), settings.alerts_topic),
            )
            recreated = False
            while not stop.is_set():
                try:
                    if recreated:
                        start, recreated = watch.move_to_new_topic(), False
                    publisher = Publisher(cluster, group)
                    pipe = open_processor(
                        settings,
                        group,
                        transactional_id,
                        start,
                        publisher.size_limit,
                        memory.stall_seconds,
                    )
                    with watch.reading(), closing(pipe):
                        committer = Committer(pipe, publisher, watch, who, self._progress, memory)
                        self._score(pipe, succession, memory, committer, watch, stop)
                    return
                except TopicRecreated as error:
                    if self._model.card.history is not None:
                        raise TopicRecreated(
                            f"{error}, and the history of group {group} belongs to the old one: "
                            "score the new topic under a new --group"
                        ) from error
                    recreated = True
                except RetriableError as error:
                    memory.forget()
                    if not stop.is_set():
                        watch.failed(error)
                    stop.wait(POLL_SECONDS)

    def _memory(self, cluster: Cluster, watch: LagMonitor, stop: threading.Event) -> StateStore:
        if self._model.card.history is None:
            return StateStore()

        from fraudstream_consumer.state.history_store import HistoryStateStore

        return HistoryStateStore(cluster, watch, self._options.group, self._model.card, stop)

    def _score(
        self,
        pipe: TransactionalProcessor,
        succession: ModelReloader,
        memory: StateStore,
        committer: Committer,
        watch: LagMonitor,
        stop: threading.Event,
    ) -> None:
        # Uncommitted messages are read again, so the checks must not keep their counts.
        monitor = self._monitor = FeedMonitor(
            self._settings.topic, divert_mismatched=self._options.divert_mismatched
        )
        retries = RetryFilter(self._options.group, self._settings.dead_letter_topic)
        done, size = False, BatchSize()
        while not done:
            batch = pipe.poll(min(size.limit, succession.judge.batch_limit), POLL_SECONDS)
            judge = succession.judge_for(batch)
            if memory.ledger is not None:  # What enters the history cannot be taken out again.
                batch = retries.apply(batch)
            batch = memory.prepare(batch, judge)
            with size.judging(len(batch.values)):
                judgement = judge.judge(batch, datetime.now(UTC))
                if retries.is_needed(batch, judgement):
                    batch = retries.apply(batch)
                    judgement = judge.judge(batch, datetime.now(UTC))
            monitor.observe(batch, judgement, time.monotonic())
            done = stop.is_set() or (self._draining and watch.caught_up(batch.positions))
            committer.commit(
                batch, judge.card, judgement, succession.refused, monitor.problems, last=done
            )
