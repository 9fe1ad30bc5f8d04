"""The scoring loop, and how it starts again after a failure."""

import logging
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from fraudstream.kafka.clients import open_processor
from fraudstream.kafka.interface import RetriableError, StartOffsets, TopicRecreated
from fraudstream.kafka.kafka_python.cluster import Cluster, Start
from fraudstream.kafka.lag_monitor import LagMonitor
from fraudstream.kafka.registry import SchemaFinder
from fraudstream.kafka.schemas import PublishedSchemas
from fraudstream.kafka.settings import KafkaSettings
from fraudstream.kafka.start_offsets import start_offsets
from fraudstream.kafka.topics import transactions_topic
from fraudstream.messages.statistics import ModelInUse
from fraudstream.model.scoring import OnnxModel
from fraudstream.pipeline.pipeline import Pipeline
from fraudstream_consumer.batching import BatchLimit
from fraudstream_consumer.committing import Committer
from fraudstream_consumer.dead_letters.retry_headers import RetryFilter
from fraudstream_consumer.entity_tokens import EntityTokens
from fraudstream_consumer.processing import MessagePipeline
from fraudstream_consumer.publishing import Publisher
from fraudstream_consumer.reloading.file_watcher import AcceptedFiles, FileWatcher
from fraudstream_consumer.reloading.reloader import Reloader, describe_model, describe_rules
from fraudstream_consumer.state.store import POLL_SECONDS, StateStore
from fraudstream_consumer.telemetry.feed_checks import FeedMonitor
from fraudstream_consumer.telemetry.statistics import ScorerIdentity
from fraudstream_consumer.telemetry.status import Progress, Status

if TYPE_CHECKING:
    from fraudstream.mapping.mapping import FieldMapping
    from fraudstream.pipeline.rules.file import RulesFile
    from fraudstream.tables import Source

log = logging.getLogger(__name__)

OUTAGE_PAUSE_SECONDS = 1


@dataclass(frozen=True)
class ScoreOptions:
    group: str = "fraudstream-scorer"
    start: Start = "earliest"
    until_caught_up: bool = False
    skip_deleted: bool = False
    divert_mismatched: bool = False
    shadow: bool = False
    history: "Source | None" = None
    mapping: "FieldMapping | None" = None
    schema_registry: str | None = field(default=None, repr=False)


