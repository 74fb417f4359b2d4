"""The base classes of checks, the wrapper for users' own checks, and helpers that format evidence."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

from chaos._engine.outcome import Outcome
from chaos._errors import HarnessError
from chaos._numpy import NDArray

Baseline = Callable[[], Outcome]


class Check:
    """Judges one run. The keys of the check's table in the scenario are its constructor's arguments."""

    def applies(self, run: Outcome) -> bool:
        """Whether the check applies to this run. If it does not, it is shown as unjudged, not as passed."""
        return True

    def judge(self, run: Outcome, baseline: Baseline) -> str | None:
        """Evidence of a violation, or None. `baseline()` is the same run without faults."""
        raise NotImplementedError(f"{type(self).__name__} must define judge(self, run, baseline)")


class ItemCheck(Check):
    """A check about items, which has nothing to judge in a run that owes none."""

    def applies(self, run: Outcome) -> bool:
        return run.ledger.items > 0


class Run:
    """What a user's check sees of an outcome. It is public, so its attributes must not change."""

    def __init__(self, outcome: Outcome) -> None:
        self._record = outcome
        self.seed, self.metrics, self.hits = outcome.seed, dict(outcome.metrics), dict(outcome.hits)

    @cached_property
    def items(self) -> dict[str, NDArray[Any]]:
        return self._record.items


class UsersCheck(Check):
    """Wraps a user's check, so that it gets the public `Run` in place of the internal `Outcome`."""

    def __init__(self, check: Any) -> None:
        self.check = check

    def applies(self, run: Outcome) -> bool:
        if (applies := self.check.applies(Run(run))) is None:
            raise HarnessError(
                f"{type(self.check).__name__}.applies returned None; it must return True or False"
            )
        return bool(applies)

    def judge(self, run: Outcome, baseline: Baseline) -> str | None:
        evidence: str | None = self.check.judge(Run(run), lambda: Run(baseline()))
        return evidence


def some(count: int, noun: str) -> str:
    """A count with its noun, such as "1 job" or "3 jobs"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def subject(run: Outcome, item: int, resource: int) -> str:
    """Words such as " for job 3 on node 1", leaving out an item or resource that is -1."""
    return (f" for {run.item_name(item)}" if item >= 0 else "") + (
        f" on {run.resource_name(resource)}" if resource >= 0 else ""
    )


def quoted(cause: str) -> str:
    return f'"{cause}"' if cause.strip() else "an empty error"
