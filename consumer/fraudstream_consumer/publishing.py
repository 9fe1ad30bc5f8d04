"""Turns alerts, faults and statistics into messages that fit their topics' size limits."""

import msgspec
import numpy as np

from fraudstream.kafka.interface import MessageBatch
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.sizes import CAUTIOUS_TOPIC_LIMIT, DEFAULT_TOPIC_LIMIT
from fraudstream.messages.alert import GROUP_HEADER, Alert
from fraudstream.messages.dead_letter import dead_letter
from fraudstream.messages.record import Outgoing
from fraudstream.messages.run import is_from_replay, replay_headers
from fraudstream.messages.statistics import Statistics, encode_statistics
from fraudstream_consumer.entity_tokens import EntityTokens
from fraudstream_consumer.processing import MessageResult


class Publisher:
    def __init__(self, cluster: Cluster, group: str, tokens: EntityTokens) -> None:
        self._group, self._tokens = group, tokens
        settings = self._settings = cluster.settings
        self._letter_limit = cluster.size_limit(settings.dead_letter_topic) or CAUTIOUS_TOPIC_LIMIT
        self._report_limit = cluster.size_limit(settings.statistics_topic) or DEFAULT_TOPIC_LIMIT
        alert_limit = cluster.size_limit(settings.alerts_topic) or CAUTIOUS_TOPIC_LIMIT
        self.size_limit = min(self._letter_limit, self._report_limit, alert_limit)

    def messages(self, batch: MessageBatch, result: MessageResult) -> list[Outgoing]:
        settings = self._settings
        alerts = [
            Outgoing(
                settings.alerts_topic,
                alert.transaction_id.encode(),
                alert.model_dump_json().encode(),
                self._headers(alert, batch, index),
            )
            for alert, index in zip(self._with_tokens(result), result.alerted, strict=True)
        ]
        return alerts + [
            dead_letter(
                settings.dead_letter_topic,
                batch.record(index),
                fault,
                self._letter_limit,
                self._group,
            )
            for index, fault in result.faults.items()
        ]

    def _with_tokens(self, result: MessageResult) -> list[Alert]:
        scored = result.transactions
        if not (result.alerts and scored and scored.roles.entities):
            return result.alerts
        entities = scored[np.searchsorted(scored.positions, result.alerted)].entities
        rows = (
            dict(zip(entities, row, strict=True)) for row in zip(*entities.values(), strict=True)
        )
        return [
            alert.model_copy(update={"entity_tokens": self._tokens.of(row)})
            for alert, row in zip(result.alerts, rows, strict=True)
        ]

    def _headers(self, alert: Alert, batch: MessageBatch, index: int) -> list[tuple[str, bytes]]:
        """An outcome for a replayed transaction needs the replay's header, so the alert has it."""
        headers = [(GROUP_HEADER, self._group.encode())]
        if alert.run and is_from_replay(
            alert.run, batch.values[index], batch.record(index).headers
        ):
            headers += replay_headers(alert.run)
        return headers

    def statistics(self, report: Statistics) -> Outgoing:
        value = encode_statistics(report)
        if len(value) > self._report_limit // 2:
            # The drift sample of a model with thousands of inputs must not stop the scorer.
            value = encode_statistics(msgspec.structs.replace(report, sighting=None))
        if len(value) > self._report_limit // 2:
            runs = report.runs and [msgspec.structs.replace(r, learnt_ids=[]) for r in report.runs]
            counts = [msgspec.structs.replace(each, sample=[]) for each in report.rule_counts]
            shorter = msgspec.structs.replace(report, sighting=None, runs=runs, rule_counts=counts)
            value = encode_statistics(shorter)
        return Outgoing(self._settings.statistics_topic, report.scorer.encode(), value)
