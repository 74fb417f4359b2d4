"""Joins the supervisor's process trees to the kernel: shares one clock, and dispatches their events."""

import os
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from chaos._core.kernel.clock import Ending
from chaos._engine.activity import Activity
from chaos._engine.outcome import Outcome, outcome_of
from chaos._engine.plan import Plan, Watch
from chaos._errors import HarnessError
from chaos._fingerprints import Input, inputs_of
from chaos._hosting.ledger_adapter import kernel_for
from chaos._runtime.activity import activity_of
from chaos._runtime.command_relay import CommandRelay
from chaos._runtime.commands.command_set import CommandSet, remedy
from chaos._runtime.commands.runner import CommandRunner
from chaos._runtime.drivers.adapter import DriverAdapter
from chaos._runtime.file_faults import FileFaults, asked_about, asked_during
from chaos._runtime.folder import visible
from chaos._runtime.guest import channel
from chaos._runtime.guest.pythonpath import STARTER
from chaos._runtime.keeping import keep
from chaos._runtime.processes.main_command import MAIN, Crashes, MainCommand
from chaos._runtime.processes.trees import Trees
from chaos._runtime.quoting import quoted_file
from chaos._runtime.services.faults import NodeFaults, aims_at
from chaos._runtime.services.lifecycle import Services
from chaos._runtime.services.sites import HTTP, NETWORK, SERVICE
from chaos._runtime.supervisor import client as sv
from chaos._runtime.supervisor import events
from chaos._runtime.supervisor.layer import HOME, SPOOL, TMPDIR
from chaos._runtime.supervisor.nodes import OWN_NODE
from chaos._schedulers.login_node import LoginNode
from chaos._secrets import hider
from chaos._units import SECOND_NS, format_duration
from chaos._workloads.table import Workload

JOB_COLUMNS = ("job_id", "name", "comment", "size")  # what `Outcome.item_details` has for each job
_MOST_WAITS, _MOST_NOTES, _MOST_TROUBLES = 8, 8, 3  # limits on the lines of `waits`, `notes` and `troubles`
_SAMPLES_END_NS = 86_400 * SECOND_NS  # `process_samples` ends with the first sample at or after this time


class _Node(LoginNode):
    """A `LoginNode` that applies crashes and restarts to the main command, services and nodes."""

    main: MainCommand | None = None
    services: Services | None = None
    faults: NodeFaults

    def went_down(self, resource: int, cause: str) -> None:
        self.faults.went_down(resource, cause)
        if self.main and resource == self.main.row:
            self.main.crash()
        elif self.services:
            self.services.went_down(resource, cause)

    def came_up(self, resource: int) -> None:
        self.faults.came_up(resource)
        if self.main and resource == self.main.row:
            self.main.start()
        elif self.services:
            self.services.came_up(resource)


