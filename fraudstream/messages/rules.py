"""The parts of a scorer's statistics that are about its rules."""

import msgspec

MAX_SAMPLE = 100
"""A report names at most this many of one rule's matches."""


class RuleInUse(msgspec.Struct, frozen=True):
    name: str
    action: str
    dry_run: bool
    condition: str
    """A short hash, which tells whether the condition has been edited."""


class RulesInUse(msgspec.Struct, frozen=True):
    version: str
    rules: tuple[RuleInUse, ...]
    refused: str | None = None
    """Why the current rules file is not in use, if it was refused."""


class Match(msgspec.Struct, frozen=True, array_like=True):
    """A transaction that a rule matched. Its outcome tells whether the rule was right."""

    run: str
    id_hash: int
    time: float | None


class RuleCounts(msgspec.Struct, omit_defaults=True):
    rule: RuleInUse
    matches: int = 0
    overridden: int = 0
    """The matches whose alert an `allow` rule stopped."""
    warming_up: int = 0
    """The transactions that the rule could not judge, because a window was not yet full."""
    sample: list[Match] = []

    def add(self, other: "RuleCounts") -> None:
        self.matches += other.matches
        self.overridden += other.overridden
        self.warming_up += other.warming_up
        self.sample += other.sample[: MAX_SAMPLE - len(self.sample)]
