"""Decides where a reader starts, and logs what a consumer group leaves out."""

import logging

from fraudstream.kafka.interface import Offsets, StartOffsets
from fraudstream.kafka.kafka_python.cluster import Cluster, Start

log = logging.getLogger(__name__)


def start_offsets(
    cluster: Cluster,
    topic: str,
    group: str | None,
    start: Start,
    *,
    skip_deleted: bool = False,
    quiet: bool = False,
) -> StartOffsets:
    """`start` applies only to a group that has never committed, so that no other misses messages.

    With `skip_deleted`, an offset that the topic no longer holds moves to the earliest one.
    """
    identity = cluster.identity(topic)
    commits = {} if group is None else cluster.commits(topic, group)
    committed = identity.own_offsets(commits)
    earliest = cluster.offsets(topic, "earliest")
    fresh = earliest if commits or start == "earliest" else cluster.offsets(topic, start)
    ends = cluster.offsets(topic, "latest", settled=False) if skip_deleted else {}
    moved = {
        (partition, offset): fresh[partition]
        for partition, offset in committed.items()
        if partition in ends and not fresh[partition] <= offset <= ends[partition]
    }
    offsets = StartOffsets(fresh, moved, identity, new_group=not committed)
    if group is not None and not quiet:
        _log_skipped(topic, group, start, offsets, committed, earliest)
    return offsets


def _log_skipped(
    topic: str,
    group: str,
    start: Start,
    offsets: StartOffsets,
    committed: Offsets,
    earliest: Offsets,
) -> None:
    """Count the messages that the group will never read.

    Kafka drops the offsets of a group that is idle for long, and those of a deleted topic. Such a
    group looks exactly like a new one, so the warnings speak of both.
    """
    if committed and start != "earliest":
        log.info("group %s goes on from its offsets: --start applies only to a new group", group)
    without_offset = earliest.keys() - committed.keys()
    if skipped := sum(offsets.fresh.get(p, 0) - earliest[p] for p in without_offset):
        log.warning(
            "--start skips %s messages on topic %s, because group %s has no offsets there: it is "
            "new, or Kafka has dropped them",
            *(f"{skipped:,}", topic, group),
        )
    if deleted := sum(earliest[partition] for partition in without_offset):
        log.warning(
            "topic %s has already deleted its first %s messages, and group %s has no offsets for "
            "them: if the group is not new, Kafka has dropped its offsets, and it may have missed "
            "some of those messages",
            *(topic, f"{deleted:,}", group),
        )
    if gone := sum(max(0, to - offset) for (_, offset), to in offsets.moved.items()):
        log.warning("group %s skips %s deleted messages of topic %s", group, f"{gone:,}", topic)
