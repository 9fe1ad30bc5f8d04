"""Notices that the feed no longer matches the model.

Each kind of mismatch is one `FeedCheck` in `FeedMonitor`. The monitor logs what the checks find,
and the same findings go into the statistics, the metrics and the exit status of a batch run.
"""

import logging
from collections import Counter, deque
from collections.abc import Collection, Mapping
from typing import NamedTuple, Protocol, get_args

from fraudstream.batch.card_numbers import mask_cards
from fraudstream.batch.faults import Cause, Fault
from fraudstream.errors import FraudstreamError
from fraudstream.kafka.interface import MessageBatch
from fraudstream.model.card import ModelCard
from fraudstream_consumer.processing import MessageResult
from fraudstream_consumer.telemetry.reference_checks import BLOCK_ROWS, reference_checks

log = logging.getLogger(__name__)

MISMATCH_LIMIT = 1000
MISMATCH_CAUSES = frozenset(["missing-field", "unknown-schema"])
ALL_MISSING = Fault("missing-field", "missing: all the optional ones that are usually there")

HIGH_SHARE = 0.25
MIN_REFUSALS = 20
"""Fewer refusals than this are never a problem, whatever their share."""
MIN_MATCHES = 20
"""The checks of rules need this many transactions that show the problem."""
WINDOW_MESSAGES = 10_000
WINDOW_SECONDS = 300
MIN_WINDOW_MESSAGES = 100
"""On a quiet feed, the window keeps this many messages however old they are."""
LOG_SECONDS = 60
"""A problem that lasts is logged again after this time."""

RULE_SHARE = "rule-share"
RULE_FIELD = "rule-field"
REFUSED = "refused"
ALL_FILTERED = "all-filtered"
DIVERTED = "diverted"
"""The name of the check for the refusals that the user allowed with `--divert-mismatched`."""


class WrongFeed(FraudstreamError):
    """Many messages in a row are well-formed, but lack the model's columns."""


class FeedCheck(Protocol):
    def check(self, batch: MessageBatch, result: MessageResult, now: float) -> str | None:
        """Take in a batch that has messages, and describe the problem if there is one now.

        Raising `FraudstreamError` stops the scorer before it commits the batch.
        """


class FeedMonitor:
    def __init__(self, topic: str, *, divert_mismatched: bool = False) -> None:
        self._topic = topic
        causes = set(get_args(Cause))
        self._checks: dict[str, FeedCheck]
        if divert_mismatched:
            self._checks = {
                REFUSED: RefusalShare(causes - MISMATCH_CAUSES),
                DIVERTED: RefusalShare(MISMATCH_CAUSES),
            }
        else:
            self._checks = {"wrong-columns": WrongColumns(), REFUSED: RefusalShare(causes)}
        self._checks[ALL_FILTERED] = AllFiltered()
        self._checks |= {RULE_SHARE: RuleShare(), RULE_FIELD: AbsentRuleField()}
        self._model_version: str | None = None
        self._model_checks: Mapping[str, FeedCheck] = {}
        self._logged_at: dict[str, float] = {}
        self.problems: Mapping[str, str] = {}
        """What is wrong now, by the name of the check. Other threads may read it."""

    def observe(
        self, batch: MessageBatch, result: MessageResult, now: float, card: ModelCard | None = None
    ) -> None:
        """`now` is a monotonic time in seconds. `card` is that of the model that scored."""
        if card and card.version != self._model_version:
            self._model_version, self._model_checks = card.version, reference_checks(card)
        if batch.values:
            checks = {**self._checks, **self._model_checks}
            found = {name: each.check(batch, result, now) for name, each in checks.items()}
            self.problems = {name: problem for name, problem in found.items() if problem}
            self._log(now)
        elif batch.positions == {}:  # Other scorers have all the partitions now.
            self.problems = {}

    def _log(self, now: float) -> None:
        """Log each check at most once in `LOG_SECONDS`, even if its problem comes and goes."""
        for name in {**self._logged_at, **self.problems}:
            logged_at = self._logged_at.get(name)
            if logged_at is not None and now - logged_at < LOG_SECONDS:
                continue
            if name in self.problems:
                self._logged_at[name] = now
                log.error("on topic %s, %s", self._topic, self.problems[name])
            elif logged_at is not None:
                del self._logged_at[name]
                log.info("topic %s passes the feed check '%s' again", self._topic, name)


class WrongColumns:
    """Stops a scorer that has the wrong model or topic before it dead-letters the whole feed.

    It counts the messages that lack a column since the last one that was scored.
    Messages that cannot be parsed, and those that a mapping filters out, are not counted.
    """

    def __init__(self) -> None:
        self._in_a_row = 0

    def check(self, batch: MessageBatch, result: MessageResult, now: float) -> None:
        last = -1
        faults = dict.fromkeys(result.mismatches, ALL_MISSING) | result.faults
        for index in sorted([*faults, *result.filtered]):
            if index != last + 1:
                self._in_a_row = 0
            last = index
            if (fault := faults.get(index)) is None:
                continue
            self._in_a_row += fault.cause in MISMATCH_CAUSES
            if self._in_a_row >= MISMATCH_LIMIT:
                raise WrongFeed(
                    f"{MISMATCH_LIMIT:,} messages in a row, up to {batch.record(index).place}, "
                    f"lack the model's columns ({fault.detail}): check --model and --topic"
                )
        if last != len(batch.values) - 1:
            self._in_a_row = 0


