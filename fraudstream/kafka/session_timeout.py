"""Finds a session timeout that the cluster accepts.

A cluster can demand a minimum (`group.min.session.timeout.ms`). Few users may read that setting,
so a group member asks for longer and longer timeouts until the cluster accepts one.
"""

from fraudstream.errors import FraudstreamError
from fraudstream.kafka.interface import SESSION_SECONDS

SESSION_TIMEOUTS = (SESSION_SECONDS, 15, 20, 30, 45, 60, 90, 120, 180, 300, 600, 1800)
"""Seconds. The last one is the longest that Kafka accepts by default."""


def longer_session_timeout(refused: int) -> int:
    """The number of seconds to ask for after the cluster has refused `refused` seconds.

    >>> longer_session_timeout(30)
    45
    """
    for seconds in SESSION_TIMEOUTS:
        if seconds > refused:
            return seconds
    raise FraudstreamError(
        "cannot join the consumer group: the cluster refused each of these session timeouts, "
        f"in seconds: {', '.join(map(str, SESSION_TIMEOUTS))}. Change the brokers' "
        "group.min.session.timeout.ms or group.max.session.timeout.ms to allow one of them"
    )
