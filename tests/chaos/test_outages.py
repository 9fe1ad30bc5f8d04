"""A process that cannot make progress says why and fails, and nothing is lost by it."""

import json
import shlex
import threading
from contextlib import closing

import pytest

from fraudstream.errors import FraudstreamError
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.model.scoring import OnnxModel
from fraudstream_console.broker import local_broker
from fraudstream_consumer.scorer import ScoreOptions, Scorer
from fraudstream_producer.synthetic import write_synthetic
from tests.chaos.quorum import three_nodes
from tests.topics import FRAUD, Topics, message, wait_for

CLIENTS = ("librdkafka", "kafka-python")


@pytest.mark.parametrize("refusing", ["alerts", "dead_letters"])
def test_a_refused_write_never_lets_the_offset_commit(topics, client, refusing):
    def score():
        options = ScoreOptions(group=topics.group, until_caught_up=True)
        Scorer(topics.settings(client=client), OnnxModel.load(), options).run(threading.Event())

    topic = getattr(topics, refusing)
    topics.send([message(FRAUD, id="1"), b"junk"])
    with topics.admin() as admin:
        topics.limit_size(admin, topic, 80)
        with pytest.raises(FraudstreamError, match=topic):
            score()
        assert topics.committed().get(0, 0) == 0
        assert topics.read(topics.alerts) == topics.read(topics.dead_letters) == []
        topics.limit_size(admin, topic, 1_000_000)
    score()
    assert (topics.alerted_ids(), len(topics.read(topics.dead_letters))) == (["1"], 1)


def test_every_command_gives_up_on_a_lost_cluster_and_the_replay_resumes(spawn, cli, tmp_path):
    data = tmp_path / "synthetic.parquet"
    write_synthetic(data, 20_000, fraud_rate=0.05)
    with local_broker() as node:
        lanes = {client: Topics(node.bootstrap, client).create() for client in CLIENTS}
        running = {}
        for client, topics in lanes.items():
            flags = topics.flags(client=client, give_up_after=8)
            running[client, "score"] = spawn("score", "--group", topics.group, *flags)
            running[client, "replay"] = spawn("replay", data, "--rate", 100, *flags)
        running[client, "alerts"] = spawn("alerts", "--from-beginning", "--json", *flags)
        json.loads(running[client, "alerts"].stdout.readline())
        wait_for(lambda: all(topics.alerted_ids() for topics in lanes.values()))
        node.stop()
        errors = {}
        for who, process in running.items():
            _, said = process.communicate(timeout=120)
            assert (process.returncode, "Traceback" in said) == (1, False), said
            errors[who] = said.splitlines()[-1]
            assert node.bootstrap in errors[who]
        node.start()
        for client, topics in lanes.items():
            resume = shlex.split(errors[client, "replay"].partition("resume with: ")[2])
            cli(*resume[1:], "--rate", "max", "--give-up-after", 120)
            ids = {int(each["id"]) for each in topics.read_json(topics.transactions)}
            assert ids == set(range(1, 20_001))


@pytest.fixture(scope="module")
def nodes():
    with three_nodes() as nodes:
        yield nodes


def test_new_topics_on_three_brokers_have_three_replicas(nodes):
    topics = Topics(nodes[1].bootstrap, "replicated").create()
    with topics.admin() as admin:
        admin.wait_for_topics([topics.transactions, topics.alerts])
        found = admin.describe_topics([topics.transactions, topics.alerts])
    assert {len(each["replica_nodes"]) for topic in found for each in topic["partitions"]} == {3}


def test_a_groups_offsets_are_found_after_its_coordinator_has_moved(nodes):
    topics = Topics(",".join(node.bootstrap for node in nodes.values()), "moved")
    with closing(Cluster(topics.settings())) as cluster:
        assert cluster.committed("t", "g") == {}
        with topics.admin() as admin:
            (found,) = admin.describe_topics(["__consumer_offsets"])
        coordinator = nodes[found["partitions"][0]["leader_id"]]
        coordinator.stop()
        coordinator.start()
        assert cluster.committed("t", "g") == {}
