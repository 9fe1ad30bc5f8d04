"""Cases and entity tokens, with the permissions that docs/guides/security.md lists and without."""

import re
from contextlib import closing

from playwright.sync_api import expect

from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.settings import KafkaSettings
from fraudstream.kafka.topics import cases_topic, token_key_topic
from fraudstream_dashboard.web.server import serving
from tests.consumer.test_entity_tokens import tokens
from tests.dashboard.browser import alert
from tests.dashboard.test_permissions import MANUAL, ROWS
from tests.security.certificates import issue
from tests.security.secured_broker import PASSWORD, secured_broker
from tests.topics import Topics, wait_for


def documented(purpose):
    return re.findall(rf"^\| {purpose} \| (\w+) \| (\w+) \| `(.+)` \|$", MANUAL, re.M)


def test_the_documented_permissions_are_enough_and_without_them_nothing_fails(
    tmp_path, page, caplog
):
    def user(name, rows):
        broker.add_user(name, [(may.upper(), kind.upper(), what) for may, kind, what in rows])
        (file := tmp_path / f"{name}.properties").write_text(
            "security.protocol=SASL_PLAINTEXT\nsasl.mechanisms=SCRAM-SHA-256\n"
            f"sasl.username={name}\nsasl.password={PASSWORD}\n"
        )
        return KafkaSettings(bootstrap=broker.addresses["CLEAR"], kafka_config=file)

    notices, cases = page.locator("#notices"), documented("Cases")
    with secured_broker(issue(tmp_path)) as broker:
        topics = Topics(broker.addresses["PLAINTEXT"], "unused")
        trusted = KafkaSettings(bootstrap=topics.bootstrap)
        with closing(Cluster(trusted)) as cluster:
            cluster.ensure_topics(trusted.alerts_topic, trusted.outcomes_topic)
            cluster.ensure_topics(cases_topic(trusted), token_key_topic(trusted))
        topics.send([alert("1")], trusted.alerts_topic)

        assert tokens(user("scorer", documented("Entity tokens"))) == tokens(trusted) != {}
        viewer = user("viewer", ROWS)
        assert tokens(viewer) == {}
        assert "alerts get no entity tokens" in caplog.text
        with serving(viewer, "127.0.0.1", 0) as address:
            page.goto(f"{address}cases.html")
            expect(notices).to_contain_text("not permitted to look up topic transactions-cases")

        with serving(user("analyst", ROWS + cases), "127.0.0.1", 0) as address:
            page.goto(f"{address}cases.html")
            page.click("#queue .link")
            page.click("#all-fraud")
            assert wait_for(lambda: topics.read_json(trusted.outcomes_topic))[0]["label"] == 1

        reading = [row for row in ROWS + cases if row[0] != "Write"]
        with serving(user("reader", reading), "127.0.0.1", 0) as address:
            page.goto(f"{address}cases.html")
            expect(notices).to_contain_text("not permitted to write to topic transactions-cases")
            page.click("#queue .link")
            expect(page.locator("#history")).to_contain_text("marked 1 as fraud")
            expect(page.locator("#analyst")).to_have_text("Read-only")
            expect(page.locator("#transactions >> text=Genuine")).to_be_disabled()
