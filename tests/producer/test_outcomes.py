import shlex
import signal

import pytest
from msgspec.json import decode

from fraudstream.messages.outcome import Outcome
from tests.in_process import invoke
from tests.producer.test_replay import sent, ulb_file
from tests.topics import Topics, wait_for


@pytest.fixture
def topics(bootstrap, name):
    return Topics(bootstrap, name, partitions=1).create()


@pytest.fixture
def outcomes(topics):
    with topics.admin() as admin:
        admin.create_topics({topics.outcomes: {"num_partitions": 1}})
    return lambda: [decode(each.value, type=Outcome) for each in topics.read(topics.outcomes)]


def test_each_label_follows_its_row_and_precedes_later_ones(topics, client, tmp_path):
    path = tmp_path / "cards.csv"
    path.write_text("at,card,sum,bad\n0,007,1.5,1\n30,8,2,0\n60,007,3,0\n")
    roles = ["--time=at", "--entity=card", "--amount=sum", "--label=bad"]
    invoke(
        "replay",
        path,
        *roles,
        "--label-delay=1m",
        "--speed=60",
        "--run=r",
        *topics.flags(client=client),
    )
    assert topics.read_json(topics.outcomes)[0] == {
        "format_version": 1,
        "run": "r",
        "id": "1",
        "time": 0,
        "amount": 1.5,
        "entities": {"card": "007"},
        "label": 1,
        "known_at": 60,
    }
    rows, labels = (
        [record.timestamp for record in topics.read(topic)]
        for topic in (topics.transactions, topics.outcomes)
    )
    assert rows[1] <= labels[0] <= rows[2]
    assert labels[2] - rows[0] > 1000  # Due after two seconds; load can only make it later.


def test_a_resumed_replay_sends_each_row_and_each_outcome_once(
    topics,
    outcomes,
    spawn,
    tmp_path,
):
    path = ulb_file(tmp_path, [0] * 10 + [600] * 20 + [10**6] * 40)
    replay = spawn(
        "replay", path, "--limit=60", "--speed=3000", "--label-delay=600", *topics.flags()
    )
    wait_for(lambda: len(outcomes()) == 30)
    replay.send_signal(signal.SIGINT)
    resume = shlex.split(replay.communicate(timeout=60)[1].partition("resume with: ")[2])[1:]
    # With a longer delay, the next stop finds every row sent and every outcome held.
    replay = spawn(*resume, "--label-delay=9999d")
    wait_for(lambda: len(sent(topics)) == 60)
    replay.send_signal(signal.SIGINT)
    resume = shlex.split(replay.communicate(timeout=60)[1].partition("resume with: ")[2])[1:]
    assert resume[-2:] == ["--already-sent", "30"]
    invoke(*resume, "--label-delay=600")
    numbers = [str(number) for number in range(1, 61)]
    assert (sent(topics), [outcome.id for outcome in outcomes()]) == (numbers, numbers)


def test_a_file_without_times_goes_by_the_wall_clock(topics, outcomes, tmp_path):
    path = tmp_path / "untimed.csv"
    path.write_text("a,bad\n1,0\n2,1\n")
    invoke("replay", path, "--label=bad", "--label-delay=1h", "--rate=100", *topics.flags())
    assert [(each.time, each.label) for each in outcomes()] == [(None, 0), (None, 1)]
    error = invoke("replay", path, "--label=none", "--label-delay=1h", "--rate=9", status=2).stderr
    assert "no labels to publish" in error


@pytest.mark.parametrize("delay", ["0s", "1s"])
def test_no_outcome_is_published_for_a_row_that_the_broker_did_not_take(
    topics, outcomes, client, tmp_path, name, delay
):
    refusing = f"{name}-refusing"
    with topics.admin() as admin:
        admin.create_topics(
            {refusing: {"configs": {"max.message.bytes": "100"}}}, wait_for_metadata=True
        )
    path = ulb_file(tmp_path, list(range(10)))
    flags = topics.flags(client=client, topic=refusing)
    error = invoke("replay", path, "--speed=max", f"--label-delay={delay}", *flags, status=1).stderr
    assert f"cannot write to topic {refusing}" in error
    assert outcomes() == []


def test_at_full_speed_each_outcome_comes_after_its_row_and_before_later_rows(
    topics, outcomes, tmp_path
):
    path = ulb_file(tmp_path, list(range(40)))
    invoke("replay", path, "--speed=max", "--label-delay=5s", *topics.flags())
    rows, labels = (
        [record.timestamp for record in topics.read(topic)]
        for topic in (topics.transactions, topics.outcomes)
    )
    assert len(rows) == len(labels) == 40
    assert all(row <= label for row, label in zip(rows, labels, strict=True))
    assert all(label <= later for label, later in zip(labels, rows[5:], strict=False))