class Scorer:
    """Scores every message of a topic exactly once."""

    # These exist once `run` has connected.
    _cluster: Cluster
    _lag_monitor: LagMonitor
    _state: StateStore
    _reloader: Reloader
    _tokens: EntityTokens

    def __init__(
        self,
        settings: KafkaSettings,
        model: OnnxModel,
        options: ScoreOptions,
        model_watcher: FileWatcher[OnnxModel] | None = None,
        rules_watcher: "FileWatcher[RulesFile] | None" = None,
    ) -> None:
        """Raises `FraudstreamError` if a rule is wrong, before anything connects to Kafka."""
        self._rules = rules_watcher.first if rules_watcher else None
        if self._rules:
            Pipeline(model, self._rules)
        if options.shadow:
            settings = settings.for_shadow()
            options = replace(options, group=f"{options.group}-shadow")
        self._settings = settings
        self._options = options
        self._model = model
        self._model_watcher, self._rules_watcher = model_watcher, rules_watcher
        self._watchers = [each for each in (model_watcher, rules_watcher) if each]
        self._identity = ScorerIdentity(
            settings.topic, options.group, uuid.uuid4().hex, options.shadow, settings.alerts_topic
        )
        self._retry_filter = RetryFilter(options.group, settings.dead_letter_topic)
        self._feed_monitor = FeedMonitor(settings.topic)
        self._progress = Progress()
        self._draining = options.until_caught_up
        self._connected = False

    def run(self, stop: threading.Event) -> None:
        """Score until `stop` is set, then finish the batch and leave the group.

        After an outage or a lost partition, it starts again from the committed offsets. It raises
        `FraudstreamError` when starting again cannot help.
        """
        with ExitStack() as stack:
            start: StartOffsets | None = self._connect(stack, stop)
            while not stop.is_set():
                try:
                    start = start or self._lag_monitor.move_to_new_topic()
                    with self._lag_monitor.reading(), self._join_group(start) as committer:
                        if self._loop(committer, stop):
                            return
                    self._state.close()
                    self._state = self._open_state(stop)
                    start = self._state.adjust_start(start)
                except TopicRecreated as error:
                    if self._state.keeps_history:
                        raise TopicRecreated(
                            f"{error}, and the history of group {self._options.group} belongs to "
                            "the old topic: score the new topic under a new --group"
                        ) from error
                    start = None
                except RetriableError as error:
                    self._state.reset()
                    if not stop.is_set():
                        self._lag_monitor.failed(error)
                    stop.wait(POLL_SECONDS)

    def status(self) -> Status:
        """Any thread may call this."""
        if not self._connected:
            return Status()
        card, rules = self._reloader.pipeline.card, self._reloader.rules_in_use
        return replace(
            self._progress.status,
            lag=self._lag_monitor.lag(self._progress.positions),
            healthy=self._lag_monitor.healthy,
            models=frozenset([ModelInUse(card.name, card.version, card.threshold)]),
            refused_model=self._reloader.refused is not None,
            feed_problems=self._feed_monitor.problems,
            rules=frozenset([rules] if rules else []),
        )

    def accepted_files(self) -> AcceptedFiles:
        """Any thread may call this."""
        return {watcher.subject: watcher.accepted for watcher in self._watchers}

    def drain(self) -> None:
        """Make a running scorer return once it has scored what the topic holds now."""
        self._lag_monitor.set_target_to_end()
        self._draining = True

    def _loop(self, committer: Committer, stop: threading.Event) -> bool:
        """Returns whether it is done. If not, new rules need another kind of state store."""
        state, reloader, limit, done = self._state, self._reloader, BatchLimit(), False
        while not done:
            size = limit.for_model(reloader.pipeline.card)
            polled = state.poll(committer.processor, reloader.pipeline, size)
            pipeline = reloader.pipeline_for(polled)
            if state.keeps_history != (pipeline.window_plan is not None):
                return False
            started = time.thread_time()
            batch, result = state.score(polled, pipeline)
            limit.adapt(max(len(polled.values), len(batch.values)), time.thread_time() - started)
            self._feed_monitor.observe(batch, result, time.monotonic(), pipeline.card)
            committer.add(batch, pipeline.card, result)
            caught_up = self._draining and self._lag_monitor.caught_up(batch.positions)
            if refused := state.refused_outcomes(batch):
                committer.add(refused[0], pipeline.card, refused[1])
            done = (caught_up and not refused) or stop.is_set()
            problems = self._feed_monitor.problems
            committer.commit_if_due(reloader.refused, problems, reloader.rules_in_use, last=done)
        return True

    def _connect(self, stack: ExitStack, stop: threading.Event) -> StartOffsets:
        """Open everything that outlasts a failure, and return where the group starts to read."""
        settings, options, card = self._settings, self._options, self._model.card
        topic, group = settings.topic, options.group
        for watcher in self._watchers:
            stack.callback(watcher.close)
        cluster = self._cluster = stack.enter_context(closing(Cluster(settings)))
        cluster.require_topic(transactions_topic(settings, card.history))
        cluster.ensure_topics(
            settings.alerts_topic, settings.dead_letter_topic, settings.statistics_topic
        )
        self._tokens = EntityTokens(cluster)
        if card.roles.entities:
            self._tokens.load_key()  # Otherwise the first alert would wait for it.
        self._lag_monitor = stack.enter_context(closing(LagMonitor(cluster, topic, group)))
        schemas = SchemaFinder(settings, options.schema_registry, partial(self._wait_out, stop))
        stack.callback(schemas.close)

        def make_pipeline(model: OnnxModel, rules: "RulesFile | None") -> MessagePipeline:
            return MessagePipeline(
                model,
                PublishedSchemas(cluster).new,
                mapping=options.mapping,
                find_schema=schemas.find,
                rules=rules,
            )

        self._reloader = Reloader(
            make_pipeline(self._model, self._rules),
            self._model_watcher,
            self._rules_watcher,
            make_pipeline,
            lambda pipeline: self._state.refusal(pipeline),
        )
        self._state = self._open_state(stop)
        stack.callback(lambda: self._state.close())
        start = self._state.adjust_start(
            start_offsets(cluster, topic, group, options.start, skip_deleted=options.skip_deleted)
        )
        self._connected = True
        rules = f" and rules {describe_rules(self._rules)}" if self._rules else ""
        log.info(
            "scoring topic %s with %s%s; alerts go to topic %s",
            *(topic, describe_model(card), rules, settings.alerts_topic),
        )
        return start

    def _wait_out(self, stop: threading.Event, outage: RetriableError) -> None:
        """Pause while a service other than Kafka is down. The batch and the group are kept."""
        self._lag_monitor.failed(outage)
        if stop.wait(OUTAGE_PAUSE_SECONDS):
            raise outage

    def _open_state(self, stop: threading.Event) -> StateStore:
        pipeline, options = self._reloader.pipeline, self._options
        card = pipeline.card
        if pipeline.window_plan is None:
            if options.history is not None:
                name = options.history.name
                log.warning("model %s uses no history, so %s is not read", card.name, name)
            return StateStore(self._retry_filter)

        from fraudstream_consumer.state.history_store import HistoryStateStore

        return HistoryStateStore(
            self._retry_filter,
            self._cluster,
            self._lag_monitor,
            options.group,
            options.history,
            stop,
            only_for_rules=card.history is None,
        )

    @contextmanager
    def _join_group(self, start: StartOffsets) -> Iterator[Committer]:
        settings, options, state = self._settings, self._options, self._state
        # Uncommitted messages are read again, so the feed checks must not keep their counts.
        self._feed_monitor = FeedMonitor(
            settings.topic, divert_mismatched=options.divert_mismatched
        )
        publisher = Publisher(self._cluster, options.group, self._tokens)
        # Scorers that shared a transactional id would fence each other.
        own_id = f"{options.group}-{self._identity.scorer}"
        processor = open_processor(
            settings, options.group, own_id, start, publisher.size_limit, state.stall_seconds
        )
        with closing(processor):
            yield Committer(
                processor, publisher, self._lag_monitor, state, self._identity, self._progress
            )