class World:
    """One run's kernel, scheduler and processes. The kernel owns the clock."""

    def __init__(
        self,
        supervisor: sv.Supervisor,
        plan: Plan,
        seed: int,
        workload: Workload,
        watch: Watch,
        command_set: CommandSet,
    ) -> None:
        self._plan = plan
        self.command_set, self._drivers = command_set, plan.settings["drivers"]
        self.supervisor, self._limit_ns = supervisor, plan.time_limit_ns
        self.layer, self.folder = supervisor.layer, supervisor.files.folder
        self._hide = hider()
        self._own_path = re.compile(rf"(?<![\w./-]){re.escape(str(self.folder))}(/|(?![\w.-]))")
        for folder in (HOME, TMPDIR, SPOOL):
            self.layer.make_folder(folder)
        self._faults, self._is_drawn = plan.faults, watch.may_be_drawn
        # hangs.py stops a run that makes this many system calls without progress, and sets `is_too_costly`.
        self.most_idle_calls, self.is_too_costly = watch.most_idle_calls, False
        # By refused command: a message on who first tried it, and what to do.
        self.absent: dict[str, str] = {}
        self._may_hang = any(fault.values["effect"] == "hang" for fault in plan.faults)
        # Called each time that `Supervisor.run` returns. The default, `bool`, does nothing.
        self.on_pause: Callable[[], object] = bool
        self.kernel = kernel_for(plan, seed, watch)
        self.trees = Trees(supervisor)
        self.login = self.trees.login = _Node(
            self.kernel,
            plan,
            workload,
            self.layer,
            jobs_are_items=not self._drivers.makes_claims,
            processes=self.trees if command_set.runs_jobs else None,
        )
        self.drivers = DriverAdapter(self.login, plan, supervisor.post)
        self.commands = CommandRunner(self.login, plan.faults, plan.settings["command_time"])
        affected = {site for rules in (plan.faults, plan.policies) for rule in rules for site in rule.sites}
        self._relay = CommandRelay(supervisor, self.commands, command_set, self.trees, affected)
        self.files = FileFaults(supervisor, self.login, plan.faults)
        self.trees.on_made = self.files.on_made
        self.node_faults = self.login.faults = NodeFaults(supervisor, self.login, self.trees, plan.faults)
        self._reads_http = watch.injection_points
        # Times with the processes that were then alive, from which `explore` picks processes to kill. They
        # are sampled only in a run without faults, at growing intervals. `_sample_ns` is the time of the
        # next.
        self.process_samples: list[tuple[int, list[sv.Wait]]] = []
        self._sample_ns = (
            SECOND_NS if watch.injection_points and command_set.runs_jobs and not plan.faults else None
        )

    def close(self) -> None:
        self.kernel.attach(None)

    def portable(self, text: str) -> str:
        """The text, fit to store: with paths relative to the run's folder, and without secrets."""
        return self._hide(self._own_path.sub(lambda found: "" if found[1] else ".", text))

    def quote(self, path: Path, count: int = 6) -> str:
        """The last lines of one of the run's files, to append to evidence."""
        return quoted_file(self.layer, self.portable, path, count)

    @property
    def command_began_ns(self) -> int:
        return self.login.main.began_ns if self.login.main else 0

    def inputs(self) -> frozenset[Input]:
        """The real files that the run has used so far."""
        return inputs_of(self.layer.inputs())

    def for_drivers(self, env: dict[str, str]) -> dict[str, str]:
        """The environment, changed so that any Python finds `chaos.program` if the scenario has a driver."""
        path = os.pathsep.join(filter(None, (str(STARTER.parent), env.get("PYTHONPATH"))))
        return env | {"PYTHONPATH": path} if self._drivers.calls else env

    def start(
        self,
        spawn: Callable[[str, bool], None],
        on_end: Callable[[], None],
        env: Mapping[str, str],
        length_ns: int | None = None,
    ) -> MainCommand:
        """Starts the services, with the variables `env`, and then the main command.

        `spawn` and `on_end` are as for `MainCommand`. `length_ns` is the run's length without faults, within
        which faults pick their random times; if it is not known, an hour is assumed.
        """
        login, length_ns = self.login, length_ns or 3_600 * SECOND_NS
        main = MainCommand(
            login, self.trees, Crashes(login, self._faults, MAIN.name, length_ns), spawn, on_end
        )
        services = Services(self.supervisor, login, self.trees, self._plan.settings["services"], self.quote)
        login.main, login.services = main, services
        self.node_faults.start(list(services.instances), length_ns, reads_http=self._reads_http)
        services.start(env, Crashes(login, self._faults, SERVICE.name, length_ns), main.allow)
        return main

    def step(
        self, until_ns: int | None, max_calls: int | None = None, max_real_s: float | None = None
    ) -> events.Event:
        """Runs the processes up to their next event, or the kernel's, or `until_ns`, and deals with it.

        `events.Idle` means that nothing can ever happen again.
        """
        self._catch_up(self.kernel.now_ns)
        # The kernel must get past the time limit, by a nanosecond, to end the run.
        limit_ns = self._limit_ns and self._limit_ns + 1
        stops = [
            ns for ns in (self.login.next_event_ns(), until_ns, limit_ns, self._sample_ns) if ns is not None
        ]
        event = self.supervisor.run(
            min(stops, default=None),
            stop_when_idle=self.login.is_quiet(),
            max_calls=max_calls,
            max_real_s=max_real_s,
        )
        self.on_pause()
        if self._sample_ns and event.now >= self._sample_ns and isinstance(event, events.Reached):
            self.process_samples.append((event.now, self.supervisor.waits()))
            self._sample_ns = event.now * 3 // 2 if event.now < _SAMPLES_END_NS else None
        # A replayed job makes no such call, so the kernel must not learn of it, or the digests would differ.
        if isinstance(event, events.FileOperation) and not self.files.concerns_a_fault(event):
            self.supervisor.proceed(event.id)
            return event
        # When a budget runs out can depend on real time, so that event must not move the kernel's clock.
        if not isinstance(event, events.OutOfBudget):
            self._catch_up(event.now)
        if self.kernel.ending == Ending.UNDER_WAY:
            self._take(event)
            self._catch_up(self.kernel.now_ns)
        return event

    def _catch_up(self, time_ns: int) -> None:
        """Runs the kernel's events up to that time."""
        kernel, login = self.kernel, self.login
        if kernel.now_ns < time_ns:  # the kernel's clock moves only to events, so give it one at that time
            login.call_at(time_ns, login.make_progress)
        while (
            kernel.ending == Ending.UNDER_WAY
            and (due_ns := login.next_event_ns()) is not None
            and due_ns <= time_ns
        ):
            # With only faults' timers pending the kernel would report a deadlock, so add a later event.
            if login.is_quiet():
                login.call_at(time_ns + 1, login.make_progress)
            kernel.step()
            self.node_faults.follow()
        if self._may_hang:
            login.freeze_hung_jobs()

    def _take(self, event: events.Event) -> None:
        match event:
            case events.Command():
                self._relay.on_command(event)
            case events.Input():
                self._relay.on_input(event)
            case events.CommandSignalled():
                self._relay.on_signalled(event)
            case events.CommandKilled():
                self._relay.on_killed(event)
            case events.Message(mailbox=channel.DRIVER):
                self.drivers.on_message(event.channel, event.data)
            case events.Message(mailbox=channel.FUNCTIONS):
                self._relay.functions.on_message(event)
            case events.Message(mailbox=channel.PMI):
                self.trees.on_message(event)
            case events.ChannelClosed():
                self.drivers.on_closed(event.channel)
            case events.Exited():
                self.trees.exited(event.tree, event.status)
            case events.Emptied() if self.login.services:
                self.login.services.on_emptied(event.tree)
            case events.Listening() if self.login.services:
                self.login.services.on_listening(event.node, event.port)
            case events.FlowOpened() if event.flow.client == OWN_NODE:
                self.supervisor.nodes.start(event.flow.id)
            case events.FlowOpened():
                self.node_faults.on_flow(event)
                self.node_faults.follow()
            case events.Written():
                self.node_faults.on_written(event)
            case events.FileOperation():
                self.files.on_file(event)
            case events.Refused(kind="command") if self.command_set.may_be_absent(event.what):
                self.login.queue.note(self.absent.setdefault(event.what, self._refusal(event)))
            case events.Refused():
                raise HarnessError(self._refusal(event))

    def blame_absent_command(self) -> None:
        """Call it for a failed run. Raises HarnessError if a refused command may have caused the failure."""
        if self.absent:
            raise HarnessError(self.portable(next(reversed(self.absent.values()))))

    def notes(self) -> str:
        """Notes on what the scenario could set differently, a line each, to show under a failure."""
        return "".join(f"\n  note: {note}" for note in list(self.login.queue.notes)[-_MOST_NOTES:])

    def outcome(
        self, ending: Ending, detail: str, origin: str, metrics: dict[str, float], **fields: Any
    ) -> Outcome:
        """What every run of real code leaves for the checks, with the kind's own `metrics` and `fields`."""
        if self.supervisor.stats().interventions and ending != Ending.SPINNING:
            origin += "; real time had to intervene, so this run may not repeat"
        if self.absent:
            origin += f"; it found no {' or '.join(self.absent)}"
        if self.login.needs.unmatched:
            origin += "; jobs that workload.file does not name took its durations in order"
        if self.login.jobs_are_items:
            fields["item_details"] = self._job_details()
        counts = {"commands": self.commands.count, "jobs": len(self.login.queue.jobs)}
        outcome = outcome_of(
            self.kernel,
            self._plan,
            counts | metrics | self.drivers.metrics(),
            ending=ending,
            ending_detail=detail or None,
            origin=origin,
            calls=self.supervisor.stats().calls,
            is_too_costly=self.is_too_costly,
            activity=self._activity(),
            first_targets=self.node_faults.first_targets(),
            **self.drivers.outcome_fields() | fields,
        )
        for name, count in self.commands.misses.items():
            outcome.hits[name] -= count
        outcome.why_idle = {name: self.portable(why) for name, why in self.node_faults.why_idle().items()}
        return outcome

    def _activity(self) -> Activity:
        login = self.login
        instances = login.services.instances if login.services else {}
        return activity_of(
            login,
            list(login.main.periods) if login.main else [],
            {node: list(one.periods) for node, one in instances.items()},
            self.node_faults.losses,
            self.commands.calls,
            self.supervisor.nodes.traffic() if self._is_drawn else [],
            self.portable,
        )

    def _job_details(self) -> dict[str, Sequence[object]]:
        """The `JOB_COLUMNS`. A job's size is the cores that it last had, or else asked for."""
        rows = [
            (
                job.shown_id,
                self.portable(job.name),
                self.portable(str(job.details.get("comment", ""))),
                sum(job.attempt.places.values()) or job.request.all_cpus,
            )
            for job in self.login.queue.jobs
        ]
        return {name: [row[place] for row in rows] for place, name in enumerate(JOB_COLUMNS)}

    def job_counts(self) -> tuple[int, int, int]:
        """Counts that change whenever a job is submitted, starts or ends."""
        return len(self.login.queue.jobs), self.kernel.ledger.all_attempts, len(self.login.queue.active)

    def has_no_work(self) -> bool:
        """Whether no job is left, or else none is running and no pending event could start one."""
        jobs = self.login.queue.active.values()
        return not jobs or (self.login.is_quiet() and all(job.holding is None for job in jobs))

    def end_all_but_services(self) -> None:
        """After the run: kills the command and the jobs, and ends every fault."""
        services = self.login.services
        self.node_faults.end()
        self.files.end()
        for tree in dict.fromkeys(wait.tree for wait in self.supervisor.waits()):
            if not (services and services.owns(tree)):
                self.supervisor.kill(tree)

    def run_aside(self, tree: str, real_s: float) -> int | None:
        """After the run: runs a tree that has just been spawned, without faults or scheduler.

        The tree is named after the setting that gives its command, such as "accept". Returns its exit status,
        or None if it blocks for good or takes more than `real_s` real seconds.
        """
        ends_s = time.monotonic() + real_s
        while True:
            match event := self.supervisor.run(None, max_real_s=max(ends_s - time.monotonic(), 0)):
                case events.Exited() if event.tree == tree:
                    return event.status
                case events.Idle() | events.OutOfBudget():
                    return None
                case events.FileOperation():
                    self.supervisor.proceed(event.id)
                case events.FlowOpened():
                    self.supervisor.nodes.start(event.flow.id)
                case events.Written():
                    self.node_faults.on_written(event)
                case events.Command():
                    raise HarnessError(f"system.{tree} ran {event.name}, but the run's scheduler has stopped")
                case events.Refused() if event.kind != "command":
                    raise HarnessError(self._refusal(event))

    def waits(self) -> str:
        """A line for each live process, with what it waits for. The services' come last."""
        services = self.login.services
        waits = sorted(self.supervisor.waits(), key=lambda one: bool(services and services.owns(one.tree)))
        lines = [
            f"\n  {one.tree}: `{' '.join(one.argv).strip()[:70]}` waits for {one.waits_for}" for one in waits
        ]
        lines = [line + f" ({count} such processes)" * (count > 1) for line, count in Counter(lines).items()]
        more = len(lines) - _MOST_WAITS
        return "".join(lines[:_MOST_WAITS]) + (f"\n  and {more:,} more processes" if more > 0 else "")

    def troubles(self) -> str:
        """Lines on what else is wrong now: connections that are cut, and services that are down."""
        lines = [
            f"the {flow} has been silent since {format_duration(flow.heard_ns)}"
            for flow in self.supervisor.nodes.flows()
            if flow.is_cut and flow.is_tcp
        ]
        lines = [*dict.fromkeys(lines)][:_MOST_TROUBLES]
        lines += self.login.services.troubles()[:_MOST_TROUBLES] if self.login.services else []
        return "".join(f"\n  {line}" for line in lines)

    def _refusal(self, event: events.Refused) -> str:
        if event.tree == sv.OWN_TREE:
            who = "a function in system.commands"
        elif str(STARTER) in event.program:  # the launcher's command line would mean nothing to the user
            who = "the program"
        else:
            who = f"`{' '.join(event.program.split())[:100]}` in {event.tree}"
        who, what = f"at {format_duration(event.now)}, {who}", event.what
        if event.kind == "address":
            return f"{who} tried to reach {what}, which is outside the run; system.network can allow that"
        if event.kind == "command":
            advice = remedy(what, can_allow=not self.command_set.runs_jobs)
            return f"{who} tried to run {what}, which is not simulated and so never runs; {advice}"
        if event.kind == "write":  # `what` is a path, or else the name of a system call such as mount
            deed, path = (f"change {what}", "that path") if what.startswith("/") else (f"call {what}", '"/"')
            return f"{who} tried to {deed}, which cannot be kept private; {path} in system.writable allows it"
        if event.kind == "rank":
            return f"{who} started {what}, which needs PMIx, and srun does not simulate that; use mpirun"
        return f"{who} made a call that cannot be kept on virtual time: {what}"


