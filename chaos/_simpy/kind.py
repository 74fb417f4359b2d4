"""The declaration of `kind = "simpy"`, which runs a SimPy model that the user has written."""

import contextlib
import copy
import io
import itertools
import random
import threading
import traceback
from collections.abc import Callable, Generator, Iterator, Mapping
from pathlib import Path

import numpy as np
import simpy

from chaos._code import CODE
from chaos._core.base.draws import stream_key
from chaos._core.kernel.kernel import Kernel
from chaos._core.records.ledger import Ledger
from chaos._core.simpy.agenda import RunOver
from chaos._engine.kind import Kind
from chaos._engine.outcome import COMMON_METRICS, Outcome, outcome_of
from chaos._engine.plan import UNWATCHED, Plan, SiteSpec, Watch
from chaos._errors import HarnessError
from chaos._hosting.ledger_adapter import kernel_for
from chaos._settings import ANY_TABLE, POSITIVE_SPAN, Reading, Setting, Table
from chaos._simpy.adapter import SimpyHost, simulated
from chaos._simpy.arguments import read_arguments
from chaos._simpy.ending import close_run
from chaos._simpy.environment import Environment
from chaos._workloads.table import Workload

# A Dask worker may run several models in threads, but the global random generators and stdout are shared.
_ONE_AT_A_TIME = threading.RLock()


class SimpyKind(Kind):
    """A function of the user's that builds a SimPy model on the environment that it is given."""

    name = "simpy"
    caller_noun = "caller"
    summary = "your own SimPy model"
    runs_users_code = True
    settings = (
        Setting("model", CODE, None, "a function that is given the environment, and sets the model up", True),
        Setting("settings", ANY_TABLE, {}, "values for the function's other parameters"),
        Setting("time_unit", POSITIVE_SPAN, "1s", "the length of one unit of `env.now`"),
    )

    def declare(
        self, settings: Table, reading: Reading, workload: Callable[[], Workload] | None
    ) -> tuple[tuple[SiteSpec, ...], Mapping[str, str]]:
        """Discovers the model's sites and metrics with a dry run.

        The kernel is marked as finished beforehand, so the model's function stops at its first `env.run()`.
        """
        if None in settings.values():
            return (), {}
        problems_before, unit_ns = len(reading.problems), settings["time_unit"]
        settings["settings"] = read_arguments(settings["model"], settings["settings"], unit_ns, reading)
        if len(reading.problems) > problems_before:
            return (), {}
        kernel = Kernel(0, Ledger(0, 0))
        kernel.finish()
        env = Environment()
        entries = SimpyHost(env, kernel, unit_ns, None, workload).entries
        with _as_users_code(kernel), contextlib.suppress(RunOver):
            steps = settings["model"](env, **copy.deepcopy(settings["settings"]))
            if isinstance(steps, Generator):
                next(steps, None)
        return tuple(entries.sites.values()), dict.fromkeys(entries.measures, "the model's own")

    def simulate(self, plan: Plan, seed: int, watch: Watch = UNWATCHED) -> Outcome:
        kernel = kernel_for(plan, seed, watch)
        host = SimpyHost(
            Environment(), kernel, plan.settings["time_unit"], plan, lambda: self.workload(plan, seed)
        )
        entries = host.entries
        entries.measures = dict.fromkeys(name for name in plan.metrics if name not in COMMON_METRICS)
        with _as_users_code(kernel):
            ending = close_run(host, starved=_run(host, plan))
            metrics = entries.metrics()
        if not (kernel.events or kernel.ledger.items or kernel.ledger.report_table.rows or metrics or ending):
            raise HarnessError(
                "the model did nothing with the environment that it was given. "
                "It must use that one, and not make a simpy.Environment() of its own"
            )
        noun = host.resource_site or self.resource_noun
        return outcome_of(kernel, plan, metrics, resource_noun=noun, **entries.outcome_fields(), **ending)


def _run(host: SimpyHost, plan: Plan) -> bool:
    """Runs the model. Returns whether it was left waiting for its `until` event."""
    env = host.env
    try:
        steps = plan.settings["model"](env, **copy.deepcopy(plan.settings["settings"]))
        if isinstance(steps, Generator):
            env.process(steps)
        # The model's function may have called `env.run()` itself.
        if not host.agenda.has_stepped:
            env.run()
    except RunOver:
        pass
    except Exception as error:
        if isinstance(error, RuntimeError) and str(error).startswith("No scheduled events left"):
            return True
        if (failure := simulated(error)) is None:
            raise
        host.entries.report(failure, fatal=True)
    return False


class _Notes(io.TextIOBase):
    """A replacement for stdout that puts the model's printed lines into the run's trace."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self._line = kernel, ""

    def write(self, text: str) -> int:
        if self._kernel.trace is not None:
            *lines, self._line = (self._line + text).split("\n")
            for line in filter(None, lines):
                self._kernel.note(-1, -1, line)  # about no item and no resource
        return len(text)


@contextlib.contextmanager
def _as_users_code(kernel: Kernel) -> Iterator[None]:
    """Seeds the global random generators, and reports an exception as the model's own error."""
    with _ONE_AT_A_TIME, contextlib.redirect_stdout(_Notes(kernel)):
        state, numpy_state = random.getstate(), np.random.get_state()
        random.seed(stream_key(kernel.seed, "random"))
        np.random.seed(stream_key(kernel.seed, "numpy.random") >> 32)  # NumPy's seed has 32 bits
        try:
            yield
        except (MemoryError, HarnessError):
            raise
        except (Exception, SystemExit) as error:
            raise HarnessError(_traceback(error)) from error
        finally:
            random.setstate(state)
            np.random.set_state(numpy_state)


def _traceback(error: BaseException) -> str:
    """The traceback, without SimPy's copies of the error or the frames that lead to the model."""
    while type(error.__cause__) is type(error) and error.__cause__ and error.__cause__.args == error.args:
        error = error.__cause__
    report = traceback.TracebackException.from_exception(error)
    # How the file names of frames that are not the user's begin: chaos/_*, the compiled core, SimPy,
    # contextlib.
    internal = (
        str(Path(__file__).parents[1] / "_"),
        "_core/",
        str(Path(simpy.__file__).parent),
        contextlib.__file__,
    )
    from_model = list(itertools.dropwhile(lambda frame: frame.filename.startswith(internal), report.stack))
    report.stack[:] = from_model or report.stack
    return "".join(report.format()).rstrip()


KIND = SimpyKind()
