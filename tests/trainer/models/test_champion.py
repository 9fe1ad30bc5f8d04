import numpy as np
import pytest

from fraudstream.model.scoring import OnnxModel
from fraudstream.tables import Source
from fraudstream_producer.synthetic import write_synthetic
from fraudstream_trainer.data.dataset import read_dataset
from fraudstream_trainer.data.splits import split_dataset
from fraudstream_trainer.training import train_model


@pytest.fixture(scope="module")
def split(tmp_path_factory):
    path = tmp_path_factory.mktemp("champion") / "synthetic.parquet"
    write_synthetic(path, 6000, fraud_rate=0.02)
    return split_dataset(read_dataset(Source(path)), 0.2, 0)


def test_the_same_seed_gives_the_same_refitted_model_and_it_finds_frauds(split):
    trained = train_model(split, "champion", 1)
    model = OnnxModel(trained.content, "champion")
    assert train_model(split, "champion", 1).content == trained.content
    assert model.card.metrics["test"]["average_precision"] > 0.8
    assert "Refitted" in model.card.training.notes[0]
    assert not np.allclose(model.score(split.validation.inputs), trained.validation_scores)


def test_the_shipped_model_is_the_champion_and_scores_a_row_alike_in_any_batch(split):
    model, inputs = OnnxModel.load(), split.test.inputs
    alone = np.concatenate([model.score(inputs[row : row + 1]) for row in range(len(inputs))])
    assert (model.card.name, model.card.training.rows) == ("champion", 227_845)
    assert alone == pytest.approx(model.score(inputs), abs=1e-6)
