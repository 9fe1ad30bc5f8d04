import numpy as np
import pyarrow as pa

from fraudstream.batch.roles import ULB_COLUMNS
from fraudstream.model.scoring import OnnxModel
from fraudstream_producer.synthetic import synthetic_rows
from tests.batches import run_pipeline


def test_the_feed_has_the_real_columns_rising_time_and_rare_frauds():
    table = pa.concat_tables(synthetic_rows(50_000))
    assert (tuple(table.column_names), len(table)) == (ULB_COLUMNS, 50_000)
    assert (np.diff(table["Time"]) >= 0).all()
    assert 0.001 < np.mean(table["Class"].to_numpy()) < 0.003


def test_the_seed_decides_the_file(cli, tmp_path):
    def generate(seed):
        out = tmp_path / "synthetic.csv.gz"
        result = cli("data", "generate", "--rows", 100, "--seed", seed, "--out", out)
        assert "synthetic rows" in result.stderr
        return out.read_bytes()

    assert generate(1) == generate(1) != generate(2)


def test_the_shipped_model_catches_most_frauds_with_few_false_alerts():
    table, model = pa.concat_tables(synthetic_rows(50_000, fraud_rate=0.01)), OnnxModel.load()
    inputs = np.column_stack([table[name] for name in model.card.inputs]).astype(np.float32)
    alerts = run_pipeline(model, inputs).alerts
    frauds = table["Class"].to_numpy() == 1
    assert 0.6 < alerts[frauds].mean() < 0.98
    assert alerts[~frauds].mean() < 0.001
