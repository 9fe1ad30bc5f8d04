"""What the demo streams, and the model, the history and the rules that score it."""

import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from fraudstream.batch.arrays import to_numpy
from fraudstream.model.scoring import OnnxModel
from fraudstream.pipeline.pipeline import Pipeline
from fraudstream.pipeline.tables import score_table
from fraudstream.tables import Source
from fraudstream.tables.writing import table_writer
from fraudstream_producer.synthetic import synthetic_source
from fraudstream_producer.synthetic_cards import synthetic_card_rows

MODEL = Path(__file__).with_name("synthetic-cards.onnx")
RULES = Path(__file__).with_name("rules.toml")
CARD_ROWS = 80_000
"""`make demo-model` trains `MODEL` on a feed of this size."""
ULB_ROWS_PER_SECOND = 5000


@dataclass(frozen=True)
class Scenario:
    model: OnnxModel
    source: Source
    history: Source | None = None
    rules: Path | None = None


@contextmanager
def open_scenario(
    source: Source | None, model_file: Path | None, seconds: float
) -> Iterator[Scenario]:
    """Without a `source`, the feed is synthetic. Its files are deleted when the block ends."""
    if source is not None:
        yield Scenario(OnnxModel.load(model_file), source)
    elif model_file is not None:
        model = OnnxModel.load(model_file)
        with synthetic_source(math.ceil(seconds * ULB_ROWS_PER_SECOND)) as synthetic:
            yield Scenario(model, synthetic)
    else:
        with tempfile.TemporaryDirectory(prefix="fraudstream-synthetic-") as folder:
            yield card_scenario(Path(folder))


def card_scenario(folder: Path) -> Scenario:
    """The rows that the model learnt from are the history, and the later ones are streamed."""
    model, feed = OnnxModel.load(MODEL), synthetic_card_rows(CARD_ROWS)
    last_time = model.card.training.last_time
    assert last_time is not None
    learnt = int((to_numpy(feed["paid_at"].cast(pa.int64())) <= last_time).sum())
    history, live = folder / "synthetic-history.parquet", folder / "synthetic.parquet"
    for path, rows in ((history, feed.slice(0, learnt)), (live, feed.slice(learnt))):
        with table_writer(path) as write:
            write(rows)
    _compile_windows(model, Source(live), Source(history))
    return Scenario(model, Source(live), Source(history), RULES)


def _compile_windows(model: OnnxModel, live: Source, history: Source) -> None:
    """The first run compiles the window functions. Those seconds must not count as latency."""
    with score_table(Pipeline(model), live, history=history) as (_, results):
        next(results)
