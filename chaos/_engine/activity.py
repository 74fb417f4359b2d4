"""The timeline of a run of real code, as plain data.

Reports draw it next to the timeline of the baseline, which is the run of the same seed without faults.
"""

from typing import Literal, NamedTuple

from msgspec import Struct, field

State = Literal["waiting", "running", "succeeded", "failed", "stopped", "down"]


class Period(NamedTuple):
    """A stretch of time in one state."""

    start_ns: int
    end_ns: int | None  # None if it lasts to the end of the run
    state: State
    words: str = ""  # a description of how the period ended, such as "exited with 1"


def end_last(periods: list[Period], now_ns: int, state: State, words: str) -> None:
    """Ends the last period now, with this final state and description, if it is still open."""
    if periods and periods[-1].end_ns is None:
        periods[-1] = Period(periods[-1].start_ns, now_ns, state, words)


class Instant(NamedTuple):
    """A momentary event: a scheduler command, a write to a file, or a node's loss of unsynced data."""

    time_ns: int
    words: str  # a description of the event
    has_failed: bool = False  # for a scheduler command
    files: tuple[str, ...] = ()  # for a loss of data, the files that it harmed


class Lane(NamedTuple):
    """One row of the timeline: the command, the scheduler, a job, a node or a file."""

    name: str
    periods: list[Period]
    instants: list[Instant]


class Message(NamedTuple):
    """What one node sent to another at one instant."""

    time_ns: int
    kind: str  # connect, data, reset or lost
    sender: str
    receiver: str
    port: int
    size: int  # in bytes


class FileUse(Struct):
    """Who used a file, and the file's length at the end of the run.

    A user is a process tree, such as the main command or one attempt of a job, and goes by its name.
    """

    is_output: bool  # the scenario lists the file in `system.outputs` or `system.once`
    writers: dict[str, int] = field(default_factory=dict)  # the time of each tree's last change, in ns
    readers: dict[str, int] = field(default_factory=dict)  # the time of each tree's first read, in ns
    size: int | None = None  # in bytes; None if it cannot be read
    lines: int | None = None  # None if it is not text, or is too large to count


class WrongLine(NamedTuple):
    """A line of an output that has taken the place of one line of the baseline's. Secrets are hidden."""

    number: int  # from 1
    usual: str
    actual: str


class Activity(Struct):
    """The timeline of one run. `messages` is empty unless the run was traced, as it is for a report."""

    end_ns: int
    command: Lane  # the user's main command; the lane has the name of the node that it runs on
    scheduler: Lane  # its instants are the calls of scheduler commands, such as sbatch
    jobs: list[Lane]
    nodes: list[Lane]  # the services' nodes, and then the cluster's nodes that ran jobs
    messages: list[Message]
    jobs_are_items: bool  # whether the items that the checks count are these jobs
    # `files` has a lane for each file in `system.outputs` or `system.once`. With `Watch.measures_files`, it
    # also has the other files that the run wrote in its folder, and `file_uses` has each file's use, by name.
    files: list[Lane] = field(default_factory=list)
    file_uses: dict[str, FileUse] = field(default_factory=dict)
