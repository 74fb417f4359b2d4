"""A real Kafka consumer for test_against_kafka.py. It prints each record that it handles.

Arguments: BROKER GROUP before|after PREFETCH BATCH RECORDS [dies|stalls RECORD]
"""

import os
import sys
import time
from collections import deque

from confluent_kafka import Consumer, KafkaException


def main(broker, group, commits, prefetch, batch, records, how=None, stops_at=None):
    consumer = Consumer(
        {
            "bootstrap.servers": broker,
            "group.id": group,
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "enable.metrics.push": False,
            "log_level": 0,
            # The mock cluster takes 3 s to form a group, and a session must outlast that.
            "session.timeout.ms": 6000,
            "max.poll.interval.ms": 6000,
            "heartbeat.interval.ms": 300,
        }
    )
    consumer.subscribe(["records"])
    buffer, fetched_to, deadline = deque(), 0, time.monotonic() + 90

    def commit(messages):
        try:
            consumer.commit(messages[-1], asynchronous=False)
        except KafkaException:
            print("refused", flush=True)
            os._exit(0)

    while buffer or fetched_to < int(records):
        while len(buffer) <= int(prefetch) and fetched_to < int(records):
            messages = []
            while len(messages) < int(batch):
                assert time.monotonic() < deadline, "no records came"
                messages += consumer.consume(int(batch) - len(messages), 0.5)
            if commits == "before":
                commit(messages)
            buffer.append(messages)
            fetched_to = messages[-1].offset() + 1
        messages = buffer.popleft()
        for message in messages:
            if message.value().decode() == stops_at:
                print("stops", flush=True)
                if how == "dies":
                    os._exit(1)
                input()  # until the other consumer has finished
                fetched_to = int(records)
            print(message.value().decode(), flush=True)
        if commits == "after":
            commit(messages)
    os._exit(0)  # leaving the group would only take time


if __name__ == "__main__":
    main(*sys.argv[1:])
