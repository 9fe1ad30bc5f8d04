"""Gives kafka-python a token whenever it signs in."""

from kafka.errors import KafkaConnectionError
from kafka.net.sasl.oauth import AbstractTokenProvider

from fraudstream.kafka.security.connection import IamLogin, OAuthLogin, TokenError
from fraudstream.kafka.security.tokens import token_source


class TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, login: OAuthLogin | IamLogin, bootstrap: str) -> None:
        self._login = login
        self._bootstrap = bootstrap

    def token(self) -> str:
        try:
            return token_source(self._login, self._bootstrap).token().value
        except TokenError as error:
            # The client then connects again, as it does when a broker is down.
            raise KafkaConnectionError(str(error)) from None

    def extensions(self) -> dict[str, str]:
        return dict(self._login.extensions)
