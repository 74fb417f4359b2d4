"""A login node for testing the simulated commands alone: jobs start in order, and each lasts an hour."""

import heapq
import itertools
import shlex
from collections import Counter

from chaos._schedulers import condor, slurm
from chaos._schedulers.call import Call, Failed
from chaos._schedulers.jobs import Queue

COMMANDS = slurm.COMMANDS | condor.COMMANDS
HOUR_NS = 3600 * 10**9


class LoginNode:
    def __init__(self, folder, nodes=2, cores=4):
        self.folder, self.now_ns = folder, 0
        self.queue = Queue(self, nodes, cores, folder)
        self.queue.user = "ada"
        self.waiting, self.timers, self.order = [], [], itertools.count()

    def reply(self, argv, stdin="", env=None, ignored=()):
        try:
            reply = COMMANDS[argv[0]].run(
                Call(argv[0], argv[1:], self.queue, self.folder, stdin, env or {}, ignored)
            )
        except Failed as failure:
            reply = failure.reply
        self.wait(0)
        return reply

    def __call__(self, line, **options):
        reply = self.reply(shlex.split(line), **options)
        assert (reply.code, reply.error) == (0, "")
        return reply.text

    def fails(self, line, **options):
        reply = self.reply(shlex.split(line), **options)
        assert reply.code == 1
        return reply.error

    def wait(self, seconds):
        until_ns = self.now_ns + seconds * 10**9
        self.start_jobs()
        while self.timers and self.timers[0][0] <= until_ns:
            self.now_ns, _, action = heapq.heappop(self.timers)
            action()
            self.start_jobs()
        self.now_ns = until_ns

    def start_jobs(self):
        while self.waiting and self.waiting[0].cpus <= sum(self.queue.free):
            job = self.waiting.pop(0)
            free = [node for node, count in enumerate(self.queue.free) for _ in range(count)]
            self.queue.started(job, dict(Counter(free[: job.cpus])))
            self.call_at(self.now_ns + HOUR_NS, lambda job=job, start_ns=self.now_ns: self.end(job, start_ns))

    def end(self, job, start_ns):
        if job.end_ns is None and job.start_ns == start_ns:
            self.queue.ended(job, "FAILED" if job.name == "bad" else "COMPLETED")

    def accept(self, job):
        pass

    def enqueue(self, job):
        self.waiting.append(job)

    def withdraw(self, job):
        if job in self.waiting:
            self.waiting.remove(job)

    def is_down(self, node):
        return False

    def call_at(self, time_ns, action):
        heapq.heappush(self.timers, (time_ns, next(self.order), action))
