import numpy as np
import pytest

from fraudstream_trainer.data.split_file import ARRAYS, load_split, save_split
from fraudstream_trainer.data.splits import split_dataset
from tests.trainer import made_up


def contents(split):
    names = ("name", "columns", "roles", "unused", "schema", "spec", *ARRAYS)
    blocks = {key: [getattr(block, name) for name in names] for key, block in split.blocks.items()}
    return split.method, split.notes, split.gap, split.test_gap, blocks


@pytest.mark.parametrize(("timed", "test_fraction"), [(True, 0.2), (False, 0)])
def test_a_saved_split_comes_back_as_it_was(tmp_path, timed, test_fraction):
    split = split_dataset(made_up.dataset(timed=timed), test_fraction, 0)
    save_split(split, tmp_path / "split.npz")
    np.testing.assert_equal(contents(load_split(tmp_path / "split.npz")), contents(split))
