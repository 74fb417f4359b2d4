"""Runs an HTCondor job on its node. All machines share one file system, so it runs in its `initialdir`."""

import re
import shlex
from collections.abc import Callable
from pathlib import Path

from chaos._schedulers.call import Call
from chaos._schedulers.jobs import Exit, Job, Step, Work
from chaos._schedulers.processes import DEFAULT_PATH, Launch, Output


class Executable(Work):
    """Runs an HTCondor job's executable, or only creates its empty output files if jobs are not really run.

    `setting` returns the value of a key in the submit description.
    """

    def __init__(self, call: Call, setting: Callable[[str], str], folder: Path) -> None:
        self._queue, self._folder = call.queue, folder
        names = ("input", "output", "error", "log")
        self._files = {name: folder / setting(name) for name in names if setting(name)}
        self._inherited = call.env if setting("getenv").lower() == "true" else {"PATH": DEFAULT_PATH}
        self._script: str | None = None
        if setting("shell"):
            self._argv = ["/bin/sh", "-c", setting("shell")]
            return
        self._argv = [str(call.cwd / setting("executable")), *_arguments(setting("arguments"))]
        # HTCondor runs its own copy of a script, so the script need not be executable.
        if self._queue.runs_jobs and (text := call.read(self._argv[0]) or "").startswith("#!"):
            self._script, self._argv = text, self._argv[1:]

    def prepare(self, job: Job) -> None:
        queue, node = self._queue, self._queue.config.node(min(job.attempt.places)).name
        for path in (path for name, path in self._files.items() if name != "input"):
            queue.steps.can_write(path, node) if queue.runs_jobs else queue.touch(path)

    def begin(self, job: Job) -> None:
        queue, files = self._queue, self._files
        # A pilot job only adds a machine to the pool (see machines.py). Its executable is never run.
        if queue.config.pilot_load is not None:
            return queue.finish(job, Exit())
        step = Step(None, "job", dict(job.attempt.places))
        queue.open_step(job, step, lambda exits: queue.finish(job, exits[0]))
        out, err = (Output(files[name]) if name in files else None for name in ("output", "error"))
        node, env = (
            self._queue.config.node(min(job.attempt.places)).name,
            {**self._inherited, **environment(job)},
        )
        launch = Launch(job, node, self._argv, env, self._folder, self._script, files.get("input"), out, err)
        queue.steps.launch(step, [launch])


def _arguments(text: str) -> list[str]:
    """Splits the submit file's `arguments` into words.

    HTCondor's old syntax splits at spaces. In its new syntax, the whole value is in double quotes, single
    quotes group words, and a doubled quote stands for a literal one.
    """
    if not text.startswith('"'):
        return text.replace('\\"', '"').split()
    words = re.findall(r"(?:'(?:[^']|'')*'|[^\s'])+", text[1:-1].replace('""', '"'))
    return [re.sub(r"'((?:[^']|'')*)'", lambda quoted: quoted[1].replace("''", "'"), word) for word in words]


def environment(job: Job) -> dict[str, str]:
    """A job's `environment`, in the old syntax (semicolons) or the new (spaces)."""
    text = str(job.details.get("Env", ""))
    try:
        pairs = text.split(";") if ";" in text else shlex.split(text)
    except ValueError:
        pairs = []
    return {name.strip(): value for name, _, value in (pair.partition("=") for pair in pairs) if name.strip()}