class AllFiltered:
    """Reports a mapping whose filter has never let a message pass, as with a misspelled path."""

    def __init__(self) -> None:
        self._messages = self._filtered = 0

    def check(self, batch: MessageBatch, result: MessageResult, now: float) -> str | None:
        self._messages += len(batch.values)
        self._filtered += len(result.filtered)
        if self._filtered < max(self._messages, MISMATCH_LIMIT):
            return None
        return (
            f"none of the {self._filtered:,} messages so far passes the mapping's where: "
            "check the condition, --mapping and --topic"
        )


class BatchCounts(NamedTuple):
    at: float
    messages: int
    counts: Counter[str]


class RecentCounts:
    """Counts, by name, something that happened to the latest messages."""

    def __init__(self) -> None:
        self._window: deque[BatchCounts] = deque()
        self.messages = 0
        self.counts: Counter[str] = Counter()

    def add(self, messages: int, counts: Counter[str], now: float) -> None:
        if messages:
            self._window.append(BatchCounts(now, messages, counts))
        self.messages += messages
        self.counts.update(counts)
        while self._window and self._can_drop(self._window[0], now):
            oldest = self._window.popleft()
            self.messages -= oldest.messages
            self.counts.subtract(oldest.counts)

    def _can_drop(self, oldest: BatchCounts, now: float) -> bool:
        expired = now - oldest.at > WINDOW_SECONDS
        needed = MIN_WINDOW_MESSAGES if expired else WINDOW_MESSAGES
        return self.messages - oldest.messages >= needed


class RefusalShare:
    """Reports when a high share of the latest messages was refused for one of `causes`."""

    def __init__(self, causes: Collection[str]) -> None:
        self._causes = causes
        self._recent = RecentCounts()

    def check(self, batch: MessageBatch, result: MessageResult, now: float) -> str | None:
        causes = (fault.cause for fault in result.faults.values())
        refusals: Counter[str] = Counter(cause for cause in causes if cause in self._causes)
        # Other events would otherwise hide the refusal of every transaction among them.
        self._recent.add(len(batch.values) - len(result.filtered), refusals, now)
        return too_many_refusals(self._recent.counts, self._recent.messages)


class RuleShare:
    """Reports the rules that match more of the latest transactions than their `max_share`."""

    def __init__(self) -> None:
        self._version = ""
        self._limits: dict[str, float] = {}
        self._recent = RecentCounts()

    def check(self, batch: MessageBatch, result: MessageResult, now: float) -> str | None:
        if (found := result.rules) is not None:
            if found.rules.version != self._version:  # Older transactions would hide a new rule.
                self._version, self._recent = found.rules.version, RecentCounts()
                self._limits = {r.name: r.max_share for r in found.rules.rules if not r.dry_run}
            matches = {c.rule.name: c.matches for c in found.counts if not c.rule.dry_run}
            self._recent.add(result.scored, Counter(matches), now)
        rows = self._recent.messages
        shares = [
            f"{name} ({count / rows:.0%})"
            for name, count in self._recent.counts.items()
            if count >= MIN_MATCHES and count > self._limits[name] * rows
        ]
        if not shares:
            return None
        return (
            f"these rules match much of the last {rows:,} transactions: {', '.join(shares)}; "
            "look for an attack, or correct the rule, or raise its max_share"
        )


class AbsentRuleField:
    """Reports a field that rules read and that has no value, as when its name is misspelled."""

    def __init__(self) -> None:
        self._in_a_row: dict[str, int] = {}
        self._seen: set[str] = set()
        self._problem: str | None = None

    def check(self, batch: MessageBatch, result: MessageResult, now: float) -> str | None:
        if (found := result.rules) is None:
            return self._problem
        rules, before, self._in_a_row, self._problem = found.rules, self._in_a_row, {}, None
        for name in rules.expected_fields:
            if found.missing[name] < result.scored:
                self._seen.add(name)
                continue
            count = self._in_a_row[name] = before.get(name, 0) + result.scored
            if count >= (BLOCK_ROWS if name in self._seen else MIN_MATCHES) and not self._problem:
                rule = rules.rules[rules.readers_of(name)[0]].name
                self._problem = (
                    f"the rule {rule} reads the field {mask_cards(name)}, and none of the last "
                    f"{count:,} transactions has a value there that it can read: correct the "
                    "name, or put it in the optional_fields of the rules file"
                )
        return self._problem


def too_many_refusals(refusals: Counter[str], messages: int) -> str | None:
    """Describe the refusals, which are counted by cause, if they are a high share of `messages`."""
    refused = refusals.total()
    if refused < max(MIN_REFUSALS, HIGH_SHARE * messages):
        return None
    ((cause, _),) = refusals.most_common(1)
    return (
        f"{refused:,} of the last {messages:,} messages were refused, most often as {cause}: "
        "run fraudstream dead-letters list to see why, then fix the producer or the model"
    )


def batch_run_problem(
    problems: Mapping[str, str], scored: int, refusals: Counter[str], *, divert_mismatched: bool
) -> str | None:
    """Why a batch run has failed: it refused too much, or a rule lacks its field."""
    allowed = MISMATCH_CAUSES if divert_mismatched else frozenset()
    counted = Counter({cause: count for cause, count in refusals.items() if cause not in allowed})
    refused = too_many_refusals(counted, scored + refusals.total()) or problems.get(REFUSED)
    return refused or problems.get(RULE_FIELD)
