"""The record of one run from which verdicts.py judges it. witness.py fills it in."""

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
    is_stopped: bool = False  # the scenario's `stop_at` time ended the run
    has_ended: bool = False  # the command has ended, in any way
    only_submits: bool = False  # the command left jobs behind, and never waited for one
    outputs_at_exit: Outputs = field(default_factory=Outputs)
    outputs: Outputs = field(default_factory=Outputs)
    once: dict[str, Outputs] = field(default_factory=dict)  # the files of each pattern in `system.once`
    unordered: set[str] = field(default_factory=set)  # outputs whose lines may come in any order
    touched: set[str] = field(default_factory=set)  # older outputs that were only touched or renamed
    rejection: str | None = None  # the complaint of the `system.accept` command, if it rejects the outputs
    jobs: list[JobEnd] = field(default_factory=list)
    effects: Effects = field(default_factory=Effects)
    hosts: set[str] = field(default_factory=set)  # the nodes of its jobs and of its services
    useful_hours: float = 0  # of its jobs
    last_words: str = ""  # the run's last output, quoted and ready to append to the evidence
    kept_bytes: int = 0  # the size of its stored outputs, on disk
    activity: Activity | None = None  # only for charts
