"""One client's pipeline under test: a replay, junk, scorers, and a subscriber that watches."""

import json
import shutil
import signal
import subprocess
import sys
import threading
import time
import uuid
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path

from confluent_kafka import Producer
from kafka import KafkaConsumer
from kafka.errors import KafkaError

from fraudstream.kafka.kafka_python.cluster import Cluster
from tests.topics import Topics, wait_for

FRAUDSTREAM = [sys.executable, "-m", "fraudstream_console"]
ROWS_A_SECOND = "300"


class Lane:
    def __init__(self, bootstrap, client, workload, folder, scorer=FRAUDSTREAM):
        self.name = f"{client} with history" if workload.has_history else client
        self.topics = Topics(bootstrap, f"chaos-{uuid.uuid4().hex[:8]}").create()
        with closing(Cluster(self.topics.settings())) as cluster:
            cluster.ensure_topics(self.topics.outcomes)
        self.folder = folder / self.topics.group
        self.folder.mkdir()
        self.workload = workload
        self.model = Path(shutil.copy(workload.models[0], self.folder / "model.onnx"))
        self.scorers = []
        self.seen = []
        """Each alert that the subscriber got while things failed."""
        self.problems = []
        self._flags = self.topics.flags(client=client)
        self._scorer = scorer
        self._started = {}
        self._feeding = threading.Event()
        self._watching = threading.Event()
        self._threads = []
        self._replay = self._spawn(
            [*workload.sender, "--rate", ROWS_A_SECOND, "--json"],
            stdout=subprocess.PIPE,
        )
        for flag, work in ((self._feeding, self._send_junk), (self._watching, self._subscribe)):
            flag.set()
            self._threads.append(threading.Thread(target=work, daemon=True))
            self._threads[-1].start()

    def start_scorer(self, *options):
        command = [*self._scorer, "score", "--group", self.topics.group, "--model", self.model]
        threshold = f"--threshold={self.workload.threshold}"
        self.scorers.append(self._spawn([*command, threshold, *options]))
        return self.scorers[-1]

    def stop_scorer(self, scorer):
        self.scorers.remove(scorer)
        scorer.terminate()
        if scorer.wait(90) != 0:
            self._check_ending(scorer)

    def replace_the_dead(self, *, expected):
        for scorer in [each for each in self.scorers if each.poll() is not None]:
            self.scorers.remove(scorer)
            self.start_scorer()
            if not expected:
                self._check_ending(scorer)

    def wait_for_flow(self):
        """Seconds until each first partition has alerted on a transaction sent after now."""
        now, start = time.time(), len(self.seen)

        def flowing():
            self.replace_the_dead(expected=False)
            fresh = [alert for alert in self.seen[start:] if sent_at(alert) > now]
            return {alert["source"]["partition"] for alert in fresh} >= {0, 1, 2}

        wait_for(flowing, 180)
        return time.time() - now

    def finish(self):
        """Stop the feed, let the scorers catch up, and return the number of rows replayed."""
        self._feeding.clear()
        self._threads[0].join()
        # Junk piles up in an outage, and the last scorer would exit 1 if it found little else.
        self.wait_for_flow()
        self._replay.send_signal(signal.SIGINT)
        output, _ = self._replay.communicate(timeout=180)
        assert self._replay.returncode == 0, f"the replay failed: see {self.folder}"
        self.replace_the_dead(expected=False)
        last = self.start_scorer("--until-caught-up")
        assert last.wait(180) == 0, f"the group did not catch up: see {self.folder}"
        self.scorers.remove(last)
        for scorer in list(self.scorers):
            self.stop_scorer(scorer)
        return json.loads(output)["sent"]

    def close(self):
        self._feeding.clear()
        self._watching.clear()
        for process in self._started:
            process.kill()
            process.communicate()

    def said(self, *processes):
        return "".join(self._started[each].read_text() for each in processes or list(self._started))

    def _check_ending(self, scorer):
        """One that was started during an outage, or stopped while starting, may fail."""
        if "scoring topic" in (said := self.said(scorer)):
            self.problems.append(
                f"a scorer ended with {scorer.returncode}: {said.splitlines()[-1]}"
            )

    def _spawn(self, command, stdout=None):
        path = self.folder / f"{len(self._started):03}.log"
        with path.open("w") as log:
            process = subprocess.Popen([*command, *self._flags], stdout=stdout or log, stderr=log)
        self._started[process] = path
        return process

    def _send_junk(self):
        producer = Producer({"bootstrap.servers": self.topics.bootstrap, "log_level": 0})
        while self._feeding.is_set():
            producer.produce(self.topics.transactions, b"junk", uuid.uuid4().hex)
            time.sleep(0.2)
        producer.flush(60)

    def _subscribe(self):
        consumer = KafkaConsumer(
            self.topics.alerts,
            bootstrap_servers=self.topics.bootstrap.split(","),
            isolation_level="read_committed",
            auto_offset_reset="earliest",
            reconnect_backoff_max_ms=1000,
        )
        with closing(consumer):
            while self._watching.is_set():
                with suppress(KafkaError):
                    for records in consumer.poll(200).values():
                        self.seen += [json.loads(each.value) for each in records]


def sent_at(alert):
    return datetime.fromisoformat(alert["produced_at"]).timestamp()
