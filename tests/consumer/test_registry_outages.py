"""A registry's failures, credentials and TLS, against a small server that a test can break."""

import base64
import json
import random
import ssl
import subprocess
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import trustme
from kafka.admin import ConfigResource

from fraudstream.codecs.avro import AvroSchema
from fraudstream.codecs.encoding import AvroEncoder
from fraudstream.codecs.registry_reader import RegistryReader
from fraudstream.errors import UsageError
from fraudstream.kafka.interface import RetriableError
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.registry import UNUSUAL_REQUESTS, SchemaFinder
from fraudstream.kafka.schemas import publish_schema
from fraudstream.kafka.settings import KafkaSettings
from fraudstream_console.running import same_command
from tests.topics import FRAUD, wait_for

ENCODER = AvroEncoder(tuple(FRAUD), "run")
ENCODER.schema_id = 1
DATA = {name: np.array([value]) for name, value in FRAUD.items()}
(FRAMED,) = ENCODER.encode(["f1"], DATA)
BASIC = "Basic " + base64.b64encode(b"key:s3cret").decode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, given = self.server, self.headers["Authorization"]
        server.requests.append(self.path)
        if server.failure:
            status, body = server.failure
        elif given != server.authorization:
            status, body = 401, {"error_code": 401, "message": f"not {given}, s3cret"}
        elif self.path.startswith("/schemas/ids/1?"):
            status, body = 200, {"schema": ENCODER.schema(DATA).text}
        else:
            status, body = 404, {"error_code": 40403, "message": "Schema not found"}
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.failure, server.authorization = [], None, None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def give_up(error):
    raise error


@pytest.fixture
def read(tmp_path):
    """Read messages with the registry that these lines of a properties file describe."""

    def with_lines(*lines, values=(FRAMED,)):
        (file := tmp_path / "client.properties").write_text("\n".join(lines))
        with closing(SchemaFinder(KafkaSettings(kafka_config=file), None, give_up)) as finder:
            reader, results = RegistryReader(finder.find), []
            for value in values:
                reader.start_batch()
                results.append(reader.read_one(value))
            return results

    return with_lines


def test_the_scorer_waits_for_the_registry_and_then_scores(topics, spawn, server):
    server.failure = 503, b""
    topics.send([FRAMED])
    flags = ["--until-caught-up", "--group", topics.group, *topics.flags()]
    scorer = spawn("score", "--schema-registry", server.url, *flags)
    wait_for(lambda: len(server.requests) > 1)
    server.failure = None
    log = scorer.communicate(timeout=60)[1]
    assert (scorer.returncode, log.count("is not working (HTTP 503); trying again")) == (0, 1)
    assert (topics.alerted_ids(), topics.read(topics.dead_letters)) == (["f1"], [])


def test_the_scorer_gives_up_on_refused_credentials_and_loses_nothing(topics, cli, server):
    server.authorization = "Basic other"
    topics.send([FRAMED])
    url = server.url.replace("//", "//key:s3cret@")
    flags = ["--group", topics.group, *topics.flags(give_up_after=5)]
    log = cli("score", "--schema-registry", url, *flags, status=1).stderr
    assert "gave up" in log
    assert f"{server.url} refuses our credentials" in log.splitlines()[-1]
    assert "s3cret" not in log
    assert (topics.committed().get(0, 0), topics.read(topics.dead_letters)) == (0, [])


@pytest.mark.parametrize(
    "failure",
    [(404, b"<h1>Not Found</h1>"), (200, b"<html>"), (200, {}), (200, b""), (302, b""), (429, {})],
)
def test_only_the_registrys_own_answer_makes_a_dead_letter(server, read, failure):
    server.failure = failure
    with pytest.raises(RetriableError, match="Schema Registry at"):
        read(f"schema.registry.url={server.url}")
    assert len(server.requests) == 1


def test_a_registry_that_is_down_is_an_outage_unless_it_has_another_server(server, read):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False) as deaf:
        deaf.server_bind()
        down = f"schema.registry.url=http://127.0.0.1:{deaf.server_port}"
        with pytest.raises(RetriableError, match="cannot be reached"):
            read(down)
        assert read(f"{down},{server.url}")[0]["id"] == "f1"


