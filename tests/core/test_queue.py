import heapq
import random

import pytest
from chaos._core.base.queue import Queue
from hypothesis import given
from hypothesis import strategies as st


class Pair:
    """Our queue and heapq, given the same orders."""

    def __init__(self):
        self.queue, self.heap, self.tickets, self.now, self.pushed = Queue(), [], {}, 0, 0

    def push(self, delay, priority):
        self.pushed += 1
        time = min(self.now + delay, 2**62)
        self.tickets[self.pushed] = self.queue.schedule(time, priority, self.pushed)
        heapq.heappush(self.heap, (time, priority, self.pushed))

    def cancel(self, name):
        if name in self.tickets:
            self.queue.unschedule(self.tickets.pop(name))

    def pop(self, keep=False):
        while self.heap and self.heap[0][2] not in self.tickets:
            heapq.heappop(self.heap)
        if self.heap:
            time, _, name = self.heap[0]
            assert self.queue.take(keep) == (time, name)
            if not keep:
                self.now = time
                del self.tickets[name]
        assert self.queue.pending == len(self.tickets)

    def drain(self):
        while self.tickets:
            self.pop()


DELAYS = st.one_of(st.integers(0, 3), st.integers(0, 5000), st.integers(0, 2**61))
ORDERS = st.one_of(
    st.tuples(st.just("push"), DELAYS, st.integers(0, 2)),
    st.tuples(st.just("cancel"), st.integers(1, 100)),
    st.tuples(st.just("pop"), st.booleans()),
)


@given(st.lists(ORDERS, max_size=200))
def test_agrees_with_heapq(orders):
    pair = Pair()
    for name, *arguments in orders:
        getattr(pair, name)(*arguments)
    pair.drain()


@pytest.mark.parametrize("scales", [(1,), (3,), (10**9,), (1, 10**15), (100, 10**6, 10**12)], ids=str)
@pytest.mark.parametrize("cancelling", [0, 0.95])
def test_agrees_with_heapq_in_bursts_that_crowd_the_front_and_force_sweeps(scales, cancelling):
    pair, chance = Pair(), random.Random(1)
    for _ in range(12):
        first = pair.pushed + 1
        for _ in range(chance.choice([1, 60, 3000])):
            pair.push(chance.randrange(chance.choice(scales)), chance.randrange(3))
        for name in range(first, pair.pushed + 1):
            if chance.random() < cancelling:
                pair.cancel(name)
        for _ in range(chance.choice([1, 50, len(pair.tickets)])):
            pair.pop(keep=chance.random() < 0.1)
    pair.drain()