@contextmanager
def open_world(
    plan: Plan,
    seed: int,
    workload: Workload,
    watch: Watch,
    folder: Path,
    *,
    runs_jobs: bool = True,
    keeps_dates: bool = False,
    real_random: bool = False,
    make_supervisor: Callable[..., sv.Supervisor] = sv.Supervisor,
) -> Iterator[World]:
    """Sets up one run. Real code starts in `folder`, where file faults apply.

    Unless `runs_jobs`, jobs only take time. `keeps_dates` and `real_random` are passed to the supervisor.
    """
    if reason := sv.why_unavailable():
        raise HarnessError(f"real code cannot run here: {reason}")
    command_set = CommandSet(plan.settings, runs_jobs=runs_jobs)
    searches = runs_jobs and watch.injection_points  # `explore` wants to know where it could inject faults
    files = sv.Files(
        folder=folder,
        writable=_with_their_folders(plan.settings["writable"]),
        visible=visible(folder, plan.settings["files"]),
        keeps_dates=keeps_dates,
        ask=asked_about(plan.faults) if runs_jobs else frozenset(),
        ask_during=asked_during(plan.faults),
        log=searches,
        # The files in `system.once` stand for effects outside the machine, which a loss of power cannot undo.
        # Each pattern is also given without "**/", since that may match no folder at all.
        always_synced=[
            form for one in plan.settings.get("once", ()) for form in (one, one.replace("**/", ""))
        ],
        keeps_unsynced=any(fault.values["effect"] == "power-loss" for fault in plan.faults),
    )
    try:
        with make_supervisor(
            seed=seed,
            epoch_ns=int(plan.settings["start"].timestamp()) * SECOND_NS,
            readings_take_time=not runs_jobs,
            commands=command_set.patterns(real=False),
            refused=command_set.refused(),
            network=[_address(*place) for place in plan.settings["network"]],
            asks_about_flows=runs_jobs and (searches or aims_at(plan.faults, NETWORK.name, HTTP.name)),
            records_traffic=searches or watch.trace,
            files=files,
            real_random=real_random,
        ) as supervisor:
            world = World(supervisor, plan, seed, workload, watch, command_set)
            try:
                yield world
            except HarnessError:
                _hand_over(world, watch)
                raise
            else:
                _hand_over(world, watch)
            finally:
                world.close()
    except sv.SupervisorError as error:
        raise HarnessError(f"the supervisor failed: {error}") from None


def _hand_over(world: World, watch: Watch) -> None:
    """Gives the `Watch` what it wants of the run's files, before they are removed."""
    if watch.read:
        watch.read(world.inputs())
    if watch.keep:
        keep(world.layer, world.folder, watch.keep)


def _with_their_folders(writable: Sequence[Path]) -> Sequence[Path]:
    """Returns the paths, after making their parent folders: only a writable path itself may be missing."""
    for path in writable:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise HarnessError(f"system.writable: cannot make {error.filename}: {error.strerror}") from None
    return writable


def _address(host: str, port: int | None) -> str:
    return host if port is None else f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
