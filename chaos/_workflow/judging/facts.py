"""What the judge needs to know of one run."""

from msgspec import Struct, field

from chaos._engine.activity import Activity
from chaos._runtime.hangs import Effort
from chaos._workflow.judging.effects import Effects
from chaos._workflow.judging.leaks import JobEnd
from chaos._workflow.judging.outputs import Outputs


class Facts(Struct):
    """The facts of one run. They outlive its files and processes, so that one baseline serves many runs."""

    effort: Effort = field(default_factory=lambda: Effort(0, 0, 0, 0))
    failure: str | None = None  # how it failed to complete, or why that is not known
    exit_ns: int | None = None  # when the command exited with 0, if it did
    is_stopped: bool = False  # at `stop_at`
    has_ended: bool = False  # the command has ended, in any way
    only_submits: bool = False  # the command left jobs behind, and never waited for one
    outputs_at_exit: Outputs = field(default_factory=Outputs)
    outputs: Outputs = field(default_factory=Outputs)
    once: dict[str, Outputs] = field(default_factory=dict)  # by pattern
    unordered: set[str] = field(default_factory=set)  # outputs whose lines may come in any order
    touched: set[str] = field(default_factory=set)  # outputs from before the run, with a new date or name
    rejection: str | None = None  # what `accept` said against the outputs
    jobs: list[JobEnd] = field(default_factory=list)
    effects: Effects = field(default_factory=Effects)
    hosts: set[str] = field(default_factory=set)  # the nodes of its jobs and of its services
    useful_hours: float = 0  # of its jobs
    last_words: str = ""  # quoted, to close the evidence with
    kept_bytes: int = 0  # the size of its stored outputs, on disk
    activity: Activity | None = None  # only for charts
