"""What fifty rules and a list of a million values cost the scorer, on synthetic messages.

Run `python -m benchmarks.rules [BOOTSTRAP]`. With the address of a Kafka on this machine, it also
measures a whole scorer. All times are CPU time, except those of reloading.
"""

import gc
import json
import sys
import tempfile
import threading
import time
import uuid
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

import numpy as np
from confluent_kafka import Producer

from benchmarks.backlog import remove_topic, with_new_topic
from fraudstream.batch.roles import ULB_INPUTS
from fraudstream.kafka.interface import MessageBatch
from fraudstream.kafka.settings import KafkaSettings
from fraudstream.messages.record import Record
from fraudstream.model.scoring import OnnxModel
from fraudstream.pipeline.rules.file import load_rules
from fraudstream_consumer.processing import MessagePipeline
from fraudstream_consumer.reloading.rules_watcher import RulesWatcher
from fraudstream_consumer.scorer import ScoreOptions, Scorer

LIST_VALUES = 1_000_000
BACKLOG = 1_000_000
FIRST_CARD = 4_000_000_000_000_001


def messages(count):
    """Each has the shipped model's columns, and three fields that only the rules read."""
    random = np.random.default_rng(0)
    rows = random.normal(0, 1, (count, len(ULB_INPUTS))).round(6).tolist()
    return [
        json.dumps(
            dict(zip(ULB_INPUTS, row, strict=True))
            | {"id": str(at), "Time": at, "Amount": round(random.lognormal(3, 1), 2)}
            | {"card": str(FIRST_CARD + 7 * int(random.integers(10**9)))}
            | {"merchant": f"M{random.integers(5000)}", "country": f"C{random.integers(200)}"}
        ).encode()
        for at, row in enumerate(rows)
    ]


def write_rules(folder, *, other_fields):
    """Fifty rules that seldom match, ten of them on lists."""
    (folder / "cards.txt").write_text(
        "".join(f"{FIRST_CARD + 7 * n}\n" for n in range(LIST_VALUES))
    )
    (folder / "shops.txt").write_text("".join(f"M{n}\n" for n in range(50)))
    whens = [f"V{n % 28 + 1} > 3.5 AND Amount > {150 + n} AND score > 0.001" for n in range(50)]
    whens[:10] = [f"in_list(card, 'cards') AND Amount > {100 + n}" for n in range(10)]
    if other_fields:
        whens[5:10] = [f"in_list(merchant, 'shops') AND Amount > {400 + n}" for n in range(5)]
        whens[10:20] = [f"country = 'C{n}' AND Amount > 500" for n in range(10)]
    text = '[lists]\ncards = "cards.txt"\nshops = "shops.txt"\n' + "".join(
        f'[[rule]]\nname = "r{n}"\nwhen = "{when}"\naction = "review"\n'
        for n, when in enumerate(whens)
    )
    (folder / "rules.toml").write_text(text)
    return folder / "rules.toml"


def seconds_for(pipeline, values, clock=time.process_time):
    batch = MessageBatch(values, lambda at: Record("t", 0, at, 0, None, values[at]), {}, 1)
    started = clock()
    pipeline.process(batch, datetime.now(UTC))
    return clock() - started


def compare_pipelines(model, rules, values):
    plain, ruled = MessagePipeline(model), MessagePipeline(model, rules=load_rules(rules))
    for size, rounds in ((10, 500), (5000, 40)):
        parts = [values[at * size % len(values) :][:size] for at in range(rounds)]
        times = [[seconds_for(each, part) for each in (plain, ruled)] for part in parts]
        without, with_rules = (1000 * median(each) for each in zip(*times, strict=True))
        print(f"  a batch of {size}: {without:.2f} ms without rules, {with_rules:.2f} ms with them")


def compare_scorers(model, rules, settings):
    def seconds(watcher):
        options = ScoreOptions(f"bench-{uuid.uuid4().hex}", until_caught_up=True)
        scorer, started = Scorer(settings, model, options, None, watcher), time.process_time()
        scorer.run(threading.Event())
        return time.process_time() - started

    times = [(seconds(None), seconds(RulesWatcher(rules))) for _ in range(3)]
    without, with_rules = (BACKLOG / median(each) for each in zip(*times, strict=True))
    loss = 1 - with_rules / without
    print(f"  a scorer: {without:,.0f} and {with_rules:,.0f} a CPU second, or {loss:.0%} less")


def measure_reloading(model, rules, values):
    started = time.process_time()
    with closing(RulesWatcher(rules)) as watcher:
        print(f"loading {LIST_VALUES:,} values: {time.process_time() - started:.2f} s")
        pipeline, waits = MessagePipeline(model, rules=watcher.first), []
        with (rules.parent / "cards.txt").open("a") as file:
            file.write("# The file has changed.\n")
        started = time.monotonic()
        while watcher.take() is None:
            waits.append(1000 * seconds_for(pipeline, values[:10], time.monotonic))
            time.sleep(0.005)
    print(
        f"reloading them: {time.monotonic() - started:.1f} s, while a batch of 10 took "
        f"{median(waits):.1f} ms at the median and {max(waits):.0f} ms at most"
    )


def fill_topic(bootstrap, values):
    settings = KafkaSettings(bootstrap=bootstrap)
    for purpose in ("topic", "alerts_topic", "dead_letter_topic", "statistics_topic"):
        settings = with_new_topic(settings, purpose)
    producer = Producer({"bootstrap.servers": bootstrap})
    for _ in range(BACKLOG // len(values)):
        for value in values:
            producer.produce(settings.topic, value)
        producer.flush()
    return settings


def main(bootstrap=None):
    model, values = OnnxModel.load(), messages(20_000)
    settings = bootstrap and fill_topic(bootstrap, values)
    gc.set_threshold(100_000)  # The score command does the same.
    with tempfile.TemporaryDirectory() as folder:
        for other_fields in (False, True):
            rules = write_rules(Path(folder), other_fields=other_fields)
            print(
                f"fifty rules, with {3 if other_fields else 1} of their fields beside the model's"
            )
            compare_pipelines(model, rules, values)
            if settings:
                compare_scorers(model, rules, settings)
        measure_reloading(model, rules, values)
    for purpose in ("topic", "alerts_topic", "dead_letter_topic", "statistics_topic"):
        if settings:
            remove_topic(settings.model_copy(update={"topic": getattr(settings, purpose)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
