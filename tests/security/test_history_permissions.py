import re
from contextlib import closing
from pathlib import Path

from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.settings import KafkaSettings
from tests.cards import ROLE_FLAGS, payments
from tests.in_process import invoke
from tests.security.secured_broker import PASSWORD, secured_broker

MANUAL = (Path(__file__).parents[2] / "docs" / "guides" / "security.md").read_text()
ROWS = re.findall(
    r"^\| (?:`score`|Outcomes|State|Reading both) \| (\w+) \| ([\w ]+) \| `(.+)` \|$", MANUAL, re.M
)


def test_the_documented_permissions_let_a_scorer_keep_and_restore_history(cli, folder, config):
    data, model = folder / "payments.csv", folder / "cards.onnx"
    payments(2000).to_csv(data, index=False)
    invoke("train", data, *ROLE_FLAGS, "--model=logistic", "--out", model)
    with secured_broker(folder) as broker:
        trusted = KafkaSettings(bootstrap=broker.addresses["PLAINTEXT"], partitions=1)
        with closing(Cluster(trusted)) as cluster:
            cluster.ensure_topics(
                *{name for _, kind, name in ROWS if kind == "Topic"}, partitions=1
            )
        grants = [(may.upper(), kind.upper().replace(" ", "_"), name) for may, kind, name in ROWS]
        broker.add_user("scorer", grants)
        file = config(
            f"bootstrap.servers={broker.addresses['CLEAR']}",
            "security.protocol=SASL_PLAINTEXT\nsasl.mechanisms=SCRAM-SHA-256",
            f"sasl.username=scorer\nsasl.password={PASSWORD}",
        )
        cli("replay", data, "--model", model, "--speed=max", "--bootstrap", trusted.bootstrap)
        score = ["score", "--model", model, "--until-caught-up", "--kafka-config", file]
        assert "2,000 scored" in cli(*score).stderr
        assert "restored the history" in cli(*score).stderr
