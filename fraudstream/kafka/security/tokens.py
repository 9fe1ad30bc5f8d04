"""Gets and renews the tokens with which both clients sign in."""

import logging
import threading
import time
from collections.abc import Callable
from functools import cache, partial

from fraudstream.deadline import within
from fraudstream.kafka.security.connection import (
    IamLogin,
    OAuthLogin,
    Token,
    TokenError,
)

log = logging.getLogger(__name__)

FETCH_SECONDS = 10
RETRY_SECONDS = 2
"""After a failure, no new token is requested for this long."""
RENEW_AFTER = 0.5
"""The share of a token's lifetime after which it is renewed."""


class TokenSource:
    """Keeps one token for all the connections of a process. Any thread may call it."""

    def __init__(self, fetch: Callable[[], Token]) -> None:
        self._fetch = fetch
        self._lock = threading.Lock()
        self._token: Token | None = None
        self._fetch_at = 0.0
        self._failure = ""

    def token(self) -> Token:
        """A token that has not expired, or `TokenError`. Blocks while it fetches a new one."""
        with self._lock:
            if time.time() >= self._fetch_at:
                self._renew()
            if self._token is None or self._token.expires_at <= time.time():
                raise TokenError(self._failure or "the new token has expired: check the clock")
            return self._token

    def _renew(self) -> None:
        try:
            self._token = within(FETCH_SECONDS, self._fetch)
        except TokenError as error:
            self._note_failure(str(error))
        except TimeoutError:
            self._note_failure(f"no token arrived in {FETCH_SECONDS} s: check the network")
        else:
            if self._failure:
                log.info("got a token for Kafka again")
            now = time.time()
            self._fetch_at = now + max(1, RENEW_AFTER * (self._token.expires_at - now))
            self._failure = ""

    def _note_failure(self, failure: str) -> None:
        # If there never was a token, the command stops with this cause and needs no warning.
        if self._token and failure != self._failure:
            log.warning("cannot renew the token for Kafka, and will keep trying: %s", failure)
        self._failure, self._fetch_at = failure, time.time() + RETRY_SECONDS


@cache
def token_source(login: OAuthLogin | IamLogin, bootstrap: str) -> TokenSource:
    if isinstance(login, IamLogin):
        from fraudstream.kafka.security.msk_iam import sign_token

        return TokenSource(partial(sign_token, login, bootstrap))

    from fraudstream.kafka.security.oauth import request_token

    return TokenSource(partial(request_token, login))
