import pytest

from fraudstream.errors import UsageError
from fraudstream_producer.synthetic_cards import MAX_ROWS, synthetic_card_rows

COLUMNS = "payment,paid_at,card,merchant,device,category,amount,lat,lon,fraud"


@pytest.mark.parametrize(("rows", "rate"), [(1, 0), (1, 1), (7, 0.5), (20_000, 0.01)])
def test_the_feed_has_the_rows_and_frauds_asked_for_in_time_order(rows, rate):
    feed = synthetic_card_rows(rows, fraud_rate=rate).to_pandas()
    assert (len(feed), feed.fraud.sum()) == (rows, round(rows * rate))
    assert feed.paid_at.is_monotonic_increasing
    assert feed.payment.is_unique


def test_the_feed_holds_card_testing_stolen_cards_and_compromised_merchants():
    feed = synthetic_card_rows(20_000).to_pandas()
    frauds, genuine = feed[feed.fraud == 1], feed[feed.fraud == 0]
    own_device = frauds.device.isin(genuine.device)
    assert frauds[frauds.amount < 2].groupby("device").card.nunique().max() >= 4
    assert frauds[~own_device & (frauds.amount > 100)].groupby("device").size().max() >= 3
    assert frauds[own_device].groupby("merchant").card.nunique().max() >= 5


def test_the_seed_decides_the_file(cli, tmp_path):
    def generate(seed):
        out = tmp_path / "synthetic.csv"
        result = cli("data", "generate", "--cards", "--rows", 300, "--seed", seed, "--out", out)
        assert "synthetic rows" in result.stderr
        return out.read_text()

    first = generate(1)
    assert first.splitlines()[0] == COLUMNS
    assert first == generate(1) != generate(2)


def test_too_many_rows_are_refused():
    with pytest.raises(UsageError, match="at most 5,000,000 rows"):
        synthetic_card_rows(MAX_ROWS + 1)
