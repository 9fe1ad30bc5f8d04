import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fraudstream.model.scoring import OnnxModel
from fraudstream.tables import Source
from fraudstream_producer.synthetic import write_synthetic
from fraudstream_trainer.data.dataset import read_dataset
from fraudstream_trainer.data.splits import split_dataset
from fraudstream_trainer.training import train_model
from tests.trainer import made_up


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


def test_a_large_table_compares_nets_too_and_gives_the_same_file_again(monkeypatch):
    from fraudstream_trainer.learning import net_models
    from fraudstream_trainer.models import champion

    monkeypatch.setattr(champion, "MANY_ROWS", 1000)
    monkeypatch.setattr(champion, "TREE_COUNT", 40)
    monkeypatch.setattr(champion, "TOLERANCE", 0.1)
    for name in ("NETS", "FIRST_STAGE"):
        monkeypatch.setattr(net_models, name, replace(getattr(net_models, name), steps=200))
    large = split_dataset(made_up.dataset(), 0.2, 0)
    content = train_model(large, "champion", 0).content
    model = OnnxModel(content, "champion")
    training = model.card.training
    assert [each.name for each in training.candidates] == ["blend", "trees", "nets"]
    assert sum(each.chosen for each in training.candidates) == 1
    assert "first stage" in training.notes[1]
    rows = large.test.inputs[:200]
    alone = np.concatenate([model.score(row[None]) for row in rows])
    assert alone == pytest.approx(model.score(rows), abs=1e-5)
    assert train_model(large, "champion", 0).content == content


def test_a_small_table_is_trained_without_tensorflow():
    program = (
        "import sys; from tests.trainer import made_up;"
        "from fraudstream_trainer.data.splits import split_dataset;"
        "from fraudstream_trainer.training import train_model;"
        "train_model(split_dataset(made_up.dataset(1000), 0.2, 0), 'champion', 0);"
        "assert 'tensorflow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parents[3])


def test_the_shipped_model_is_the_champion_and_scores_a_row_alike_in_any_batch(split):
    model, inputs = OnnxModel.load(), split.test.inputs
    alone = np.concatenate([model.score(inputs[row : row + 1]) for row in range(len(inputs))])
    assert (model.card.name, model.card.training.rows) == ("champion", 227_845)
    assert alone == pytest.approx(model.score(inputs), abs=1e-6)
