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
import stat
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from chaos._runtime.replay import tapes as tp
from chaos._runtime.replay.recorder import Recorder
from chaos._runtime.replay.renaming import renamed
from chaos._runtime.supervisor import client as sv
from chaos._runtime.supervisor import events
from chaos._runtime.supervisor.nodes import Nodes
from chaos._runtime.supervisor.wire import SYNCED_AFTER_S, Field
from chaos._units import SECOND_NS

_LEEWAY_NS = SECOND_NS  # how early or late a command's answer may be in an approximate replay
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
    allows: Callable[[tp.Tape, int], bool]  # whether a tape may start at that time
    may_approximate: bool
    startups: tp.Startups | None
    recording: tp.Recording | None  # for the trees that really run, if they are to be recorded
    finished: list[tp.Tape] = field(default_factory=list)
    is_approximate: bool = False
    skipped_startups: int = 0


class _Playing:
    """A tape that is being played."""

    def __init__(
        self,
        tape: tp.Tape,
        steps: list[tp.Step],
        others: Iterable[tp.Step],
        start: tp.Start,
        tree_id: int,
        node: str,
    ) -> None:
        """If the tape is a job script's, `others` are the steps on the other tapes of that job."""
        self.tape, self.steps, self.tree, self.tree_id, self.node = (
            tape,
            deque(steps),
            start.tree,
            tree_id,
            node,
        )
        self.late_ns = start.time_ns - tape.start.time_ns  # how far it is behind the tape's times
        self.answers: deque[tuple[int, tp.Answer]] = deque()  # answers not yet compared, with their times
        # The folders that this job creates or needs, and those above them whose existence it tests. Jobs may
        # share them, and whichever job comes first creates them, so finding one already there, or still
        # missing, is only a slight difference.
        actions = [step.action for step in [*steps, *others]]
        own = {one.path for one in actions if isinstance(one, tp.Deed) and _makes_folder(one)}
        tested = {one.path for one in actions if isinstance(one, tp.Look) and _is_test(one)}
        self.folders = own | tested.intersection(str(above) for path in own for above in Path(path).parents)

    def turn(self) -> tuple[int, float]:
        """When the next step is due, and its position on the tapes, which breaks ties.

        If the step is a command's answer, it is due at the time that the answer arrived in this run. If none
        has arrived, the deadline is `_LEEWAY_NS` after the time on the tape.
        """
        position, time_ns, action = self.steps[0]
        if not isinstance(action, tp.Answer):
            return time_ns + self.late_ns, position
        return self.answers[0][0] if self.answers else time_ns + self.late_ns + _LEEWAY_NS, position


def _is_alike(one: tp.Answer, other: tp.Answer) -> bool:
    return one._replace(stdout=_VOLATILE.sub(b"", one.stdout)) == other._replace(
        stdout=_VOLATILE.sub(b"", other.stdout)
    )


def _is_test(look: tp.Look) -> bool:
    return look.kind == tp.StepKind.STATUS and not look.is_incidental


def _makes_folder(deed: tp.Deed) -> bool:
    creates = (deed.kind, deed.numbers[0]) == (tp.StepKind.EFFECT, tp.Effect.CREATE)
    return deed.kind == tp.StepKind.NEEDED_FOLDER or (creates and stat.S_ISDIR(deed.numbers[1]))


class _Nodes(Nodes):
    """Nodes that tell the player before one loses power."""

    before_power_loss: Callable[[], None]

    def set_power(self, node: str, is_on: bool) -> list[str]:
        if not is_on:
            self.before_power_loss()
        return super().set_power(node, is_on)


