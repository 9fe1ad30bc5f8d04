import numpy as np
import pytest

from fraudstream.model.scoring import OnnxModel
from fraudstream.pipeline.reasons import explain
from fraudstream.tables import Source
from fraudstream_producer.synthetic import write_synthetic
from fraudstream_trainer.data.dataset import read_dataset
from fraudstream_trainer.data.splits import split_dataset
from fraudstream_trainer.training import train_model
from tests.batches import run_pipeline


@pytest.fixture(scope="module")
def split(tmp_path_factory):
    path = tmp_path_factory.mktemp("reasons") / "synthetic.parquet"
    write_synthetic(path, 4000, fraud_rate=0.1)
    return split_dataset(read_dataset(Source(path)), 0.2, 0)


@pytest.mark.parametrize("kind", ["shipped", "tree", "knn", "lightgbm"])
def test_making_the_three_reasons_typical_lowers_the_score_more_than_other_inputs(split, kind):
    model = (
        OnnxModel.load()
        if kind == "shipped"
        else OnnxModel(train_model(split, kind, 0).content, kind)
    )
    names, random = model.card.inputs, np.random.default_rng(0)
    inputs = split.test.inputs[run_pipeline(model, split.test.inputs).alerts]
    explained = explain(
        model, inputs, [dict(zip(names, row, strict=True)) for row in inputs.tolist()]
    )
    assert len(inputs) > 20
    assert {len(reasons) for reasons in explained} == {3}
    named = np.array([np.isin(names, [each.input for each in reasons]) for reasons in explained])

    def log_score(made_typical):
        return np.log(model.score(np.where(made_typical, model.typical, inputs)))

    for _ in range(10):
        draws = np.where(named, 1, random.random(named.shape))
        others = draws <= np.sort(draws)[:, 2:3]
        assert (log_score(named) <= log_score(others) + 1e-9).mean() > 0.95
        assert log_score(named).mean() < log_score(others).mean()
