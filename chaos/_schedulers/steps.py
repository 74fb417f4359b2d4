"""Keeps track of the processes of running steps: starts them, signals them, and sees each step end."""

import signal
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol

from msgspec import Struct, field

from chaos._schedulers.jobs import OUT_OF_MEMORY, Exit, Step
from chaos._schedulers.processes import Launch, Processes

_DRAIN_NS = 1_000_000  # time for a task's output to drain, before its leftover processes are killed
_ENDING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGKILL, signal.SIGTERM)


class Timers(Protocol):
    """The run's virtual clock and its timers. `call_at` returns a number for `cancel_call`."""

    @property
    def now_ns(self) -> int: ...
    def call_at(self, time_ns: int, action: Callable[[], None]) -> int: ...
    def cancel_call(self, number: int) -> None: ...


class _Running(Struct):
    """The state of a step that has not ended."""

    on_end: Callable[[Sequence[Exit]], None]
    on_task_end: Callable[[Exit], None] | None
    helpers: list[object] = field(default_factory=list)  # handles of processes that are not tasks
    handles: list[object] = field(default_factory=list)  # for each task; none until they are launched
    exits: dict[int, Exit] = field(default_factory=dict)  # by task
    was_frozen: bool = False
    last_signal: tuple[int, bool, int] | None = None  # (number, whether for whole trees, time)
    verdict: Exit | None = None  # the exit that a fault forces on every task
    lag_ns: int | None = 0  # from the end of its tasks to its own; None: it never ends by itself


class Steps:
    """The steps that have not ended. Without `processes`, no step is ever launched."""

    def __init__(self, timers: Timers, processes: Processes | None) -> None:
        self._timers, self._processes = timers, processes
        self._running: dict[Step, _Running] = {}

    def open(
        self,
        step: Step,
        on_end: Callable[[Sequence[Exit]], None],
        on_task_end: Callable[[Exit], None] | None = None,
    ) -> None:
        """Registers a step that is starting.

        `on_end` is called with the exits of all tasks when the step ends. `on_task_end` is called whenever a
        task exits while others still run.
        """
        step.start_ns = self._timers.now_ns
        self._running[step] = _Running(on_end, on_task_end)

    def can_write(self, path: Path, node: str) -> bool:
        """Makes an output file and its folders, as slurmstepd does on that node.

        Returns whether that worked.
        """
        assert self._processes is not None
        try:
            self._processes.make_output(path, node)
            return True
        except OSError:
            return False

    def make_local_folder(self, name: str, nodes: Sequence[str]) -> Path:
        """See `Processes.make_local_folder`."""
        assert self._processes is not None
        return self._processes.make_local_folder(name, nodes)

    def remove_local_folder(self, name: str, nodes: Sequence[str]) -> None:
        assert self._processes is not None
        self._processes.remove_local_folder(name, nodes)

    def launch(self, step: Step, launches: Sequence[Launch]) -> None:
        assert self._processes is not None
        if running := self._running.get(step):
            running.handles = [
                self._processes.start(launch, partial(self._task_exits, step, task))
                for task, launch in enumerate(launches)
            ]

    def launch_helper(self, step: Step, launch: Launch) -> None:
        """Starts a process that serves the step's tasks, and ends with them."""
        assert self._processes is not None
        if running := self._running.get(step):
            running.helpers.append(self._processes.start(launch, lambda exit_: None))

    def overrule(self, step: Step, exit_: Exit, last_words: str | None) -> None:
        """Forces this exit on the step's tasks, however they really end."""
        if running := self._running.get(step):
            running.verdict, step.last_words = exit_, last_words

    def hold_up_end(self, step: Step, lag_ns: int | None) -> None:
        """Makes the step outlast its tasks by that long. With None it lasts until it is stopped."""
        if (running := self._running.get(step)) and running.lag_ns is not None:
            running.lag_ns = None if lag_ns is None else running.lag_ns + lag_ns

    def signal(self, step: Step, number: int, *, whole_tree: bool = True) -> None:
        """Signals a step.

        A step with no running task ends at once on one of `_ENDING_SIGNALS`, and ignores any other signal.
        """
        running = self._running.get(step)
        if running and self._processes and len(running.exits) < len(running.handles):
            if running.last_signal == (sent := (number, whole_tree, self._timers.now_ns)):
                return  # a duplicate: srun forwards what the whole job got, and pending signals merge
            running.last_signal = sent
            # A terminating signal cancels any delay, hang or exit status that a fault has imposed.
            running.lag_ns = 0 if number in _ENDING_SIGNALS else running.lag_ns
            running.verdict = None if number in _ENDING_SIGNALS else running.verdict
            for handle in running.handles:
                self._processes.signal(handle, number, whole_tree)
        elif number in _ENDING_SIGNALS:
            self.end(step, Exit(signal=number))

    def freeze(self, step: Step) -> None:
        """Sends the step SIGSTOP, to simulate a hang.

        It does so only once, so that the step can react when the scheduler later sends SIGCONT and SIGTERM.
        """
        if (running := self._running.get(step)) and running.handles and not running.was_frozen:
            running.was_frozen = True
            self.signal(step, signal.SIGSTOP)

    def lose_node(self, step: Step, node: int) -> None:
        """Ends the step's tasks on that node. Those on other nodes go on until they are stopped."""
        running = self._running.get(step)
        lost = [task for task, one in enumerate(step.nodes_of_tasks) if one == node]
        if not running or not running.handles or not lost or len({*lost, *running.exits}) == step.tasks:
            return self.end(step, None)
        assert self._processes is not None
        for task in lost:
            self._processes.kill(running.handles[task])
            running.exits[task] = Exit()

    def exits(self, step: Step) -> Mapping[int, Exit]:
        """The exits of the tasks that have ended while the step goes on, by task."""
        return running.exits if (running := self._running.get(step)) else {}

    def end(self, step: Step, exit_: Exit | None) -> None:
        """Ends the step and kills its remaining processes.

        Tasks that are still running get `exit_` as their status. None means that the step's node has failed.
        """
        running = self._running.pop(step, None)
        if running is None:
            return
        for handle in (*running.handles, *running.helpers):
            assert self._processes is not None
            self._processes.kill(handle)
        exits = [running.exits.get(task, exit_ or Exit(signal=signal.SIGKILL)) for task in range(step.tasks)]
        worst = max(exits, key=lambda one: (one.signal, one.code))
        step.end_ns, step.exit = self._timers.now_ns, None if exit_ is None else worst
        if worst == OUT_OF_MEMORY:
            step.state = "OUT_OF_MEMORY"
        elif step.state == "RUNNING":
            step.state = "CANCELLED" if worst.signal else "FAILED" if worst.code else "COMPLETED"
        running.on_end(exits)
        for watcher in step.watchers:
            watcher()

    def _task_exits(self, step: Step, task: int, exit_: Exit) -> None:
        running = self._running[step]
        running.exits[task] = exit_ = running.verdict or exit_
        if len(running.exits) == step.tasks:
            if running.lag_ns is not None:
                # A script that a signal has killed waits twice as long, so that an srun in it can report.
                drains = 2 if step.number is None and exit_.signal else 1
                end_ns = self._timers.now_ns + drains * _DRAIN_NS + running.lag_ns
                step.watchers.append(
                    partial(
                        self._timers.cancel_call, self._timers.call_at(end_ns, partial(self.end, step, exit_))
                    )
                )
        elif running.on_task_end:
            running.on_task_end(exit_)
