"""A file that is not in time order, from `replay` to the alerts."""

import numpy as np

from tests.consumer.state.feeds import TABLE, assert_alerts_equal, predicted
from tests.consumer.state.test_history import score
from tests.in_process import invoke


def test_a_shuffled_file_that_is_resumed_alerts_as_predict_does(cli, topics, model, tmp_path):
    """Every seventh label is blank, which means that it is not known yet."""
    labels = TABLE.fraud.astype("Int64").mask(np.arange(len(TABLE)) % 7 == 0)
    offline = predicted(model, TABLE.assign(fraud=labels).sample(frac=1, random_state=0), tmp_path)
    flags = [tmp_path / "in.csv", "--model", model, "--speed=max", "--run=r", *topics.flags()]
    invoke("replay", *flags, "--limit=4000")
    invoke("replay", *flags, "--start-row=4001")
    score(cli, topics, model)
    assert_alerts_equal(topics, offline)
