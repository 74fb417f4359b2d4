"""The host's adapter for drivers. It answers the messages that guest/driver.py sends from the program."""

import itertools
from collections.abc import Callable
from typing import Any

from chaos._core.records.ledger import Names
from chaos._engine.plan import Plan, SiteSpec
from chaos._errors import HarnessError
from chaos._hosting.failure import Failure, Isolated
from chaos._hosting.operation import Answer, Attempt, Operation
from chaos._hosting.sites import check_metric_name, site_specs
from chaos._hosting.vocabulary import Name
from chaos._program.declarations import Findings
from chaos._schedulers.login_node import LoginNode
from chaos._settings import Reading

_JUDGED_BY_CLAIMS = {"nothing-lost", "truthful", "no-duplicates"}


def declared(findings: Findings, reading: Reading) -> tuple[list[SiteSpec], dict[str, str]]:
    sites: dict[str, SiteSpec] = {}
    metrics = {}
    for kind, place, args, options in findings.declarations:
        try:
            if kind == "metric":
                check_metric_name(*args)
                metrics[args[0]] = "the driver's own"
                continue
            for spec in site_specs(*args, **options):
                if spec.name.partition(".")[0] in ("command", "job", "node"):
                    raise ValueError(f"the site {spec.name!r} belongs to the cluster; choose another name")
                if sites.setdefault(spec.name, spec) != spec:
                    raise ValueError(f"the site {spec.name!r} is declared twice, in different ways")
        except (TypeError, ValueError) as error:
            reading.complain(("system", "run"), f"{place}: {str(error).replace('site_specs', 'site')}")
    return list(sites.values()), metrics


class _DriverOperation(Operation):
    """Its function and its values stay in the program. Each run of the function goes by a number."""

    def __init__(self, adapter: "DriverAdapter", ticket: int, site: str, length_ns: int | None) -> None:
        super().__init__(site, is_own_effect=length_ns is None)
        self._adapter, self._ticket, self._length_ns = adapter, ticket, length_ns

    def duration_ns(self, attempt: Attempt) -> int | None:
        return self._length_ns

    def start(self, attempt: Attempt) -> None:
        attempt.handle = self._adapter.number_run(attempt)
        self._adapter.deliver(self._ticket, ["start", attempt.handle])

    def interrupt(self, attempt: Attempt) -> None:
        self._adapter.deliver(self._ticket, ["stop", attempt.handle])

    def settle(self, answer: Answer) -> None:
        self._adapter.conclude(self._ticket, answer)


class DriverAdapter:
    """Each `on_` method takes the program's message of that name."""

    def __init__(self, login: LoginNode, plan: Plan, deliver: Callable[[int, Any], None]) -> None:
        self._login, self._books, self._plan, self.deliver = login, login.books, plan, deliver
        self._operations: dict[int, Operation] = {}  # by the ticket under which the program listens
        self._runs: dict[int, Attempt] = {}
        self._run_numbers = itertools.count()
        self._suspect: Failure | None = None  # the last operation, if it went wrong

    def _with_books(self, action: Callable[..., None], *args: Any) -> None:
        try:
            action(*args)
        except (TypeError, ValueError) as error:
            raise HarnessError(f"chaos.program: {error}") from None

    def on_site(self, name: str) -> None:
        if name not in self._books.sites:
            raise _unseen("site", name)

    def on_metric(self, name: str, value: float | None) -> None:
        if name not in self._plan.metrics:
            raise _unseen("metric", name)
        self._books.measures[name] = value

    def on_owe(self, items: list[Name]) -> None:
        if self._login.jobs_are_items:
            raise _unseen("call", "owe")
        self._with_books(self._books.owe, *items)

    def on_done(self, item: Name) -> None:
        self._with_books(self._books.done, item)

    def on_failed(self, item: Name, said: str, known: list[Any] | None) -> None:
        self._with_books(self._books.failed, item, _failure(known) or said)

    def on_operate(
        self, ticket: int, site: str, item: Name | None, resource: Name | None, length_ns: int | None
    ) -> None:
        operation = self._operations[ticket] = _DriverOperation(self, ticket, site, length_ns)
        self._login.operate(operation, item, self._books.resources.row(resource))

    def on_finish(self, run: int, known: list[Any] | None) -> None:
        self._login.finish(self._runs.pop(run), run, _failure(known))

    def on_interrupted(self, run: int) -> None:
        del self._runs[run]

    def on_abandon(self, ticket: int) -> None:
        if operation := self._operations.pop(ticket, None):
            self._login.call_off(operation)

    def number_run(self, attempt: Attempt) -> int:
        number = next(self._run_numbers)
        self._runs[number] = attempt
        return number

    def conclude(self, ticket: int, answer: Answer) -> None:
        operation, failure, books = self._operations.pop(ticket), answer.failure, self._books
        names = books.items.name(operation.item), books.resources.name(operation.resource)
        went_wrong = answer.fate == "unhandled" or answer.delivery.damage or answer.fault >= 0
        self._suspect = Failure("", operation.site, *names) if went_wrong else None
        known = failure and [isinstance(failure, Isolated), *failure.args]
        self.deliver(ticket, ["end", known, operation.value, answer.delivery])

    def report_crash(self, said: str) -> None:
        """A crash just after an operation went wrong is that failure's report. Its stack names a place."""
        if self._suspect is not None:
            self._books.report(self._suspect, said=said, names=Names.NAMES_SITE, fatal=True)

    def outcome_fields(self) -> dict[str, Any]:
        fields, books = self._books.outcome_fields(), self._books
        unjudged = set(fields["unjudged"])
        if self._login.jobs_are_items:
            unjudged |= _JUDGED_BY_CLAIMS
        if not (
            books.k.ledger.report_table.rows or self._plan.settings["run"].findings.calls & {"site", "failed"}
        ):
            unjudged.add("attributed")
        hosts = [site.name for site in self._plan.sites if site.is_resource and site.name != "node"]
        nouns = {
            "item_noun": "job" if self._login.jobs_are_items else "item",
            "resource_noun": (*hosts, "login")[0],
        }
        return fields | nouns | {"unjudged": frozenset(unjudged)}


def _failure(known: list[Any] | None) -> Failure | None:
    """From the form in which a failure travels: whether it is `Isolated`, and then its arguments."""
    return None if known is None else (Isolated if known[0] else Failure)(*known[1:])


def _unseen(what: str, name: str) -> HarnessError:
    return HarnessError(
        f"chaos.program: the {what} {name!r} was not found when the scenario was loaded; "
        "write it in the script, or in a module beside the script that it imports"
    )
