from contextlib import closing

from kafka import KafkaProducer

from fraudstream_producer.synthetic import write_synthetic
from tests.consumer.test_scorer import score
from tests.in_process import invoke
from tests.topics import FRAUD, message, wait_for


def test_a_topic_migrates_to_avro_under_a_running_scorer(topics, client, spawn, tmp_path):
    data, flags = tmp_path / "synthetic.parquet", topics.flags(client=client)
    write_synthetic(data, 1000, fraud_rate=0.05)
    spawn("score", "--group", topics.group, *flags)
    for sent, run in ((1000, "json"), (2000, "avro")):
        invoke("replay", data, "--speed", "max", "--format", run, "--run", run, *flags)
        wait_for(lambda sent=sent: sum(topics.committed().values()) == sent)
    by_run = {"json": {}, "avro": {}}
    for alert in topics.read_json(topics.alerts):
        same = [alert[field] for field in ("time", "amount", "transaction")]
        by_run[alert["run"]][alert["transaction_id"]] = same
    assert by_run["avro"] == by_run["json"] != {}
    assert topics.read(topics.dead_letters) == []


def test_an_unknown_fingerprint_is_a_dead_letter_that_says_so(topics):
    topics.send([b"\xc3\x01" + b"\xab" * 30])
    score(topics)
    (letter,) = topics.read(topics.dead_letters)
    assert b"fingerprint abababababababab" in dict(letter.headers)["reason"]


def test_compressed_topics_are_read(topics, client):
    codecs = ["gzip", "lz4", "snappy", "zstd"]
    for codec in codecs:
        producer = KafkaProducer(bootstrap_servers=topics.bootstrap, compression_type=codec)
        with closing(producer):
            producer.send(topics.transactions, message(FRAUD, id=codec, pad="x" * 999)).get(30)
    score(topics, client)
    assert topics.alerted_ids() == codecs
