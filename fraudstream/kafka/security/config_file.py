"""What a properties file says about the connection, in Java's spelling or librdkafka's."""

import logging
import ssl
from pathlib import Path

from fraudstream.errors import UsageError
from fraudstream.kafka.security import stores
from fraudstream.kafka.security.allow_list import CHAINS, CREDENTIALS, KEYS, REGISTRY, TRUST, admit
from fraudstream.kafka.security.connection import (
    Connection,
    IamLogin,
    Login,
    OAuthLogin,
    Tls,
    ssl_context,
)
from fraudstream.kafka.security.logins import MECHANISMS, LoginSettings
from fraudstream.kafka.security.properties import Property, read_properties

log = logging.getLogger(__name__)

PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
HOST_NAME_CHECK = "ssl.endpoint.identification.algorithm"


class ConfigFile:
    """Raises `UsageError` for a file that cannot be followed as it is written."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._settings = admit(read_properties(file))
        if not self._settings:  # It may be a secret that failed to mount.
            raise UsageError(f"{file} says nothing about the connection: check --kafka-config")

    def connection(self) -> Connection:
        protocol = self._choice("security.protocol", PROTOCOLS, "PLAINTEXT")
        encrypted, signed_in = protocol.endswith("SSL"), protocol.startswith("SASL")
        idle = (() if encrypted else TRUST + KEYS + CHAINS) + (() if signed_in else CREDENTIALS)
        if given := self._given(idle):
            needed = "SASL_SSL" if signed_in or self._given(CREDENTIALS) else "SSL"
            raise given[0].wrong(
                f"does nothing over {protocol}: set security.protocol={needed}, or remove the line"
            )
        login = self._login(encrypted) if signed_in else None
        return Connection(
            self._value("bootstrap.servers") or None,
            self._value("client.id") or None,
            self._tls() if encrypted else None,
            login,
            registry=tuple(
                entry._replace(name=name.removeprefix("schema.registry."))
                for name, entry in self._settings.items()
                if REGISTRY.fullmatch(name) and (entry.value or name.endswith(HOST_NAME_CHECK))
            ),
        )

    def _login(self, encrypted: bool) -> Login | OAuthLogin | IamLogin:
        mechanism = self._choice("sasl.mechanism", MECHANISMS, "")
        login = LoginSettings(self._file, self._settings).login(mechanism)
        if isinstance(login, IamLogin) and not encrypted:
            raise UsageError(f"{self._file}: AWS IAM needs TLS: set security.protocol=SASL_SSL")
        if mechanism in ("PLAIN", "OAUTHBEARER") and not encrypted:
            sent = "password" if mechanism == "PLAIN" else "token"
            log.warning("%s: SASL_PLAINTEXT sends the %s unencrypted", self._file, sent)
        return login

    def _tls(self) -> Tls:
        trust, key, chain = self._one_of(TRUST), self._one_of(KEYS), self._one_of(CHAINS)
        if chain and not key:
            raise chain.wrong("comes without its key: give ssl.key.location or ssl.keystore.key")
        check_host_name = self._choice(HOST_NAME_CHECK, ("HTTPS", "NONE", ""), "HTTPS") == "HTTPS"
        if not check_host_name:
            log.warning("%s: %s turns off the check of host names", self._file, HOST_NAME_CHECK)
        if trust and (trust.name, trust.value) == ("ssl.ca.location", "probe"):
            trust = None  # librdkafka's word for the system's authorities.
        passwords = self._value("ssl.key.password"), self._value("ssl.keystore.password")
        tls = Tls(
            stores.authorities(trust, self._value("ssl.truststore.password")) if trust else None,
            stores.identity(key, chain, *passwords) if key else None,
            check_host_name,
        )
        try:
            ssl_context(tls)
        except ssl.SSLError as error:
            raise UsageError(
                f"{self._file}: OpenSSL refuses a certificate or key ({error.reason}): renew it"
            ) from None
        return tls

    def _value(self, name: str, default: str = "") -> str:
        return self._settings[name].value if name in self._settings else default

    def _choice(self, name: str, choices: tuple[str, ...], default: str) -> str:
        if (choice := self._value(name, default).upper()) not in choices:
            raise UsageError(
                f"{self._settings.get(name, self._file)}: set {name} to one of "
                f"{', '.join(filter(None, choices))}; no other is supported"
            )
        return choice

    def _given(self, names: tuple[str, ...]) -> list[Property]:
        return [self._settings[name] for name in names if self._value(name)]

    def _one_of(self, names: tuple[str, ...]) -> Property | None:
        given = self._given(names)
        if len(given) > 1:
            raise given[1].wrong(f"does the job of {given[0].name}: keep one of the two")
        return given[0] if given else None
