"""`consumers` against the real confluent-kafka client, in what a group handles after one consumer stops.

The broker is the mock cluster that is built into the client. It lives in this process, on 127.0.0.1.
"""

import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from pathlib import Path

import pytest
from chaos._core.records.ledger import ItemState
from support import outcome

confluent_kafka = pytest.importorskip("confluent_kafka")

RECORDS, BATCH, STOPS_AT = 60, 10, 24
# How the first consumer stops, when it commits, and how many batches it fetches ahead.
CASES = [
    ("dies", "after", 0),
    ("dies", "before", 0),
    ("dies", "after", 2),
    ("dies", "before", 2),
    ("stalls", "after", 0),
    ("stalls", "before", 0),
]


@pytest.fixture(scope="module")
def handled():
    """For each case, the lines that its two consumers printed. The cases wait out their timeouts together."""
    producer = confluent_kafka.Producer(
        {"test.mock.num.brokers": 1, "enable.metrics.push": False, "log_level": 3}
    )
    (broker,) = producer.list_topics("records", timeout=30).brokers.values()
    assert broker.host == "127.0.0.1"
    for record in range(RECORDS):
        producer.produce("records", str(record).encode(), partition=0)
    assert producer.flush(30) == 0

    def run(case):
        def consumer(*stop):
            group = "-".join(map(str, case))
            arguments = [f"{broker.host}:{broker.port}", group, *case[1:], BATCH, RECORDS, *stop]
            command = [sys.executable, Path(__file__).with_name("kafka_consumer.py"), *map(str, arguments)]
            return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

        with consumer(case[0], STOPS_AT) as first:
            lines = list(takewhile("stops".__ne__, map(str.strip, first.stdout)))
            with consumer() as second:
                lines += second.stdout.read().split()
            return lines + first.communicate("go on\n" if case[0] == "stalls" else None)[0].split()

    with ThreadPoolExecutor(len(CASES)) as pool:
        return dict(zip(CASES, pool.map(run, CASES), strict=True))


@pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(map(str, case)))
def test_the_same_records_are_repeated_or_lost(handled, case):
    how, commit, prefetch = case
    fault = {"effect": "crash"} if how == "dies" else {"effect": "delay", "by": "1h"}
    ours = outcome(
        "consumers",
        system={"partitions": 1, "consumers": 2, "batch": BATCH, "commit": commit, "prefetch": prefetch}
        | {"poll_timeout": "1m"},
        workload={"items": RECORDS},
        faults={"stop": {"site": "process", "items": [STOPS_AT], "attempts": [1], **fault}},
    )
    real = Counter(handled[case])
    effects = (ours.states & ItemState.EFFECT_MASK) // ItemState.ONE_EFFECT
    assert list(effects) == [real[str(record)] for record in range(RECORDS)]
    assert ours.metrics["fenced"] == real["refused"]
