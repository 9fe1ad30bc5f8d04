"""The dashboard as a user with exactly the permissions that docs/guides/security.md lists."""

import re
from contextlib import closing
from pathlib import Path

from playwright.sync_api import expect

from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.settings import KafkaSettings
from fraudstream_console.broker.ports import free_port
from fraudstream_dashboard.web.server import serving
from tests.dashboard.browser import alert, ask, outcome, report
from tests.security.certificates import issue
from tests.security.secured_broker import PASSWORD, secured_broker
from tests.topics import Topics, wait_for

MANUAL = (Path(__file__).parents[2] / "docs" / "guides" / "security.md").read_text()
ROWS = re.findall(r"^\| `dashboard` \| (\w+) \| (\w+) \| `(.+)` \|$", MANUAL, re.M)


def test_the_documented_permissions_are_enough_and_the_page_names_a_missing_one(tmp_path, page):
    messages = {
        "transactions": b"waiting",
        "scorer-statistics": report(group="fraudstream-scorer"),
        "fraud-alerts": alert("1"),
        "fraud-alerts-shadow": alert("1"),
        "transaction-outcomes": outcome("1", 1),
        "transactions-dead-letter": b"junk",
        "transactions-dead-letter-shadow": b"junk",
    }

    def view_of(user, rows, ready, text):
        broker.add_user(user, [(may.upper(), kind.upper(), name) for may, kind, name in rows])
        file = tmp_path / f"{user}.properties"
        file.write_text(
            "security.protocol=SASL_PLAINTEXT\nsasl.mechanisms=SCRAM-SHA-256\n"
            f"sasl.username={user}\nsasl.password={PASSWORD}\n"
        )
        settings = KafkaSettings(bootstrap=broker.addresses["CLEAR"], kafka_config=file)
        with serving(settings, "127.0.0.1", port := free_port()) as address:
            page.goto(address)
            expect(page.locator("main")).to_contain_text(text)
            assert PASSWORD not in page.content()
            return wait_for(lambda: ready(view := ask(port, "overview")) and view)

    def all_read(view):
        lags = [group["lag"] for group in view["groups"]]
        return lags == [1] and all(each["unread"] == 0 for each in view["readers"].values())

    with secured_broker(issue(tmp_path)) as broker:
        topics = Topics(broker.addresses["PLAINTEXT"], "unused")
        with closing(Cluster(topics.settings())) as cluster:
            cluster.ensure_topics(*messages)
        for topic, value in messages.items():
            topics.send([value], topic)

        view = view_of("viewer", ROWS, all_read, "1 of 1 fraud")
        assert view["quality"]["live"]["recall"] == 1
        assert not any(each["error"] for each in [view["kafka"], *view["readers"].values()])

        fewer = [
            row for row in ROWS if row[2] not in ("fraudstream-scorer*", "transaction-outcomes")
        ]
        view = view_of("limited", fewer, lambda view: view["kafka"]["error"], "not permitted to")
        assert view["kafka"]["state"] == "connected"
        assert view["kafka"]["error"].startswith("not permitted to look up group")
        assert view["readers"]["outcomes"]["error"].startswith("not permitted to")
