"""Posts an alert again, with backoff, while the receiver is unavailable."""

import logging
import time
from collections.abc import Callable

from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception_type,
    stop_after_delay,
    wait_exponential,
    wait_random,
)

from fraudstream.delivery.webhook import Unavailable, Webhook
from fraudstream.errors import FraudstreamError
from fraudstream.kafka.subscription import StoredAlert

log = logging.getLogger(__name__)

BACKOFF = wait_exponential(multiplier=0.25, max=30) + wait_random(0, 0.25)
STEP_SECONDS = 0.2


class Interrupted(Exception):
    """A wait was ended early, so the alert was not delivered."""


class RetryingSender:
    """`keep_waiting` is called several times a second during a wait. False ends the wait."""

    def __init__(
        self, webhook: Webhook, give_up_after: float, keep_waiting: Callable[[], bool]
    ) -> None:
        self._webhook = webhook
        self._give_up_after = give_up_after
        self._keep_waiting = keep_waiting
        self._retrying = Retrying(
            retry=retry_if_exception_type(Unavailable),
            wait=lambda state: max(BACKOFF(state), _failure(state).retry_after),
            stop=stop_after_delay(give_up_after),
            before_sleep=self._warn,
            sleep=self._sleep,
            reraise=True,
        )

    def send(self, stored: StoredAlert) -> None:
        """Returns once the alert is accepted. Raises `Rejected`, `Interrupted` or a fatal error."""
        try:
            self._retrying(self._webhook.post, stored)
        except Unavailable as error:
            raise FraudstreamError(
                f"gave up on the webhook at {self._webhook.origin} after {self._give_up_after:g} s "
                f"(--give-up-after): {error}; the alerts stay in Kafka, so run the same command "
                "again when the receiver works"
            ) from None
        if self._retrying.statistics["attempt_number"] > 1:
            log.info("the webhook at %s accepts alerts again", self._webhook.origin)

    def _warn(self, state: RetryCallState) -> None:
        log.warning(
            "the webhook at %s is unavailable (%s); trying again in %.1f s",
            *(self._webhook.origin, _failure(state), state.upcoming_sleep),
        )

    def _sleep(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(left, STEP_SECONDS))
            if not self._keep_waiting():
                raise Interrupted


def _failure(state: RetryCallState) -> Unavailable:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, Unavailable)
    return error
