"""Every Kafka command on a real, secured broker. Cases that mostly wait run side by side."""

import logging
import re
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from pathlib import Path

import pytest

from fraudstream import subscribe
from fraudstream.errors import FraudstreamError
from fraudstream.kafka.clients import open_writer
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.settings import KafkaSettings
from fraudstream_console.cli import fraudstream
from tests.security.certificates import STORE_PASSWORD
from tests.security.secured_broker import MODULES, PASSWORD
from tests.security.token_server import oauth_lines, token_server
from tests.topics import FRAUD, Topics, message

CLIENTS = ("librdkafka", "kafka-python")
TLS = ("security.protocol=SSL", "ssl.ca.location=ca.pem")
SASL = ("security.protocol=SASL_SSL", "ssl.truststore.location=ca.pem")


def login(mechanism, user="admin", password=PASSWORD):
    return f"sasl.mechanisms={mechanism}", f"sasl.username={user}", f"sasl.password={password}"


WAYS = {
    "tls": ("TLS", *TLS),
    "mutual-tls": (
        "MUTUAL",
        *TLS,
        "ssl.keystore.location=client.p12",
        f"ssl.keystore.password={STORE_PASSWORD}",
    ),
    "oauth": ("OAUTH", *SASL),
    "plain": ("SASL", *SASL, *login("PLAIN")),
    "scram": (
        "SASL",
        *SASL,
        "sasl.mechanism=SCRAM-SHA-512",
        f"sasl.jaas.config={MODULES}.scram.ScramLoginModule required \\",
        f'  username="admin" password="{PASSWORD}";',
    ),
}
FAILURES = {
    "wrong-password": (
        "Invalid username or password",
        "SASL",
        *SASL,
        *login("PLAIN", password="x!"),
    ),
    "wrong-scram": ("invalid credentials", "SASL", *SASL, *login("SCRAM-SHA-512", password="x!")),
    "wrong-mechanism": ("supported mechanisms.*PLAIN", "SASL", *SASL, *login("SCRAM-SHA-256")),
    "no-login": ("does not sign in", "SASL", *TLS),
    "other-authority": ("not trusted", "TLS", TLS[0], "ssl.ca.location=stranger-ca.pem"),
    "system-authorities": ("not trusted", "TLS", TLS[0]),
    "wrong-host-name": ("not for the host name localhost", "TLS", *TLS),
    "no-client-certificate": ("requires a client certificate", "MUTUAL", *TLS),
    "other-client-certificate": (
        "refused the client certificate",
        "MUTUAL",
        *TLS,
        "ssl.certificate.location=stranger.pem",
        "ssl.key.location=stranger.key",
    ),
    "plaintext-to-tls": ("expects TLS", "TLS"),
    "tls-to-plaintext": ("does not speak TLS", "PLAINTEXT", *TLS),
}

MANUAL = Path(__file__).parents[2] / "docs" / "guides" / "security.md"
PERMISSIONS = re.findall(r"^\| `(.+)` \| (\w+) \| ([\w ]+) \| `(.+)` \|$", MANUAL.read_text(), re.M)
COMMANDS = (
    "replay",
    "score",
    "alerts",
    "alerts --group NAME",
    "dead-letters list",
    "dead-letters retry",
)
# Only these use the client that is chosen.
RUNS = [
    (command, client)
    for command in COMMANDS
    for client in CLIENTS
    if client == CLIENTS[0] or command in ("replay", "score", "dead-letters retry")
]
DENIED = [
    (command, client, row) for command, client in RUNS for row in PERMISSIONS if row[0] == command
]


