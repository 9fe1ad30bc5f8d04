"""An export by a user with exactly the permissions that docs/guides/security.md lists."""

from contextlib import closing

import pytest

from fraudstream.errors import FraudstreamError
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream_consumer.export.exporter import Exporter, ExportOptions
from tests.security.test_secured_cluster import PERMISSIONS, login
from tests.topics import FRAUD, Topics, message

ROWS = [row for row in PERMISSIONS if row[0] == "export"]


@pytest.mark.parametrize("without", [None, *ROWS], ids=lambda row: " ".join(row or ["nothing"]))
def test_the_documented_permissions_are_enough_and_each_is_needed(
    secured, config, name, tmp_path, without
):
    topics = Topics(secured.addresses["PLAINTEXT"], name)
    with closing(Cluster(topics.settings())) as cluster:
        cluster.ensure_topics(topics.transactions, topics.outcomes)
    topics.send([message(FRAUD, id="a")])
    topics.send([message({"id": "a", "label": 1})], topics.outcomes)
    names = {"transactions": topics.transactions, "transaction-outcomes": topics.outcomes}
    kept = (row for row in ROWS if row != without)
    secured.add_user(name, [(r[1].upper(), r[2].upper(), names.get(r[3], r[3])) for r in kept])
    file = config("security.protocol=SASL_PLAINTEXT", *login("SCRAM-SHA-256", name))
    settings = topics.settings(bootstrap=secured.addresses["CLEAR"], kafka_config=file)

    with closing(Cluster(settings)) as cluster:
        exporter, out = Exporter(cluster, None, ExportOptions()), tmp_path / "out.csv"
        if without is None:
            assert exporter.run(out).frauds == 1
        else:
            with pytest.raises(FraudstreamError, match=r"^not permitted to"):
                exporter.run(out)
