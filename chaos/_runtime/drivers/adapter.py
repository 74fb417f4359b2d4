"""Runs the operations and records the claims of drivers, whose messages come from `_runtime/guest/`."""

import itertools
import json
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from chaos._core.records.ledger import Names
from chaos._engine.plan import Plan
from chaos._errors import HarnessError
from chaos._hosting.failure import Failure, Isolated
from chaos._hosting.operation import Answer, Attempt, Operation
from chaos._hosting.vocabulary import Name
from chaos._schedulers.login_node import LoginNode

# Sends a message to a driver process. The arguments are channel, mailbox, data, and a signal to send or 0.
Post = Callable[[int, int, bytes, int], None]


class _Address(NamedTuple):
    """Where messages about an operation go. A channel is the connection to one driver process."""

    channel: int
    number: int  # the operation's number in its process
    mailbox: int
    stop_signal: int  # interrupts its function; 0 if that cannot be done


class _DriverOperation(Operation):
    """A driver's operation. Its function runs in the driver, and messages refer to each call by a number."""

    def __init__(self, adapter: "DriverAdapter", address: _Address, site: str, length_ns: int | None) -> None:
        super().__init__(site, is_own_effect=length_ns is None)
        self._adapter, self.address, self._length_ns = adapter, address, length_ns

    def duration_ns(self, attempt: Attempt) -> int | None:
        return self._length_ns

    def start(self, attempt: Attempt) -> None:
        attempt.handle = self._adapter.number_run(attempt)
        self.tell(["start", attempt.handle])

    def interrupt(self, attempt: Attempt) -> None:
        self.tell(["stop", attempt.handle], self.address.stop_signal)

    def settle(self, answer: Answer) -> None:
        self._adapter.conclude(self, answer)

    def tell(self, news: list[Any], signal: int = 0) -> None:
        channel, number, mailbox, _ = self.address
        self._adapter.post(channel, mailbox, [number, news], signal)


