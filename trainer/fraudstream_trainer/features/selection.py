"""Keeps the candidate features that help on the validation rows, so that scoring stays cheap."""

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Indexes
from fraudstream.features.inputs import Inputs
from fraudstream_trainer.learning.choice import first_as_good
from fraudstream_trainer.learning.trees import TreeSample

COUNTS = (32, 64)
MANY_ROWS = 5000
SETTINGS = {"learning_rate": 0.1}


def helpful_features(
    training: tuple[Inputs, NDArray[np.bool_]],
    validation: tuple[Inputs, NDArray[np.bool_]],
    fixed: int,
    may_keep_none: bool,
    seed: int,
) -> Indexes:
    """The places of the columns to keep. The first `fixed` ones are kept anyway, and not listed.

    Trees rank the candidates by gain. The fewest of them are kept that do as well as more would.
    """
    sample = TreeSample.of(*training, seed)
    trees = 200 if len(sample.labels) >= MANY_ROWS else 60
    gains = sample.boost(trees, SETTINGS).gains()[fixed:]
    ranking = fixed + np.argsort(-gains, kind="stable")[: np.count_nonzero(gains)]
    counts = sorted({min(count, len(ranking)) for count in (*[0] * may_keep_none, *COUNTS)})
    if len(counts) > 1:
        inputs, labels = validation
        logits = {}
        for count in counts:
            columns = np.concatenate([np.arange(fixed), np.sort(ranking[:count])])
            logits[count] = sample.only(columns).boost(trees, SETTINGS).logits(inputs[:, columns])
        counts = [first_as_good(logits, labels, errors=1)]
    return np.sort(ranking[: counts[0]])
