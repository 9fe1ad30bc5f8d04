"""Delivery as a user with exactly the permissions that docs/guides/security.md lists."""

from contextlib import closing

import pytest

from fraudstream.delivery.delivery import WebhookDelivery
from fraudstream.delivery.rejected import RejectedAlerts
from fraudstream.delivery.webhook import Webhook
from fraudstream.errors import FraudstreamError
from tests.core.delivery.test_webhook import publish, receiver  # noqa: F401
from tests.security.test_secured_cluster import PERMISSIONS, login
from tests.topics import Topics

ROWS = [row for row in PERMISSIONS if row[0] in ("alerts --webhook URL", "alerts --rejected")]


@pytest.mark.parametrize("without", [None, *ROWS], ids=lambda row: " ".join(row or ["nothing"]))
def test_the_documented_permissions_are_enough_and_each_is_needed(
    secured,
    config,
    name,
    receiver,  # noqa: F811
    without,
):
    topics = Topics(secured.addresses["PLAINTEXT"], name).create()
    RejectedAlerts(topics.settings()).require_topic()
    publish(topics, "ab")
    receiver.answer = lambda id: 422 if id == "a" else 204
    grants = [
        (
            "DESCRIBE" if row == without else row[1].upper(),
            row[2].upper(),
            row[3].replace("fraud-alerts", topics.alerts),
        )
        for row in ROWS
    ]
    secured.add_user(name, grants)
    file = config("security.protocol=SASL_PLAINTEXT", *login("SCRAM-SHA-256", name))
    settings = topics.settings(bootstrap=secured.addresses["CLEAR"], kafka_config=file)

    def deliver_and_list():
        with closing(Webhook(receiver.url)) as webhook:
            options = {"max_rejections": 100, "skip_deleted": False, "stopped": lambda: False}
            delivery = WebhookDelivery(settings, webhook, webhook.default_group, **options)
            delivery.run(until_caught_up=True, min_score=0)
        return [stored.alert.alert_id for stored in RejectedAlerts(settings).read(None)]

    if without is None:
        assert deliver_and_list() == ["a"]
    else:
        with pytest.raises(FraudstreamError, match=r"^not permitted to"):
            deliver_and_list()
