"""A consumer group in plain SimPy, from the manual's description. It shares only the draws with `consumers`.

The tests compare the two record for record, and the benchmark times them. Times are whole nanoseconds.
It knows two faults: a consumer dies some way into a record, and a consumer stands still for a while.
"""

from bisect import bisect_right
from collections import deque
from itertools import accumulate
from typing import NamedTuple

import simpy
from chaos._core.base import draws


class Trouble(NamedTuple):
    """The fault `dies` is a crash at `process`, and `pauses` a delay at `consumer`."""

    death_rate: float = 0
    dies_after_ns: int = 0
    pause_rate: float = 0
    pause_ns: int = 0


def is_hit(stream, record, attempt, rate):
    """Under 0.001, a fault draws the least number among 64 records, and puts the others' above that."""
    own = draws.uniform(stream, record, attempt)
    if rate >= 0.001:
        return own < rate
    block = (~stream % 2**64, record // 64, attempt)
    least = 1 - (1 - draws.uniform(*block)) ** (1 / 64)
    return least + (1 - least) * own * (draws.bits(*block) % 64 != record % 64) < rate


class Batch(NamedTuple):
    partition: int
    records: list[int]
    next_offset: int
    generation: int


class Model:
    """The broker, the sink and the coordinator. `settings` and `workload` are a plan's."""

    def __init__(self, settings, workload, seed, trouble=Trouble()):  # noqa: B008
        self.env, self.settings, self.seed, self.trouble = simpy.Environment(), settings, seed, trouble
        self.durations = list(workload.duration_ns)
        count = len(self.durations)
        self.arrivals = [0] * count if workload.submit_ns is None else list(workload.submit_ns)
        self.logs = [[] for _ in range(settings["partitions"])]
        for record, partition in enumerate(self.homes(count)):
            self.logs[partition].append(record)
        self.committed = [0] * len(self.logs)
        self.uncommitted = count
        self.attempts, self.effects = [0] * count, [0] * count
        self.started, self.done = [None] * count, [None] * count
        self.first_effects = [[] for _ in self.logs]
        self.generation, self.rebalances, self.is_rebalancing = 0, 0, False
        self.old_sessions, self.joined_dead, self.shares = 0, 0, {}
        self.members, self.rejoined, self.news = {}, set(), self.env.event()
        self.requests = {kind: [0] * settings["consumers"] for kind in ("fetch", "commit")}
        self.ended = self.env.event()
        self.consumers = [Consumer(self, name) for name in range(settings["consumers"])]
        for consumer in self.consumers:
            self.enrol(consumer.name)
        self.assign()

    def run(self):
        self.env.run(self.ended)
        return self

    def homes(self, count):
        partitions, skew = self.settings["partitions"], self.settings["skew"]
        if skew is None:
            return (record % partitions for record in range(count))
        sums = list(accumulate(rank**-skew for rank in range(1, partitions + 1)))
        stream = draws.stream_key(self.seed, "partition")
        return (bisect_right(sums, draws.uniform(stream, record) * sums[-1]) for record in range(count))

    def request(self, kind, name):
        self.requests[kind][name] += 1
        stream = draws.stream_key(self.seed, kind)
        return self.env.timeout(
            draws.sampled(self.settings[f"{kind}_time"], stream, name, self.requests[kind][name])
        )

    def write(self, record, partition):
        if not self.effects[record]:
            self.first_effects[partition].append(record)
        self.effects[record] += 1
        if self.done[record] is None:
            self.done[record] = self.env.now

    def owns(self, name, batch):
        return name in self.members and batch.generation == self.generation

    def commit(self, name, batch):
        """Returns whether the commit was accepted."""
        if self.settings["fence"] != "nothing" and not self.owns(name, batch):
            return False
        self.uncommitted -= batch.next_offset - self.committed[batch.partition]
        self.committed[batch.partition] = batch.next_offset
        if self.settings["commit"] == "transactional":
            for record in batch.records:
                self.write(record, batch.partition)
        return True

    def enrol(self, name):
        self.members[name] = session = {"heard": self.env.now}
        self.env.process(self.watch(name, session))

    def watch(self, name, session):
        while (left := session["heard"] + self.settings["session_timeout"] - self.env.now) > 0:
            yield self.env.timeout(left)
        if self.members.get(name) is session:
            self.expel(name)

    def expel(self, name):
        del self.members[name]
        self.rejoined.discard(name)
        self.changed()
        self.consumers[name].wake()

    def outlast(self, name):
        """The dead process stays a member, which a rebalance must wait for, until its session runs out."""
        left = self.members.pop(name)["heard"] + self.settings["session_timeout"] - self.env.now
        if name in self.rejoined:
            self.rejoined.discard(name)
            self.joined_dead += 1
        else:
            self.linger(left)

    def linger(self, left):
        self.old_sessions += 1

        def wait():
            yield self.env.timeout(left)
            self.old_sessions -= 1
            self.changed()

        self.env.process(wait())

    def join(self, name):
        if name not in self.members:
            self.enrol(name)
        self.rejoined.add(name)
        self.changed()

    def changed(self):
        if self.is_rebalancing:
            self.news, news = self.env.event(), self.news
            news.succeed()
        elif self.members:
            self.is_rebalancing = True
            self.rebalances += 1
            self.env.process(self.rebalance())

    def rebalance(self):
        for name in self.members:
            self.consumers[name].must_rejoin = True
            self.consumers[name].wake()
        while self.rejoined != set(self.members) or self.old_sessions:
            yield self.news
        yield self.env.timeout(self.settings["rebalance"])
        for _ in range(self.joined_dead):
            self.linger(self.settings["session_timeout"])
        self.joined_dead = 0
        self.assign()

    def assign(self):
        self.generation += 1
        self.is_rebalancing, self.rejoined = False, set()
        partitions, names = deque(range(len(self.logs))), sorted(self.members)
        for rank, name in enumerate(names):
            share = -(-len(partitions) // (len(names) - rank))
            self.shares[name] = [partitions.popleft() for _ in range(share)]
            self.hand_out(name)
        self.look_for_the_end()

    def hand_out(self, name):
        self.consumers[name].take({one: self.committed[one] for one in self.shares[name]}, self.generation)

    def look_for_the_end(self):
        if any(one.is_alive and one.is_busy() for one in self.consumers) or self.ended.triggered:
            return
        members = [self.consumers[name] for name in self.members]
        all_read = (
            members and not self.is_rebalancing and not any(one.offsets or one.is_busy() for one in members)
        )
        if all_read or not self.uncommitted:
            self.ended.succeed()


class Consumer:
    """One process, from its start to its death."""

    def __init__(self, model, name):
        self.model, self.env, self.settings, self.name = model, model.env, model.settings, name
        self.is_alive, self.must_rejoin, self.generation = True, True, 0
        self.offsets, self.buffer = {}, deque()
        self.fetching = None  # the batch on its way
        self.is_committing, self.paused, self.batch_since = False, range(0), None
        self.change = self.env.event()
        for thread in (self.send_heartbeats, self.fetch, self.work):
            self.env.process(thread())

    def is_busy(self):
        return bool(self.buffer or self.fetching)

    def wake(self):
        self.change, change = self.env.event(), self.change
        change.succeed()

    def take(self, offsets, generation):
        self.offsets = {one: offset for one, offset in offsets.items() if offset < len(self.model.logs[one])}
        self.generation, self.must_rejoin = generation, False
        if not self.is_alive:
            self.drop_buffer()
        self.wake()

    def drop_buffer(self):
        self.buffer.clear()
        self.fetching = None

    def send_heartbeats(self):
        model, limit = self.model, self.settings["poll_timeout"]
        while self.is_alive:
            if self.env.now in self.paused:
                pass
            elif limit and self.batch_since is not None and self.env.now - self.batch_since > limit:
                self.must_rejoin = True
                if self.name in model.members:
                    model.expel(self.name)
            elif self.name in model.members:
                model.members[self.name]["heard"] = self.env.now
            else:
                self.must_rejoin = True
                self.wake()
            yield self.env.timeout(self.settings["heartbeat"])

    def oldest_partition(self):
        """Of those with records left, once retention has had its way. None if there is none."""
        logs, retention = self.model.logs, self.settings["retention"]
        while self.offsets:
            partition = min(self.offsets, key=lambda one: logs[one][self.offsets[one]])
            record = logs[partition][self.offsets[partition]]
            if retention is None or self.env.now - self.model.arrivals[record] <= retention:
                return partition
            self.move(partition, self.offsets[partition] + 1)
        return None

    def move(self, partition, offset):
        self.offsets[partition] = offset
        if offset == len(self.model.logs[partition]):
            del self.offsets[partition]

    def fetch(self):
        model, env = self.model, self.env
        while self.is_alive:
            if self.must_rejoin:
                hurries = len(self.buffer) == 1 and self.is_committing and not self.settings["await_commit"]
                if not self.buffer or hurries:
                    model.join(self.name)
            elif len(self.buffer) <= self.settings["prefetch"]:
                partition = self.oldest_partition()
                if partition is not None:
                    wait = model.arrivals[model.logs[partition][self.offsets[partition]]] - env.now
                    if wait > 0:
                        yield env.timeout(wait) | self.change
                    else:
                        yield from self.fetch_from(partition)
                    continue
            if not self.buffer:
                model.look_for_the_end()
            yield self.change

    def fetch_from(self, partition):
        model, offset = self.model, self.offsets[partition]
        waiting = model.logs[partition][offset : offset + self.settings["batch"]]
        records = [record for record in waiting if model.arrivals[record] <= self.env.now]
        self.fetching = batch = Batch(partition, records, offset + len(records), self.generation)
        yield model.request("fetch", self.name)
        if self.fetching is not batch or not self.is_alive:
            return
        self.move(partition, batch.next_offset)
        if self.settings["commit"] == "before":
            yield model.request("commit", self.name)
            if self.fetching is not batch or not self.is_alive:
                return
            if not model.commit(self.name, batch):
                self.fetching, self.must_rejoin = None, True
                return
        self.fetching = None
        self.buffer.append(batch)
        self.wake()

    def work(self):
        model = self.model
        while self.is_alive:
            if not self.buffer:
                yield self.change
                continue
            batch, self.batch_since = self.buffer[0], self.env.now
            is_accepted = yield from self.process(batch)
            if not self.is_alive:
                return
            if is_accepted and self.settings["commit"] != "before":
                self.is_committing = True
                self.wake()
                yield model.request("commit", self.name)
                self.is_committing = False
                is_accepted = model.commit(self.name, batch) or batch.generation != self.generation
            if is_accepted:
                self.buffer.popleft()
            else:
                self.must_rejoin = True
                self.drop_buffer()
            self.batch_since = None
            self.wake()

    def process(self, batch):
        """Returns whether the consumer came to the end of the batch."""
        model, env, trouble = self.model, self.env, self.model.trouble
        deaths, pauses = (draws.stream_key(model.seed, f"fault.{name}") for name in ("dies", "pauses"))
        is_fenced, writes_at_once = (
            self.settings["fence"] == "writes",
            self.settings["commit"] != "transactional",
        )
        for record in batch.records:
            model.attempts[record] = attempt = model.attempts[record] + 1
            if attempt == 1:
                model.started[record] = env.now
            duration = model.durations[record]
            if trouble.death_rate and is_hit(deaths, record, attempt, trouble.death_rate):
                yield env.timeout(min(duration, trouble.dies_after_ns))
                env.process(self.die())
                self.is_alive = False
                return False
            if trouble.pause_rate and is_hit(pauses, record, attempt, trouble.pause_rate):
                self.paused = range(env.now + duration, env.now + duration + trouble.pause_ns)
                duration += trouble.pause_ns
            yield env.timeout(duration)
            if is_fenced and not model.owns(self.name, batch):
                return False
            if writes_at_once:
                model.write(record, batch.partition)
        return True

    def die(self):
        model = self.model
        model.look_for_the_end()
        yield self.env.timeout(int(self.settings["replace"].a))
        model.consumers[self.name] = Consumer(model, self.name)
        if self.name not in model.members:
            return
        if not self.settings["static_membership"]:
            return model.outlast(self.name)
        model.members[self.name]["heard"] = self.env.now
        if not model.is_rebalancing:
            model.hand_out(self.name)
