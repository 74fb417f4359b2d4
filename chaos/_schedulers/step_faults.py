"""Applies the faults of the site `step` to one `srun`: they delay, hang or fail its tasks."""

import signal
from collections.abc import Callable, Sequence
from functools import partial

from chaos._schedulers.jobs import OUT_OF_MEMORY, Exit, Step
from chaos._schedulers.steps import Steps, Timers
from chaos._settings import Table


def launch_with_faults(
    timers: Timers, steps: Steps, step: Step, launch: Callable[[], None], faults: Sequence[Table]
) -> None:
    """Calls `launch` to start a step's tasks, subject to the `faults` that have selected the step.

    Each fault is a table of its scenario keys, in which the delay `by` has already been sampled, in ns. By
    default a fault fires before the tasks start. With `into` it fires that long after they start, or when
    they end if that is sooner. With `after_effect` it fires when they end.
    """
    wait_ns = sum(one["by"] for one in faults if one["effect"] == "delay" and not one["after_effect"])

    def begin() -> None:
        if all([_arm(timers, steps, step, fault) for fault in faults]):  # noqa: C419 - each must be armed
            launch()

    timers.call_at(timers.now_ns + wait_ns, begin)


def _arm(timers: Timers, steps: Steps, step: Step, fault: Table) -> bool:
    """Schedules one fault on the step. Returns whether the tasks should still start."""
    effect, into_ns = fault["effect"], fault["into"]
    is_at_once = not into_ns and not fault["after_effect"]
    if effect == "delay":
        steps.hold_up_end(step, fault["by"] if fault["after_effect"] else 0)
        return True
    if effect == "hang":
        steps.hold_up_end(step, None)
        strike = partial(steps.signal, step, signal.SIGSTOP)
    else:
        exit_ = OUT_OF_MEMORY if effect == "out-of-memory" else Exit(0 if fault["silent"] else 1)
        steps.overrule(step, exit_, fault["message"])
        strike = partial(steps.end, step, exit_)
    if not fault["after_effect"]:
        timer = timers.call_at(timers.now_ns + (into_ns or 0), strike)
        step.watchers.append(partial(timers.cancel_call, timer))
    return not is_at_once
