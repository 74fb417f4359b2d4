"""Builds the fault injections that `explore` tries on real code, and decides their order.

An injection applies a fault template to an injection point, which is an operation recorded in an earlier run.
`FaultTemplate`, `InjectionPoint` and `Aim` are defined in _engine/fault_templates.py. An operation may take
no virtual time, so a kill that must land inside it comes with a "hold": a delay that keeps the operation in
progress.
"""

import glob
import itertools
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from chaos._engine.fault_templates import (
    BETWEEN_EFFECTS,
    ONCE_NS,
    Aim,
    FaultTemplate,
    InjectionPoint,
    Priority,
    masked,
)
from chaos._engine.plan import covers
from chaos._settings import Table
from chaos._units import SECOND_NS, format_duration

Thing = TypeVar("Thing")
_HELD_NS = 10 * SECOND_NS  # an operation is held up this long, so that a kill can come in the middle of it
# The hold for a kill between two side effects. It is short, so that the code's own timeouts do not fire.
_HELD_BRIEFLY_NS = SECOND_NS // 100
_TRIP_NS = SECOND_NS // 1000  # the one-way latency added to a connection, so that a fault can land within it


class Injection(NamedTuple):
    """One fault to try. `length_s` is the length of an outage or a delay, and 0 for any other fault."""

    site: str
    template: FaultTemplate
    at: InjectionPoint
    length_s: int
    value: tuple[str, str] | None = None  # a field of the command's answer, and what it is changed to

    @property
    def description(self) -> str:
        """Such as "the controller is down for 30s, from a call of squeue"."""
        text, at = self.subject, self.at
        if self.length_s:
            text += f" for {_duration_text(self.length_s * SECOND_NS)}"
        if self.template.aim is Aim.OUTAGE and at.site != self.site and at.site.startswith("command."):
            text += f", from a call of {at.site.removeprefix('command.')}"
        return text

    @property
    def full_description(self) -> str:
        """The description, plus the particular request if the fault is at the `http` site."""
        return self.description + (self.at.where if self.site == "http" else "")

    @property
    def subject(self) -> str:
        """The description without the fault's duration."""
        field, value = self.value or ("", "")
        return self.template.description.format(**self.at._asdict(), field=field, value=value)

    @property
    def effect(self) -> str:
        return str(self.template.fault["effect"])

    def faults(self) -> list[Table]:
        """The injection as fault tables for a scenario: the template's fault, and then any holds."""
        at, template = self.at, self.template
        # Round down to a millisecond, so that the window is easier to read.
        if at.site.startswith("command."):
            at = at._replace(time_ns=at.time_ns - at.time_ns % 10**6)
        fault = (
            {"site": self.site}
            | template.fault
            | dict(zip(("field", "value"), self.value or (), strict=False))
        )
        fault |= template.victims(at) if template.victims else {}
        length = _duration_text(self.length_s * SECOND_NS)
        match template.aim:
            case Aim.ONCE:
                return [fault | self._select_operation()]
            case Aim.OUTAGE:
                return [
                    fault | self._select_file() | {"during": _window(at.time_ns, self.length_s * SECOND_NS)}
                ]
            case Aim.SLOW:
                return [fault | {"by": length} | self._select_operation()]
            case Aim.LAG:
                return [fault | {"by": length}]
        holds, later_ns = self._holds()
        if template.aim is Aim.KILL:
            return [fault | {"during": _window(at.time_ns + later_ns)}, *holds]
        # The remaining aim is `Aim.INSIDE`: the fault strikes at an offset into one attempt of one job.
        assert at.job is not None
        into = _duration_text(at.time_ns + later_ns - at.job.start_ns)
        return [fault | {"items": [at.job.number], "attempts": [at.job.attempt], "into": into}, *holds]

    def _holds(self) -> tuple[list[Table], int]:
        """Returns the holds that a kill needs, and the nanoseconds from the injection point to the kill."""
        at, holding = self.at, self.template.holding
        if at.site == "network":
            return self._holds_on_link()
        if at.site == BETWEEN_EFFECTS and not at.held_at:
            return [], 0
        if at.site != BETWEEN_EFFECTS and holding is None:
            # Nothing is held. At a job's start, the kill still comes a little later, when the job is running.
            return [], _HELD_NS // 2 * (at.site == "job")
        # The kill comes half-way through the delay.
        held_ns = _HELD_BRIEFLY_NS if at.site == BETWEEN_EFFECTS else _HELD_NS
        hold = {"site": at.held_at or at.site, "effect": "delay", "by": _duration_text(held_ns)} | (
            holding or {}
        )
        return [
            hold | self._select_operation(held_ns // 4 if at.site == BETWEEN_EFFECTS else ONCE_NS)
        ], held_ns // 2

    def _holds_on_link(self) -> tuple[list[Table], int]:
        """As `_holds`, for a point on the network, where sending otherwise takes no virtual time."""
        at, holds, later_ns = self.at, [], 0
        # Here `held_at` means that the data was sent at the same instant as the connection's first data. To
        # separate the two, the client's packets are delayed by `_TRIP_NS`, and the fault comes after 1.5
        # times that.
        if at.held_at:
            client, server = (at.node, at.peer) if at.is_from_client else (at.peer, at.node)
            holds.append(
                _one_way(client, server, at.time_ns) | {"effect": "delay", "by": _duration_text(_TRIP_NS)}
            )
            later_ns = _TRIP_NS * 3 // 2
        # If the template has `holding`, the node's packets to its peer are also dropped for a short time, and
        # the fault comes in the middle of that time.
        if self.template.holding is None:
            return holds, later_ns or _TRIP_NS // 2
        return [
            *holds,
            _one_way(at.node, at.peer, at.time_ns + later_ns) | {"effect": "drop"},
        ], _HELD_BRIEFLY_NS

    def _select_file(self) -> Table:
        return {} if self.at.path is None else {"paths": [glob.escape(self.at.path)]}

    def _select_operation(self, within_ns: int = ONCE_NS) -> Table:
        """Fault keys that select the point's operation: by its visit number, or else by a time window."""
        at = self.at
        return self._select_file() | (
            {"nth": [at.nth]} if at.nth else {"during": _window(at.time_ns, within_ns)}
        )


Injections = tuple[Injection, ...]  # the injections of one run, in order of time


def describe(injections: Injections) -> str:
    return ", and then ".join(one.description for one in injections)


def _duration_text(time_ns: int) -> str:
    return format_duration(time_ns, exact=True)


def _window(start_ns: int, length_ns: int = SECOND_NS) -> list[str]:
    return [_duration_text(start_ns), _duration_text(start_ns + length_ns)]


def _one_way(sender: str, receiver: str, start_ns: int) -> Table:
    """Fault keys that select the traffic in one direction, for a short time from `start_ns`."""
    window = _window(start_ns, 2 * _HELD_BRIEFLY_NS)
    return {"site": "network", "from": [sender], "to": [receiver], "one_way": True, "during": window}


def families(
    templates: Sequence[tuple[str, FaultTemplate]], points: Sequence[InjectionPoint], length_ns: int
) -> Iterator[list[Injection]]:
    """Every possible injection, in families: lists, in order of time, of one fault at different points.

    `length_ns` is the baseline's length. A template has separate families for each site, each altered value,
    and each `InjectionPoint.family` (such as a service) or class of file.
    """
    for site, template in templates:
        found: dict[object, list[Injection]] = {}
        length_s = template.length_s if template.aim in (Aim.OUTAGE, Aim.SLOW, Aim.LAG) else 0
        # Cap the duration at a third of the baseline's, or 2 s if that is more, so that it ends mid-run.
        if template.ends_within_run:
            length_s = min(length_s, max(length_ns // SECOND_NS // 3, 2))
        for at in points:
            if _suits(site, template, at):
                for value in at.values if template.takes_values else (None,):
                    key = (at.site, value, at.family or _file_class(at))
                    found.setdefault(key, []).append(Injection(site, template, at, length_s, value))
        # A lag delays every operation at the site, whatever its point, so one family is enough.
        yield from list(found.values())[:1] if template.aim is Aim.LAG else found.values()


def _suits(site: str, template: FaultTemplate, at: InjectionPoint) -> bool:
    """Whether the template, which belongs to `site`, may be applied at the injection point."""
    return (
        any(covers(pattern, at.site) for pattern in template.points_at or (site,))
        and not (at.path or "").endswith(template.spares)
        and (at.is_copy or not template.copies_only)
        and template.in_job in (None, at.in_job)
        and template.on_login in (None, at.node == "login")
        and (template.only_if is None or template.only_if(at))
    )


def _file_class(at: InjectionPoint) -> str:
    """A key that splits the points on files into families.

    All files in subfolders share the key "/". Each top-level file has its own, since separate code probably
    handles it. Other points, and those in jobs or between side effects, are not split.
    """
    if at.path is None or at.in_job or at.site == BETWEEN_EFFECTS:
        return ""
    return "/" if "/" in at.path else masked(at.path)


def order_within(family: list[Injection], seed: int) -> list[Injection]:
    """Orders a family: one point from each group of similar points, then a second from each, and so on.

    Points of lower `rank` come first, and then those with shallower paths. Among equals, seed 0 starts with
    the template's `first_at` point (by default the middle one, as the most typical), then the earliest and
    the latest. All others, and all points under another seed, are shuffled.
    """
    if family[0].template.aim is Aim.LAG:
        return family[:1]
    places = list(range(len(family)))
    random.Random(f"{seed} {family[0].description}").shuffle(places)
    last = len(family) - 1
    first = [] if seed else [min(int(len(family) * family[0].template.first_at), last), 0, last]
    groups: dict[str, list[Injection]] = {}
    for one in sorted(  # shallow paths first, since deep ones are usually a tool's internal files
        (family[place] for place in dict.fromkeys([*first, *places])),
        key=lambda one: (one.at.rank, (one.at.path or one.at.where).count("/")),
    ):
        groups.setdefault(one.at.group, []).append(one)
    return round_robin(list(groups.values()))


def first_tries(ordered: Sequence[Injection]) -> int:
    """How many injections of an ordered family are tried in the first round.

    This is the template's `tries`, but at most one for each group of similar points. That cap does not apply
    if the fault's effect is random, or the points have no groups.
    """
    template, groups = ordered[0].template, {one.at.group for one in ordered}
    if template.priority is Priority.LATE:
        return 0
    return min(template.tries, len(ordered) if template.is_chancy or groups == {""} else len(groups))


def first_round(families: Sequence[Sequence[Injection]]) -> list[Injection]:
    """Orders a search's first runs: by priority, and within a priority by taking the sites in turn.

    Among otherwise equal injections, outages come first, since clusters have them most often, and kills last,
    since not all code can resume. Each family gets one run before any family gets a second. An outage that
    nearly repeats another comes last.
    """
    firsts = [family[0] for family in families if family]
    repeats = [one for one in firsts if any(_nearly_repeats(one, other) for other in firsts)]
    injections = sorted(
        (one for one in firsts if one not in repeats),
        key=lambda one: (one.template.aim is not Aim.OUTAGE, one.template.aim is Aim.KILL),
    )
    ordered = []
    for priority in (Priority.EARLY, Priority.USUAL):
        by_site: dict[str, list[Injection]] = {}
        for injection in sorted(injections, key=_target_rank):
            if injection.template.priority is priority:
                by_site.setdefault(injection.site, []).append(injection)
        ordered += round_robin(list(by_site.values()))
    return ordered + round_robin([family[1:] for family in families]) + repeats


def _nearly_repeats(one: Injection, other: Injection) -> bool:
    """Whether both are one outage of a daemon, and the other begins a moment sooner, at another command.

    Code that passes over the first command's failure then meets this one's too. A failed submission is seldom
    passed over.
    """
    return (
        one.template == other.template
        and one.template.aim is Aim.OUTAGE
        and other.at.site.startswith("command.")
        and other.at.site not in (one.at.site, "command.sbatch")
        and 0 < one.at.time_ns - other.at.time_ns < SECOND_NS
    )


def _target_rank(injection: Injection) -> int:
    """A sort key: faults at a running job or its node first (most often mishandled), and files last."""
    if injection.template.aim is Aim.INSIDE or injection.site == "node":
        return 0
    return 2 if injection.site.startswith("file.") else 1


def round_robin(queues: Sequence[Sequence[Thing]]) -> list[Thing]:
    """The first of each, then the second of each, and so on."""
    return [thing for row in itertools.zip_longest(*queues) for thing in row if thing is not None]