@pytest.fixture(scope="module")
def broker(folder, secured):
    (folder / "fraud.csv").write_text(f"{','.join(FRAUD)}\n{','.join(map(str, FRAUD.values()))}\n")
    with pytest.MonkeyPatch.context() as patch:
        # Only the main thread can take signals.
        for command in ("replay", "score", "alerts", "dead_letters"):
            patch.setattr(
                f"fraudstream_console.commands.{command}.stop_signal",
                lambda: nullcontext(threading.Event()),
            )
            patch.setattr(
                f"fraudstream_console.commands.{command}.show_log", lambda: None, raising=False
            )
        yield secured


def side_by_side(call, cases):
    with ThreadPoolExecutor(12) as pool:
        return {case: pool.submit(call, case) for case in cases}


class Pipeline:
    """Topics of its own, and the commands on them."""

    def __init__(self, broker, folder):
        self.name = f"t{uuid.uuid4().hex[:8]}"
        self.topics = Topics(broker.addresses["PLAINTEXT"], self.name, partitions=1)
        self.data = folder / "fraud.csv"
        self.names = {
            "transactions": self.topics.transactions,
            "fraud-alerts": self.topics.alerts,
            "transactions-dead-letter": self.topics.dead_letters,
            "scorer-statistics": self.topics.statistics,
            "fraudstream-scorer": self.topics.group,
            "fraudstream-scorer-*": f"{self.topics.group}-*",
            "fraudstream-retry-*": f"{self.name}-retry-*",
            "NAME": f"{self.name}-reader",
        }

    def run(self, command, file, client):
        more = {
            "replay": [str(self.data), "--speed=max", "--label=none"],
            "score": ["--until-caught-up", f"--group={self.topics.group}"],
            "alerts": ["--until-caught-up", "--from-beginning"],
            "dead-letters": [f"--group={self.name}-retry"],
        }
        words = command.replace("NAME", self.names["NAME"]).split()
        flags = self.topics.flags(client=client, kafka_config=file, give_up_after=40)
        flags = [flag for flag in flags if not flag.startswith("--bootstrap")]
        fraudstream.main([*words, *more[words[0]], *flags], standalone_mode=False)

    def prepare_for(self, command, trusted):
        """Give the command work that takes each of its permissions."""
        self.topics.create()
        if command != "replay":
            self.topics.send([message(FRAUD), b"junk"])
        if command not in ("replay", "score"):
            self.run("score", trusted, "librdkafka")


@pytest.fixture(scope="module")
def file_for(broker, config):
    return lambda listener, *lines: config(
        f"bootstrap.servers={broker.addresses[listener]}", *lines
    )


@pytest.fixture(scope="module")
def user_with(broker, file_for):
    def make(user, grants):
        broker.add_user(user, grants)
        return file_for("CLEAR", "security.protocol=SASL_PLAINTEXT", *login("SCRAM-SHA-256", user))

    return make


@pytest.fixture(scope="module")
def whole_runs(broker, folder, file_for, issuer):
    def run(case):
        way, client = case
        more = oauth_lines(server.url) if way == "oauth" else ()
        pipeline, file = Pipeline(broker, folder), file_for(*WAYS[way], *more)
        pipeline.run("replay", file, client)
        pipeline.topics.send([b"junk"])
        for command in COMMANDS[1:]:
            pipeline.run(command, file, client)
        return pipeline

    with token_server(issuer) as server:
        return side_by_side(run, [(way, client) for way in WAYS for client in CLIENTS])


@pytest.mark.parametrize("way", WAYS)
def test_every_command_does_its_work(whole_runs, way, client):
    pipeline = whole_runs[way, client].result()
    topics = pipeline.topics
    assert topics.alerted_ids() == ["1"]
    assert topics.committed(topics.alerts, pipeline.names["NAME"])
    assert [record.value for record in topics.read(topics.transactions)][1:] == [b"junk"] * 2


@pytest.fixture(scope="module")
def failures(broker, config):
    def connect(case):
        _, listener, *lines = FAILURES[case]
        address = broker.addresses[listener]
        if case == "wrong-host-name":
            address = address.replace("127.0.0.1", "localhost")
        Cluster(KafkaSettings(bootstrap=address, kafka_config=config(*lines) if lines else None))

    return side_by_side(connect, FAILURES)


