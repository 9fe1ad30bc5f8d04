"""Tries a connection with librdkafka, which reports more of a failure than kafka-python."""

import time

from confluent_kafka import KafkaError, Producer

from fraudstream.deadline import close_soon
from fraudstream.kafka.librdkafka.connection import common_config
from fraudstream.kafka.settings import KafkaSettings


def first_connection_error(settings: KafkaSettings, seconds: float) -> str | None:
    """Connect, and return the first error within `seconds`. It holds the broker's own words."""
    errors: list[KafkaError] = []
    producer = Producer(common_config(settings) | {"error_cb": errors.append})
    deadline = time.monotonic() + seconds
    while not errors and time.monotonic() < deadline:
        producer.poll(0.05)
    close_soon(producer.close)
    return errors[0].str() if errors else None
