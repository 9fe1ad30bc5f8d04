"""How confluent-kafka connects, and what its errors mean."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from confluent_kafka import KafkaError, KafkaException

from fraudstream.errors import FraudstreamError
from fraudstream.kafka.interface import METADATA_SECONDS, OffsetsGone, RetriableError
from fraudstream.kafka.permissions import not_permitted
from fraudstream.kafka.settings import KafkaSettings

if TYPE_CHECKING:
    from fraudstream.kafka.security.connection import Connection, IamLogin, OAuthLogin

SILENT = logging.Logger("librdkafka", logging.CRITICAL + 1)
"""The client's own log is dropped, because it also reports each problem as an error."""

DENIALS = {
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}

# Answers that a new connection would get again.
REFUSALS = {
    *DENIALS,
    KafkaError.INVALID_RECORD,
    KafkaError.INVALID_TRANSACTION_TIMEOUT,
    KafkaError.MSG_SIZE_TOO_LARGE,
}


def common_config(settings: KafkaSettings) -> dict[str, Any]:
    return {
        "bootstrap.servers": settings.bootstrap,
        "client.id": "fraudstream",
        "allow.auto.create.topics": False,
        "topic.metadata.refresh.interval.ms": METADATA_SECONDS * 1000,
        "reconnect.backoff.max.ms": 1000,
        "socket.nagle.disable": True,
        "enable.metrics.push": False,
        "log_level": 0,
        "logger": SILENT,
        **(security_config(settings.connection, settings.bootstrap) if settings.connection else {}),
    }


def security_config(connection: "Connection", bootstrap: str) -> dict[str, Any]:
    import ssl

    from fraudstream.kafka.security.connection import Login

    config: dict[str, Any] = {
        "security.protocol": connection.protocol,
        "client.id": connection.client_id,
    }
    if isinstance(login := connection.login, Login):
        config["sasl.mechanism"] = login.mechanism
        config["sasl.username"] = login.username
        config["sasl.password"] = login.password
    elif login:
        config["sasl.mechanism"] = "OAUTHBEARER"
        config["oauth_cb"] = partial(provide_token, login, bootstrap)
    if tls := connection.tls:
        config["ssl.endpoint.identification.algorithm"] = "https" if tls.check_host_name else "none"
        if tls.authorities:
            config["ssl.ca.pem"] = tls.authorities
        else:
            # The wheel's own OpenSSL does not know where this system keeps them.
            system = ssl.get_default_verify_paths()
            config["ssl.ca.location"] = system.cafile or system.capath
        if tls.identity:
            config["ssl.certificate.pem"] = tls.identity.chain
            config["ssl.key.pem"] = tls.identity.key
    return {name: value for name, value in config.items() if value is not None}


def provide_token(
    login: "OAuthLogin | IamLogin", bootstrap: str, _config: str | None
) -> tuple[str, float, str, dict[str, str]]:
    """The client calls this from a thread of its own, before each token expires.

    After an exception the client would wait ten seconds, and its constructor would fail. So when
    there is no token, it gets a short-lived placeholder. Brokers refuse that, and the client keeps
    connecting as it does when they are down.
    """
    from fraudstream.kafka.security.connection import TokenError
    from fraudstream.kafka.security.tokens import RETRY_SECONDS, token_source

    try:
        token = token_source(login, bootstrap).token()
    except TokenError:
        return "none", time.time() + RETRY_SECONDS, "", {}
    return token.value, max(token.expires_at, time.time() + 1), "", dict(login.extensions)


@contextmanager
def translated(action: str) -> Iterator[None]:
    try:
        yield
    except KafkaException as exception:
        raise failure(action, exception.args[0]) from exception
    except TimeoutError as error:
        raise RetriableError(f"cannot {action}: {error}") from error


def failure(action: str, error: KafkaError) -> FraudstreamError:
    if error.code() == KafkaError._AUTO_OFFSET_RESET:
        return OffsetsGone(error.str())
    if error.code() in DENIALS:
        return not_permitted(action, error.str())
    kind = FraudstreamError if error.code() in REFUSALS else RetriableError
    return kind(f"cannot {action}: {error.str()}")
