"""The timeline of a run of real code, as plain data. Reports draw it next to the baseline's timeline."""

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
    """A scheduler command, a write to a file, or a node's loss of data."""

    time_ns: int
    words: str
    has_failed: bool = False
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
    """Which process trees used a file, and its length at the end."""

    is_output: bool  # it is an output, or is listed in `system.once`
    writers: dict[str, int] = field(default_factory=dict)  # when each last changed it
    readers: dict[str, int] = field(default_factory=dict)  # when each first read it
    size: int | None = None  # in bytes; None if it cannot be read
    lines: int | None = None  # None if it is not text, or is too large to count


class Activity(Struct):
    """The timeline of one run. Only a traced run has `messages`."""

    end_ns: int
    command: Lane  # the user's main command; the lane has the name of the node that it runs on
    scheduler: Lane
    jobs: list[Lane]
    nodes: list[Lane]  # the services' nodes, and then the cluster's nodes that ran jobs
    messages: list[Message]
    jobs_are_items: bool
    # Output files, and those listed in `system.once`. A baseline or a traced run also has the other files
    # that it wrote in its folder, and `file_uses` for all, by name.
    files: list[Lane] = field(default_factory=list)
    file_uses: dict[str, FileUse] = field(default_factory=dict)
