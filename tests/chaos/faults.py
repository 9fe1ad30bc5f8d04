"""What goes wrong. Each fault undoes itself before it returns."""

import signal
import time

from fraudstream.kafka.interface import SESSION_SECONDS
from tests.chaos.quorum import start_together
from tests.topics import wait_for


def kill_scorer(lane, random):
    victim = random.choice(lane.scorers)
    victim.kill()
    victim.wait()
    lane.scorers.remove(victim)
    lane.start_scorer()


def freeze_scorer(lane, random):
    """Past its session, so that it wakes as a zombie whose partitions have another owner."""
    victim = random.choice(lane.scorers)
    victim.send_signal(signal.SIGSTOP)
    time.sleep(SESSION_SECONDS + random.uniform(2, 8))
    victim.send_signal(signal.SIGCONT)


def join_and_leave(lane, random):
    leaving = random.choice(lane.scorers)
    lane.start_scorer()
    time.sleep(random.uniform(1, 4))
    lane.stop_scorer(leaving)


def swap_model(lane, random):
    """The other model, written slowly enough to be refused while it is half there."""
    present = lane.model.read_bytes()
    (other,) = {path.read_bytes() for path in lane.workload.models} - {present}
    lane.model.write_bytes(other[: random.randrange(len(other))])
    time.sleep(2)
    lane.model.write_bytes(other)
    time.sleep(2)
    lane.replace_the_dead(expected=False)


def add_partition(lane, random):
    topic = lane.topics.transactions
    count = len(ask(lane, lambda admin: admin.describe_topics([topic]))[0]["partitions"])

    def grow(admin):
        admin.create_partitions({topic: count + 1}, raise_errors=False)
        return len(admin.describe_topics([topic])[0]["partitions"]) > count

    ask(lane, grow)


def refuse_alerts(lane, random):
    _refuse_writes(lane, lane.topics.alerts)


def refuse_dead_letters(lane, random):
    _refuse_writes(lane, lane.topics.dead_letters)


def _refuse_writes(lane, topic):
    """Until a scorer has met the refusal and stopped."""
    before = lane.said().count(refusal := "error: cannot write to topic")

    def refused():
        lane.replace_the_dead(expected=True)
        return lane.said().count(refusal) > before

    ask(lane, lambda admin: lane.topics.limit_size(admin, topic, 80))
    try:
        wait_for(refused, 180)
    finally:
        ask(lane, lambda admin: lane.topics.limit_size(admin, topic, 1_048_588))
    time.sleep(3)
    for scorer in lane.scorers:
        if refusal in lane.said(scorer):
            scorer.wait(90)  # On a busy machine, it can take long to exit after saying why.
    lane.replace_the_dead(expected=True)


def kill_leader(nodes, lane, random):
    _crash([nodes[_leader(lane, lane.topics.transactions, random)]], random)


def kill_group_coordinator(nodes, lane, random):
    _crash([nodes[_leader(lane, "__consumer_offsets", random)]], random)


def kill_transaction_coordinator(nodes, lane, random):
    _crash([nodes[_leader(lane, "__transaction_state", random)]], random)


def restart_broker(nodes, lane, random):
    node = random.choice(list(nodes.values()))
    node.stop()
    node.start()


def kill_all_brokers(nodes, lane, random):
    _crash(list(nodes.values()), random)


def kill_only_broker(node, lanes, random):
    """Kill it while transactions are open, but not while it is completing one.

    Kafka writes a transaction's markers after it has answered the commit. A cluster of one node
    that is killed between the two can leave that transaction open, whatever the client does. So
    the scorers are frozen, wherever they are, until the broker has written what it owes.
    """
    scorers = [scorer for lane in lanes for scorer in lane.scorers]
    for scorer in scorers:
        scorer.send_signal(signal.SIGSTOP)
    time.sleep(2)
    node.kill()
    for scorer in scorers:
        scorer.send_signal(signal.SIGCONT)
    _crash([node], random)


def _crash(victims, random):
    for node in victims:
        node.kill()
    time.sleep(random.uniform(1, 12))
    start_together(victims)


def _leader(lane, topic, random):
    def leaders(admin):
        (found,) = admin.describe_topics([topic])
        return sorted(each["leader_id"] for each in found["partitions"] if each["leader_id"] > 0)

    return random.choice(ask(lane, leaders))


def ask(lane, call):
    """The first true answer of an admin call, through whatever outage is under way."""

    def attempt():
        try:
            with lane.topics.admin() as admin:
                return call(admin)
        except Exception:
            return None

    return wait_for(attempt, 180)


SCORER_FAULTS = {
    kill_scorer: 6,
    freeze_scorer: 2,
    join_and_leave: 4,
    swap_model: 2,
    add_partition: 1,
    refuse_alerts: 1,
    refuse_dead_letters: 1,
}
"""With how often each comes in a round."""

BROKER_FAULTS = [
    kill_leader,
    kill_group_coordinator,
    kill_transaction_coordinator,
    restart_broker,
    kill_all_brokers,
]