class DriverAdapter:
    """Serves every driver process of one run. Each `_on_` method takes the message of that name."""

    def __init__(self, login: LoginNode, plan: Plan, post: Post) -> None:
        self._login, self._entries, self._plan, self._post = login, login.entries, plan, post
        self._channel = 0  # the channel of the message being handled
        self._operations: dict[tuple[int, int], _DriverOperation] = {}  # by channel and number
        # By number: the attempts whose function a driver was told to start. Here a "run" is one such start.
        self._runs: dict[int, Attempt] = {}
        self._run_numbers = itertools.count()
        # Where the last operation was, if it failed or a fault hit it. `report_crash` blames a crash on it.
        self._last_failure: Failure | None = None

    def on_message(self, channel: int, data: bytes) -> None:
        self._channel = channel
        try:
            for verb, *args in map(json.loads, data.splitlines()):
                getattr(self, f"_on_{verb}")(*args)
        except (TypeError, ValueError) as error:
            raise HarnessError(f"chaos.program: {error}") from None

    def on_closed(self, channel: int) -> None:
        """The process has ended, and its open operations end with it."""
        for key in [key for key in self._operations if key[0] == channel]:
            self._login.call_off(self._operations.pop(key))

    def post(self, channel: int, mailbox: int, message: Any, signal: int = 0) -> None:
        self._post(channel, mailbox, json.dumps(message).encode() + b"\n", signal)

    def _on_hello(self, reply_to: int) -> None:
        self.post(self._channel, reply_to, [self._login.k.seed, self._plan.settings["settings"]])

    def _on_site(self, name: str) -> None:
        if name not in self._entries.sites:
            raise _undeclared("site", name)

    def _on_metric(self, name: str, value: float | None) -> None:
        if name not in self._plan.metrics:
            raise _undeclared("metric", name)
        self._entries.measures[name] = value

    def _on_owe(self, items: list[Name]) -> None:
        if self._login.jobs_are_items:
            raise _undeclared("call", "owe")
        self._entries.owe(*items)

    def _on_done(self, item: Name) -> None:
        self._entries.done(item)

    def _on_failed(self, item: Name, said: str, known: list[Any] | None) -> None:
        self._entries.failed(item, _failure(known) or said)

    def _on_operate(
        self,
        number: int,
        mailbox: int,
        stop_signal: int,
        site: str,
        item: Name | None,
        resource: Name | None,
        length_ns: int | None,
    ) -> None:
        address = _Address(self._channel, number, mailbox, stop_signal)
        operation = self._operations[address[:2]] = _DriverOperation(self, address, site, length_ns)
        self._login.operate(operation, item, self._entries.resources.row(resource))

    def _on_finish(self, run: int, known: list[Any] | None) -> None:
        # The function's value stays in the driver, so the run's number stands in for it.
        self._login.finish(self._runs.pop(run), run, _failure(known))

    def _on_stopped_among(self, reply_to: int, runs: list[int]) -> None:
        """Tells a driver that got its stop signal which of these runs it is to interrupt."""
        self.post(self._channel, reply_to, [run for run in runs if not self._runs[run].is_working])

    def _on_interrupted(self, run: int) -> None:
        del self._runs[run]

    def _on_abandon(self, number: int) -> None:
        if operation := self._operations.pop((self._channel, number), None):
            self._login.call_off(operation)

    def number_run(self, attempt: Attempt) -> int:
        number = next(self._run_numbers)
        self._runs[number] = attempt
        return number

    def conclude(self, operation: _DriverOperation, answer: Answer) -> None:
        del self._operations[operation.address[:2]]
        failure, entries = answer.failure, self._entries
        names = entries.items.name(operation.item), entries.resources.name(operation.resource)
        went_wrong = answer.fate == "unhandled" or answer.delivery.damage or answer.fault >= 0
        self._last_failure = Failure("", operation.site, *names) if went_wrong else None
        known = failure and [isinstance(failure, Isolated), *failure.args]
        operation.tell(["end", known, operation.value, answer.delivery])

    def report_crash(self, said: str) -> None:
        """Reports the driver's crash as the fatal result of its last operation, if that one went wrong.

        The report counts as naming the site, since the traceback shows it.
        """
        if self._last_failure is not None:
            self._entries.report(self._last_failure, said=said, names=Names.NAMES_SITE, fatal=True)

    def metrics(self) -> dict[str, float]:
        """The drivers' own metrics. One that was declared and never given a value is NaN."""
        return dict.fromkeys(self._plan.settings["drivers"].metrics, math.nan) | self._entries.metrics()

    def outcome_fields(self) -> dict[str, Any]:
        """The fields for `outcome_of`. A check is left unjudged if drivers make no claim or report for it."""
        fields, entries = self._entries.outcome_fields(), self._entries
        unjudged = set(fields["unjudged"])
        if self._login.jobs_are_items:
            unjudged |= {"nothing-lost", "truthful", "no-duplicates"}
        if not (
            entries.k.ledger.report_table.rows or self._plan.settings["drivers"].calls & {"site", "failed"}
        ):
            unjudged.add("attributed")
        # The reports' noun for a resource is the name of the first resource site that a driver declares.
        hosts = [
            site.name
            for site in self._plan.sites
            if site.is_resource and site.name not in ("node", "main", "service")
        ]
        nouns = {
            "item_noun": "job" if self._login.jobs_are_items else "item",
            "resource_noun": (*hosts, "node" if self._login.jobs_are_items else "machine")[0],
        }
        return fields | nouns | {"unjudged": frozenset(unjudged)}


def _failure(known: list[Any] | None) -> Failure | None:
    """Decodes a failure from a message. `known` is a flag for `Isolated`, followed by the arguments."""
    return None if known is None else (Isolated if known[0] else Failure)(*known[1:])


def _undeclared(what: str, name: str) -> HarnessError:
    return HarnessError(
        f"chaos.program: the {what} {name!r} was not found when the scenario was loaded; "
        "write it in the script or a module beside it, and name the script in system.run or system.commands"
    )
