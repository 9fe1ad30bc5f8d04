"""How to connect, in terms of neither client."""

import logging
import secrets
import ssl
import tempfile
from dataclasses import dataclass, field
from functools import cache

from cryptography.hazmat.primitives import serialization

from fraudstream.errors import FraudstreamError
from fraudstream.kafka.security.properties import Property


class Secret(str):
    """Text that stays out of a repr, such as that of the settings which kafka-python logs."""

    def __repr__(self) -> str:
        return "'<secret>'"


@dataclass(frozen=True)
class Login:
    mechanism: str
    username: Secret
    password: Secret


@dataclass(frozen=True)
class Identity:
    """A client certificate, followed by its issuers, and its key. Both are PEM."""

    chain: str = field(repr=False)
    key: Secret


@dataclass(frozen=True)
class Tls:
    authorities: str | None = field(default=None, repr=False)
    """The certificates to trust, as PEM. Without them, the system's."""
    identity: Identity | None = None
    check_host_name: bool = True


@dataclass(frozen=True)
class OAuthLogin:
    """Signs in with a token that a token server gives for the client's id and secret."""

    token_url: Secret
    client_id: Secret
    client_secret: Secret
    scope: str | None = None
    extensions: tuple[tuple[str, str], ...] = ()
    """Names and values that go to the broker with the token."""
    tls: Tls = Tls()
    """How the token server is verified."""


@dataclass(frozen=True)
class IamLogin:
    """Signs in to Amazon MSK with a token that is signed with AWS credentials."""

    profile: str | None = None
    role_arn: str | None = None
    session_name: str | None = None
    extensions: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Token:
    value: Secret
    expires_at: float
    """Seconds since the epoch."""


class TokenError(FraudstreamError):
    """There is no valid token now. The message holds no secret."""


@dataclass(frozen=True)
class Connection:
    bootstrap: str | None
    client_id: str | None
    tls: Tls | None
    login: Login | OAuthLogin | IamLogin | None
    registry: tuple[Property, ...] = ()
    """The Schema Registry's settings, without the prefix `schema.registry.` in their names."""

    @property
    def protocol(self) -> str:
        return ("SASL_" if self.login else "") + ("SSL" if self.tls else "PLAINTEXT")


def hide_debug_log(*loggers: str) -> None:
    """Drop the debug records of loggers that write credentials into them."""
    for name in loggers:
        logging.getLogger(name).addFilter(_above_debug)


def _above_debug(record: logging.LogRecord) -> bool:
    return record.levelno > logging.DEBUG


@cache
def ssl_context(tls: Tls) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = tls.check_host_name
    if tls.authorities is None:
        context.load_default_certs()
    else:
        context.load_verify_locations(cadata=tls.authorities)
    if tls.identity is not None:
        # `ssl` takes a key only from a file. The password of this one never leaves memory.
        password = secrets.token_hex(32).encode()
        key = serialization.load_pem_private_key(tls.identity.key.encode(), None).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(password),
        )
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(key + tls.identity.chain.encode())
            context.load_cert_chain(file.name, password=password)
    return context
