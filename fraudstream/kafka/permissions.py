"""A broker's refusal for lack of a permission, in the same words for both clients."""

from fraudstream.errors import FraudstreamError


class NotPermitted(FraudstreamError):
    """The Kafka user lacks a permission."""


def not_permitted(action: str, answer: str) -> NotPermitted:
    return NotPermitted(
        f"not permitted to {action} ({answer}): "
        "grant this Kafka user what docs/guides/security.md lists for the command"
    )
