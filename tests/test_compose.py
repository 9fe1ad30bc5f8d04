"""docker-compose.yml without a Docker engine: Compose reads it, and its commands run here."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import kafka
import pytest

from fraudstream_console.broker import Node
from fraudstream_console.broker.jars import pinned_jars
from fraudstream_console.broker.local import new_cluster_id
from fraudstream_console.broker.ports import free_port
from tests.dashboard.browser import ask
from tests.topics import wait_for

CHECKOUT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def services():
    """`services(**variables)` is what `docker compose config` makes of the file."""
    for compose in (["docker", "compose"], ["docker-compose"]):
        with suppress(FileNotFoundError, subprocess.CalledProcessError):
            subprocess.run([*compose, "version"], capture_output=True, check=True)
            break
    else:
        pytest.skip("needs `docker compose` or docker-compose on the PATH (but no Docker engine)")

    def resolve(**variables):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("FRAUDSTREAM_")}
        result = subprocess.run(
            [*compose, "--env-file=/dev/null", "--profile=train", "config", "--format=json"],
            cwd=CHECKOUT,
            env=inherited | variables,
            capture_output=True,
            text=True,
        )
        assert (result.returncode, result.stderr) == (0, "")
        return json.loads(result.stdout)["services"]

    return resolve


def test_ports_are_on_loopback_and_nobody_is_root(services):
    everything = services().values()
    published = [port["host_ip"] for service in everything for port in service.get("ports", [])]
    assert published == ["127.0.0.1"] * 2
    (own_user,) = re.findall(r"^USER (.+)", (CHECKOUT / "Dockerfile").read_text(), re.MULTILINE)
    for service in everything:
        assert service.get("user", own_user if "build" in service else "root") not in ("root", "0")


def test_the_final_image_installs_the_openmp_library_that_lightgbm_needs():
    final_stage = (CHECKOUT / "Dockerfile").read_text().split("\nFROM ")[-1]
    as_root, _ = final_stage.split("\nUSER ")
    assert re.search(r"apt-get install .*\blibgomp1\b", as_root)


def test_only_the_trainer_waits_for_a_profile(services):
    assert [name for name, service in services().items() if "profiles" in service] == ["trainer"]


def test_the_image_is_the_kafka_that_the_tests_run(services):
    (version,) = (jar.version for jar in pinned_jars() if jar.artifact == "kafka-clients")
    assert services()["kafka"]["image"] == f"apache/kafka:{version}"


@pytest.mark.parametrize("service", ["replay", "trainer"])
def test_the_users_file_takes_the_place_of_the_synthetic_feed(services, service):
    synthetic = services()
    assert synthetic[service]["command"][1] == synthetic["feed"]["command"][-1]

    own = services(FRAUDSTREAM_DATA="mine.csv.gz")[service]
    mounted = {volume["target"]: volume["source"] for volume in own["volumes"]}
    assert Path(mounted[own["command"][1]]).resolve() == CHECKOUT.resolve() / "mine.csv.gz"


def test_the_services_own_commands_and_settings_raise_alerts(services, cli, spawn, tmp_path):
    ports = {}
    for port in ("9092", "19092", "9093", "9464", "8050"):
        ports[port] = free_port(*ports.values())

    def here(text):
        """A container's hosts, ports and volumes, moved to loopback and a temporary folder."""
        text = re.sub(r"\b(9092|19092|9093|9464|8050)\b", lambda port: str(ports[port[0]]), text)
        text = text.replace("://:", "://127.0.0.1:").replace("kafka:", "127.0.0.1:")
        text = text.replace("0.0.0.0", "127.0.0.1")
        return re.sub(r"^/(feed|models)/", lambda volume: f"{tmp_path}{volume[0]}", text)

    stack = services(FRAUDSTREAM_SCORE_MODEL="/models/model.onnx", FRAUDSTREAM_RATE="5000")

    def launch(how, name, *more):
        variables = {key: here(value) for key, value in stack[name].get("environment", {}).items()}
        return how(*map(here, stack[name]["command"]), *more, env=os.environ | variables)

    properties = {
        variable.removeprefix("KAFKA_").lower().replace("_", "."): here(value)
        for variable, value in stack["kafka"]["environment"].items()
    }
    broker = Node(tmp_path, ports["9092"], properties, ["--cluster-id", new_cluster_id()])
    launch(cli, "feed", "--rows", "20000")
    launch(cli, "trainer", "--model", "logistic")

    def healthy():
        _, _, *check = stack["scorer"]["healthcheck"]["test"]
        return (
            subprocess.run([sys.executable, *map(here, check)], capture_output=True).returncode == 0
        )

    try:
        dashboard = launch(spawn, "dashboard")
        assert "the dashboard is at" in dashboard.stderr.readline()
        broker.start()
        assert not healthy()
        scorer, replay = launch(spawn, "scorer"), launch(spawn, "replay")
        while not healthy():
            assert scorer.poll() is None, scorer.communicate()
            time.sleep(0.2)
        subscriber = kafka.KafkaConsumer(
            "fraud-alerts",
            bootstrap_servers=broker.bootstrap,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            consumer_timeout_ms=60_000,
        )
        alert = json.loads(next(subscriber).value)
        subscriber.close()
        assert alert["score"] >= alert["threshold"]
        wait_for(lambda: ask(ports["8050"], "overview")["quality"]["live"]["frauds_caught"])
        assert replay.poll() is None
        scorer.terminate()
        assert scorer.wait() == 0
    finally:
        broker.kill()
