from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from fraudstream.errors import UsageError
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream_consumer.entity_tokens import SECRET_VARIABLE, EntityTokens

CARD = {"card": "4111111111111111", "device": ""}


def tokens(settings, entities=CARD):
    with closing(Cluster(settings)) as cluster:
        return EntityTokens(cluster).of(entities)


def test_scorers_that_start_together_or_later_agree_and_another_feed_differs(topics):
    settings = topics.settings()
    with ThreadPoolExecutor() as pool:
        first, *others = pool.map(tokens, [settings, settings, settings.for_shadow()])
    assert list(first) == ["card"]
    assert [*others, tokens(settings)] == [first] * 3
    assert tokens(settings, {"card": "4000000000001111"}) != first
    assert tokens(topics.settings(topic=f"{topics.transactions}-2")) != first


def test_a_secret_needs_no_topic_and_a_short_one_is_refused(monkeypatch):
    monkeypatch.setenv(SECRET_VARIABLE, "s" * 32)
    assert EntityTokens(None).of(CARD) == EntityTokens(None).of(CARD) != {}
    monkeypatch.setenv(SECRET_VARIABLE, "short")
    with pytest.raises(UsageError, match="fewer than 32"):
        EntityTokens(None)
