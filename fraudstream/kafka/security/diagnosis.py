"""Why a connection failed. kafka-python reports every cause as a timeout, so this tries again."""

import socket
import ssl
from contextlib import suppress

from fraudstream.deadline import within
from fraudstream.kafka.librdkafka.probe import first_connection_error
from fraudstream.kafka.security.connection import IamLogin, Login, Tls, TokenError, ssl_context
from fraudstream.kafka.security.tokens import token_source
from fraudstream.kafka.settings import KafkaSettings

PROBE_SECONDS = 2
LOGIN_SECONDS = 5
ALERT_SECONDS = 0.5
NAME_MISMATCHES = (62, 64)
"""OpenSSL's codes for a certificate of another host name and of another IP address."""


def diagnose(settings: KafkaSettings) -> str | None:
    """The cause and what to do about it, or `None` if no cause is found."""
    connection = settings.connection
    tls = connection.tls if connection else None
    try:
        cause = within(2 * PROBE_SECONDS, lambda: transport_fault(settings.bootstrap, tls))
    except OSError:
        return None
    return cause or login_fault(settings)


def transport_fault(bootstrap: str, tls: Tls | None) -> str | None:
    """Checks the first address that answers. Raises `OSError` if none does."""
    for address in bootstrap.split(","):
        host, _, port = address.rpartition(":")
        host = host.strip("[]")
        with (
            suppress(OSError, UnicodeError),
            socket.create_connection((host, int(port)), PROBE_SECONDS) as plain,
        ):
            return tls_fault(plain, host, tls) if tls else plaintext_fault(plain, host)
    raise ConnectionError(bootstrap)


def plaintext_fault(plain: socket.socket, host: str) -> str | None:
    try:
        ssl.create_default_context().wrap_socket(plain, server_hostname=host).close()
    except ssl.SSLCertVerificationError:
        pass
    except (ssl.SSLError, ConnectionError):
        return None
    return "the port expects TLS: give --kafka-config a file with security.protocol=SSL or SASL_SSL"


def tls_fault(plain: socket.socket, host: str, tls: Tls) -> str | None:
    try:
        with ssl_context(tls).wrap_socket(plain, server_hostname=host) as secure:
            # In TLS 1.3 the broker judges our certificate only after our side of the handshake.
            secure.settimeout(ALERT_SECONDS)
            with suppress(TimeoutError, ConnectionError):
                secure.recv(1)
    except ssl.SSLCertVerificationError as error:
        if error.verify_code in NAME_MISMATCHES:
            return f"its certificate is not for the host name {host}: use a name that it is for"
        return (
            f"its certificate is not trusted ({error.verify_message}): "
            "name its authority in ssl.ca.location or ssl.truststore.location"
        )
    except (ssl.SSLError, ConnectionError) as error:
        reason = getattr(error, "reason", None) or ""
        if "ALERT" not in reason:
            return "the port does not speak TLS: check the port, and security.protocol"
        if "CERTIFICATE" not in reason and "UNKNOWN_CA" not in reason:
            return f"it ended the TLS handshake ({reason}): check the port and any client key"
        if tls.identity:
            return f"it refused the client certificate ({reason}): give one that it trusts"
        return (
            "it requires a client certificate: give ssl.keystore.location, "
            "or ssl.certificate.location and ssl.key.location"
        )
    return None


def login_fault(settings: KafkaSettings) -> str | None:
    """Asks librdkafka, which passes on the broker's own words."""
    login = settings.connection.login if settings.connection else None
    secret, advice = "", ""
    if isinstance(login, Login):
        secret, advice = login.password, "the user name, the password"
    elif login:
        try:
            secret = token_source(login, settings.bootstrap).token().value
        except TokenError as failure:
            return str(failure)
        iam = isinstance(login, IamLogin)
        advice = "the IAM policy, the region" if iam else "the scope, the extensions"
    error = first_connection_error(settings, LOGIN_SECONDS if login else PROBE_SECONDS)
    if error is None:
        return None
    if not login:
        return (
            "it hangs up on a client that does not sign in: check that the port is Kafka's, "
            "and give --kafka-config a file with its SASL settings"
        )
    words = error.partition(": ")[2].partition(" (after ")[0]
    return (
        f"signing in failed ({words.replace(secret, '<secret>')}): "
        f"check {advice} and sasl.mechanism in {settings.kafka_config}"
    )
