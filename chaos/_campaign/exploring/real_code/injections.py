"""An injection applies a fault template to one recorded operation. This lists and orders those of a run."""

import glob
import itertools
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from chaos._campaign.exploring.real_code.probe import masked
from chaos._engine.fault_templates import Aim, FaultTemplate, InjectionPoint, Priority
from chaos._engine.plan import covers
from chaos._settings import Table
from chaos._units import SECOND_NS, format_duration

Thing = TypeVar("Thing")
_HELD_S = 10  # an operation is held up this long, so that a kill can come in the middle of it


class Injection(NamedTuple):
    """One fault to try. `length_s` is the length of an outage or a delay, and 0 for any other fault."""

    site: str
    template: FaultTemplate
    at: InjectionPoint
    length_s: int
    value: tuple[str, str] | None = None  # a field of the command's answer, and what it is changed to

    @property
    def description(self) -> str:
        """Such as "the controller is down for 30s"."""
        field, value = self.value or ("", "")
        text = self.template.description.format(path=self.at.path, field=field, value=value)
        return f"{text} for {_exact(self.length_s * SECOND_NS)}" if self.length_s else text

    @property
    def effect(self) -> str:
        return str(self.template.fault["effect"])

    def faults(self) -> list[Table]:
        """As a scenario file would have them."""
        fault, at_ns = {"site": self.site} | self.template.fault, self.at.time_ns
        fault |= dict(zip(("field", "value"), self.value or (), strict=False))
        length = _exact(self.length_s * SECOND_NS)
        match self.template.aim:
            case Aim.ONCE:
                return [fault | self._select_operation()]
            case Aim.OUTAGE:
                return [fault | self._select_file() | {"during": _window(at_ns, self.length_s)}]
            case Aim.SLOW:
                return [fault | {"by": length} | self._select_operation()]
            case Aim.LAG:
                return [fault | {"by": length}]
        kill = fault | {"during": _window(at_ns + _HELD_S * SECOND_NS // 2, 1)}
        if self.template.holding is None:
            return [kill]
        hold = {"site": self.at.site, "effect": "delay", "by": f"{_HELD_S}s"} | self.template.holding
        return [kill, hold | self._select_operation()]

    def _select_file(self) -> Table:
        return {} if self.at.path is None else {"paths": [glob.escape(self.at.path)]}

    def _select_operation(self) -> Table:
        if self.at.path is None:
            return {"nth": [self.at.nth]}
        return self._select_file() | {"during": _window(self.at.time_ns, 1)}


Injections = tuple[Injection, ...]  # those of one run, in order of time


def describe(injections: Injections) -> str:
    return ", and then ".join(one.description for one in injections)


def _exact(time_ns: int) -> str:
    """Rounded down to the millisecond."""
    return format_duration(time_ns - time_ns % 10**6, exact=True)


def _window(start_ns: int, length_s: int) -> list[str]:
    return [_exact(start_ns), _exact(start_ns + length_s * SECOND_NS)]


def families(
    templates: Sequence[tuple[str, FaultTemplate]], points: Sequence[InjectionPoint]
) -> Iterator[list[Injection]]:
    """Every injection, in families whose members differ only in their time. Each is in order of time."""
    for site, template in templates:
        found: dict[object, list[Injection]] = {}
        length_s = 0 if template.aim in (Aim.ONCE, Aim.KILL) else template.length_s
        for at in points:
            is_target = any(covers(pattern, at.site) for pattern in template.points_at or (site,))
            is_spared = (at.path or "").endswith(template.spares) or (template.copies_only and not at.is_copy)
            if is_target and not is_spared and template.in_job in (None, at.in_job):
                for value in at.values if template.takes_values else (None,):
                    key = (at.site, value, _file_class(at))
                    found.setdefault(key, []).append(Injection(site, template, at, length_s, value))
        yield from list(found.values())[:1] if template.aim is Aim.LAG else found.values()


def _file_class(at: InjectionPoint) -> str:
    """A file at the top of the program's folder is a class of its own, since it likely has its own code."""
    if at.path is None or at.in_job:
        return ""
    return "/" if "/" in at.path else masked(at.path)


def order_within(family: list[Injection], seed: int) -> list[Injection]:
    """The middle of the run first, as the most typical, and then its two ends. Other seeds than 0 shuffle."""
    if family[0].template.aim is Aim.LAG:
        return family[:1]
    places = list(range(len(family)))
    random.Random(f"{seed} {family[0].description}").shuffle(places)
    first = [] if seed else [len(family) // 2, 0, len(family) - 1]
    ordered = [family[place] for place in dict.fromkeys([*first, *places])]
    return sorted(ordered, key=lambda one: (one.at.path or "").count("/"))  # a tool's internal files lie deep


def first_round(injections: Sequence[Injection]) -> list[Injection]:
    """The order of a search's first runs: by priority, and one at each site before a second at any.

    Outages lead, since clusters have them most often. Kills come last, since not all code offers to resume.
    """
    injections = sorted(
        injections, key=lambda one: (one.template.aim is not Aim.OUTAGE, one.template.aim is Aim.KILL)
    )
    ordered = []
    for priority in (Priority.EARLY, Priority.USUAL):
        by_site: dict[str, list[Injection]] = {}
        for injection in injections:
            if injection.template.priority is priority:
                by_site.setdefault(injection.site, []).append(injection)
        ordered += round_robin(list(by_site.values()))
    return ordered


def round_robin(queues: Sequence[Sequence[Thing]]) -> list[Thing]:
    """The first of each, then the second of each, and so on."""
    return [thing for row in itertools.zip_longest(*queues) for thing in row if thing is not None]
