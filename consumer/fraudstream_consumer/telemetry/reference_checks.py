"""The feed checks that compare the scored transactions with what the model saw in training."""

from collections.abc import Mapping

import numpy as np

from fraudstream.batch.batch import Batch, is_missing
from fraudstream.features.inputs import Inputs
from fraudstream.features.spec import DAY, HOUR, HistorySpec
from fraudstream.kafka.interface import MessageBatch
from fraudstream.model.card import ModelCard
from fraudstream.monitoring.drift import DriftSample
from fraudstream.pipeline.decisions import decide
from fraudstream.pipeline.display import shown_number
from fraudstream_consumer.processing import MessageResult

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


def reference_checks(card: ModelCard) -> dict[str, "AbsentField | UnknownEntity | AlertRate"]:
    """The checks that compare the scored transactions with what the model saw in training."""
    pauses = usual_pauses(card)
    # The card records how often an entity was missing only if the entity is a column too.
    missing_shares = dict.fromkeys(pauses.keys() - card.roles.entities[:1], 0.0) | {
        column.name: column.missing_share for column in card.fields.columns if column.optional
    }
    checks: dict[str, AbsentField | UnknownEntity | AlertRate] = {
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
        (run,) = rows.runs_at(np.array([len(rows) - 1]))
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
