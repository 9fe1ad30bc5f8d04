"""Against a real registry, Apicurio, with messages from Confluent's own serializers."""

import json
import os
import re
import shlex
import subprocess
import sys
import tarfile
from contextlib import closing, suppress
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import httpx2
import pandas as pd
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from fraudstream.codecs.registry_reader import RegistryReader
from fraudstream.kafka.registry import SchemaFinder
from fraudstream.kafka.settings import KafkaSettings
from fraudstream_console.broker.jars import Jar, cache_directory, fetch
from fraudstream_console.broker.java import FLAGS, find_java
from fraudstream_console.broker.ports import free_port
from fraudstream_console.broker.tether import tethered_directory, tethered_process
from tests.cards import payments
from tests.topics import FRAUD, GENUINE, message, wait_for

APICURIO = Jar(
    *("io.apicurio", "apicurio-registry-app", "2.3.1.Final"),
    "be3a1b4358cf0e4a1b11a8a4dca04ea9c25f575fb70a9fc93d3f2df0f8fbbfd8",
    classifier="all",
    packaging="tar.gz",
)
GUIDE = (Path(__file__).parents[2] / "docs" / "guides" / "schema-registry.md").read_text()
CARD = "4111111111111111"


@pytest.fixture(scope="session")
def registry_url():
    if not APICURIO.matches(APICURIO.path):
        cache_directory().mkdir(parents=True, exist_ok=True)
        fetch(APICURIO)
    port = free_port()
    url = f"http://127.0.0.1:{port}/apis/ccompat/v6"
    with tethered_directory() as folder, (folder / "log").open("wb") as log:
        with tarfile.open(APICURIO.path) as archive:
            archive.extractall(folder, filter="data")
        command = [find_java(), *FLAGS, f"-Djava.io.tmpdir={folder}"]
        command += ["-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}"]
        command += ["-jar", str(next(folder.glob("*-runner.jar")))]
        with tethered_process(command, log) as process:

            def answers():
                assert process.poll() is None, (folder / "log").read_text()
                with suppress(httpx2.TransportError):
                    return httpx2.get(f"{url}/subjects").is_success

            wait_for(answers, 180)
            yield url


@pytest.fixture
def registry(registry_url):
    with SchemaRegistryClient({"url": registry_url}) as client:
        yield client


@pytest.fixture
def read(registry_url):
    with closing(SchemaFinder(KafkaSettings(), registry_url, pytest.fail)) as finder:
        yield RegistryReader(finder.find).read_one


def record(name, /, **types):
    fields = [{"name": field, "type": kind} for field, kind in types.items()]
    return json.dumps({"type": "record", "name": name, "fields": fields})


def message_class(name, *files):
    """The class that protoc would generate from these file descriptors."""
    pool = descriptor_pool.Default()
    for text in files:
        file = text_format.Parse(text, descriptor_pb2.FileDescriptorProto())
        pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def test_three_formats_and_a_changed_schema_mix_on_one_topic(
    cli, topics, registry, registry_url, name
):
    def to(subject):
        return SerializationContext(f"{name}-{subject}", "value")

    numbers = dict.fromkeys(FRAUD, "double")
    first = AvroSerializer(registry, record("Payment", id="string", **numbers))
    later_types = dict.fromkeys(reversed(FRAUD), ("null", "double"))
    later = AvroSerializer(registry, record("Payment", card="string", **later_types, id="string"))
    draft = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Payment"}
    as_json = JSONSerializer(json.dumps(draft | {"type": "object"}), registry)
    fields = (
        f'field {{name: "{n}" number: {at} type: TYPE_DOUBLE}}' for at, n in enumerate(FRAUD, 2)
    )
    payment = message_class(
        "flat.Payment",
        f"""name: "flat.proto" package: "flat" syntax: "proto3" message_type {{
            name: "Payment" field {{name: "id" number: 1 type: TYPE_STRING}} {" ".join(fields)}
        }}""",
    )
    refused = later(FRAUD | {"id": "null", "card": CARD, "V14": None}, to("avro"))
    topics.send(
        [
            first(FRAUD | {"id": "first"}, to("avro")),
            first(GENUINE | {"id": "genuine"}, to("avro")),
            later(FRAUD | {"id": "later", "card": CARD}, to("avro")),
            as_json(FRAUD | {"id": "json"}, to("json")),
            ProtobufSerializer(payment, registry)(payment(id="protobuf", **FRAUD), to("protobuf")),
            *[message(GENUINE)] * 20,
            message(FRAUD, id="plain"),
            refused,
            b"\0\0\1\0\0" + refused[5:],
        ],
        key=b"\0\0\0\0\1\x20" + CARD.encode(),
    )
    flags = ["--until-caught-up", "--group", topics.group, *topics.flags()]
    cli("score", "--schema-registry", registry_url, *flags)

    assert topics.alerted_ids() == ["first", "json", "later", "plain", "protobuf"]
    first_read, *others = (alert["transaction"] for alert in topics.read_json(topics.alerts))
    assert others == [first_read] * 4
    listing = cli("dead-letters", "list", "--json", *topics.flags()).stdout
    letters = list(map(json.loads, listing.splitlines()))
    assert sorted(letter["cause"] for letter in letters) == ["not-a-number", "unknown-schema"]
    assert "has no schema 65536" in listing
    assert all(letter["key"] is letter["value"] is None for letter in letters)


