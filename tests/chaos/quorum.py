"""Three Kafka nodes on loopback, with every topic on all three.

The default replication factor stays at 1, so the replicas of our topics are our own choice.
"""

from contextlib import ExitStack, contextmanager

from fraudstream_console.broker import Node
from fraudstream_console.broker.local import ONE_NODE, listeners, new_cluster_id
from fraudstream_console.broker.ports import LOOPBACK, free_port
from fraudstream_console.broker.tether import tethered_directory

REPLICATED = {
    "min.insync.replicas": "2",
    "offsets.topic.replication.factor": "3",
    "transaction.state.log.replication.factor": "3",
    "transaction.state.log.min.isr": "2",
    "transaction.state.log.num.partitions": "3",
}


@contextmanager
def three_nodes():
    """Yields the nodes by their ids."""
    ports = []
    while len(ports) < 6:
        if (port := free_port()) not in ports:
            ports.append(port)
    pairs = dict(enumerate(zip(ports[:3], ports[3:], strict=True), start=1))
    voters = ",".join(f"{number}@{LOOPBACK}:{pair[1]}" for number, pair in pairs.items())
    format_options = ["--cluster-id", new_cluster_id()]
    nodes = {}
    with ExitStack() as stack:
        for number, pair in pairs.items():
            properties = ONE_NODE | REPLICATED | listeners(*pair)
            properties |= {"node.id": str(number), "controller.quorum.voters": voters}
            home = stack.enter_context(tethered_directory())
            nodes[number] = Node(home, pair[0], properties, format_options)
            stack.callback(nodes[number].kill)
        start_together(nodes.values())
        yield nodes


def start_together(nodes):
    for node in nodes:
        node.launch()
    for node in nodes:
        node.wait_until_ready()
