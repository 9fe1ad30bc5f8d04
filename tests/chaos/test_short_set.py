"""Each kind of fault once, on one broker, with both clients, card history and a careless scorer."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from random import Random

import pytest

from fraudstream_console.broker import local_broker
from fraudstream_producer.synthetic import write_synthetic
from tests.chaos import careless_scorer, faults
from tests.chaos.audit import audit
from tests.chaos.lane import Lane
from tests.chaos.workload import Workload
from tests.topics import wait_for

pytestmark = pytest.mark.timeout(600)


def trouble_scorers(lane):
    random = Random(lane.name)
    lane.start_scorer()
    lane.wait_for_flow()
    faults.swap_model(lane, random)
    lane.start_scorer()
    for fault in (faults.add_partition, faults.freeze_scorer, faults.join_and_leave):
        fault(lane, random)
    for fault in (faults.refuse_alerts, faults.kill_scorer):
        lane.wait_for_flow()
        fault(lane, random)


def catch_out(lane):
    with closing(lane):
        lane.start_scorer()
        lane.wait_for_flow()
        said = lane.said()
        wait_for(lambda: "offsets are ahead" in lane.said()[len(said) :])
        faults.kill_scorer(lane, Random(0))
        return audit(lane, lane.finish())


@pytest.fixture(scope="module")
def audits(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chaos")
    data = folder / "synthetic.parquet"
    write_synthetic(data, 10_000, fraud_rate=0.05)
    workload = Workload.of_ulb(data, folder)
    cards = Workload.of_cards(60_000, 400, folder)
    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        node = stack.enter_context(local_broker())
        lanes = {
            name: stack.enter_context(closing(Lane(node.bootstrap, client, work, folder)))
            for name, client, work in [
                ("librdkafka", "librdkafka", workload),
                ("kafka-python", "kafka-python", workload),
                ("history", "librdkafka", cards),
            ]
        }
        command = [sys.executable, careless_scorer.__file__]
        careless = Lane(node.bootstrap, "librdkafka", workload, folder, command)
        caught_out = threads.submit(catch_out, careless)
        list(threads.map(trouble_scorers, lanes.values()))
        results = {"careless": caught_out.result()}
        faults.kill_only_broker(node, lanes.values(), Random(1))
        audited = threads.map(lambda lane: audit(lane, lane.finish()), lanes.values())
        return results | dict(zip(lanes, audited, strict=True))


@pytest.mark.parametrize("lane", ["librdkafka", "kafka-python", "history"])
def test_nothing_is_lost_or_doubled(audits, lane):
    counts, problems = audits[lane]
    assert problems == []
    assert min(counts.values()) > 20


def test_the_audit_catches_a_scorer_that_commits_early(audits):
    _, problems = audits["careless"]
    assert any("alerts lost" in problem for problem in problems)