def test_avro_references_are_followed(registry, read, name):
    money = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    registry.register_schema(f"{name}-money", Schema(record("shop.Money", value=money), "AVRO"))
    uses_money = [SchemaReference("shop.Money", f"{name}-money", 1)]
    charge = record("shop.Charge", net="shop.Money", tip=["null", "shop.Money"])
    registry.register_schema(f"{name}-charge", Schema(charge, "AVRO", uses_money))
    references = [SchemaReference("shop.Charge", f"{name}-charge", 1)]
    event = Schema(record("shop.Event", charge="shop.Charge"), "AVRO", references)
    sent = {"charge": {"net": {"value": Decimal("12.50")}, "tip": {"value": Decimal("1.00")}}}
    assert read(AvroSerializer(registry, event)(sent, SerializationContext(name, "value"))) == sent


def test_protobuf_has_its_imports_timestamps_and_default_values(registry, read, name):
    event = message_class(
        "shop.Outer.Event",
        """name: "card.proto" package: "shop" syntax: "proto3"
        enum_type {name: "Brand" value {name: "OTHER" number: 0} value {name: "VISA" number: 1}}
        message_type {
            name: "Card"
            field {name: "brand" number: 1 type_name: ".shop.Brand"}
            field {name: "abroad" number: 2 type: TYPE_BOOL}
        }""",
        """name: "event.proto" package: "shop" syntax: "proto3"
        dependency: ["card.proto", "google/protobuf/timestamp.proto"]
        dependency: "google/protobuf/wrappers.proto"
        message_type {name: "Unused"}
        message_type {name: "Outer" nested_type {
            name: "Event"
            field {name: "created" number: 1 type_name: ".google.protobuf.Timestamp"}
            field {name: "cents" number: 2 type: TYPE_INT64}
            field {name: "cards" number: 3 type_name: ".shop.Card" label: LABEL_REPEATED}
            field {name: "tip" number: 4 type_name: ".google.protobuf.DoubleValue"}
            field {name: "fee" number: 5 type_name: ".google.protobuf.DoubleValue"}
        }}""",
    )
    created = datetime(2024, 1, 31, 9, 30, tzinfo=UTC)
    sent = event(created=created, cards=[{"brand": "VISA"}], tip={"value": 0})
    value = ProtobufSerializer(event, registry)(sent, SerializationContext(name, "value"))
    assert read(value) == {
        "created": "2024-01-31T09:30:00Z",
        "cents": 0,
        "cards": [{"brand": "VISA", "abroad": False}],
        "tip": 0,
        "fee": None,
    }


def test_replay_writes_avro_that_confluents_deserializer_and_the_scorer_read(
    cli, topics, registry, registry_url, tmp_path
):
    rows = [GENUINE | {"Class": 0}, FRAUD | {"Class": 1}]
    pd.DataFrame(rows).to_csv(file := tmp_path / "rows.csv", index=False)
    cli(
        "replay", file, "--speed=max", "--run=r", "--schema-registry", registry_url, *topics.flags()
    )
    context = SerializationContext(topics.transactions, "value")
    read = [AvroDeserializer(registry)(r.value, context) for r in topics.read(topics.transactions)]
    assert FRAUD | {"id": "2", "run": "r"} in read
    assert registry.get_versions(f"{topics.transactions}-value") == [1]

    (config := tmp_path / "client.properties").write_text(f"schema.registry.url={registry_url}")
    flags = ["--kafka-config", config, *topics.flags()]
    cli("score", "--until-caught-up", "--group", topics.group, *flags)
    assert topics.alerted_ids() == ["2"]


def test_the_guide_leads_from_a_dead_letter_to_the_alerts_of_predict(
    cli, topics, registry_url, tmp_path
):
    table = payments(4000)
    # The guide's model has no card history, so some frauds must show in the row itself.
    table.loc[(table.channel == "web") & (table.amount > 100), "fraud"] = 1
    table.to_csv(tmp_path / "payments.csv", index=False)
    variables = {f"FRAUDSTREAM_{name.upper()}": str(v) for name, v in topics.options.items()}
    variables["FRAUDSTREAM_SCORE_GROUP"] = topics.group
    place = {"cwd": tmp_path, "env": os.environ | variables}
    guide, printed = GUIDE.replace("http://localhost:8081", registry_url), ""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", guide, re.DOTALL):
        if language == "python":
            subprocess.run([sys.executable, "-c", block], check=True, **place)
        elif language == "toml":
            (tmp_path / "feed.toml").write_text(block)
        elif language == "text":
            assert block.strip() in printed
        elif language == "sh":
            for command in block.replace("\\\n", "").splitlines():
                arguments = shlex.split(command, comments=True)[1:]
                printed = cli(*arguments, status=int("# Exits 1" in command), **place).stdout

    offline = pd.read_csv(tmp_path / "scores.csv").tail(400).query("alert == 1")
    alerts = topics.read_json(topics.alerts)
    assert len(alerts) == len(offline) > 3
    expected = dict(zip(offline.id, offline.score, strict=True))
    assert {alert["transaction_id"]: alert["score"] for alert in alerts} == pytest.approx(expected)