@pytest.mark.parametrize("case", FAILURES)
def test_a_failure_to_connect_names_its_cause(failures, case):
    with pytest.raises(FraudstreamError, match=FAILURES[case][0]) as failure:
        failures[case].result()
    assert "x!" not in str(failure.value) and PASSWORD not in str(failure.value)


@pytest.fixture(scope="module")
def limited_runs(broker, folder, file_for, user_with):
    trusted = file_for("PLAINTEXT")

    def run(case):
        command, client, without = case
        pipeline = Pipeline(broker, folder)
        pipeline.prepare_for(command, trusted)
        grants = []
        for row in PERMISSIONS:
            of, operation, kind, name = row
            # Describe alone is the harder case: the denial then comes late, in the client's loop.
            if row == without:
                operation = None if operation == "Describe" else "Describe"
            if of == command and operation:
                kind = kind.upper().replace(" ", "_")
                grants.append((operation.upper(), kind, pipeline.names[name]))
        pipeline.run(command, user_with(pipeline.name, grants), client)

    return side_by_side(run, [(*each, None) for each in RUNS] + DENIED)


@pytest.mark.parametrize(("command", "client"), RUNS)
def test_the_documented_permissions_are_enough(limited_runs, command, client):
    limited_runs[command, client, None].result()


@pytest.mark.parametrize("case", DENIED, ids=lambda case: " ".join([case[1], *case[2]]))
def test_each_documented_permission_is_missed(limited_runs, case):
    with pytest.raises(FraudstreamError, match=r"^not permitted to"):
        limited_runs[case].result()


def test_a_denial_passes_neither_for_a_new_group_nor_for_a_missing_topic(user_with, name):
    grants = [("DESCRIBE", "TOPIC", f"{name}-*"), ("CREATE", "TOPIC", f"{name}-granted")]
    with closing(Cluster(KafkaSettings(kafka_config=user_with(name, grants)))) as cluster:
        cluster.ensure_topics(f"{name}-granted")
        with pytest.raises(FraudstreamError, match="not permitted to look up group theirs"):
            cluster.committed(f"{name}-granted", "theirs")
        with pytest.raises(FraudstreamError, match="not permitted to look up topic theirs"):
            cluster.ensure_topics("theirs")
        with pytest.raises(FraudstreamError, match=f"not permitted to create topic {name}-new"):
            cluster.ensure_topics(f"{name}-new")


def test_both_clients_trust_the_systems_authorities(cli, folder, file_for, name, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(folder / "ca.pem"))
    monkeypatch.setenv("FRAUDSTREAM_KAFKA_CONFIG", str(file_for("TLS", TLS[0], "acks=all")))
    result = cli("replay", folder / "fraud.csv", "--label=none", "--topic", name)
    assert "ignoring acks" in result.stderr and "sent 1 rows" in result.stderr


def test_the_host_name_check_can_be_turned_off(broker, config, name, client):
    file = config(*TLS, "ssl.endpoint.identification.algorithm=")
    address = broker.addresses["TLS"].replace("127.0.0.1", "localhost")
    settings = KafkaSettings(bootstrap=address, kafka_config=file, client=client)
    with closing(Cluster(settings)) as cluster:
        cluster.ensure_topics(name)
    with closing(open_writer(settings, name)) as writer:
        writer.send([b"key"], [b"value"])
        writer.flush()
        assert writer.delivery().acknowledged == 1


def test_a_subscribers_debug_log_holds_no_password(file_for, name, caplog):
    with caplog.at_level(logging.DEBUG):
        file = file_for(*WAYS["plain"])
        assert not list(subscribe(kafka_config=file, alerts_topic=name, until_caught_up=True))
    assert "sasl_plain_password" in caplog.text
    assert PASSWORD not in caplog.text
