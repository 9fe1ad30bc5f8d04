"""Statistics, metrics, JSON logs, changing the model, and a challenger."""

import json
import re
import socket
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from fraudstream.batch.roles import ULB_INPUTS
from fraudstream.messages.statistics import decode_statistics
from fraudstream.model.scoring import OnnxModel
from fraudstream_consumer.telemetry.metrics import serve_metrics
from fraudstream_consumer.telemetry.status import Status
from tests.core.model.test_model import SHIPPED, with_card
from tests.topics import FRAUD, GENUINE, message, wait_for

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def get(port, path):
    with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}") as response:
        return response.read().decode()


def scrape(port):
    """Each sample's value, by its name and its labels' values."""
    try:
        families = text_string_to_metric_families(get(port, "/metrics"))
    except urllib.error.URLError:
        return {}
    samples = (sample for family in families for sample in family.samples)
    return {
        (each.name.removeprefix("fraudstream_"), *each.labels.values()): each.value
        for each in samples
    }


def statistics(topics):
    return [decode_statistics(record.value) for record in topics.read(topics.statistics)]


def of_other_columns():
    card = json.loads(OnnxModel.load().card.model_dump_json().replace('"V1"', '"age"'))
    del card["version"]
    return with_card(**card)


def test_metrics_and_statistics_add_up_over_workers(topics, spawn, port):
    for partition in range(3):
        topics.send([message(FRAUD), b"junk", *[message(GENUINE)] * 299], partition=partition)
    spawn("score", "--workers=2", "--metrics-port", port, "--group", topics.group, *topics.flags())
    wait_for(lambda: scrape(port).get(("transactions_total",)) == 900)
    wait_for(lambda: {("drift",), *[("lag", p) for p in "012"]} <= scrape(port).keys())
    found = scrape(port)
    assert (found["alerts_total",], found["dead_letters_total",]) == (3, 3)
    assert found["latency_seconds_count",] == 903
    assert found["model_info", "champion", OnnxModel.load().card.version] == 1
    assert all(found["input_drift", name] > 1 for name in ULB_INPUTS)  # Each has one value.
    wait_for(lambda: scrape(port)["healthy",])
    assert get(port, "/healthz") == "ok\n"

    reports = statistics(topics)
    assert sum(each.transactions for each in reports) == 900
    assert sum(sum(each.scores) for each in reports) == 900
    assert sum(each.dead_letters.get("not-json", 0) for each in reports) == 3

    served = {f"fraudstream_{name}" for name, *_ in found}
    for page in ("guides/operating.md", "alerting-rules.yml"):
        named = set(re.findall(r"fraudstream_\w+", (DOCS / page).read_text()))
        assert named <= served | {"fraudstream_latency_seconds"}


def test_health_fails_without_progress(port):
    with (
        serve_metrics(lambda: Status(healthy=False), "127.0.0.1", port),
        pytest.raises(urllib.error.HTTPError, match="503"),
    ):
        get(port, "/healthz")


def test_a_replaced_model_takes_over_and_a_bad_one_does_not(topics, spawn, port, tmp_path):
    path = tmp_path / "live.onnx"
    path.write_bytes(SHIPPED)
    flags = ["--model", path, "--metrics-port", port, "--log-format=json", "--group", topics.group]
    scorer = spawn("score", *flags, *topics.flags())

    def model_for(transaction):
        topics.send([message(FRAUD, id=transaction)])
        wait_for(lambda: topics.committed().get(0) == int(transaction))
        return topics.read_json(topics.alerts)[-1]["model"]["name"]

    def replace(content, refused):
        path.write_bytes(content)
        wait_for(lambda: scrape(port)["model_refused",] == refused)

    assert model_for("1") == "champion"
    replace(SHIPPED[: len(SHIPPED) // 2], refused=1)
    assert model_for("2") == "champion"
    replace(with_card(name="heir"), refused=0)
    wait_for(lambda: any(key[:2] == ("model_info", "heir") for key in scrape(port)))
    replace(of_other_columns(), refused=1)
    assert model_for("3") == "heir"

    scorer.terminate()
    log = [json.loads(line) for line in scorer.communicate(timeout=60)[1].splitlines()]
    damaged, incompatible = (line["message"] for line in log if line["level"] == "error")
    assert "cut short" in damaged
    assert "missing: age" in incompatible
    assert topics.alerted_ids() == ["1", "2", "3"]
    assert "missing: age" in statistics(topics)[-1].refused_model


def test_a_challenger_touches_nothing_of_the_live_model(topics, cli):
    topics.send([message(FRAUD, id="1"), b"junk"])
    cli("score", "--shadow", "--until-caught-up", "--group", topics.group, *topics.flags())
    assert (topics.alerted_ids(), topics.read(topics.dead_letters)) == ([], [])
    assert topics.committed() == {}
    assert len(topics.read(f"{topics.alerts}-shadow")) == 1
    assert len(topics.read(f"{topics.dead_letters}-shadow")) == 1
    assert all(report.shadow for report in statistics(topics))
