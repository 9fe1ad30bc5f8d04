"""Notices that the feed no longer matches the model.

Each kind of mismatch is one `FeedCheck` in `FeedMonitor`. The monitor logs what the checks find,
and the same findings go into the statistics, the metrics and the exit status of a batch run.
"""

import logging
from collections import Counter, deque
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple, Protocol, get_args

import numpy as np

from fraudstream.batch.batch import Batch, is_missing
from fraudstream.batch.card_numbers import mask_cards
from fraudstream.batch.faults import Cause, Fault
from fraudstream.errors import FraudstreamError
from fraudstream.features.inputs import Inputs
from fraudstream.features.spec import DAY, HOUR, HistorySpec
from fraudstream.kafka.interface import MessageBatch
from fraudstream.model.card import ModelCard
from fraudstream.monitoring.drift import DriftSample
from fraudstream.pipeline.decisions import decide
from fraudstream.pipeline.display import shown_number
from fraudstream_consumer.processing import MessageResult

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

BLOCK_ROWS = 1000
"""The checks against the model's reference decide once for each block of this many transactions."""
USUAL_SHARE = 0.5
NEARLY_ALL = 0.95
ALERT_RATE_FACTOR = 10
LEAST_ALERT_RATE = 0.05
"""A lower alert rate is never a problem, however few alerts the model expects."""
ALERT_RATE_BLOCKS = 5
SAMPLE_ROWS = 200
FAR_MOVED = 1.0
"""The population stability index from which a field is named as the likely cause of the alerts."""

ABSENT_FIELD = "absent-field"
UNKNOWN_ENTITY = "unknown-entity"
"""These two checks run once for each field, and are named like `absent-field:merchant`."""
ALERT_RATE = "alert-rate"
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
        self._model_checks: dict[str, FeedCheck] = {}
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
            checks = self._checks | self._model_checks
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


def reference_checks(card: ModelCard) -> dict[str, FeedCheck]:
    """The checks that compare the scored transactions with what the model saw in training."""
    pauses = usual_pauses(card)
    # The card records how often an entity was missing only if the entity is a column too.
    missing_shares = dict.fromkeys(pauses.keys() - card.roles.entities[:1], 0.0) | {
        column.name: column.missing_share for column in card.fields.columns if column.optional
    }
    checks: dict[str, FeedCheck] = {
        f"{ABSENT_FIELD}:{name}": AbsentField(name, share)
        for name, share in sorted(missing_shares.items())
        if share < USUAL_SHARE
    }
    for name, pause in pauses.items():
        assert card.history is not None
        checks[f"{UNKNOWN_ENTITY}:{name}"] = UnknownEntity(name, pause, card.history.longest)
    validation = card.metrics.get("validation", {})
    if transactions := validation.get("transactions"):
        checks[ALERT_RATE] = AlertRate(card, (validation.get("alerts") or 0) / transactions)
    return checks


class BlockShare:
    """Counts transactions of some kind, and gives their share of each complete block."""

    def __init__(self) -> None:
        self.rows = self._found = 0
        self.latest = 0.0
        """The share in the latest complete block."""

    def add(self, found: int | np.intp, rows: int) -> bool:
        """Returns whether this completed a block."""
        self.rows, self._found = self.rows + rows, self._found + int(found)
        if self.rows < BLOCK_ROWS:
            return False
        self.latest = self._found / self.rows
        self.rows = self._found = 0
        return True


class AbsentField:
    """Reports a field that was usually filled in training, and is filled half as often or less."""

    def __init__(self, name: str, missing_share: float) -> None:
        self._name = name
        self._limit = (1 + missing_share) / 2
        self._missing = BlockShare()

    def check(self, batch: MessageBatch, result: MessageResult, now: float) -> str | None:
        if rows := result.transactions:
            self._missing.add(np.count_nonzero(is_missing(rows.field(self._name))), len(rows))
        if self._missing.latest < self._limit:
            return None
        return (
            f"the field {self._name} is missing in {self._missing.latest:.0%} of the latest "
            "transactions, but was usually filled in training: if the producer sends it under "
            "another name, rename it there or with --mapping"
        )


def usual_pauses(card: ModelCard) -> Mapping[str, float]:
    """The median seconds since each entity's last transaction, for those that usually come back."""
    history = card.history
    if not isinstance(history, HistorySpec):
        return history.usual_pauses if history else {}
    # Model format 1 does not record them, but it always has an input that says nearly the same.
    names = {entity: f"{entity} days since known genuine" for entity in history.entities}
    names[history.entities[0]] = f"{history.entities[0]} days since last"
    days = {entity: card.reference.inputs[name].median for entity, name in names.items()}
    never = np.float32(history.longest / DAY)
    return {entity: median * DAY for entity, median in days.items() if median < never}


