"""The long set: both clients and card history at once, on three brokers, with seeded faults."""

import argparse
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import product
from pathlib import Path
from random import Random

from fraudstream_producer.synthetic import write_synthetic
from tests.chaos.audit import audit
from tests.chaos.faults import BROKER_FAULTS, SCORER_FAULTS, kill_scorer
from tests.chaos.lane import Lane
from tests.chaos.quorum import three_nodes
from tests.chaos.workload import Workload

RECOVERY_SECONDS = 25
TIMED_KILLS = 4
CLIENTS = ("librdkafka", "kafka-python")
CARD_ROWS_A_FAULT = 4000

parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
parser.add_argument("--data", type=Path, help="a ULB file; synthetic rows unless given")
parser.add_argument("--faults", type=int, default=100)
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()

folder = Path(tempfile.mkdtemp(prefix="fraudstream-chaos-"))
injected = []
failed = threading.Event()
started = time.monotonic()


def note(who, fault):
    injected.append(fault.__name__)
    print(f"{time.monotonic() - started:5.0f} s  {len(injected):3}  {who}: {injected[-1]}")


def time_recoveries(lane):
    random, seconds = Random(f"{arguments.seed} {lane.name} kills"), []
    for _ in range(TIMED_KILLS):
        lane.wait_for_flow()
        time.sleep(random.uniform(2, 4))
        note(lane.name, kill_scorer)
        kill_scorer(lane, random)
        seconds.append(lane.wait_for_flow())
    return seconds


def storm(who, faults, strike):
    """Every fault once at least, in shuffled rounds, until enough have been injected."""
    random, rounds = Random(f"{arguments.seed} {who}"), 0
    try:
        while True:
            for fault in random.sample(faults, len(faults)):
                if failed.is_set() or (rounds and len(injected) >= arguments.faults):
                    return
                note(who, fault)
                strike(fault, random)
                time.sleep(random.uniform(0.5, 5))
            rounds += 1
    except BaseException:
        failed.set()
        raise


def storm_on_scorers(lane):
    def strike(fault, random):
        lane.replace_the_dead(expected=False)
        fault(lane, random)
        if random.random() < 0.3:  # Or the group would do nothing but rebalance.
            lane.wait_for_flow()

    storm(lane.name, list(Counter(SCORER_FAULTS).elements()), strike)


def storm_on_brokers(nodes, lanes):
    def strike(fault, random):
        fault(nodes, random.choice(lanes), random)
        time.sleep(15)

    storm("brokers", BROKER_FAULTS, strike)


print(f"logs are in {folder}")
data = arguments.data or folder / "synthetic.parquet"
if not arguments.data:
    write_synthetic(data, 100_000, arguments.seed, fraud_rate=0.05)
workload = Workload.of_ulb(data, folder)
cards = Workload.of_cards(CARD_ROWS_A_FAULT * max(arguments.faults, 100), 1000, folder)
with ExitStack() as stack:
    nodes = stack.enter_context(three_nodes())
    bootstrap = ",".join(node.bootstrap for node in nodes.values())
    lanes = [
        stack.enter_context(closing(Lane(bootstrap, client, work, folder)))
        for client, work in [*product(CLIENTS, [workload]), (CLIENTS[arguments.seed % 2], cards)]
    ]
    for lane in lanes * 2:
        lane.start_scorer()
    with ThreadPoolExecutor() as threads:
        recoveries = list(threads.map(time_recoveries, lanes))
        storms = [threads.submit(storm_on_scorers, lane) for lane in lanes]
        for each in [*storms, threads.submit(storm_on_brokers, nodes, lanes)]:
            each.result()
        results = list(threads.map(lambda lane: audit(lane, lane.finish()), lanes))

print(f"\n{len(injected)} faults: {dict(Counter(injected))}")
for lane, seconds, (counts, problems) in zip(lanes, recoveries, results, strict=True):
    if max(seconds) > RECOVERY_SECONDS:
        problems.append(f"alerts took over {RECOVERY_SECONDS} s to flow again")
    print(f"{lane.name}: {counts}; alerts flowed {[round(s, 1) for s in seconds]} s after a kill")
    print("\n".join(f"  WRONG: {problem}" for problem in problems) or "  nothing lost or doubled")
sys.exit(any(problems for _, problems in results))
