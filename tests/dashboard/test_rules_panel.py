"""The rules on the page, in Chromium on a real Kafka."""

from playwright.sync_api import expect

from fraudstream_dashboard.web.server import serving
from tests.consumer.reloading.test_rules_reload import scoring
from tests.rule_feed import rule, write_rules
from tests.topics import FRAUD, GENUINE, message


def test_each_rule_shows_its_matches_and_its_precision(page, topics, tmp_path):
    rules = write_rules(
        tmp_path,
        rule("shop", "shop = '<b>x</b>'"),
        rule("trial", "Amount > 100", dry_run=True),
        rule("friend", "shop = 'own'", "allow"),
    )
    rows = page.locator("#rules tbody tr")
    with scoring(topics, rules), serving(topics.settings(), "127.0.0.1", 0) as address:
        topics.send(
            [
                message(GENUINE, id="1", shop="<b>x</b>", Amount=500),
                message(GENUINE, id="2", shop="<b>x</b>"),
                message(FRAUD, id="3", shop="own"),
            ]
        )
        outcomes = [message({"id": "1", "label": 1}), message({"id": "2", "label": 0})]
        topics.send(outcomes, topics.outcomes)
        page.goto(address)
        expect(rows.nth(0).locator("td")).to_have_text(["shop", "block", "2", "0", "50.0% 1 of 2"])
        expect(rows.nth(1).locator("td")).to_have_text(
            ["trial", "block dry run", "1", "0", "100.0% 1 of 1"]
        )
        expect(rows.nth(2).locator("td")).to_have_text(["friend", "allow", "1", "1", "–"])  # noqa: RUF001
        rules.write_text("[[rule]]")
        expect(page.locator("#notices")).to_contain_text("keeps its old rules")
        page.locator("#alerts .link").first.click()
        expect(page.locator("#detail-body")).to_contain_text("Rule shopshop<b>x</b>")
