"""The simulated commands alone, with no program: they take no time, and each job lasts an hour."""

import shlex

import numpy as np

from chaos._engine.plan import UNWATCHED, Plan
from chaos._hosting.ledger_adapter import kernel_for
from chaos._program.settings import SETTINGS
from chaos._scenario.faults import read_faults
from chaos._schedulers import condor, configuration, login_node, slurm
from chaos._schedulers.call import Call, Failed
from chaos._schedulers.files import Status
from chaos._schedulers.sites import CLUSTER_SITES
from chaos._settings import Reading
from chaos._workloads.table import Workload

COMMANDS = slurm.COMMANDS | condor.COMMANDS
HOUR_NS = 3600 * 10**9
_BAD_JOBS_FAIL = {"bad": {"site": "job", "effect": "fail", "items": ["bad"]}}


class RealFiles:
    """With no supervisor there is no layer. Nothing is written, since the tests give any path."""

    def status(self, path):
        try:
            return Status(path, path, path.stat().st_mode, path.stat().st_size)
        except (OSError, ValueError):
            return None

    def write(self, path, data=b"", *, append=False):
        self.written.append(path)

    def __init__(self):
        self.written = []


class LoginNode:
    """Call it with a command line. A job named `bad` fails."""

    def __init__(self, folder, faults=_BAD_JOBS_FAIL, **settings):
        reading = Reading()
        given = {"nodes": 2, "cores": 4, "env": {"USER": "ada"}} | settings
        values = reading.table([one for one in SETTINGS if not one.required], given, ("system",))
        values = configuration.complete(values, reading)
        faults = read_faults(faults, CLUSTER_SITES, reading)
        assert not reading.problems
        plan = Plan(
            kind="program",
            settings=values,
            sites=CLUSTER_SITES,
            metrics={},
            recipe={"jobs": {}},
            faults=faults,
        )
        workload = Workload(duration_ns=np.array([HOUR_NS]))
        self._login = login_node.LoginNode(kernel_for(plan, 0, UNWATCHED), plan, workload, RealFiles())
        self.folder, self.queue = folder, self._login.queue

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

    def fails(self, line, code=1, **options):
        reply = self.reply(shlex.split(line), **options)
        assert reply.code == code
        return reply.error

    def wait(self, seconds):
        login = self._login
        until_ns = login.now_ns + seconds * 10**9
        login.call_at(until_ns, lambda: None)
        while (next_ns := login.next_event_ns()) is not None and next_ns <= until_ns:
            login.k.step()
