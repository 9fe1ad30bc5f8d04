"""kafka-python's admin client, with retries and a time limit for every call."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any, TypeVar

from kafka import KafkaAdminClient, errors
from kafka.net.compat import KafkaNetClient

from fraudstream.deadline import close_soon, in_background, result_within
from fraudstream.errors import FraudstreamError
from fraudstream.kafka.kafka_python.connection import common_config, translated
from fraudstream.kafka.settings import KafkaSettings

T = TypeVar("T")

ANSWER_SECONDS = 10


class Admin:
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        try:
            self.client = self._group_client = self._connect()
        except errors.KafkaError as error:
            from fraudstream.kafka.security.diagnosis import diagnose

            if cause := diagnose(settings):
                raise FraudstreamError(
                    f"cannot connect to Kafka at {settings.bootstrap}: {cause}"
                ) from error
            raise FraudstreamError(
                f"cannot reach Kafka at {settings.bootstrap}: check --bootstrap, "
                "or start a local one with: fraudstream broker"
            ) from error

    def close(self) -> None:
        for client in {self.client, self._group_client}:
            close_soon(client.close)

    def ask(self, action: str, call: Callable[..., T], *arguments: Any) -> T:
        """Repeat `call` while its error is retriable. `action` names it in an error message."""
        return self.start(action, call, *arguments)()

    def start(self, action: str, call: Callable[..., T], *arguments: Any) -> Callable[[], T]:
        """Like `ask`, but it returns at once, with a function that waits for the answer."""
        deadline = time.monotonic() + ANSWER_SECONDS

        def repeat() -> T:
            while True:
                try:
                    return call(*arguments)
                except errors.KafkaError as error:
                    if not error.retriable or time.monotonic() > deadline:
                        raise
                    time.sleep(0.1)

        answer = in_background(repeat)

        def wait() -> T:
            with translated(f"{action} at {self._settings.bootstrap}"):
                return result_within(ANSWER_SECONDS + 1, answer)

        return wait

    def ask_coordinator(self, group: str, call: Callable[[Any], Any]) -> Any:
        """A client never forgets a group's coordinator, so after a failure a new client asks."""

        def attempt() -> Any:
            client = self._group_client
            try:
                return call(client)
            except errors.KafkaError as error:
                if error.retriable:
                    self._group_client = self._connect()
                    if client is not self.client:
                        close_soon(client.close)
                raise

        return self.ask(f"look up group {group}", attempt)

    def _connect(self) -> Any:
        """A client that fails to connect keeps its thread and its sockets, so this closes them."""
        with ExitStack() as on_failure:
            client = KafkaAdminClient(
                **common_config(self._settings),
                kafka_client=lambda **config: on_failure.enter_context(
                    closing(KafkaNetClient(**config))
                ),
            )
            on_failure.pop_all()
        return client
