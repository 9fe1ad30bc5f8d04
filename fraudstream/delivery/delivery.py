"""Delivers the alerts of a topic to a webhook, each at least once."""

import logging
import time
from collections.abc import Callable
from contextlib import closing, suppress

from fraudstream.delivery.rejected import RejectedAlerts
from fraudstream.delivery.retrying import Interrupted, RetryingSender
from fraudstream.delivery.webhook import Rejected, Webhook
from fraudstream.errors import FraudstreamError
from fraudstream.kafka.settings import KafkaSettings
from fraudstream.kafka.subscription import StoredAlert, Subscription

log = logging.getLogger(__name__)

ISOLATED_REJECTIONS = 3
"""Up to this many rejections after an accepted alert are not a sign of a broken receiver."""


class WebhookDelivery:
    """Commits an alert only when the receiver has accepted it, or the rejected topic has it.

    One rejection does not tell a bad alert from a wrong URL or secret. So a rejected alert is held
    uncommitted, and moves to the rejected topic only if the receiver accepts other alerts.
    """

    def __init__(
        self,
        settings: KafkaSettings,
        webhook: Webhook,
        group: str,
        *,
        max_rejections: int,
        skip_deleted: bool,
        stopped: Callable[[], bool],
    ) -> None:
        self._origin = webhook.origin
        self._group = group
        self._max_rejections = max_rejections
        self._stopped = stopped
        self._rejected = RejectedAlerts(settings)
        self._subscription = Subscription(settings, group=group, skip_deleted=skip_deleted)
        self._rejected.require_topic()
        self._sender = RetryingSender(webhook, settings.give_up_after, self._keep_waiting)
        self._rejections_in_a_row = 0
        self._last_rejection = ""
        self._give_up_after = settings.give_up_after
        self.delivered = 0
        self.kept = 0

    def run(self, *, until_caught_up: bool, min_score: float) -> None:
        arriving = self._subscription.stored_alerts(
            until_caught_up=until_caught_up, min_score=min_score, stopped=self._stopped
        )
        with closing(self._rejected), closing(arriving):
            busy_at = time.monotonic()
            for stored in arriving:
                try:
                    if stored is not None:
                        self._deliver(stored)
                        busy_at = time.monotonic()
                    elif self.delivered and self._rejections_in_a_row <= ISOLATED_REJECTIONS:
                        for held in self._subscription.held:
                            self._keep(held)
                    elif until_caught_up and self._subscription.held:
                        # Two members that both hold alerts would wait for each other's commits.
                        waited = time.monotonic() - busy_at
                        if waited > self._give_up_after:
                            break
                except Interrupted:
                    # Otherwise the group has rebalanced, and the alert will be read again.
                    if self._stopped():
                        return
        if self._subscription.held and not self._stopped():
            raise self._nothing_accepted()

    def _deliver(self, stored: StoredAlert) -> None:
        self._subscription.release(stored)  # It may be read a second time after a rebalance.
        if self._send(stored):
            self._rejections_in_a_row = 0
            self._settle_held()
            return
        self._subscription.hold(stored)
        self._rejections_in_a_row += 1
        log.warning(
            "the webhook at %s rejected the alert at %s (%s)",
            *(self._origin, stored.record.place, self._last_rejection),
        )
        if len(self._subscription.held) >= self._max_rejections:
            raise self._nothing_accepted()

    def _settle_held(self) -> None:
        """The receiver works now. It may have been broken before, so each alert gets a new try."""
        for held in self._subscription.held:
            if not self._keep_waiting():
                raise Interrupted
            if self._send(held):
                self._subscription.release(held)
            else:
                self._keep(held)

    def _send(self, stored: StoredAlert) -> bool:
        try:
            self._sender.send(stored)
        except Rejected as rejection:
            self._last_rejection = str(rejection)
            return False
        self.delivered += 1
        return True

    def _keep(self, stored: StoredAlert) -> None:
        self._rejected.add(self._group, stored)
        self._subscription.release(stored)
        self.kept += 1
        log.warning(
            "the rejected alert at %s is kept on topic %s; add --rejected to deliver it again",
            *(stored.record.place, self._rejected.topic),
        )

    def _keep_waiting(self) -> bool:
        return not self._stopped() and self._subscription.stay_in_group()

    def _nothing_accepted(self) -> FraudstreamError:
        return FraudstreamError(
            f"the webhook at {self._origin} rejected the last {len(self._subscription.held):,} "
            f"alerts ({self._last_rejection}), and the next run posts them again: check the URL "
            "and the secret; if both are right, delivery goes on when the receiver accepts a "
            f"later alert within --max-rejections ({self._max_rejections})"
        )


def deliver_rejected(
    settings: KafkaSettings,
    webhook: Webhook,
    group: str,
    *,
    min_score: float,
    stopped: Callable[[], bool],
) -> tuple[int, int]:
    """Post the group's rejected alerts again. Returns how many were accepted, and how many not."""
    sender = RetryingSender(webhook, settings.give_up_after, lambda: not stopped())
    delivered = 0
    with closing(RejectedAlerts(settings)) as rejected:
        waiting = rejected.read(group, min_score)
        with suppress(Interrupted):
            for stored in waiting:
                if stopped():
                    break
                try:
                    sender.send(stored)
                except Rejected as status:
                    log.warning(
                        "the alert at %s is rejected again (%s)", stored.record.place, status
                    )
                else:
                    rejected.remove(group, stored)
                    delivered += 1
    return delivered, len(waiting) - delivered
