"""`chaos-sim exec`: runs a command as a workflow, in the user's own folder and terminal."""

import signal
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from chaos._core.kernel.clock import Ending
from chaos._engine.kind import amended
from chaos._engine.plan import Plan, Watch
from chaos._errors import HarnessError, InputError
from chaos._runtime import file_faults as files
from chaos._runtime.service_settings import environment_for
from chaos._runtime.supervisor import client as sv
from chaos._runtime.supervisor import events
from chaos._runtime.world import World, open_world
from chaos._units import format_duration
from chaos._workflow import KIND
from chaos._workflow.session import inherited_environment

_TYPED = (signal.SIGINT, signal.SIGQUIT)  # a terminal sends these to the command as well
_LOOK_EVERY_S = 0.2  # real seconds between checks for those signals
_LONGEST_START_UP = timedelta(minutes=1)  # how far in the past `start` may be and still count as now
_DAMAGING_SITES = {site.name for site in files.SITES}


def execute(
    plan: Plan, seed: int | None, argv: Sequence[str], say: Callable[[str], None], keep: Path | None = None
) -> int:
    """Runs the command, and returns its exit code, or minus the signal that killed it.

    `say` prints chaos-sim's own messages. Without a seed, random bytes are real. The command changes the real
    files, unless a fault could damage them: then its changes are private, and are saved only in `keep`.
    """
    work = Path.cwd()
    is_private = any(
        _DAMAGING_SITES.intersection(fault.sites) or fault.values["effect"] == "power-loss"
        for fault in plan.faults
    )
    if is_private:
        say(
            "note: faults could damage files, so the command's changes to them are private and will be "
            f"{f'saved in {keep}' if keep else 'lost; --keep DIR saves them'}"
        )
    elif keep:
        raise InputError("--keep: without file faults the real files change, so there is nothing to save")
    writable = plan.settings["writable"] if is_private else (Path("/"), work)
    plan = amended(plan, settings=plan.settings | {"writable": writable, "files": None})
    # Real files keep their true dates only if the virtual clock starts at about the real time, or later.
    # Otherwise the supervisor moves their dates back, so that they seem older than the run.
    starts_now = plan.settings["start"] >= datetime.now(UTC) - _LONGEST_START_UP
    with open_world(
        plan,
        seed or 0,
        KIND.workload(plan, seed or 0),
        Watch(keep=keep),
        work,
        keeps_dates=starts_now,
        real_random=seed is None,
    ) as world:
        env = {"USER": world.login.queue.user, **inherited_environment()}
        env = world.for_drivers(env | environment_for(plan.settings["services"]) | plan.settings["env"])
        resume = plan.settings["resume"]

        def spawn(tree: str, is_resumed: bool) -> None:
            words = ["bash", "-c", resume] if is_resumed and resume else argv
            own = sv.Inherit()
            world.supervisor.spawn(
                tree, words, env=env, cwd=str(work), stdin=own, stdout=own, stderr=own, foreground=True
            )

        world.login.queue.on_note = lambda note: say(f"note: {note}")
        main = world.start(spawn, lambda: None, env)
        with _Keys() as keys:

            def has_ended() -> bool:
                for number in keys.sent_by_processes():
                    world.supervisor.signal(main.tree, number)
                return main.has_ended

            if not _run(world, plan, has_ended):
                return 0
        # Let the jobs that the command left behind finish.
        if not keys.were_used:  # after Ctrl-C, nobody wants to wait for the jobs
            try:
                _run(world, plan, world.has_no_work)
            except _Stuck as stuck:
                say(f"the jobs that the command left did not end: {stuck}")
        if world.supervisor.stats().interventions:
            say("real time had to intervene, so this run may not repeat")
        return -signal.SIGKILL if main.exit is None else main.exit.code or -main.exit.signal


class _Stuck(HarnessError):
    """The run cannot go on, or is past its time limit."""


def _run(world: World, plan: Plan, is_over: Callable[[], bool]) -> bool:
    """Runs until `is_over`. Returns False if `stop_at` came first."""
    stop_ns = plan.settings["stop_at"]
    while not is_over():
        event = world.step(stop_ns, max_real_s=_LOOK_EVERY_S)
        if world.kernel.ending != Ending.UNDER_WAY:
            raise _Stuck(
                f"still going at the time limit, {format_duration(world.kernel.now_ns)}{world.waits()}"
            )
        if isinstance(event, events.Idle):
            raise _Stuck(f"at {format_duration(event.now)} nothing more can happen{world.waits()}")
        if stop_ns and event.now >= stop_ns:
            return False
    return True


class _Keys:
    """Blocks SIGINT and SIGQUIT in this process while the command runs, so that the command handles them."""

    were_used = False

    def __enter__(self) -> "_Keys":
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, _TYPED)
        return self

    def __exit__(self, *error: object) -> None:
        self.sent_by_processes()
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

    def sent_by_processes(self) -> list[int]:
        """Takes the pending signals, and returns those that must be forwarded to the command.

        Those are the ones sent by a process. A terminal sends its signals to the command directly.
        """
        numbers = []
        while info := signal.sigtimedwait(_TYPED, 0):
            self.were_used = True
            numbers += [info.si_signo] if info.si_pid else []  # a terminal's signal has no sender's id
        return numbers
