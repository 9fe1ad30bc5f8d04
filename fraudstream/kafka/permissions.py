"""A broker's refusal for lack of a permission, in the same words for both clients."""

from fraudstream.errors import FraudstreamError


def not_permitted(action: str, answer: str) -> FraudstreamError:
    return FraudstreamError(
        f"not permitted to {action} ({answer}): "
        "grant this Kafka user what docs/guides/security.md lists for the command"
    )
