"""Where the Schema Registry is and how to sign in to it, from the option and a properties file."""

import logging
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from fraudstream.errors import UsageError
from fraudstream.kafka.security.allow_list import CHAINS, KEYS, TRUST
from fraudstream.kafka.security.config_file import ConfigFile
from fraudstream.kafka.security.connection import Connection, Login, Secret, Tls

log = logging.getLogger(__name__)

USER_INFO, TOKEN = "basic.auth.user.info", "bearer.auth.token"


@dataclass(frozen=True)
class RegistryConnection:
    urls: tuple[str, ...]
    """The servers of one registry. These hold no credentials, so they may be shown."""
    tls: Tls = Tls()  # noqa: RUF009
    user_info: tuple[Secret, Secret] | None = None
    token: Secret | None = None


def registry_connection(url: str | None, kafka: Connection | None) -> RegistryConnection:
    """`url` is the option's value, which wins over the file's. Raises `UsageError`."""
    if kafka is None or not kafka.registry:
        urls, user_info = split_urls(url or "", "--schema-registry")
        connection = RegistryConnection(urls, user_info=user_info)
    else:
        login = kafka.login if isinstance(kafka.login, Login) else None
        connection = _RegistrySettings(kafka).registry(url, login)
    if connection.user_info or connection.token:
        for plain in (each for each in connection.urls if each.startswith("http:")):
            log.warning("the credentials for %s are sent unencrypted; use https", plain)
    return connection


class _RegistrySettings(ConfigFile):
    """The registry's TLS settings have the same names as Kafka's, after their prefix."""

    def __init__(self, kafka: Connection) -> None:
        self._file: Path = kafka.registry[0].file
        self._settings = {}
        for entry in kafka.registry:
            first = self._settings.setdefault(entry.name, entry)
            if first.value != entry.value:
                raise entry.wrong(f"contradicts line {first.line}: keep one of the two")

    def registry(self, url: str | None, login: Login | None) -> RegistryConnection:
        place = "--schema-registry" if url else f"{self._settings['url']!r}: schema.registry.url"
        urls, in_url = split_urls(url or self._value("url"), place)
        if (given := self._given(TRUST + KEYS + CHAINS)) and any(
            each.startswith("http:") for each in urls
        ):
            raise given[0].wrong("does nothing over http: give the registry's https URL")
        self._choice("bearer.auth.credentials.source", ("STATIC_TOKEN", ""), "")
        user_info, token = self._user_info(login), self._value(TOKEN)
        if not (token.isascii() and token.isprintable()):
            raise self._settings[TOKEN].wrong("has a character that no token has: copy it again")
        if sum(map(bool, (in_url, user_info, token))) > 1:
            raise UsageError(
                f"{self._file}: the Schema Registry has two kinds of credentials: keep only one of "
                f"{USER_INFO}, {TOKEN} and a password in the URL"
            )
        return RegistryConnection(urls, self._tls(), in_url or user_info, Secret(token) or None)

    def _user_info(self, login: Login | None) -> tuple[Secret, Secret] | None:
        name = "basic.auth.credentials.source"
        if self._choice(name, ("USER_INFO", "URL", "SASL_INHERIT"), "URL") == "SASL_INHERIT":
            if login is None:
                raise self._settings[name].wrong(f"finds no SASL password: give {USER_INFO}")
            return login.username, login.password
        if not self._value(USER_INFO):
            return None
        user, colon, password = self._value(USER_INFO).partition(":")
        if not colon:
            raise self._settings[USER_INFO].wrong("must have the form USER:PASSWORD")
        return Secret(user), Secret(password)


def split_urls(text: str, place: str) -> tuple[tuple[str, ...], tuple[Secret, Secret] | None]:
    """The URLs without their credentials, and those credentials."""
    urls, user_info = [], None
    for entry in text.split(","):
        try:
            url = urlsplit(entry.strip())
            is_valid = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
        except ValueError:
            is_valid = False
        # An @ after the host means that a password has a character that ends the host's part.
        if not is_valid or "@" in url.path or url.query or url.fragment:
            raise UsageError(
                f"{place}: give a URL such as https://registry.example.com:8081, "
                f"and put any password in {USER_INFO} of --kafka-config"
            )
        if url.username is not None:
            user_info = Secret(unquote(url.username)), Secret(unquote(url.password or ""))
        urls.append(f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}")
    return tuple(urls), user_info
