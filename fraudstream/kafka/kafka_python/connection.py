"""How kafka-python connects, and what its errors mean."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from kafka import errors

from fraudstream.errors import FraudstreamError
from fraudstream.kafka.interface import METADATA_SECONDS, OffsetsGone, RetriableError
from fraudstream.kafka.permissions import not_permitted
from fraudstream.kafka.settings import KafkaSettings

if TYPE_CHECKING:
    from fraudstream.kafka.security.connection import Connection

CONNECT_SECONDS = 5

# Answers that a new connection would get again.
REFUSALS = (
    errors.InvalidRecordError,
    errors.InvalidTransactionTimeoutError,
    errors.MessageSizeTooLargeError,
    errors.SaslAuthenticationFailedError,
)


def common_config(settings: KafkaSettings) -> dict[str, Any]:
    return {
        "bootstrap_servers": settings.bootstrap.split(","),
        "client_id": "fraudstream",
        "bootstrap_timeout_ms": CONNECT_SECONDS * 1000,
        "metadata_max_age_ms": METADATA_SECONDS * 1000,
        "reconnect_backoff_max_ms": 1000,
        **(security_config(settings.connection, settings.bootstrap) if settings.connection else {}),
    }


def security_config(connection: "Connection", bootstrap: str) -> dict[str, Any]:
    from fraudstream.kafka.security.connection import Login, hide_debug_log, ssl_context

    config: dict[str, Any] = {"security_protocol": connection.protocol}
    if connection.client_id:
        config["client_id"] = connection.client_id
    if connection.tls:
        config["ssl_context"] = ssl_context(connection.tls)
    if login := connection.login:
        # At debug level the client logs whole requests, and those that sign in hold the secret.
        hide_debug_log("kafka.net.connection", "kafka.protocol.parser")
    if isinstance(login, Login):
        config["sasl_mechanism"] = login.mechanism
        config["sasl_plain_username"] = login.username
        config["sasl_plain_password"] = login.password
    elif login:
        from fraudstream.kafka.kafka_python.token_provider import TokenProvider

        config["sasl_mechanism"] = "OAUTHBEARER"
        config["sasl_oauth_token_provider"] = TokenProvider(login, bootstrap)
    return config


@contextmanager
def translated(action: str) -> Iterator[None]:
    try:
        yield
    except (errors.OffsetOutOfRangeError, errors.LogTruncationError) as error:
        raise OffsetsGone(str(error)) from error
    except (errors.KafkaError, TimeoutError) as error:
        # By its text, since the producer wraps some denials in a plain KafkaError.
        if "AuthorizationFailedError" in str(error):
            raise not_permitted(action, str(error)) from error
        kind = FraudstreamError if isinstance(error, REFUSALS) else RetriableError
        raise kind(f"cannot {action}: {error}") from error