def test_junk_costs_few_requests_and_hides_no_real_schema(server, read):
    noise = random.Random(0)
    junk = [b"\0" + bytes([noise.randrange(1, 256)]) + noise.randbytes(9) for _ in range(2000)]
    values = [*[bytes(20)] * 500, *junk, FRAMED]
    *faults, good = read(f"schema.registry.url={server.url}", values=values)
    assert ({fault.cause for fault in faults}, good["id"]) == ({"unknown-schema"}, "f1")
    assert len(server.requests) < 3 * UNUSUAL_REQUESTS


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["basic.auth.credentials.source=USER_INFO", "basic.auth.user.info=key:s3cret"], BASIC),
        (["schema.registry.basic.auth.user.info=key:s3cret"], BASIC),
        (["bearer.auth.token=s3cret"], "Bearer s3cret"),
        (
            [
                "basic.auth.credentials.source=SASL_INHERIT",
                "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN",
                "sasl.username=key\nsasl.password=s3cret",
            ],
            BASIC,
        ),
        (
            ["security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\nsasl.username=a\nsasl.password=b"],
            None,
        ),
    ],
)
def test_the_registry_gets_its_own_credentials_only(server, read, lines, expected):
    server.authorization = expected
    assert read(f"schema.registry.url={server.url}", *lines)[0]["id"] == "f1"


@pytest.mark.parametrize(
    "lines",
    [
        ["schema.registry.url=key:s3cret@127.0.0.1:1"],
        ["schema.registry.url=http://key:12/s3cret@127.0.0.1:1"],
        ["schema.registry.url=http://127.0.0.1:1", "basic.auth.user.info=s3cret"],
        ["schema.registry.url=http://127.0.0.1:1", "schema.registry.ssl.ca.pem=s3cret"],
    ],
)
def test_a_wrong_setting_is_refused_by_its_line_and_not_quoted(read, lines):
    with pytest.raises(UsageError, match=f"line {len(lines)}") as error:
        read(*lines)
    assert "s3cret" not in str(error.value)


def test_a_suggested_command_hides_the_password(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["fraudstream", "--schema-registry=https://a:s3cret@host/x"])
    assert same_command().endswith("https://USER:PASSWORD@host/x")


@pytest.mark.parametrize(
    "names", [("ca.location", "key.location"), ("truststore.location", "keystore.location")]
)
def test_tls_takes_a_private_authority_and_a_client_certificate(server, read, tmp_path, names):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    plain = server.get_request
    server.get_request = lambda: (context.wrap_socket(plain()[0], server_side=True), ("", 0))
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("scorer").private_key_and_cert_chain_pem.write_to_path(tmp_path / "me.pem")

    url = f"schema.registry.url={server.url.replace('http', 'https')}"
    with pytest.raises(RetriableError, match="CERTIFICATE_VERIFY_FAILED"):
        read(url)
    trust, key = (f"schema.registry.ssl.{name}" for name in names)
    assert read(url, f"{trust}=ca.pem", f"{key}=me.pem")[0]["id"] == "f1"


def test_confluents_registry_client_is_not_loaded_without_a_registry():
    code = """if True:
        import sys, fraudstream_consumer.scorer, fraudstream_producer.replay
        assert not {"confluent_kafka.schema_registry", "httpx2"} & {*sys.modules}
    """
    subprocess.run([sys.executable, "-c", code], check=True)


def test_compaction_cannot_drop_a_schema_that_shares_its_key(topics):
    with closing(Cluster(topics.settings())) as cluster:
        publish_schema(cluster, AvroSchema.of(["V1"], ["id"]))
    with topics.admin() as admin:
        resource = ConfigResource("TOPIC", name := f"{topics.transactions}-schemas")
        configs = admin.describe_configs([resource])["topic"][name]
    assert int(configs["min.compaction.lag.ms"]["value"]) > 50 * 365 * 86_400_000
