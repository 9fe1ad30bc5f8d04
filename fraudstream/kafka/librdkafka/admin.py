"""The two questions that librdkafka asks a cluster. kafka-python asks all the others."""

import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack

from confluent_kafka import KafkaError, KafkaException, Producer, TopicCollection
from confluent_kafka.admin import AdminClient

from fraudstream.deadline import close_soon
from fraudstream.kafka.librdkafka.connection import common_config
from fraudstream.kafka.settings import KafkaSettings

ANSWER_SECONDS = 1


class TopicIdLookup:
    """Asks for a topic's id at a fifth of kafka-python's cost. The scorer asks at every commit."""

    def __init__(self, settings: KafkaSettings, topic: str) -> None:
        self._config = common_config(settings)
        self._topic = topic
        self._admin: AdminClient | None = None
        self._stack = ExitStack()

    def request(self) -> Callable[[], str | None]:
        """Send the request. The returned function waits for the id, or gives `None` on failure."""
        if self._admin is None:
            self._admin = self._stack.enter_context(AdminClient(self._config))
        topics = TopicCollection([self._topic])
        (answer,) = self._admin.describe_topics(topics, request_timeout=ANSWER_SECONDS).values()

        def wait() -> str | None:
            try:
                found = answer.result(2 * ANSWER_SECONDS).topic_id
            except (KafkaException, TimeoutError):
                self.close()  # The next request gets a new connection.
                return None
            halves = found.get_most_significant_bits(), found.get_least_significant_bits()
            number = (halves[0] % 2**64) << 64 | halves[1] % 2**64
            return str(uuid.UUID(int=number)) if number else ""

        return wait

    def close(self) -> None:
        self._admin = None
        close_soon(self._stack.pop_all().close)


def first_connection_error(settings: KafkaSettings, seconds: float) -> str | None:
    """Connect, and return the first error within `seconds`. It holds the broker's own words."""
    errors: list[KafkaError] = []
    producer = Producer(common_config(settings) | {"error_cb": errors.append})
    deadline = time.monotonic() + seconds
    while not errors and time.monotonic() < deadline:
        producer.poll(0.05)
    close_soon(producer.close)
    return errors[0].str() if errors else None
