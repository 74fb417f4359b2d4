"""Replays the baseline's tapes, so that a job's process tree need not run if it would do the same again.

A replay is *exact* if the tree starts at the same instant with the same environment, gets the same answer to
each file lookup and command, and never acts at the same instant as a real process. It is *approximate* if the
differences are all "slight": times, dates, job ids, nodes, random names, and lookups whose answers are
unlikely to matter. On any other difference the tree is really run. If its replay has already begun, the whole
run must start again.
"""

import errno
import itertools
import os
import re
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from chaos._runtime.replay import tapes as tp
from chaos._runtime.replay.playing import LEEWAY_NS, Playing, makes_folder, new_name_op
from chaos._runtime.replay.renaming import Renamer, renamed, renamed_answer, renamer
from chaos._runtime.supervisor import client as sv
from chaos._runtime.supervisor import events
from chaos._runtime.supervisor.nodes import Nodes
from chaos._runtime.supervisor.wire import SYNCED_AFTER_S, Field, Reply
from chaos._units import SECOND_NS

# The dates and the next job id in a command's output, such as that of `scontrol show config`.
_VOLATILE = re.compile(rb"\d{4}-\d\d-\d\dT[\d:]+|NEXT_JOB_ID.*")


class Diverged(Exception):
    """A tree would have departed from its tape, so the run must start again without these tapes.

    With `by_startup`, the cause is instead a skipped start-up (see the supervisor's startups.c) that would
    have gone differently, and the next try must skip none.
    """

    def __init__(self, why: str, tapes: Iterable[tp.Tape], by_startup: bool = False) -> None:
        super().__init__(why)
        self.tapes, self.by_startup = set(tapes), by_startup


class Replay(Struct):
    """The tapes that one run may replay and on what terms; the last three fields report the result."""

    tapes: tp.Tapes
    allows: Callable[[tp.Tape, int, Renamer], bool]  # whether a tape may start then, with those names
    may_approximate: bool
    startups: tp.Startups | None
    finished: list[tp.Tape] = field(default_factory=list)
    is_approximate: bool = False
    skipped_startups: int = 0


def _is_alike(one: tp.Answer, other: tp.Answer) -> bool:
    return one._replace(stdout=_VOLATILE.sub(b"", one.stdout)) == other._replace(
        stdout=_VOLATILE.sub(b"", other.stdout)
    )


class _Nodes(Nodes):
    """Nodes that tell the player before one loses power."""

    before_power_loss: Callable[[], None]

    def set_power(self, node: str, is_on: bool) -> list[str]:
        if not is_on:
            self.before_power_loss()
        return super().set_power(node, is_on)


