"""Gives each entity of an alert a token, from which its card number cannot be recovered.

The token is a keyed hash. The key is random, and is kept in a topic of its own, so that every
scorer of the same transactions uses the same key and no reader of the alerts learns it.
"""

import hmac
import logging
import os
import secrets
from collections.abc import Mapping
from contextlib import closing
from typing import Literal

import msgspec

from fraudstream.errors import FraudstreamError, UsageError
from fraudstream.kafka.clients import open_writer
from fraudstream.kafka.interface import RetriableError
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.reading import open_topic
from fraudstream.kafka.topics import token_key_topic

log = logging.getLogger(__name__)

SECRET_VARIABLE = "FRAUDSTREAM_TOKEN_SECRET"
KEY_BYTES = 32


class StoredKey(msgspec.Struct, kw_only=True):
    format_version: Literal[1] = 1
    key: bytes


def entity_token(key: bytes, name: str, value: str) -> str:
    """Stored cases depend on this function.

    >>> entity_token(b"key", "card", "4111111111111111")
    '0e0f883bba346dc161e25fdf32b6dfa9'
    """
    return hmac.digest(key, msgspec.json.encode([name, value]), "sha256")[:16].hex()


class EntityTokens:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._key = os.fsencode(os.environ.get(SECRET_VARIABLE, "")) or None
        if self._key and len(self._key) < KEY_BYTES:
            raise UsageError(
                f"{SECRET_VARIABLE} has fewer than {KEY_BYTES} characters, so it could be guessed: "
                "make one with `openssl rand -hex 32`"
            )

    def of(self, entities: Mapping[str, str]) -> dict[str, str]:
        """The token of each entity that has a value. Without a key, there are no tokens."""
        key = self.load_key()
        return {n: entity_token(key, n, value) for n, value in entities.items() if key and value}

    def load_key(self) -> bytes:
        """The first call may ask Kafka, and may raise `RetriableError`."""
        if self._key is None:
            self._key = self._key_from_kafka()
        return self._key

    def _key_from_kafka(self) -> bytes:
        try:
            return shared_key(self._cluster)
        except RetriableError:
            raise
        except FraudstreamError as error:
            log.warning(
                "alerts get no entity tokens, so the dashboard cannot group them by card: %s; "
                "or give every scorer the same %s",
                *(error, SECRET_VARIABLE),
            )
            return b""


def shared_key(cluster: Cluster) -> bytes:
    """If several scorers write a key at the same time, all of them use the first in the topic."""
    spec = token_key_topic(cluster.settings)
    cluster.require_topic(spec)
    cluster.require_one_partition(spec.name)
    if (key := _first_key(cluster, spec.name)) is None:
        value = msgspec.json.encode(StoredKey(key=secrets.token_bytes(KEY_BYTES)))
        with closing(open_writer(cluster.settings, spec.name)) as writer:
            # Each message has its own Kafka key, so that compaction never removes the first.
            writer.send([secrets.token_hex(16).encode()], [value])
            writer.flush()
        key = _first_key(cluster, spec.name)
    if key is None:
        raise RetriableError(f"the key that was written to topic {spec.name} is not there yet")
    return key


def _first_key(cluster: Cluster, topic: str) -> bytes | None:
    if not any((ends := cluster.offsets(topic, "latest")).values()):
        return None
    with open_topic(cluster, topic) as reader:
        value = next(filter(None, (v for batch in reader.read_to(ends) for v in batch.values)), b"")
    try:
        key = msgspec.json.decode(value, type=StoredKey).key if value else None
    except msgspec.DecodeError:
        key = b""
    if key is not None and len(key) < KEY_BYTES:
        raise FraudstreamError(f"the first message of topic {topic} is not a key of format 1")
    return key
