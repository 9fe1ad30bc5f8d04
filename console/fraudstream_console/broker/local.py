"""A cluster of one node, broker and controller, on loopback."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from fraudstream.errors import FraudstreamError
from fraudstream_console.broker.node import Node
from fraudstream_console.broker.ports import LOOPBACK, free_port
from fraudstream_console.broker.tether import tethered_directory

# Only what one node needs, and what makes it start sooner. Whatever bears on a guarantee
# (timeouts, the sweep for open transactions, message size) keeps Kafka's default.
ONE_NODE = {
    "node.id": "1",
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.state.log.num.partitions": "1",
    "share.coordinator.state.topic.replication.factor": "1",
    "share.coordinator.state.topic.min.isr": "1",
    "group.initial.rebalance.delay.ms": "0",
    "log.cleaner.dedupe.buffer.size": str(8 << 20),
}


@contextmanager
def local_broker(
    port: int | None = None, directory: Path | None = None, properties: Mapping[str, str] = {}
) -> Iterator[Node]:
    """Run Apache Kafka while the block runs; it serves clients by the time the block begins.

    Without a `port` it takes a free one. Without a `directory` its data is removed afterwards.
    `properties` override the broker's settings.
    """
    port = port or free_port()
    settings = {**ONE_NODE, **listeners(port, free_port(port)), **properties}
    with locked(directory) if directory else tethered_directory() as home:
        node = Node(home, port, settings, ["--cluster-id", new_cluster_id()])
        try:
            node.start()
            yield node
        finally:
            if directory:
                node.stop()
            else:
                node.kill()


def new_cluster_id() -> str:
    """Sixteen bytes in base64, without the dash that Kafka's tools would take for an option."""
    return f"{secrets.token_hex(10)}AA"


def listeners(port: int, controller_port: int) -> dict[str, str]:
    client, controller = f"{LOOPBACK}:{port}", f"{LOOPBACK}:{controller_port}"
    return {
        "listeners": f"PLAINTEXT://{client},CONTROLLER://{controller}",
        # A static quorum is not written into the data, so the next start may use other ports.
        "controller.quorum.voters": f"1@{controller}",
    }


@contextmanager
def locked(directory: Path) -> Iterator[Path]:
    """Keep other brokers out of `directory`."""
    if "," in str(directory.absolute()):
        raise FraudstreamError(
            f"Kafka cannot keep data in {directory.absolute()}: choose a --dir without a comma"
        )
    directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(directory / "kafka.lock")
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        raise FraudstreamError(
            f"{directory} is in use by another broker: stop that one, or choose another --dir"
        ) from None
    with held:
        yield directory.absolute()
