"""The Fraud Detection Handbook's protocol: train on a week, wait a week, test on the next."""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import NDArray

from benchmarks.reproduce.table import with_table
from fraudstream.batch.roles import Roles
from fraudstream.features.spec import DAY
from fraudstream.model.scoring import OnnxModel
from fraudstream.tables import Source
from fraudstream_trainer.data.dataset import Dataset, read_dataset
from fraudstream_trainer.data.splits import split_dataset
from fraudstream_trainer.evaluation.metrics import Sweep
from fraudstream_trainer.models import DEFAULT_MODEL, MODELS

BOOK_FOLDS = ("2018-07-25", "2018-08-01", "2018-08-08", "2018-08-15")
"""The first days of the training weeks."""
EARLIER_FOLDS = ("2018-06-13", "2018-06-20", "2018-06-27", "2018-07-04", "2018-07-11", "2018-07-18")
"""For choosing features and settings: their test weeks end before the book's first one begins."""
WEEK = 7
CARDS_CHECKED = 100
BOOK_BEST = {"AP": 0.687, "ROC-AUC": 0.879, "card precision@100": 0.305}
HEADER = (f"| Training week | Test rows | Frauds | {' | '.join(BOOK_BEST)} |", "|---" * 6 + "|")
PAGE = Path(__file__).parents[2] / "docs" / "guides" / "card-history.md"

ROLES = Roles(
    "TX_FRAUD",
    "TX_DATETIME",
    "TX_AMOUNT",
    "TRANSACTION_ID",
    entities=("CUSTOMER_ID", "TERMINAL_ID"),
    drop=("TX_FRAUD_SCENARIO",),
)

Scorer = Callable[[NDArray[np.float32]], NDArray[np.float64]]


@dataclass(frozen=True)
class Book:
    """All rows. `days` count from 1970."""

    dataset: Dataset
    cards: NDArray[np.int64]
    days: NDArray[np.int64]


def read_book(path: Path) -> Book:
    """With the inputs that `train` gives it."""
    dataset = read_dataset(Source(path, ROLES))
    assert dataset.times is not None
    cards = pq.read_table(path, columns=[ROLES.entities[0]])[0].to_numpy()
    whole = dataset.take(np.arange(len(dataset)))
    return Book(whole, cards, (dataset.times // DAY).astype(np.int64))


def fold_rows(book: Book, start: str) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """To train and to test on. A test day leaves out the cards already known to be compromised."""
    days = book.days - np.datetime64(start, "D").astype(np.int64)
    test = []
    for day in range(2 * WEEK, 3 * WEEK):
        known = book.cards[book.dataset.labels & (days >= 0) & (days < day - WEEK)]
        rows = np.flatnonzero(days == day)
        test.append(rows[~np.isin(book.cards[rows], known)])
    return np.flatnonzero((days >= 0) & (days < WEEK)), np.concatenate(test)


def card_precision(
    days: NDArray[np.int64],
    cards: NDArray[np.int64],
    labels: NDArray[np.bool_],
    scores: NDArray[np.float64],
    checked: int = CARDS_CHECKED,
) -> float:
    """The mean share of each day's most suspect cards that had a fraud. Each is caught once."""
    caught = cards[:0]
    all_days = np.unique(days)
    for day in all_days:
        rows = np.flatnonzero((days == day) & ~np.isin(cards, caught))
        ranked = cards[rows[np.argsort(-scores[rows], kind="stable")]]
        top = ranked[np.sort(np.unique(ranked, return_index=True)[1])[:checked]]
        caught = np.append(caught, np.intersect1d(top, cards[rows[labels[rows]]]))
    return len(caught) / (checked * len(all_days))


def measure_folds(
    book: Book, starts: tuple[str, ...], learn: Callable[[Dataset], Scorer]
) -> Iterator[dict[str, float]]:
    for start in starts:
        training, rows = fold_rows(book, start)
        test = book.dataset.take(rows)
        scores = learn(book.dataset.take(training))(test.inputs)
        sweep = Sweep.of(test.labels, scores)
        yield {
            "rows": len(test),
            "frauds": test.frauds,
            "AP": sweep.average_precision(),
            "ROC-AUC": sweep.roc_auc(),
            "card precision@100": card_precision(
                book.days[rows], book.cards[rows], test.labels, scores
            ),
        }


def as_trained(name: str, week: Dataset, seed: int = 0) -> Scorer:
    """The file that `train --test-fraction 0` writes."""
    from fraudstream_trainer.training import train_model

    return OnnxModel(train_model(split_dataset(week, 0, seed), name, seed).content, name).score


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.reproduce.handbook", description=__doc__)
    parser.add_argument("data", type=Path, help="the Handbook's transactions, as one Parquet file")
    parser.add_argument("--model", choices=MODELS, default=DEFAULT_MODEL)
    parser.add_argument("--earlier", action="store_true", help="use the folds meant for choosing")
    options = parser.parse_args()
    if not options.data.exists():
        parser.error(f"{options.data} is missing: docs/guides/card-history.md says how to make it")
    starts = EARLIER_FOLDS if options.earlier else BOOK_FOLDS
    measured = measure_folds(
        read_book(options.data), starts, lambda week: as_trained(options.model, week)
    )
    print(*HEADER, sep="\n")
    folds, lines = [], []
    for start, fold in zip(starts, measured, strict=True):
        folds.append(fold)
        lines.append(line(start, f"{fold['rows']:,}", fold["frauds"], *map(fold.get, BOOK_BEST)))
        print(lines[-1], flush=True)
    lines.append(line("Mean", "", "", *(fmean(f[name] for f in folds) for name in BOOK_BEST)))
    print(lines[-1])
    if starts == BOOK_FOLDS and options.model == DEFAULT_MODEL:
        lines.append(line("The book's best on each", "", "", *BOOK_BEST.values()))
        PAGE.write_text(with_table(PAGE.read_text("utf-8"), lines, HEADER), "utf-8")


def line(*cells: object) -> str:
    return f"| {' | '.join(f'{c:.3f}' if isinstance(c, float) else str(c) for c in cells)} |"


if __name__ == "__main__":
    main()