class Player(Recorder):
    """A supervisor that replays tapes in place of starting jobs' process trees, and may record the others.

    It emits the same events for a replayed tree as for a real one, except that command ids are negative.
    """

    def __init__(self, replay: Replay, **settings: Any) -> None:
        self._replay, self._epoch_ns = replay, settings["epoch_ns"]
        self._playing: dict[str, _Playing] = {}  # by tree
        self._calls: dict[int, tuple[_Playing, tp.Call]] = {}
        self._ids = itertools.count(-1, -1)
        self._inputs: deque[events.Input] = deque()
        self._ended_ns: dict[tp.Tape, int] = {}
        super().__init__(replay.recording, replay.startups, **settings)
        self.nodes = nodes = _Nodes(self._send, self._ask)
        nodes.before_power_loss = self._check_unsynced

    def _finish(self) -> None:
        self._check_startups()
        if self._replay.finished:
            self._check_software()
        super()._finish()

    def _check_startups(self) -> None:
        """Notes how many start-ups were skipped, and raises Diverged if any of them went wrong."""
        reply = tp.ask(self._ask, tp.Request.STARTUPS)[2]
        self._replay.skipped_startups = reply.number()
        if reply.number():
            raise Diverged("something changed while a start-up was skipped", (), by_startup=True)

    def _check_software(self) -> None:
        """Raises Diverged if the run changed a path outside its folder that a recorded run looked up.

        Tapes leave out those lookups, which are mostly of installed software, so they are checked here.
        """
        finished, changed = self._replay.finished, tp.changed_outside(self.layer)
        for recording, path in itertools.product({tape.recording for tape in finished}, changed):
            if path in recording.software or path.rpartition("/")[0] in recording.software_folders:
                raise Diverged(
                    f"the run has changed {path}", (one for one in finished if one.recording is recording)
                )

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
        # What has been learnt depends on earlier runs, so it must not decide whether this run is approximate.
        learnt = reversed(self._replay.tapes.learnt) if self._replay.is_approximate else ()
        tapes = [
            *self._replay.tapes.baseline.by_work.get(start.work, []),
            *(one for one in learnt if one.start.work == start.work),
        ]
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
        """Gives a tree other random bytes, if the baseline taped other work under its name.

        The name seeds those bytes. That tape may be replayed under another name, and the two trees would then
        use the same temporary files.
        """
        taped = self._replay.tapes.baseline.by_job.get(start.tree.partition(" #")[0], ())
        if self._replay.may_approximate and any(
            one.start.tree == start.tree and one.start.work != start.work for one in taped
        ):
            self._starts[start.tree] = zlib.crc32(start.work.encode())  # which is part of the seed
            self._replay.is_approximate = True

    def _streams_of(self, command: int) -> tp.Streams:
        return (
            self._calls[command][1].streams if command in self._calls else tp.streams_of(self._ask, command)
        )

    def _begin(self, tape: tp.Tape, start: tp.Start, node: str) -> bool:
        """Starts playing the tape if all that can be checked now matches the recording."""
        replay, is_exact = self._replay, start == tape.start
        has_twins = len(tape.recording.by_work[start.work]) > 1  # if so, only an exact match can pick one
        if not (is_exact or (replay.may_approximate and not has_twins)) or not replay.allows(tape, self.now):
            return False
        if not (steps := renamed(tape, start)):
            return False
        others = (step for one in tape.of_its_job for step in one.steps)
        playing = _Playing(tape, steps, others, start, len(self._trees), node)
        # Lookups that would have had the same answer at the tree's start are checked now, so that a mismatch
        # only rejects the tape, and does not restart the run.
        early = [look for _, _, look in steps if isinstance(look, tp.Look) and look.is_as_at_start]
        if any(not (is_slight and replay.may_approximate) for _, is_slight in self._unlike(playing, early)):
            return False
        replay.is_approximate |= not is_exact
        # Register the tree as `Supervisor.spawn` would, but without starting a process.
        self.nodes.add([node])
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
            # Check this tape's consecutive lookups in one batch, up to `before`, when another tape is due.
            playing, before = self._playing[turns[0][1]], turns[1][0] if turns[1:] else (self.now + 1, 0)
            looks = []
            while isinstance(look := playing.steps[0].action, tp.Look) and playing.turn() < before:
                looks.append(look)
                playing.steps.popleft()
            for look, is_slight in self._unlike(playing, looks) if looks else ():
                self._differs(playing, f"{look.path} is not as it was", is_slight)
            if not looks and (event := self._take(playing, playing.steps.popleft())):
                return event
        return None

    def _unlike(self, playing: _Playing, looks: list[tp.Look]) -> list[tuple[tp.Look, bool]]:
        """The tape's lookups that have another answer now, each with whether the difference is slight."""
        fields: list[Field] = [one for look in looks for one in look[:2]]  # each one's kind and path
        reply, unlike = tp.ask(self._ask, tp.Request.LOOK, len(looks), *fields)[2], []
        for look in looks:
            exact, rough = reply.number(), reply.number()
            if exact != look.exact:
                # Another job may create one of this job's folders earlier or later than in the baseline. The
                # folder then exists in only one of the runs, and its rough hash is 0 in the other.
                is_made_by_another = (
                    look.path in playing.folders
                    and look.kind <= tp.StepKind.STATUS
                    and 0 in (rough, look.rough)
                )
                unlike.append((look, rough == look.rough or look.is_incidental or is_made_by_another))
        return unlike

    def _take(self, playing: _Playing, step: tp.Step) -> events.Event | None:
        """Replays one step other than a lookup, and returns the event that a real tree would cause."""
        match action := step.action:
            case tp.Deed(kind=tp.StepKind.NEEDED_FOLDER):
                self._provide_folder(playing, action.path, action.numbers[1])
            case tp.Deed():
                if _makes_folder(action):
                    self._provide_folder(playing, os.path.dirname(action.path), action.numbers[1])
                self._repeat(playing, action)
            case tp.Answer():
                time_ns, answer = playing.answers.popleft() if playing.answers else (0, None)
                # How much later the answer came than the tape predicts.
                error_ns = time_ns - step.time_ns - playing.late_ns
                if answer != action or error_ns:
                    is_slight = (
                        answer is not None and _is_alike(answer, action) and abs(error_ns) < _LEEWAY_NS
                    )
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

    def _provide_folder(self, playing: _Playing, path: str, mode: int) -> None:
        """Makes one of the job's folders, if it was already there in the recording and is missing now."""
        if path in playing.folders and not self.layer.status(Path(path)):
            self._differs(playing, f"{path} is not there yet", is_slight=True)
            self._provide_folder(playing, os.path.dirname(path), mode)
            self._repeat(playing, tp.Deed(tp.StepKind.EFFECT, (tp.Effect.CREATE, mode, 0), path, "", b""))

    def _repeat(self, playing: _Playing, deed: tp.Deed) -> None:
        """Has the supervisor repeat a recorded action on a file."""
        numbers: Sequence[int] = deed.numbers
        if deed.kind == tp.StepKind.DATES:  # dates taken from the clock shift with the replay's start
            began_ns = self._epoch_ns + playing.tape.start.time_ns
            numbers = [numbers[0], *(date + playing.late_ns * (date >= began_ns) for date in numbers[1:])]
        fields: list[Field] = [playing.tree_id, playing.node, deed.kind, *numbers, *deed[2:]]
        _, last_call_ns, reply = tp.ask(self._ask, tp.Request.STEP, *fields)
        if error := reply.number():
            is_slight = error == errno.EEXIST and deed.path in playing.folders
            self._differs(playing, f"{deed.path}: {errno.errorcode[error]}", is_slight)
        # The order of this action and the real process's calls at that instant might differ in a real run.
        if last_call_ns == self.now:
            self._differs(playing, "a real process ran at the same instant", is_slight=True)

    def _differs(self, playing: _Playing, why: str, is_slight: bool = False) -> None:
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

    def signal(self, tree: str, number: int, *, everyone: bool = False) -> None:
        if tree in self._playing:
            raise self._diverged(tree, f"it gets signal {number}")
        super().signal(tree, number, everyone=everyone)
