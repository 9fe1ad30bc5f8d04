"""What a properties file says about signing in: with a password, with OAuth or with AWS IAM."""

import logging
import re
import shlex
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from fraudstream.errors import UsageError
from fraudstream.kafka.security import stores
from fraudstream.kafka.security.allow_list import CREDENTIALS, HANDLERS, TOKEN_TRUST, TOKEN_URL
from fraudstream.kafka.security.connection import IamLogin, Login, OAuthLogin, Secret, Tls
from fraudstream.kafka.security.properties import Property

log = logging.getLogger(__name__)

MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM")
JAAS = "sasl.jaas.config"
LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
EXTENSION = re.compile(r"(?!auth=)[A-Za-z]+=[ -~]+")


class LoginSettings:
    """Each setting is removed when it is read, so that one that does nothing is noticed."""

    def __init__(self, file: Path, settings: Mapping[str, Property]) -> None:
        self._file = file
        self._unread = {
            name: entry for name, entry in settings.items() if name in CREDENTIALS and entry.value
        }
        self._jaas = self._unread.pop(JAAS, None)
        self._options: dict[str, str] = {}

    def login(self, mechanism: str) -> Login | OAuthLogin | IamLogin:
        login: Login | OAuthLogin | IamLogin
        handlers = (self._unread[name].value for name in HANDLERS if name in self._unread)
        if mechanism == "AWS_MSK_IAM" or any(".IAMOAuthBearer" in name for name in handlers):
            login = self._iam()
        elif mechanism == "OAUTHBEARER":
            login = self._oauth()
        else:
            self._read_jaas("PlainLoginModule", "ScramLoginModule")
            self._options.pop("serviceName", None)  # Kerberos's, but often left in.
            username = self._required("username", "sasl.username")
            login = Login(mechanism, username, self._required("password", "sasl.password"))
        for entry in self._unread.values():
            raise entry.wrong(f"does nothing with sasl.mechanism={mechanism}: remove the line")
        if self._jaas and self._options:  # Not quoted: it may be a piece of a password.
            raise self._jaas.wrong("has an option that is not supported: remove that option")
        return login

    def _oauth(self) -> OAuthLogin:
        self._read_jaas("OAuthBearerLoginModule")
        self._accept_handlers("OAuthBearerLoginCallbackHandler")
        method = self._unread.pop("sasl.oauthbearer.method", None)
        if method and method.value.lower() != "oidc":
            raise method.wrong("must be oidc; no other method is supported")
        java, librdkafka = "sasl.oauthbearer.client.credentials.client", "sasl.oauthbearer.client"
        return OAuthLogin(
            self._token_url(),
            self._required("clientId", f"{librdkafka}.id", f"{java}.id"),
            self._required("clientSecret", f"{librdkafka}.secret", f"{java}.secret"),
            self._optional("scope", "sasl.oauthbearer.scope"),
            self._extensions(),
            self._token_server_tls(),
        )

    def _token_url(self) -> Secret:
        entry = self._unread.pop(TOKEN_URL, None)
        if entry is None:
            raise UsageError(f"{self._file} names no token server: give {TOKEN_URL}")
        try:
            url = urlsplit(entry.value)
            valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except ValueError:
            valid = False
        if not valid or "@" in url.netloc or not entry.value.isprintable():
            raise entry.wrong("must be an https:// address without a user name or password")
        if url.scheme == "http" and url.hostname not in LOOPBACK_HOSTS:
            log.warning("%r: http:// sends the client secret unencrypted", entry)
        return Secret(entry.value)

    def _extensions(self) -> tuple[tuple[str, str], ...]:
        pairs = [
            f"{name.removeprefix('extension_')}={self._options.pop(name)}"
            for name in list(self._options)
            if name.startswith("extension_")
        ]
        if entry := self._unread.pop("sasl.oauthbearer.extensions", None):
            pairs += map(str.strip, entry.value.split(","))
        if not all(map(EXTENSION.fullmatch, pairs)):
            raise UsageError(
                f"{self._file}: each OAuth extension must be NAME=VALUE, with only letters in "
                "its name, such as logicalCluster=lkc-1"
            )
        return tuple((name, value) for name, _, value in (pair.partition("=") for pair in pairs))

    def _token_server_tls(self) -> Tls:
        given = [self._unread.pop(name) for name in TOKEN_TRUST if name in self._unread]
        password = self._options.pop("ssl.truststore.password", "")
        self._options.pop("ssl.truststore.type", None)
        if self._jaas and (path := self._options.pop("ssl.truststore.location", None)):
            given.append(self._jaas._replace(name="ssl.truststore.location", value=path))
        if len(given) > 1:
            raise given[1].wrong(f"does the job of {given[0].name}: keep one of the two")
        if not given or given[0].value == "probe":
            return Tls()
        return Tls(stores.authorities(given[0], password))

    def _iam(self) -> IamLogin:
        self._read_jaas("IAMLoginModule", "OAuthBearerLoginModule")
        self._accept_handlers("IAMClientCallbackHandler", "IAMOAuthBearerLoginCallbackHandler")
        self._options.pop("awsDebugCreds", None)
        login = IamLogin(
            self._optional("awsProfileName"),
            self._optional("awsRoleArn"),
            self._optional("awsRoleSessionName"),
        )
        if login.profile and login.role_arn:
            raise UsageError(
                f"{self._file} has both awsProfileName and awsRoleArn: keep the role, "
                "and name the profile in AWS_PROFILE"
            )
        if find_spec("aws_msk_iam_sasl_signer") is None:
            raise UsageError(
                f"{self._file} signs in with AWS IAM, which needs the 'msk' extra: "
                "pip install 'fraudstream[msk]'"
            )
        return login

    def _accept_handlers(self, *classes: str) -> None:
        for name in HANDLERS:
            entry = self._unread.pop(name, None)
            if entry and entry.value.rpartition(".")[2] not in classes:
                raise entry.wrong(f"must be {' or '.join(classes)}; no other is supported")

    def _optional(self, option: str, *names: str) -> str | None:
        """The value of a JAAS option, or of any of the settings that mean the same."""
        value, source = self._options.pop(option, None), JAAS
        for name in names:
            if entry := self._unread.pop(name, None):
                if value is not None and value != entry.value:
                    raise entry.wrong(f"contradicts {source}: keep one of the two")
                value, source = entry.value, name
        return value or None

    def _required(self, option: str, *names: str) -> Secret:
        if value := self._optional(option, *names):
            return Secret(value)
        raise UsageError(f"{self._file} has no {option}: give {names[0]}, or {JAAS} with one")

    def _read_jaas(self, *modules: str) -> None:
        """Read the options in `MODULE required name="value" ...;`."""
        if self._jaas is None:
            return
        lexer = shlex.shlex(self._jaas.value, posix=True)
        lexer.whitespace += "=;"
        lexer.whitespace_split, lexer.commenters, lexer.escapedquotes = True, "", "\"'"
        try:
            module, _, *words = lexer
            self._options = dict(zip(words[::2], words[1::2], strict=True))
        except ValueError:
            module = ""
        if module.rpartition(".")[2] not in modules:
            raise self._jaas.wrong(
                f'must be {" or ".join(modules)}, then required name="value" …; '
                "with a backslash at the end of each line but the last"
            )
