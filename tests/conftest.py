import os
import subprocess
import sys
import uuid
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

FRAUDSTREAM = [sys.executable, "-m", "fraudstream_console"]


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds creditcard.csv.gz and as-saved/."""
    folder = Path(os.environ.get("FRAUDSTREAM_TEST_DATA", "no-such-folder"))
    if not (folder / "creditcard.csv.gz").exists():
        pytest.skip("needs the real data: point FRAUDSTREAM_TEST_DATA at its folder")
    return folder.resolve()


@pytest.fixture(scope="session")
def cli():
    """Run `fraudstream ARGS...` to its end, and require the given exit status."""

    def run(*args, status=0, **options):
        result = subprocess.run(
            [*FRAUDSTREAM, *map(str, args)], capture_output=True, text=True, **options
        )
        assert "Traceback" not in result.stderr, result.stderr
        assert result.returncode == status, result.stderr
        return result

    return run


@pytest.fixture
def spawn():
    """Start `fraudstream ARGS...` in the background; it is killed when the test ends."""
    started = []

    def start(*args, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([*FRAUDSTREAM, *map(str, args)], **pipes | options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture(scope="session")
def bootstrap():
    """The address of a real Apache Kafka that the whole test run shares.

    FRAUDSTREAM_TEST_BOOTSTRAP names a running `fraudstream broker` to use, which saves its start.
    """
    if running := os.environ.get("FRAUDSTREAM_TEST_BOOTSTRAP"):
        yield running
        return
    from fraudstream.kafka.kafka_python.cluster import Cluster
    from fraudstream.kafka.settings import KafkaSettings
    from fraudstream_console.broker import local_broker

    with local_broker() as broker:
        with closing(Cluster(KafkaSettings(bootstrap=broker.bootstrap))) as cluster:
            cluster.committed("any", "any")  # The first test, too, then finds a coordinator.
        yield broker.bootstrap


@pytest.fixture(params=["librdkafka", "kafka-python"])
def client(request):
    return request.param


@pytest.fixture
def name():
    """A prefix for topics and groups that no other test uses."""
    return f"test-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def topics(bootstrap, name):
    """This test's own topics, already created."""
    from tests.topics import Topics

    return Topics(bootstrap, name).create()