class UnknownEntity:
    """Reports an entity whose values are nearly all new, as when each payment has its own token.

    An empty history knows nobody. So the check begins only after twice the event time within which
    half of the entities came back in training.
    """

    def __init__(self, name: str, usual_pause: float, longest_window: float) -> None:
        from fraudstream.features.plan import pause_of  # Only models with history need its imports.

        self._name, self._pause = name, pause_of(name, longest_window)
        self._warm_up = max(2 * usual_pause, HOUR)
        self._run: str | None = None
        self._latest_time = self._seconds_seen = 0.0
        self._unknown = BlockShare()

    def check(self, batch: MessageBatch, result: MessageResult, now: float) -> str | None:
        if (rows := result.transactions) and (windows := result.windows) and self._is_warm(rows):
            unknown = np.isnan(windows.values[windows.places[self._pause]])
            unknown[unknown] = ~is_missing(rows.field(self._name)[unknown])
            self._unknown.add(np.count_nonzero(unknown), len(rows))
        if self._unknown.latest < NEARLY_ALL:
            return None
        return (
            f"the {self._name} of {self._unknown.latest:.0%} of the latest transactions is not in "
            f"the history, but was usually found in training: check that one {self._name} always "
            "has the same value"
        )

    def _is_warm(self, rows: Batch) -> bool:
        """Whether the history was old enough before these rows. Each run has its own history."""
        assert rows.times is not None
        (run,) = replace(rows, run_column=rows.run_column[-1:]).runs  # Decodes only one value.
        time = float(rows.times[-1])
        step = time - self._latest_time
        if run != self._run or abs(step) >= self._pause.window:
            self._run, self._latest_time, self._seconds_seen = run, time, 0.0
            self._unknown = BlockShare()
            return False
        was_warm = self._seconds_seen >= self._warm_up
        if step > 0:
            # A pause in the feed adds nothing to the history, so one step counts only in part.
            self._latest_time = time
            self._seconds_seen += min(step, self._warm_up / 4)
        return was_warm


class AlertRate:
    """Reports when the model alerts many times as often as it did on the validation rows.

    A burst of real fraud is short, so the rate must last for several blocks, unless most
    transactions alert.
    """

    def __init__(self, card: ModelCard, expected: float) -> None:
        self._card, self._expected = card, expected
        self._limit = max(ALERT_RATE_FACTOR * expected, LEAST_ALERT_RATE)
        self._alerts = BlockShare()
        self._high_blocks = 0
        self._sample: list[Inputs] = []
        self._problem: str | None = None

    def check(self, batch: MessageBatch, result: MessageResult, now: float) -> str | None:
        if not (rows := result.transactions):
            return self._problem
        card = self._card
        amounts = None if card.review_cost is None else rows.amounts
        alerts = decide(result.scores, amounts, card.threshold, card.review_cost).alerts
        if self._alerts.rows + len(rows) > BLOCK_ROWS - SAMPLE_ROWS:
            self._sample.append(result.inputs[-SAMPLE_ROWS:].copy())
        if self._alerts.add(np.count_nonzero(alerts) - result.held_back, len(rows)):
            rate = self._alerts.latest
            self._high_blocks = self._high_blocks + 1 if rate >= self._limit else 0
            needed = 1 if rate >= USUAL_SHARE or self._problem else ALERT_RATE_BLOCKS
            self._problem = self._describe(rate) if self._high_blocks >= needed else None
            self._sample = []
        return self._problem

    def _describe(self, rate: float) -> str:
        found = (
            f"{rate:.1%} of the latest transactions alert, but the model expects "
            f"{self._expected:.2%}"
        )
        card, sample = self._card, np.concatenate(self._sample)
        moved = DriftSample.of(card, sample, np.empty(0)).inputs
        numbers = [column.name for column in card.features.columns if column.kind == "number"]
        far = {name: index for name in numbers if (index := moved[name].index()) >= FAR_MOVED}
        if not far:
            return f"{found}: look at the alerts' reasons for an attack or a changed field"
        name = card.roles.amount if card.roles.amount in far else max(far, key=far.__getitem__)
        assert name is not None
        live = shown_number(float(np.median(sample[:, card.inputs.index(name)])))
        usual = shown_number(card.reference.inputs[name].median)
        return (
            f"{found}: check the unit of the field {name}, whose median is {live:,.6g} now and was "
            f"{usual:,.6g} in training"
        )


def batch_run_problem(
    problems: Mapping[str, str], scored: int, refusals: Counter[str], *, divert_mismatched: bool
) -> str | None:
    """Why a batch run has failed: it refused too much, or a rule lacks its field."""
    allowed = MISMATCH_CAUSES if divert_mismatched else frozenset()
    counted = Counter({cause: count for cause, count in refusals.items() if cause not in allowed})
    refused = too_many_refusals(counted, scored + refusals.total()) or problems.get(REFUSED)
    return refused or problems.get(RULE_FIELD)
