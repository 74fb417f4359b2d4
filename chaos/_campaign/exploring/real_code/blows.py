"""A blow is a mishap aimed at a landmark. This lists the blows for a run, and turns them into faults."""

import glob
import itertools
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from chaos._campaign.exploring.real_code.probe import Landmark, shape
from chaos._engine.mishaps import Aim, Mishap, Turn
from chaos._engine.plan import covers
from chaos._settings import Table
from chaos._units import SECOND_NS

Thing = TypeVar("Thing")
_MS_NS = 10**6
_HELD_S = 10  # an operation is held up this long, so that a kill can come in the middle of it


class Blow(NamedTuple):
    """`length_s` is that of an outage or a delay, and 0 for a blow that has none."""

    site: str
    mishap: Mishap
    at: Landmark
    length_s: int
    value: tuple[str, str] | None = None  # a field of the answer, and what it then holds

    @property
    def story(self) -> str:
        """Such as "the controller is down for 30s"."""
        field, value = self.value or ("", "")
        story = self.mishap.story.format(path=self.at.path, field=field, value=value)
        return f"{story} for {exact_text(self.length_s * SECOND_NS)}" if self.length_s else story

    def faults(self) -> list[Table]:
        fault, at_ns = {"site": self.site} | self.mishap.fault, self.at.time_ns
        fault |= dict(zip(("field", "value"), self.value or (), strict=False))
        length = exact_text(self.length_s * SECOND_NS)
        match self.mishap.aim:
            case Aim.ONCE:
                return [fault | self._that_one()]
            case Aim.OUTAGE:
                return [fault | self._that_file() | {"during": _window(at_ns, self.length_s)}]
            case Aim.SLOW:
                return [fault | {"by": length} | self._that_one()]
            case Aim.LAG:
                return [fault | {"by": length}]
        kill = fault | {"during": _window(at_ns + _HELD_S * SECOND_NS // 2, 1)}
        if self.mishap.holding is None:
            return [kill]
        hold = {"site": self.at.site, "effect": "delay", "by": f"{_HELD_S}s"} | self.mishap.holding
        return [kill, hold | self._that_one()]

    def _that_file(self) -> Table:
        return {} if self.at.path is None else {"paths": [glob.escape(self.at.path)]}

    def _that_one(self) -> Table:
        if self.at.path is None:
            return {"nth": [self.at.nth]}
        return self._that_file() | {"during": _window(self.at.time_ns, 1)}


def exact_text(time_ns: int) -> str:
    """To the millisecond, and as a scenario file takes it: "20m0.3s"."""
    minutes, ms = divmod(time_ns // _MS_NS, 60_000)
    hours, minutes = divmod(minutes, 60)
    parts = [
        f"{number:g}{unit}" for number, unit in ((hours, "h"), (minutes, "m"), (ms / 1000, "s")) if number
    ]
    return "".join(parts) or "0s"


def _window(start_ns: int, length_s: int) -> list[str]:
    return [exact_text(start_ns), exact_text(start_ns + length_s * SECOND_NS)]


def families(mishaps: Sequence[tuple[str, Mishap]], landmarks: Sequence[Landmark]) -> Iterator[list[Blow]]:
    """The blows that differ only in their moment go together, in order of time."""
    for site, mishap in mishaps:
        found: dict[object, list[Blow]] = {}
        length_s = 0 if mishap.aim in (Aim.ONCE, Aim.KILL) else mishap.length_s
        for at in landmarks:
            is_aimed_at = any(covers(pattern, at.site) for pattern in mishap.moments or (site,))
            is_spared = (at.path or "").endswith(mishap.spares) or (mishap.copies_only and not at.is_copy)
            if is_aimed_at and not is_spared and mishap.in_job in (None, at.in_job):
                for value in at.values if mishap.takes_values else (None,):
                    key = (at.site, value, _file_sort(at))
                    found.setdefault(key, []).append(Blow(site, mishap, at, length_s, value))
        yield from list(found.values())[:1] if mishap.aim is Aim.LAG else found.values()


def _file_sort(at: Landmark) -> str:
    """Each file that the program keeps at the top of its folder is likely to have code of its own."""
    if at.path is None or at.in_job:
        return ""
    return "/" if "/" in at.path else shape(at.path)


def by_promise(family: list[Blow], seed: int) -> list[Blow]:
    """The middle of a run is the most typical; then come its two ends. Another seed tries them otherwise."""
    if family[0].mishap.aim is Aim.LAG:
        return family[:1]
    places = list(range(len(family)))
    random.Random(f"{seed} {family[0].story}").shuffle(places)
    first = [] if seed else [len(family) // 2, 0, len(family) - 1]
    blows = [family[place] for place in dict.fromkeys([*first, *places])]
    return sorted(blows, key=lambda blow: (blow.at.path or "").count("/"))  # a tool's own files lie deep


def opening(blows: Sequence[Blow]) -> list[Blow]:
    """The order of a search's first runs: the most telling first, and one at each site before a second.

    Outages lead, since clusters have them most often. Kills come last, since not all code offers to resume.
    """
    blows = sorted(blows, key=lambda blow: (blow.mishap.aim is not Aim.OUTAGE, blow.mishap.aim is Aim.KILL))
    ordered = []
    for turn in (Turn.EARLY, Turn.USUAL):
        by_site: dict[str, list[Blow]] = {}
        for blow in blows:
            if blow.mishap.turn is turn:
                by_site.setdefault(blow.site, []).append(blow)
        ordered += in_turn(list(by_site.values()))
    return ordered


def in_turn(queues: Sequence[Sequence[Thing]]) -> list[Thing]:
    """The first of each, then the second of each, and so on."""
    return [thing for row in itertools.zip_longest(*queues) for thing in row if thing is not None]
