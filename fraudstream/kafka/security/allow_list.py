"""Which settings of a properties file are used, which are ignored and which are refused."""

import logging
import re
from collections.abc import Iterable

from fraudstream.errors import UsageError
from fraudstream.kafka.security.properties import Property

log = logging.getLogger(__name__)

TRUST = ("ssl.ca.location", "ssl.ca.pem", "ssl.truststore.location", "ssl.truststore.certificates")
KEYS = ("ssl.key.location", "ssl.key.pem", "ssl.keystore.key", "ssl.keystore.location")
CHAINS = ("ssl.certificate.location", "ssl.certificate.pem", "ssl.keystore.certificate.chain")
TOKEN_URL = "sasl.oauthbearer.token.endpoint.url"
TOKEN_TRUST = ("https.ca.location", "https.ca.pem")
HANDLERS = ("sasl.login.callback.handler.class", "sasl.client.callback.handler.class")
CREDENTIALS = (
    "sasl.jaas.config",
    "sasl.username",
    "sasl.password",
    "sasl.oauthbearer.client.credentials.client.id",
    "sasl.oauthbearer.client.credentials.client.secret",
    "sasl.oauthbearer.client.id",
    "sasl.oauthbearer.client.secret",
    "sasl.oauthbearer.extensions",
    "sasl.oauthbearer.method",
    "sasl.oauthbearer.scope",
    TOKEN_URL,
    *TOKEN_TRUST,
    *HANDLERS,
)
USED = {
    *TRUST,
    *KEYS,
    *CHAINS,
    *CREDENTIALS,
    "bootstrap.servers",
    "client.id",
    "sasl.mechanism",
    "security.protocol",
    "ssl.endpoint.identification.algorithm",
    "ssl.key.password",
    "ssl.keystore.password",
    "ssl.truststore.password",
    # A store's content tells its type.
    "ssl.keystore.type",
    "ssl.truststore.type",
}

ALIASES = {
    "metadata.broker.list": "bootstrap.servers",
    "request.required.acks": "acks",
    "sasl.mechanisms": "sasl.mechanism",
}

# The values that agree with ours, and why no other does.
FIXED = {
    "acks": (("all", "-1"), "every write waits for all replicas in sync"),
    "allow.auto.create.topics": (("false",), "fraudstream creates the topics that it needs"),
    "auto.offset.reset": (
        ("earliest", "smallest", "beginning", "none", "error"),
        "no message is skipped without --start or --skip-deleted",
    ),
    "enable.auto.commit": (("false",), "offsets are committed only with the work on them"),
    "enable.auto.offset.store": (("false",), "offsets are committed only with the work on them"),
    "enable.idempotence": (("true",), "a retry must not write a message twice"),
    "enable.ssl.certificate.verification": (
        ("true",),
        "brokers are always verified (ssl.ca.location names a private authority)",
    ),
    "group.id": ((), "--group names the group"),
    "group.instance.id": ((), "scorers that shared it would fence each other"),
    "isolation.level": (("read_committed",), "aborted messages must not be read"),
    "partitioner": (("murmur2_random",), "keys are partitioned as Java does it"),
    "transactional.id": ((), "each scorer makes its own, GROUP-<random>"),
}

REGISTRY = re.compile(
    r"""
    schema\.registry\.(url | ssl\.(ca|certificate|endpoint|key|keystore|truststore)\.[a-z.]+)
    | (schema\.registry\.)?(basic\.auth\.user\.info | bearer\.auth\.token)
    | (schema\.registry\.)?(basic|bearer)\.auth\.credentials\.source
    """,
    re.VERBOSE,
)
"""The Schema Registry's settings. They are checked only when the registry is needed."""

HARMLESS = re.compile(
    r"""
    (schema\.registry|basic\.auth|bearer\.auth|api\.version|broker\.version|socket|fetch)[a-z.]+
    | sasl\.login\.(connect|read|refresh|retry)\.[a-z.]+
    | (key|value)\.(de)?serializer
    | (session|request|delivery|message|transaction|default\.api)\.timeout\.ms
    | (retry|reconnect)\.backoff(\.max)?\.ms
    | (heartbeat|max\.poll|auto\.commit|statistics|topic\.metadata\.refresh)\.interval\.ms
    | (connections\.max\.idle|metadata\.max\.(age|idle)|linger|max\.block)\.ms
    | client\.(dns\.lookup|rack) | compression\.(type|codec) | ssl\.(protocol|enabled\.protocols)
    | batch\.size | buffer\.memory | retries | max\.(request\.size|poll\.records)
    | max\.in\.flight\.requests\.per\.connection | max\.partition\.fetch\.bytes
    | message\.max\.bytes | (send|receive)\.buffer\.bytes
    """,
    re.VERBOSE,
)


def admit(properties: Iterable[Property]) -> dict[str, Property]:
    """The settings to use, by name. Warns of those it ignores, and refuses all others."""
    used: dict[str, Property] = {}
    ignored = []
    for entry in properties:
        name = ALIASES.get(entry.name, entry.name)
        if name in USED or REGISTRY.fullmatch(name):
            first = used.setdefault(name, entry)
            if first.value != entry.value:
                raise entry.wrong(f"contradicts line {first.line}: keep one of the two")
        elif name in FIXED:
            agreeing, reason = FIXED[name]
            if entry.value.lower() not in agreeing:
                raise entry.wrong(f"cannot be set so, as {reason}: remove the line")
            ignored.append(entry)
        elif HARMLESS.fullmatch(name):
            ignored.append(entry)
        elif entry.value and re.fullmatch(r"[a-z]+(\.[a-z0-9]+)+", name):
            raise entry.wrong(
                "is not supported: remove the line, or connect by TLS, a password, OAuth or AWS IAM"
            )
        else:  # Not quoted: it may be a piece of a password.
            raise UsageError(
                f"{entry!r} is not a known NAME=VALUE: remove it, "
                "or if it continues the line before, end that one with a backslash"
            )
    if ignored:
        names = ", ".join(dict.fromkeys(entry.name for entry in ignored))
        log.warning("%s: ignoring %s", ignored[0].file, names)
    return used
