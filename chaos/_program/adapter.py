"""The kernel's side of `chaos.program`: a driver's sites, claims and metrics."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from chaos._core.ledger import Names
from chaos._engine.plan import Plan, SiteSpec
from chaos._errors import HarnessError
from chaos._hosting.books import Books, check_metric_name, site_specs
from chaos._hosting.vocabulary import Failure, Isolated, Name
from chaos._program.declarations import Findings
from chaos._schedulers.login_node import LoginNode, Work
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


@dataclass
class _Crossing:
    number: int
    ticket: int | None  # under which the program listens; None while it is doing the work
    op_id: int | None = None  # None once it has ended
    news: deque[list[Any]] = field(default_factory=deque)


class DriverAdapter:
    def __init__(self, login: LoginNode, plan: Plan, deliver: Callable[[int, Any], None]) -> None:
        self._login, self._plan, self._deliver = login, plan, deliver
        self._books: Books = login.books
        self._crossings: dict[int, _Crossing] = {}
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
        cause = said if known is None else (Isolated if known[0] else Failure)(*known[1:])
        self._with_books(self._books.failed, item, cause)

    def on_cross(self, ticket: int, site: str, item: Name | None, resource: Name | None) -> None:
        crossing = self._crossings[ticket] = _Crossing(ticket, ticket)
        crossing.op_id = self._books.open(site, item)
        work = Work(partial(self._settle, crossing, site), launch=partial(self._launch, crossing))
        self._login.begin_work(crossing.op_id, work, self._books.resources.row(resource), None)

    def _launch(self, crossing: _Crossing, op_id: int) -> None:
        self._tell(crossing, ["work", [op_id, self._login.open_attempts[op_id]]])

    def on_worked(self, ticket: int, number: int, which: list[int], error: str | None) -> None:
        crossing, (op_id, attempt) = self._crossings[number], which
        crossing.ticket = ticket
        if self._login.open_attempts.get(op_id) == attempt:  # else a policy has given up on it meanwhile
            self._login.complete(op_id, error)
        self._flush(crossing)

    def on_abandon(self, number: int) -> None:
        crossing = self._crossings.pop(number, None)
        if crossing and crossing.op_id is not None:
            self._login.abandon(crossing.op_id)

    def _settle(self, crossing: _Crossing, site: str, op_id: int, fate: str) -> None:
        crossing.op_id = None
        crossing.news.clear()
        row, resource, *_ = self._login.look(op_id)
        damage, value, kept, fault = self._login.payload(op_id)
        real = Failure("", site, self._books.items.name(row), self._books.resources.name(resource))
        self._suspect = real if fate == "unhandled" or damage or fault >= 0 else None
        try:
            self._books.settle(site, op_id, fate)
        except Failure as failure:
            self._tell(crossing, [fate, failure.cause])
        else:
            has_payload = self._books.sites[site].has_payload
            self._tell(crossing, ["received", damage if has_payload else None, value, kept, has_payload])

    def _tell(self, crossing: _Crossing, news: list[Any]) -> None:
        crossing.news.append(news)
        self._flush(crossing)

    def _flush(self, crossing: _Crossing) -> None:
        if crossing.news and crossing.ticket is not None:
            self._deliver(crossing.ticket, crossing.news.popleft())
            crossing.ticket = None
            if crossing.op_id is None:
                del self._crossings[crossing.number]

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


def _unseen(what: str, name: str) -> HarnessError:
    return HarnessError(
        f"chaos.program: the {what} {name!r} was not found when the scenario was loaded; "
        "write it in the script, or in a module beside the script that it imports"
    )
