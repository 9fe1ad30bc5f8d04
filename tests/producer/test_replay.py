import json
import shlex
import signal
import time

import pytest

from fraudstream.batch.roles import ULB_COLUMNS, ULB_INPUTS
from fraudstream.model.file import shipped_model
from tests.in_process import invoke
from tests.topics import Topics, wait_for


@pytest.fixture
def topics(bootstrap, name):
    """One partition, so that the topic keeps the order of sending."""
    return Topics(bootstrap, name, partitions=1).create()


def ulb_file(folder, times, extra=""):
    header = ",".join(ULB_COLUMNS) + (extra and f",{extra}")
    rows = [f"{at}," + "-1.2345678901234," * 28 + "9.99,1" + (extra and ",x") for at in times]
    path = folder / "my data.csv"
    path.write_text("\n".join([header, *rows]) + "\n")
    return path


def sent(topics, field="id"):
    return [transaction[field] for transaction in topics.read_json(topics.transactions)]


def test_a_message_is_the_row_with_id_and_run_and_no_label(topics, client, cli, tmp_path):
    before = time.time()
    result = cli("replay", ulb_file(tmp_path, [406]), "--json", *topics.flags(client=client))
    summary = json.loads(result.stdout)
    (record,) = topics.read(topics.transactions)
    values = dict.fromkeys(ULB_INPUTS, -1.2345678901234) | {"Time": 406, "Amount": 9.99}
    assert json.loads(record.value) == {"id": "1", "run": summary["run"]} | values
    assert (record.key, summary["sent"], summary["resume"]) == (b"1", 1, None)
    assert record.timestamp >= int(before * 1000)


def test_rows_keep_their_gaps_and_are_sent_in_time_order(topics, tmp_path):
    result = invoke("replay", ulb_file(tmp_path, [0, 600, 0]), "--speed", 1000, *topics.flags())
    first, _, second = topics.read(topics.transactions)
    assert sent(topics) == ["1", "3", "2"]
    assert second.timestamp - first.timestamp > 100  # Load can only lengthen the 600 ms.
    assert "takes 0.6 s; to go faster" in result.stderr


def test_start_row_and_limit_choose_the_rows(topics, tmp_path):
    choice = ["--start-row", 3, "--limit", 2, "--speed", "max"]
    invoke("replay", ulb_file(tmp_path, range(9)), *choice, *topics.flags())
    assert sent(topics) == ["3", "4"]


def test_a_file_out_of_time_order_is_resumed_without_a_gap_or_a_repeat(topics, tmp_path):
    call = ["replay", ulb_file(tmp_path, [50, 10, 40, 10, 30]), "--speed", "max", *topics.flags()]
    assert "is not in time order" in invoke(*call, "--limit", 3).stderr
    invoke(*call, "--start-row", 4, "--loop", "--limit", 4)
    assert sent(topics) == ["2", "4", "5", "3", "1", "2~2", "4~2"]
    assert sent(topics, "Time") == [10, 10, 30, 40, 50, 60, 60]


def test_loop_keeps_ids_distinct_and_time_rising(topics, tmp_path):
    choice = ["--loop", "--start-row", 2, "--limit", 7, "--speed", "max"]
    invoke("replay", ulb_file(tmp_path, [10, 20, 30]), *choice, *topics.flags())
    assert sent(topics) == ["2", "3", "1~2", "2~2", "3~2", "1~3", "2~3"]
    assert sent(topics, "Time") == [20, 30, 40, 50, 60, 70, 80]


def test_loop_moves_dates_on_too(topics, tmp_path):
    path = tmp_path / "dated.csv"
    path.write_text("at,sum\n2026-05-01 09:00:00,1\n2026-05-01 10:00:00,2\n")
    roles = ["--time", "at", "--label", "none"]
    invoke("replay", path, *roles, "--loop", "--limit", 3, "--rate", 1000, *topics.flags())
    assert [at[:13] for at in sent(topics, "at")] == [f"2026-05-01T{h:02}" for h in (9, 10, 11)]


def test_a_model_narrows_the_message_to_what_it_needs(topics, tmp_path):
    path = ulb_file(tmp_path, [0], extra="holder")
    invoke("replay", path, "--model", shipped_model(), *topics.flags())
    (transaction,) = topics.read_json(topics.transactions)
    assert transaction.keys() == {"id", "run", "Time", *ULB_INPUTS}


def test_ctrl_c_prints_the_command_that_sends_exactly_the_rest(topics, client, spawn, tmp_path):
    path = ulb_file(tmp_path, [0] * 50 + [10**6] * 60)
    replay = spawn("replay", path, "--limit=100", *topics.flags(client=client))
    wait_for(lambda: len(sent(topics)) == 50)
    replay.send_signal(signal.SIGINT)
    _, errors = replay.communicate(timeout=60)
    invoke(*shlex.split(errors.partition("resume with: ")[2])[1:])
    assert sent(topics) == [str(number) for number in range(1, 101)]
    assert len(set(sent(topics, "run"))) == 1


def test_a_bad_row_stops_the_replay_after_the_rows_before_it(topics, tmp_path):
    path = ulb_file(tmp_path, [0, 1, "soon", 3])
    error = invoke("replay", path, "--speed", "max", *topics.flags(), status=1).stderr
    assert "line 4" in error
    assert "--start-row 3" in error
    assert sent(topics) == ["1", "2"]


@pytest.mark.parametrize(
    ("text", "flags", "named"),
    [
        ("a,fraud\n1,0\n", ["--speed", "max"], "--label none"),
        ("a,b\n1,0\n", ["--label", "b"], "--rate N or --speed max"),
        ("a,run\n1,0\n", ["--label", "none", "--rate", 5], "--drop run"),
        ("a,b\n1,0\n", ["--label", "b", "--rate", 5, "--start-row", 9], "past the 1 rows"),
        ("a,b\n1,0\n", ["--rate", 5, "--speed", 2], "give one"),
    ],
)
def test_a_wrong_call_sends_nothing(topics, tmp_path, text, flags, named):
    path = tmp_path / "other.csv"
    path.write_text(text)
    assert named in invoke("replay", path, *flags, *topics.flags(), status=2).stderr
    assert sent(topics) == []
