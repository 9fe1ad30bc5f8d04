import json
from contextlib import suppress

import psutil

from tests.topics import FRAUD, message, wait_for


def owners(topics):
    """The partitions of each member of the group."""
    with topics.admin() as admin:
        group = admin.describe_groups([topics.group])[topics.group]
    assigned = [member["member_assignment"] for member in group["members"]]
    if group["group_state"] != "Stable":
        return []
    return [[p for t in each["assigned_partitions"] for p in t["partitions"]] for each in assigned]


def workers_of(supervisor):
    workers = []
    for child in psutil.Process(supervisor.pid).children():
        with suppress(psutil.NoSuchProcess):  # It was killed a moment ago.
            if "--multiprocessing-fork" in child.cmdline():
                workers.append(child)
    return workers


def send(topics, prefix):
    ids = [f"{prefix}-{partition}" for partition in range(3)]
    for partition, each in enumerate(ids):
        topics.send([message(FRAUD, id=each)], partition=partition)
    return ids


def test_workers_share_the_partitions_and_a_killed_one_is_replaced(topics, spawn):
    supervisor = spawn("score", "--workers", 2, "--json", "--group", topics.group, *topics.flags())
    shares = wait_for(lambda: len(found := owners(topics)) == 2 and all(found) and found)
    assert sorted(shares[0] + shares[1]) == [0, 1, 2]
    workers_of(supervisor)[0].kill()
    sent = send(topics, "after")
    wait_for(lambda: sum(topics.committed().values()) == 3)
    assert len(workers_of(supervisor)) == 2
    supervisor.terminate()
    output, said = supervisor.communicate(timeout=60)
    assert (supervisor.returncode, json.loads(output)["alerts"]) == (0, 3)
    assert "starting another" in said
    assert topics.alerted_ids() == sent


def test_spare_workers_are_mentioned_and_double_nothing(topics, cli):
    sent = send(topics, "backlog")
    flags = ["--until-caught-up", "--json", "--group", topics.group, *topics.flags()]
    result = cli("score", "--workers", 4, *flags)
    assert "4 workers outnumber the 3 partitions" in result.stderr
    assert json.loads(result.stdout)["transactions"] == 3
    assert topics.alerted_ids() == sent


def test_a_workers_failure_is_told_once(topics, cli):
    result = cli("score", "--workers", 2, "--model", "absent.onnx", *topics.flags(), status=1)
    (line,) = result.stderr.splitlines()
    assert "absent.onnx" in line


def test_no_worker_outlives_its_supervisor(topics, spawn):
    supervisor = spawn("score", "--workers", 2, "--group", topics.group, *topics.flags())
    wait_for(lambda: owners(topics))
    supervisor.kill()
    supervisor.communicate(timeout=60)  # The workers hold its pipes open for as long as they live.
    assert owners(topics) == []
