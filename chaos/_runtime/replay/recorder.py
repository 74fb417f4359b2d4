"""Records a tape of each process tree of a baseline's jobs, for player.py to replay in other runs."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from chaos._runtime.replay import tapes as tp
from chaos._runtime.supervisor import client as sv
from chaos._runtime.supervisor import events
from chaos._runtime.supervisor.layer import SPOOL

# A tree with fewer system calls, such as a short script, is as cheap to run as to replay.
FEWEST_CALLS = 1_000
_BYTES_A_STEP, _BYTES_A_PATH = 400, 200  # estimates of their memory, for `Tapes.size`


class Recorder(sv.Supervisor):
    """A supervisor that records jobs, and stores their tapes in `tapes` when it closes.

    The C supervisor records the uses of files (fs/tape.c). This class adds intercepted commands and exits.
    """

    def __init__(self, tapes: tp.Tapes, *, files: sv.Files, **settings: Any) -> None:
        self._tapes = tapes
        self._taping: dict[str, tp.Tape] = {}  # by tree, while it lives
        self._ended: list[tuple[int, tp.Tape]] = []  # with their trees' ids
        self._tree_ids: dict[str, int] = {}
        self._calls: dict[int, tuple[tp.Tape, tp.Call]] = {}  # by id
        startups = tapes.startups.descriptor if tapes.startups else -1
        super().__init__(files=replace(files, tapes=True, startups=startups), **settings)

    def spawn(self, tree: str, argv: Sequence[str], **options: Any) -> None:
        # `lender` is the id of the command, such as `srun`, whose standard streams the new tree borrows.
        lender = next((one.command for one in options.values() if isinstance(one, sv.Borrow)), None)
        if not tree.startswith("job "):
            self._spoil(lender)
            return super().spawn(tree, argv, **options)
        streams = tp.own_streams(options, lambda command: tp.streams_of(self._ask, command))
        tape = tp.Tape(tp.start_of(self.layer, tree, self.now, argv, streams, options))
        self._tapes.commands[tree] = tape.start.command
        tape.logs = {one.path for one in streams[1:] if isinstance(one, sv.File)}
        if tp.Pipe(is_file=True) in streams:  # it would share a file offset with the lender's tree
            tape.is_spoilt = True
            self._spoil(lender)
        self._tree_ids[tree] = len(self._trees)
        tp.ask(self._ask, tp.Request.BEGIN, self._tree_ids[tree])
        super().spawn(tree, argv, **options)
        self._taping[tree] = tape

    def run(self, until_ns: int | None, **limits: Any) -> events.Event:
        match event := super().run(until_ns, **limits):
            case events.Command() if tape := self._taping.get(event.tree):
                streams = tp.streams_of(self._ask, event.id)
                call = tp.Call(
                    event.id,
                    event.name,
                    event.argv,
                    event.cwd,
                    event.env,
                    streams,
                    event.input_from,
                    event.limits,
                )
                self._calls[event.id] = tape, call
                self._add(tape, call)
            case events.Message() if tape := self._taping.get(event.tree):
                tape.is_spoilt = True
            case events.Input() if event.id in self._calls:
                self._calls[event.id][1].input.append(event.data)
            case events.CommandKilled() | events.CommandSignalled():
                self._spoil(event.id)
            case events.Exited() if tape := self._taping.get(event.tree):
                self._add(tape, tp.End(event.status))
            case events.Emptied() if tape := self._taping.pop(event.tree, None):
                self._add(tape, tp.End(None))
                self._ended.append((self._tree_ids[event.tree], tape))
        return event

    def write(self, command: int, stdout: bytes = b"", stderr: bytes = b"") -> None:
        if command in self._calls and (stdout or stderr):
            self._add(self._calls[command][0], tp.Answer(command, stdout, stderr))
        super().write(command, stdout, stderr)

    def reply(self, command: int, code: int, stdout: bytes = b"", stderr: bytes = b"") -> None:
        super().reply(command, code, stdout, stderr)
        if command in self._calls:
            self._add(self._calls.pop(command)[0], tp.Answer(command, code=code))

    def signal(self, tree: str, number: int, *, everyone: bool = False) -> None:
        if tree in self._taping:
            self._taping[tree].is_spoilt = True
        super().signal(tree, number, everyone=everyone)

    def _spoil(self, command: int | None) -> None:
        """Marks the tape of the tree that ran this command as unfit for replay."""
        if command in self._calls:
            self._calls[command][0].is_spoilt = True

    def _add(self, tape: tp.Tape, action: tp.Call | tp.Answer | tp.End) -> None:
        """Adds a step to the tape, ordered after all the steps that the supervisor has taped so far."""
        position = tp.ask(self._ask, tp.Request.POSITION)[0]
        # The supervisor's positions are whole numbers, so the half puts this before its next step.
        tape.steps.append(tp.Step(position + 0.5, self.now, action))

    def _finish(self) -> None:
        """Stores the usable tapes, and the paths outside the run's folder on which they depend."""
        tapes = self._tapes
        for tree, tape in self._ended:
            if not tape.is_spoilt and self._add_file_steps(tree, tape):
                tape.steps.sort(key=lambda step: step.position)
                tapes.by_work.setdefault(tape.start.work, []).append(tape)
                tapes.by_job.setdefault(tape.start.tree.partition(" #")[0], []).append(tape)
        if tapes.by_work:
            inputs, changed = self.layer.inputs(), tp.changed_outside(self.layer)
            tapes.software = frozenset(path for use, path, _ in inputs if use != "listed") - changed
            tapes.software_folders = frozenset(path for use, path, _ in inputs if use == "listed") - {
                path.rpartition("/")[0] for path in changed
            }
            tapes.size += _BYTES_A_PATH * len(inputs)

    def _add_file_steps(self, tree: int, tape: tp.Tape) -> bool:
        """Adds the supervisor's file steps to the tape.

        Returns False if it is spoilt, or not worth keeping.
        """
        reply = tp.ask(self._ask, tp.Request.LIST, tree)[2]
        if not reply or reply.number() < FEWEST_CALLS:
            return False
        while reply:
            position, time_ns, kind = reply.number(), reply.number(), reply.number()
            # For a lookup, the numbers are its two hashes and its flags. For an effect, the first says which.
            # `name` is the path within the run's folder, or empty for a path outside it.
            numbers = first, second, flags = reply.number(), reply.number(), reply.number()
            path, name, source, data = reply.text(), reply.text(), reply.text(), reply.data()
            action: tp.Look | tp.Deed = tp.Deed(kind, numbers, path, source, data, name)
            use: tp.Use = "read" if (kind, first) == (tp.StepKind.EFFECT, tp.Effect.READ) else "change"
            if kind <= tp.StepKind.LISTING:  # the kinds up to LISTING are lookups
                # A lookup of the scheduler's copy of the job script is incidental, since the script is
                # already compared as part of the tree's `Start`, where ids and times may differ.
                is_incidental = bool(flags & 1 << tp.LookFlag.INCIDENTAL) or path.startswith(str(SPOOL))
                is_early = bool(flags & 1 << tp.LookFlag.AS_AT_START)
                action, use = tp.Look(kind, path, first, second, is_incidental, is_early), "look"
            if name and kind != tp.StepKind.NEEDED_FOLDER:
                first_ns, last_ns = tape.uses.get((name, use), (time_ns, time_ns))
                tape.uses[name, use] = min(first_ns, time_ns), max(last_ns, time_ns)
            tape.steps.append(tp.Step(position, time_ns, action))
            self._tapes.size += _BYTES_A_STEP + len(data)
        return True
