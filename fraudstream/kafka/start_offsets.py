"""Says in the log what a consumer group leaves out when it starts."""

import logging

from fraudstream.kafka.interface import StartOffsets
from fraudstream.kafka.kafka_python.cluster import Cluster, Start

log = logging.getLogger(__name__)


def start_offsets(
    cluster: Cluster, topic: str, group: str, start: Start, *, skip_deleted: bool
) -> StartOffsets:
    """Where `group` begins. Messages that it will never read are counted in a warning.

    Kafka drops the offsets of a group that is idle for long, and those of a deleted topic. Such a
    group looks exactly like a new one, so the warnings speak of both.
    """
    committed = cluster.committed(topic, group)
    earliest = cluster.offsets(topic, "earliest")
    placement = cluster.placement(topic, group, start, skip_deleted=skip_deleted)
    if committed and start != "earliest":
        log.info("group %s goes on from its offsets: --start places only a new one", group)
    without_offset = earliest.keys() - committed.keys()
    if skipped := sum(placement.fresh.get(p, 0) - earliest[p] for p in without_offset):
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
    if gone := sum(max(0, to - offset) for (_, offset), to in placement.moved.items()):
        log.warning("group %s skips %s deleted messages of topic %s", group, f"{gone:,}", topic)
    return placement
