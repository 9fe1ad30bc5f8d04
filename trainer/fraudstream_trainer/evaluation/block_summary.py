"""What a reader needs beside a block's quality figures: dates, intervals, baselines, workload."""

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Floats
from fraudstream.model.card import BlockSummary
from fraudstream.monitoring.quality import daily_workload
from fraudstream_trainer.data.dataset import Dataset
from fraudstream_trainer.evaluation.metrics import Sweep, intervals
from fraudstream_trainer.evaluation.thresholds import cards_of, has_days


def summarise(
    block: Dataset, scores: Floats, alerts: NDArray[np.bool_], by_time: bool, seed: int
) -> BlockSummary:
    """`by_time` says that the block holds all rows of its period, and is not a random sample."""
    labels, times, amounts = block.labels, block.times, block.amounts
    has_both_classes = 0 < block.frauds < len(block)
    amount_alone = None
    if has_both_classes and amounts is not None:
        amount_alone = Sweep.of(labels, np.nan_to_num(amounts)).average_precision()
    workload = None
    if by_time and times is not None and has_days(block):
        workload = daily_workload(times, alerts, cards_of(block))
    return BlockSummary(
        first_time=None if times is None else float(times.min()),
        last_time=None if times is None else float(times.max()),
        intervals=intervals(Sweep.of(labels, scores), seed) if has_both_classes else {},
        average_precision_of_amount=amount_alone,
        alerts_per_day=workload.alerts if workload else None,
        cards_per_day=workload.cards if workload else None,
    )
