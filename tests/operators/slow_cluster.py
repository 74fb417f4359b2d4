"""A cluster with priorities, GPUs, memory, partitions and pre-emption, written the slow and obvious way.

It shares no code with the product. Times are whole seconds, and it works everything out afresh at each one
where something happens, from the rules in docs/operators.md.
"""

from dataclasses import dataclass, field


@dataclass(eq=False)
class Job:
    submit: int
    duration: int
    estimate: int
    size: int
    gpus: int  # in all
    memory: int
    priority: int
    partition: str
    # What becomes of it.
    turn: int = 0
    starts: list[int] = field(default_factory=list)
    end: int | None = None
    ended_well: bool = False
    place: dict = field(default_factory=dict)  # node: (processors, GPUs, memory)
    evicted_at: int | None = None


def ceiling(amount, each):
    return -(-amount // each)


class SlowCluster:
    """`partitions` maps a name to its nodes and its tier, or None where a job's priority is its tier."""

    def __init__(self, nodes, partitions, backfill, preempt, grace):
        self.nodes, self.partitions = nodes, partitions
        self.backfill, self.preempt, self.grace = backfill, preempt, grace
        self.now, self.turns, self.waiting, self.running, self.preemptions = 0, 0, [], [], 0

    def tier(self, job):
        tier = self.partitions[job.partition][1]
        return job.priority if tier is None else tier

    def place(self, job, beside):
        """Where the job would go if only the jobs in `beside` ran; None if nowhere."""
        allowed = self.partitions[job.partition][0]
        cores, gpus, memory = self.nodes[allowed[0]]
        count = 0
        if job.gpus or job.memory:
            count = max(ceiling(job.size, cores), ceiling(job.gpus, gpus or 1), ceiling(job.memory, memory))
        each = (ceiling(job.gpus, count), ceiling(job.memory, count)) if count else (0, 0)
        offers = {}
        for node in allowed:
            left = [
                self.nodes[node][what]
                - sum(other.place[node][what] for other in beside if node in other.place)
                for what in range(3)
            ]
            if left[0] > 0 and left[1] >= each[0] and left[2] >= each[1]:
                offers[node] = left[0]
        chosen = [node for node in offers if offers[node] >= ceiling(job.size, count or 1)][: count or 1]
        if len(chosen) < (count or 1):
            chosen = []
            for node in sorted(offers, key=lambda node: -offers[node]):
                if len(chosen) < count if count else sum(offers[one] for one in chosen) < job.size:
                    chosen.append(node)
        if len(chosen) < count or sum(offers[node] for node in chosen) < job.size:
            return None
        place, rest = {}, job.size - len(chosen)
        for node in sorted(chosen):
            more = min(offers[node] - 1, rest)
            place[node], rest = (1 + more, *each), rest - more
        return place

    def expected_end(self, job):
        end = job.starts[-1] + job.estimate
        return end if job.evicted_at is None else min(end, job.evicted_at)

    def running_at(self, time):
        return [job for job in self.running if self.expected_end(job) > time]

    def reservation(self, head):
        times = sorted(max(self.expected_end(job), self.now) for job in self.running)
        return next(time for time in times if self.place(head, self.running_at(time)))

    def choose_victims(self, head, reserved):
        staying = [job for job in self.running if job.evicted_at is None]
        lower = [job for job in staying if self.tier(job) < self.tier(head)]
        victims = []
        for job in sorted(lower, key=lambda job: (self.tier(job), -job.turn)):
            if not self.place(head, set(staying) - set(victims)):
                victims.append(job)
        if not self.place(head, set(staying) - set(victims)):
            return []
        for job in victims[::-1]:
            if self.place(head, set(staying) - set(victims) | {job}):
                victims.remove(job)
        for job in victims:
            job.evicted_at = self.now + self.grace
        reserved[head] = self.now, [job for job in staying if job not in victims]
        return victims[::-1]

    def schedule(self, warned):
        heads, reserved = {}, {}
        for job in sorted(self.waiting, key=lambda job: (-self.tier(job), -job.priority, job.turn)):
            if job.partition in heads and not self.backfill:
                continue
            if place := self.place(job, self.running):
                job.place = place
                for head in heads.values():
                    if head not in reserved:
                        time = self.reservation(head)
                        reserved[head] = time, self.running_at(time)
                outlasted = [head for head, (time, _) in reserved.items() if self.now + job.estimate > time]
                if all(self.place(head, [*reserved[head][1], job]) for head in outlasted):
                    self.waiting.remove(job)
                    self.running.append(job)
                    job.starts.append(self.now)
                    job.turn = self.turns = self.turns + 1
                    for head in outlasted:
                        reserved[head][1].append(job)
                    continue
                job.place = {}
            if job.partition not in heads:
                heads[job.partition] = job
                warned += self.choose_victims(job, reserved) if self.preempt != "off" else []

    def join_queue(self, job):
        job.turn = self.turns = self.turns + 1
        job.place, job.evicted_at = {}, None
        self.waiting.append(job)

    def run(self, jobs):
        coming, warned = list(jobs), []
        while coming or self.running:
            self.now = min(
                [job.submit for job in coming[:1]]
                + [job.starts[-1] + job.duration for job in self.running]
                + [job.evicted_at for job in warned]
            )
            for job in [job for job in self.running if job.starts[-1] + job.duration == self.now]:
                self.running.remove(job)
                job.end, job.ended_well = self.now, True
            warned = [job for job in warned if job.end is None]
            for job in [job for job in warned if job.evicted_at == self.now]:
                warned.remove(job)
                self.running.remove(job)
                self.preemptions += 1
                if self.preempt == "requeue":
                    self.join_queue(job)
                else:
                    job.end = self.now
            while coming and coming[0].submit == self.now:
                self.join_queue(coming.pop(0))
            self.schedule(warned)
