"""Calls the command line in this process, which is some hundred times quicker than starting one."""

import io
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

from chaos._cli import exit_code


class Called(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def words(self):
        """The output, however its lines were wrapped."""
        return " ".join(self.out.split())


def call(*arguments):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        code = exit_code([str(argument) for argument in arguments])
    return Called(code, out.getvalue(), err.getvalue())


# Ten jobs of 10 s on two processors. Job 3 is the second on node 1 or 0, and fails at 20 s.
SMALL = """
schema = 1
system = { kind = "batch", processors = 2 }
workload = { items = 10, duration = "10s" }
faults.bad = { site = "job", effect = "fail", message = "disk full", items = [3], attempts = [1] }

[variants.bare]

[variants.retried]
policies.job = [{ kind = "retry", backoff = "5s" }]
"""


def saved(folder, text=SMALL, name="small.toml"):
    (folder / name).write_text(text, "utf-8")
    return folder / name
