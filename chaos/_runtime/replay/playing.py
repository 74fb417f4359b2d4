"""One tape while it is replayed: when its next step is due, and how a lookup's answer compares with it."""

import stat
from collections import deque
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

from chaos._runtime.replay import tapes as tp
from chaos._runtime.replay.renaming import Renamer
from chaos._runtime.supervisor.events import FileOp
from chaos._runtime.supervisor.wire import Reply
from chaos._units import SECOND_NS

LEEWAY_NS = SECOND_NS  # how early or late a command's answer may be in an approximate replay


class Playing:
    """A tape that is being played."""

    def __init__(
        self,
        tape: tp.Tape,
        steps: list[tp.Step],
        others: Iterable[tp.Step],
        start: tp.Start,
        tree_id: int,
        node: str,
        rename: Renamer,
    ) -> None:
        """If the tape is a job script's, `others` are the steps on the other tapes of that job."""
        self.tape, self.steps, self.rename = tape, deque(steps), rename
        self.tree, self.tree_id, self.node = start.tree, tree_id, node
        self.late_ns = start.time_ns - tape.start.time_ns  # how far it is behind the tape's times
        self.answers: deque[tuple[int, tp.Answer]] = deque()  # answers not yet compared, with their times
        # The folders that this job creates or needs, and those above them whose existence it tests. Jobs may
        # share them, and whichever job comes first creates them, so finding one already there, or still
        # missing, is only a slight difference.
        actions = [step.action for step in [*steps, *others]]
        own = {one.path for one in actions if isinstance(one, tp.Deed) and makes_folder(one)}
        tested = {one.path for one in actions if isinstance(one, tp.Look) and _is_test(one)}
        self.folders = own | tested.intersection(str(above) for path in own for above in Path(path).parents)

    def turn(self) -> tuple[int, float]:
        """When the next step is due, and its position on the tapes, which breaks ties.

        If the step is a command's answer, it is due at the time that the answer arrived in this run. If none
        has arrived, the deadline is `LEEWAY_NS` after the time on the tape.
        """
        position, time_ns, action = self.steps[0]
        if not isinstance(action, tp.Answer):
            return time_ns + self.late_ns, position
        return self.answers[0][0] if self.answers else time_ns + self.late_ns + LEEWAY_NS, position

    def difference(self, look: tp.Look, reply: Reply) -> Literal["slight", "real"] | None:
        """Takes the lookup's present answer from the reply, and says how it differs from the recorded one."""
        exact, rough = reply.number(), reply.number()
        if exact == look.exact:
            return None
        # Another job may create one of this job's folders earlier or later than in the recording. The folder
        # then exists in only one of the runs, and its rough hash is 0 in the other.
        is_made_by_another = (
            look.path in self.folders and look.kind <= tp.StepKind.STATUS and 0 in (rough, look.rough)
        )
        return "slight" if rough == look.rough or look.is_incidental or is_made_by_another else "real"

    def numbers_of(self, deed: tp.Deed, epoch_ns: int) -> Sequence[int]:
        """The action's numbers. Dates that were taken from the clock shift with the replay's start."""
        if deed.kind != tp.StepKind.DATES:
            return deed.numbers
        (mode, *dates), began_ns = deed.numbers, epoch_ns + self.tape.start.time_ns
        return [mode, *(date + self.late_ns * (date >= began_ns) for date in dates)]


def _is_test(look: tp.Look) -> bool:
    return look.kind == tp.StepKind.STATUS and not look.is_incidental


def makes_folder(deed: tp.Deed) -> bool:
    creates = (deed.kind, deed.numbers[0]) == (tp.StepKind.EFFECT, tp.Effect.CREATE)
    return deed.kind == tp.StepKind.NEEDED_FOLDER or (creates and stat.S_ISDIR(deed.numbers[1]))


def new_name_op(deed: tp.Deed) -> FileOp | None:
    """The operation by which the action gives a file or folder a new name in the run's folder, if it does."""
    effect, mode, _ = deed.numbers
    if deed.kind != tp.StepKind.EFFECT or not deed.name:
        return None
    if effect == tp.Effect.CREATE:
        return "create" if stat.S_ISREG(mode) or stat.S_ISDIR(mode) else None
    return "rename" if effect in (tp.Effect.RENAME, tp.Effect.LINK) else None
