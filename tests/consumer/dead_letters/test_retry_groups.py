"""A retried message reaches only the group that refused it, once."""

import json
import threading
from collections import Counter

from fraudstream.model.scoring import OnnxModel
from fraudstream_consumer.scorer import ScoreOptions, Scorer
from tests.consumer.dead_letters.test_dead_letters import retry
from tests.consumer.test_operating import of_other_columns
from tests.consumer.test_scorer import frauds, score
from tests.topics import GENUINE, message


def post_released_letter(topics, topic, value, offset, cause="missing-field"):
    """As version 0.1.0 wrote it, without a group."""
    fields = {
        "format-version": 1,
        "cause": cause,
        "reason": "why",
        "source-topic": topics.transactions,
        "source-partition": 0,
        "source-offset": offset,
    }
    topics.send([value], topic, headers=[(name, str(v).encode()) for name, v in fields.items()])


def test_a_shadows_letters_do_not_alert_the_live_group_again(topics, client):
    topics.send([message(GENUINE), *frauds("1", "2"), message(GENUINE)])
    assert score(topics, client) == (4, 2, 0)
    options = ScoreOptions(group=topics.group, until_caught_up=True, shadow=True)
    Scorer(topics.settings(), OnnxModel(of_other_columns(), "other"), options).run(
        threading.Event()
    )
    live_letters = topics.dead_letters
    topics.options["dead_letter_topic"] = f"{live_letters}-shadow"
    assert retry(topics, client) == (4, 0)
    topics.options["dead_letter_topic"] = live_letters

    assert score(topics, client) == (0, 0, 0)
    assert score(topics, client, shadow=True) == (4, 2, 0)
    assert topics.alerted_ids() == ["1", "2"]


def test_two_groups_on_one_dead_letter_topic_each_get_their_message_once(topics):
    first, second = topics.group, f"{topics.group}-second"
    topics.send([b"junk"], partition=2)
    for topics.group in (first, second):
        score(topics)
    retry(topics)
    topics.send([message(GENUINE)], partition=2)
    for topics.group, counts in ((first, (1, 0, 1)), (second, (1, 0, 1))):
        assert score(topics) == counts
    assert {record.partition for record in topics.read(topics.transactions)} == {2}
    groups = Counter(dict(each.headers)["group"] for each in topics.read(topics.dead_letters))
    assert groups == {first.encode(): 2, second.encode(): 2}


def test_a_retry_for_another_group_raises_no_alert_amid_ordinary_messages(topics):
    topics.send([message(GENUINE)])
    topics.send(frauds("theirs"), headers=[("fraudstream-retry-group", b"other")])
    topics.send([*frauds("ours"), message(GENUINE)], headers=[("trace", b"1")])
    assert score(topics) == (3, 1, 0)
    assert topics.alerted_ids() == ["ours"]


def test_a_header_name_that_is_not_utf8_hides_no_other_messages_retry_header(topics):
    class Latin1(str):
        def encode(self, *_):
            return super().encode("latin-1")

    topics.send(frauds("ours"), headers=[(Latin1("é"), b"1")])
    topics.send(frauds("theirs"), headers=[("fraudstream-retry-group", b"other")])
    assert score(topics) == (1, 1, 0)


def test_released_letters_go_once_to_the_groups_that_use_their_topic(topics, cli):
    (value,) = frauds("1")
    for cause in ("not-a-number", "missing-field", "missing-field"):  # Of three groups.
        post_released_letter(topics, topics.dead_letters, value, 0, cause)
    assert retry(topics, causes=["missing-field"]) == (1, 0)
    assert retry(topics) == (0, 0)
    listed = cli("dead-letters", "list", "--json", f"--group={topics.group}-retry", *topics.flags())
    assert [json.loads(line)["retried"] for line in listed.stdout.splitlines()] == [True] * 3
    assert score(topics) == (1, 1, 0)
    assert score(topics, shadow=True) == (0, 0, 0)
