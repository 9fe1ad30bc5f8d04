"""Failures that a user can act on."""


class FraudstreamError(Exception):
    """A failure whose message is one line: what was wrong, where, and what to do."""


class UsageError(FraudstreamError):
    """The options, as given, cannot work. The command line exits with 2."""
