"""Which model a worker gets when it is started again."""

import pytest

from tests.consumer.test_operating import of_other_columns, port, scrape  # noqa: F401
from tests.consumer.test_workers import send, workers_of
from tests.core.model.test_model import SHIPPED, with_card
from tests.topics import wait_for


@pytest.mark.parametrize("refused", ["damaged", "other columns"])
def test_a_restarted_worker_gets_the_last_accepted_model(topics, spawn, port, tmp_path, refused):  # noqa: F811
    path = tmp_path / "live.onnx"
    path.write_bytes(SHIPPED)
    flags = ["--model", path, "--metrics-port", port, "--group", topics.group, *topics.flags()]
    supervisor = spawn("score", "--workers=2", *flags)

    def models():
        return [key[1] for key in scrape(port) if key[0] == "model_info"]

    send(topics, "before")
    wait_for(lambda: scrape(port).get(("alerts_total",)) == 3 and scrape(port)["healthy",])
    path.write_bytes(with_card(name="second"))
    wait_for(lambda: models() == ["second"])
    path.write_bytes(SHIPPED[:100] if refused == "damaged" else of_other_columns())
    wait_for(lambda: scrape(port)["model_refused",])

    old = workers_of(supervisor)
    for worker in old:
        worker.kill()
    # Until both are replaced, the metrics may still show what a killed worker reported last.
    wait_for(lambda: supervisor.poll() or len(set(workers_of(supervisor)) - set(old)) == 2)
    wait_for(lambda: supervisor.poll() or (models() and scrape(port).get(("healthy",))))
    assert supervisor.poll() is None
    assert models() == ["second"]
    assert scrape(port)["model_refused",] == 1

    path.write_bytes(with_card(name="third"))
    wait_for(lambda: not scrape(port)["model_refused",] and models() == ["third"])
