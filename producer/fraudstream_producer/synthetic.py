"""A seeded synthetic feed with the columns and the rough shape of the ULB file.

It holds no real row. It shows the pipeline at work, and says nothing of a model's quality.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

from fraudstream.batch.arrays import from_numpy
from fraudstream.batch.roles import ULB_COLUMNS
from fraudstream.tables import Source
from fraudstream.tables.writing import table_writer

FRAUD_RATE = 0.0017
MEAN_GAP_SECONDS = 0.6
ROWS_AT_ONCE = 16_384
TAIL_DEGREES = 6
QUARTILE_RANGE_OF_NOISE = 1.435

# In the first 80% of the real file: the genuine rows' median and interquartile range, and the
# frauds' median.
SHAPE = (
    (-0.03, 2.19, -2.76),  # V1
    (0.07, 1.38, 2.81),  # V2
    (0.37, 1.72, -5.07),  # V3
    (0.04, 1.66, 4.27),  # V4
    (-0.12, 1.28, -1.95),  # V5
    (-0.24, 1.16, -1.34),  # V6
    (0.01, 1.10, -3.50),  # V7
    (0.03, 0.53, 0.67),  # V8
    (-0.07, 1.27, -2.32),  # V9
    (-0.09, 0.98, -4.98),  # V10
    (0.03, 1.52, 3.78),  # V11
    (0.12, 1.06, -5.95),  # V12
    (-0.00, 1.34, 0.04),  # V13
    (0.07, 0.89, -6.78),  # V14
    (0.12, 1.27, -0.06),  # V15
    (0.06, 1.01, -4.18),  # V16
    (-0.04, 0.87, -6.25),  # V17
    (-0.02, 0.99, -2.22),  # V18
    (-0.01, 0.95, 0.73),  # V19
    (-0.05, 0.35, 0.27),  # V20
    (-0.04, 0.39, 0.65),  # V21
    (-0.01, 1.00, 0.08),  # V22
    (-0.02, 0.29, -0.08),  # V23
    (0.05, 0.78, -0.03),  # V24
    (0.08, 0.65, 0.11),  # V25
    (-0.06, 0.58, -0.01),  # V26
    (0.00, 0.16, 0.42),  # V27
    (0.02, 0.13, 0.14),  # V28
)


def synthetic_rows(rows: int, seed: int = 0, fraud_rate: float = FRAUD_RATE) -> Iterator[pa.Table]:
    """A fraud is a genuine row moved a random distance towards the median fraud."""
    random = np.random.default_rng(seed)
    centre, spread, fraud_centre = np.array(SHAPE).T[:, :, None]
    clock = 0.0
    for start in range(0, rows, ROWS_AT_ONCE):
        count = min(ROWS_AT_ONCE, rows - start)
        times = clock + random.exponential(MEAN_GAP_SECONDS, count).cumsum()
        clock = times[-1]
        frauds = random.random(count) < fraud_rate
        severity = frauds * random.gamma(3, 0.4, count)
        noise = random.standard_t(TAIL_DEGREES, (len(SHAPE), count)) / QUARTILE_RANGE_OF_NOISE
        values = centre + spread * noise + severity * (fraud_centre - centre)
        amounts = random.lognormal(3.1, 1.6, count).clip(max=25_000).round(2)
        columns = [times.round(), *values, amounts, frauds.astype(np.int64)]
        yield pa.Table.from_arrays(list(map(from_numpy, columns)), ULB_COLUMNS)


def write_synthetic(path: Path, rows: int, seed: int = 0, fraud_rate: float = FRAUD_RATE) -> None:
    """CSV, gzipped CSV or Parquet, by the suffix of `path`."""
    with table_writer(path) as write:
        for part in synthetic_rows(rows, seed, fraud_rate):
            write(part)


@contextmanager
def synthetic_source(rows: int) -> Iterator[Source]:
    """A temporary file of synthetic rows, which is deleted when the block ends."""
    with tempfile.TemporaryDirectory(prefix="fraudstream-synthetic-") as folder:
        write_synthetic(path := Path(folder, "synthetic.parquet"), rows)
        yield Source(path)
