"""What `score` does when much of the feed is refused."""

import json

import pytest

from tests.consumer.test_operating import port, scrape  # noqa: F401
from tests.topics import FRAUD, GENUINE, message, wait_for

GOOD, BAD = message(GENUINE), message(GENUINE, Amount="twenty")


@pytest.mark.parametrize(
    ("workers", "good", "bad"),
    [(1, 0, 60), (2, 50, 50)],
    ids=["all of it", "half of it, with workers"],
)
def test_a_batch_run_that_refuses_much_of_the_feed_fails(topics, cli, workers, good, bad):
    topics.send([GOOD] * good + [BAD] * bad)
    flags = ["--until-caught-up", "--json", "--group", topics.group, *topics.flags()]
    result = cli("score", "--workers", workers, *flags, status=1)
    assert json.loads(result.stdout)["dead_letters"] == bad
    assert "were refused, most often as not-a-number" in result.stderr.splitlines()[-1]
    assert topics.committed()[0] == good + bad


def test_a_live_scorer_reports_a_burst_of_junk_and_goes_on(topics, spawn, port):  # noqa: F811
    topics.send([b"\x00junk"] * 50)
    flags = ["--metrics-port", port, "--log-format=json", "--group", topics.group]
    scorer = spawn("score", *flags, *topics.flags())
    wait_for(lambda: scrape(port).get(("dead_letters_total",)) == 50)
    assert scrape(port)["feed_problem", "refused"] == 1
    assert (
        "50 of the last 50" in topics.read_json(topics.statistics)[-1]["feed_problems"]["refused"]
    )

    topics.send([*[GOOD] * 200, message(FRAUD, id="1")])
    wait_for(lambda: scrape(port)["alerts_total",] == 1)
    assert scrape(port)["feed_problem", "refused"] == 0
    assert topics.read_json(topics.statistics)[-1]["feed_problems"] == {}
    scorer.terminate()
    log = [json.loads(line) for line in scorer.communicate(timeout=60)[1].splitlines()]
    assert any(line["level"] == "error" and "were refused" in line["message"] for line in log)
    assert scorer.returncode == 0
