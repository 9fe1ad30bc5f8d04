"""The settings of new topics, and the check of existing ones."""

import threading
from contextlib import closing

import pytest
from kafka import KafkaAdminClient
from kafka.admin import ConfigResource

from fraudstream.errors import FraudstreamError
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.model.scoring import OnnxModel
from fraudstream_consumer.scorer import ScoreOptions, Scorer
from fraudstream_consumer.state.state_topic import topic_name
from tests.cards import ROLE_FLAGS, payments
from tests.in_process import invoke
from tests.topics import Topics, wait_for

DAY_MS = 86_400_000


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Its longest window has 30 days."""
    data = tmp_path_factory.mktemp("cards") / "payments.csv"
    payments(2000).to_csv(data, index=False)
    invoke("train", data, *ROLE_FLAGS, "--model=logistic", "--out", data.with_name("model.onnx"))
    return data.with_name("model.onnx")


@pytest.fixture
def topics(bootstrap, name):
    """None of them exists yet."""
    topics = Topics(bootstrap, name, partitions=1)
    topics.state = topic_name(topics.transactions, topics.group)
    return topics


def score(topics, model):
    options = ScoreOptions(group=topics.group, until_caught_up=True)
    Scorer(topics.settings(), OnnxModel.load(model), options).run(threading.Event())


def create(topics, topic, configs):
    with topics.admin() as admin:
        admin.create_topics({topic: {"configs": configs}}, wait_for_metadata=True)


def setting(topics, topic, name):
    with topics.admin() as admin:
        found = admin.describe_configs([ConfigResource("TOPIC", topic, {name: None})], False, "all")
    return found["topic"][topic][name]["value"]


def days_kept(topics, topic):
    return int(setting(topics, topic, "retention.ms")) / DAY_MS


@pytest.mark.parametrize(
    ("purpose", "configs", "remedy"),
    [
        ("state", {}, "cleanup.policy=compact"),
        ("state", {"cleanup.policy": "compact,delete"}, "cleanup.policy=compact"),
        ("outcomes", {}, f"retention.ms={30 * DAY_MS}"),
    ],
)
def test_a_topic_that_would_lose_history_stops_the_scorer(topics, model, purpose, configs, remedy):
    topic = getattr(topics, purpose)
    create(topics, topic, configs)
    with pytest.raises(FraudstreamError, match=f"{topic} deletes messages after 7 days.*{remedy}"):
        score(topics, model)
    assert topics.committed() == {}


def test_a_short_transactions_topic_is_a_warning_and_unlimited_ones_pass(topics, model, caplog):
    create(topics, topics.transactions, {})
    create(topics, topics.outcomes, {"retention.ms": "-1"})
    create(topics, topics.state, {"retention.ms": "-1"})
    score(topics, model)
    assert f"topic {topics.transactions} deletes messages after 7 days" in caplog.text
    assert caplog.text.count("deletes messages") == 1


def test_workers_create_the_transactions_topic_for_their_model(cli, topics, model):
    flags = ["--workers=2", "--until-caught-up", "--group", topics.group, *topics.flags()]
    cli("score", "--model", model, *flags)
    assert days_kept(topics, topics.transactions) == 37


def refuse(monkeypatch, is_refused):
    """Stands in for a provider's topic policy, of which Apache Kafka ships no implementation.

    Each setting that the policy forbids gets a value outside the real broker's own limits, so
    the refusal and its error are the broker's.
    """
    create_topics = KafkaAdminClient.create_topics

    def with_policy(admin, wishes, **options):
        ((topic, wish),) = wishes.items()
        configs = {
            name: "-2" if is_refused(name, value) else value
            for name, value in wish["configs"].items()
        }
        return create_topics(admin, {topic: wish | {"configs": configs}}, **options)

    monkeypatch.setattr(KafkaAdminClient, "create_topics", with_policy)


@pytest.mark.parametrize(("limit", "outcomes", "transactions"), [(90, 90, 37), (31, 30, 30)])
def test_a_cluster_may_refuse_optional_settings(
    topics, model, monkeypatch, limit, outcomes, transactions
):
    refuse(
        monkeypatch,
        lambda name, value: (
            name.startswith("segment.") or (name == "retention.ms" and int(value) > limit * DAY_MS)
        ),
    )
    score(topics, model)
    assert setting(topics, topics.state, "cleanup.policy") == "compact"
    assert days_kept(topics, topics.outcomes) == outcomes
    assert days_kept(topics, topics.transactions) == transactions


def test_a_setting_below_the_brokers_own_limit_is_left_out(topics, caplog):
    with closing(Cluster(topics.settings())) as cluster:
        cluster.ensure_topics(topics.outcomes, configs={"segment.bytes": "1"})
    assert days_kept(topics, topics.outcomes) == 120
    assert "segment.bytes" in caplog.text


def test_the_state_topic_is_never_created_without_compaction(topics, model, monkeypatch):
    refuse(monkeypatch, lambda name, value: name == "cleanup.policy")
    with pytest.raises(FraudstreamError, match=r"create it yourself, with cleanup\.policy=compact"):
        score(topics, model)


def test_a_scorer_with_history_stops_when_its_topic_is_created_again(topics, model, spawn):
    running = spawn("score", "--model", model, "--group", topics.group, *topics.flags())
    with closing(Cluster(topics.settings())) as cluster:
        wait_for(topics.committed)
        cluster.delete_topic(topics.transactions)
        wait_for(lambda: not cluster.has_topic(topics.transactions))
    topics.create()
    _, said = running.communicate(timeout=60)
    assert running.returncode == 1
    assert "was deleted and created again" in said.splitlines()[-1]