class Player(sv.Supervisor):
    """A supervisor that replays tapes in place of starting jobs' process trees.

    It emits the same events for a replayed tree as for a real one, with negative ids. Of its operations on
    files it asks only about those that make a new name: a tape is not replayed if a fault aims at others.
    """

    def __init__(self, replay: Replay, *, files: sv.Files, **settings: Any) -> None:
        self._replay, self._epoch_ns = replay, settings["epoch_ns"]
        self._playing: dict[str, Playing] = {}  # by tree
        self._calls: dict[int, tuple[Playing, tp.Call]] = {}
        self._questions: dict[int, tuple[Playing, tp.Deed]] = {}  # by the id of their `FileOperation`
        self._ids = itertools.count(-1, -1)
        self._inputs: deque[events.Input] = deque()
        self._may_ask = "create" in files.ask
        self._namesakes: set[str] = set()
        self._ended_ns: dict[tp.Tape, int] = {}
        startups = replay.startups.descriptor if replay.startups else -1
        super().__init__(files=replace(files, startups=startups), **settings)
        self.nodes = nodes = _Nodes(self._send, self._ask)
        nodes.before_power_loss = self._check_unsynced

    def _finish(self) -> None:
        self._check_startups()
        if self._replay.finished:
            self._check_software()

    def _check_startups(self) -> None:
        """Notes how many start-ups were skipped, and raises Diverged if any of them went wrong."""
        reply = tp.ask(self._ask, tp.Request.STARTUPS)[2]
        self._replay.skipped_startups = reply.number()
        if reply.number():
            raise Diverged("something changed while a start-up was skipped", (), by_startup=True)

    def _check_software(self) -> None:
        """Raises Diverged if the run changed a path outside its folder that the baseline looked up.

        Tapes leave out those lookups, which are mostly of installed software, so they are checked here.
        """
        tapes = self._replay.tapes
        for path in tp.changed_outside(self.layer):
            if path in tapes.software or path.rpartition("/")[0] in tapes.software_folders:
                raise Diverged(f"the run has changed {path}", tapes.all())

    def _check_unsynced(self) -> None:
        """Raises Diverged if a tape has played lately, since a replay does not track what is unsynced."""
        since_ns = self.now - SYNCED_AFTER_S * SECOND_NS
        recent = [tape for tape, ended_ns in self._ended_ns.items() if ended_ns >= since_ns]
        if recent or self._playing:
            raise Diverged("a node loses power", [*recent, *(one.tape for one in self._playing.values())])

    # Starting

    def spawn(self, tree: str, argv: Sequence[str], **options: Any) -> None:
        if not tree.startswith("job "):
            return super().spawn(tree, argv, **options)
        streams = tp.own_streams(options, self._streams_of)
        paths = [options["cwd"], *(one.path for one in streams if isinstance(one, sv.File))]
        start = tp.start_of(self.layer, tree, self.now, argv, streams, options)
        self._avoid_namesake(start)
        tapes = self._replay.tapes.by_work.get(start.work, [])
        # A tape is tried only if the working folder and the streams' files exist.
        for tape in tapes if all(self.layer.status(Path(path)) for path in paths) else ():
            if self._begin(tape, start, options["node"]):
                return None
        # The tree really runs. If it borrows its streams from a replayed `srun`, which has no process, give
        # it the recorded files instead. A pipe cannot be recreated.
        for number, name in enumerate(("stdin", "stdout", "stderr")):
            if isinstance(given := options.get(name), sv.Borrow) and given.command in self._calls:
                lender, is_pipe = self._calls[given.command][0], isinstance(streams[number], tp.Pipe)
                if is_pipe:  # the tape has no record of traffic on this pipe
                    self._differs(lender, f"its step has a pipe as {name}", is_slight=name == "stdin")
                options[name] = None if is_pipe else streams[number]
        return super().spawn(tree, argv, **options)

    def _avoid_namesake(self, start: tp.Start) -> None:
        """Gives a job other random bytes, if its id was that of another job in the baseline.

        A tree's name seeds those bytes. The other job's tapes may be replayed under a new id, and the two
        would then use the same temporary files.
        """
        job, baseline = start.tree.partition(" #")[0], self._replay.tapes
        if start.tree in baseline.by_job and start.command != baseline.commands[job]:
            self._namesakes.add(job)
        if self._replay.may_approximate and job in self._namesakes:
            self._starts[start.tree] = zlib.crc32(start.work.encode())  # which is part of the seed
            self._replay.is_approximate = True

    def _streams_of(self, command: int) -> tp.Streams:
        return (
            self._calls[command][1].streams if command in self._calls else tp.streams_of(self._ask, command)
        )

    def _begin(self, tape: tp.Tape, start: tp.Start, node: str) -> bool:
        """Starts playing the tape if all that can be checked now matches the recording."""
        replay, is_exact = self._replay, start == tape.start
        has_twins = len(replay.tapes.by_work[start.work]) > 1  # if so, only an exact match can pick one
        if not (is_exact or (replay.may_approximate and not has_twins)):
            return False
        rename = renamer(tape, start)
        if not (rename and replay.allows(tape, self.now, rename) and (steps := renamed(tape, rename))):
            return False
        others = (step for one in replay.tapes.of_its_job(tape) for step in one.steps)
        playing = Playing(tape, steps, others, start, len(self._trees), node, rename)
        self.nodes.add([node])
        # Lookups that would have had the same answer at the tree's start are checked now, so that a mismatch
        # only rejects the tape, and does not restart the run.
        early = [look for _, _, look in steps if isinstance(look, tp.Look) and look.is_as_at_start]
        reply = self._ask_steps(playing, early)[1]
        differences = {playing.difference(look, reply) for look in early}
        if "real" in differences or ("slight" in differences and not replay.may_approximate):
            return False
        replay.is_approximate |= not is_exact
        # Register the tree as `Supervisor.spawn` would, but without starting a process.
        self._trees.append((start.tree, node))
        self._playing[start.tree] = playing
        return True

    # Playing

    def run(self, until_ns: int | None, *, stop_when_idle: bool = False, **limits: Any) -> events.Event:
        while self._playing:
            if self._inputs:
                return self._inputs.popleft()
            due_ns = min(playing.turn()[0] for playing in self._playing.values())
            event = super().run(due_ns if until_ns is None else min(due_ns, until_ns), **limits)
            if not isinstance(event, events.Reached):
                return event
            if played := self._play():
                return played
            if until_ns is not None and self.now >= until_ns:
                return event
        return super().run(until_ns, stop_when_idle=stop_when_idle, **limits)

    def _play(self) -> events.Event | None:
        """Replays the steps that are due, in their recorded order, until one yields an event to return."""
        while turns := sorted(
            (one.turn(), one.tree) for one in self._playing.values() if one.turn()[0] <= self.now
        ):
            # Speed: this tape's consecutive uses of files go in one batch, until another tape is due. That
            # may be the same tape, played for a second job, and then the two take their steps in turn.
            playing, before = self._playing[turns[0][1]], turns[1][0] if turns[1:] else (self.now + 1, 0)
            uses = []
            while isinstance(use := playing.steps[0].action, tp.Look | tp.Deed) and playing.turn() <= before:
                if self._may_ask and isinstance(use, tp.Deed) and new_name_op(use):
                    break
                uses.append(use)
                playing.steps.popleft()
            if uses:
                self._repeat(playing, uses)
            elif event := self._take(playing, playing.steps.popleft()):
                return event
        return None

    def _ask_steps(self, playing: Playing, uses: Sequence[tp.Look | tp.Deed]) -> tuple[int, Reply]:
        """Has the supervisor repeat uses of files. Returns when a real process last ran, and the results."""
        fields: list[Field] = [playing.tree_id, playing.node, len(uses)]
        for use in uses:
            fields += use.kind, use.path
            if isinstance(use, tp.Deed):
                fields += *playing.numbers_of(use, self._epoch_ns), use.source, use.data
        return tp.ask(self._ask, tp.Request.STEPS, *fields)[1:]

    def _repeat(self, playing: Playing, uses: Sequence[tp.Look | tp.Deed]) -> None:
        """Repeats lookups and actions on files, and holds their results to the tape."""
        while uses:
            (last_call_ns, reply), rest = self._ask_steps(playing, uses), list[tp.Look | tp.Deed]()
            for done, use in enumerate(uses, 1):
                if isinstance(use, tp.Look):
                    if difference := playing.difference(use, reply):
                        self._differs(playing, f"{use.path} is not as it was", difference == "slight")
                    continue
                # In a real run, this action and the real process's calls might come in another order.
                if last_call_ns == self.now and use.kind != tp.StepKind.NEEDED_FOLDER:
                    self._differs(playing, "a real process ran at the same instant", is_slight=True)
                if error := reply.number():
                    rest = [*self._in_place_of(playing, use, error), *uses[done:]]
                    break
            uses = rest

    def _in_place_of(self, playing: Playing, deed: tp.Deed, error: int) -> list[tp.Deed]:
        """What to do for an action that has failed, if that is only because jobs share a folder."""
        creation = deed._replace(kind=tp.StepKind.EFFECT, numbers=(tp.Effect.CREATE, deed.numbers[1], 0))
        above, instead = os.path.dirname(deed.path), []
        if deed.kind == tp.StepKind.NEEDED_FOLDER:
            instead = [creation]
        elif (
            makes_folder(deed)
            and above in playing.folders
            and not self.layer.status(Path(above), follow=False)
        ):
            instead = [creation._replace(path=above), deed]
        is_slight = bool(instead) or (error == errno.EEXIST and deed.path in playing.folders)
        self._differs(playing, f"{deed.path}: {errno.errorcode[error]}", is_slight)
        return instead

    def _take(self, playing: Playing, step: tp.Step) -> events.Event | None:
        """Replays a step that cannot go in a batch, and returns the event that a real tree would cause."""
        match action := step.action:
            case tp.Deed():
                return self._ask_about(playing, action)
            case tp.Answer():
                time_ns, answer = playing.answers.popleft() if playing.answers else (0, None)
                # How much later the answer came than the tape predicts.
                error_ns = time_ns - step.time_ns - playing.late_ns
                if answer != action or error_ns:
                    # The tape's answer was renamed even where a number only looks like the job's old id.
                    answer = answer and renamed_answer(answer, playing.rename)
                    is_slight = answer is not None and _is_alike(answer, action) and abs(error_ns) < LEEWAY_NS
                    self._differs(playing, "a command had another answer, or took another time", is_slight)
                playing.late_ns += error_ns
            case tp.Call():
                self._calls[number := next(self._ids)] = playing, action
                return events.Command(
                    self.now,
                    number,
                    playing.tree,
                    action.name,
                    list(action.argv),
                    action.cwd,
                    dict(action.env),
                    action.input_from,
                    action.limits,
                )
            case tp.End(status=None):
                self._replay.finished.append(self._playing.pop(playing.tree).tape)
                self._ended_ns[playing.tape] = self.now
                return events.Emptied(self.now, playing.tree)
            case tp.End(status=int(status)):
                return events.Exited(self.now, playing.tree, status)
        return None

    def _ask_about(self, playing: Playing, deed: tp.Deed) -> events.FileOperation | None:
        """The question whether other nodes will see the new name late. If there is none, it is made now."""
        op, (start_ns, end_ns) = new_name_op(deed), self.files.ask_during
        moved = self.layer.status(Path(deed.source), follow=False) if op == "rename" else None
        if not op or not start_ns <= self.now <= end_ns or (moved and not (moved.is_file or moved.is_folder)):
            self._repeat(playing, [deed])
            return None
        self._questions[number := next(self._ids)] = playing, deed
        return events.FileOperation(self.now, number, playing.tree, playing.node, op, deed.name, 0, 0)

    def _differs(self, playing: Playing, why: str, is_slight: bool = False) -> None:
        """Raises Diverged, unless the difference is slight and an approximate replay is allowed."""
        if not (is_slight and self._replay.may_approximate):
            raise self._diverged(playing.tree, why)
        self._replay.is_approximate = True

    def _diverged(self, tree: str, why: str) -> Diverged:
        """An exception that gives up the tapes of all the job's trees, as the rest would soon diverge."""
        # A job's first tree is named "job 1001", and its later ones "job 1001 #2" and so on.
        job = tree.partition(" #")[0]
        tapes = (one.tape for one in self._playing.values() if one.tree.partition(" #")[0] == job)
        return Diverged(f"{tree}: {why}", tapes)

    # Operations on a tree or one of its commands. For a replayed one, they are checked against the tape.

    def read_input(self, command: int) -> None:
        if command not in self._calls:
            return super().read_input(command)
        playing, call = self._calls[command]
        if not call.input:
            self._differs(playing, f"{call.name} reads its input")
        return self._inputs.append(events.Input(self.now, command, call.input[0]))

    def write(self, command: int, stdout: bytes = b"", stderr: bytes = b"") -> None:
        if command not in self._calls:
            super().write(command, stdout, stderr)
        elif stdout or stderr:
            playing, call = self._calls[command]
            playing.answers.append((self.now, tp.Answer(call.id, stdout, stderr)))

    def reply(self, command: int, code: int, stdout: bytes = b"", stderr: bytes = b"") -> None:
        super().reply(command, code, stdout, stderr)  # the supervisor ignores an id that it does not know
        if command in self._calls:
            playing, call = self._calls.pop(command)
            playing.answers.append((self.now, tp.Answer(call.id, code=code)))

    def proceed(self, operation: int, *, hide_until: int | None = None) -> None:
        if operation not in self._questions:
            return super().proceed(operation, hide_until=hide_until)
        playing, deed = self._questions.pop(operation)
        self._repeat(playing, [deed])
        return self.hide(deed.path, playing.node, hide_until) if hide_until else None

    def signal(self, tree: str, number: int, *, everyone: bool = False) -> None:
        if tree in self._playing:
            raise self._diverged(tree, f"it gets signal {number}")
        super().signal(tree, number, everyone=everyone)
